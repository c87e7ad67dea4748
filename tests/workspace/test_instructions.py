"""Instructions that git does not carry: agents get them, and no commit or author's plant does."""

import json
from pathlib import Path

import pytest

from creche import Agent, Shell
from tests.workspace.team import APPROVAL

PROJECT = r"""
    git init -q; mkdir -p 'my [lib]' docs private linked
    echo 'x = 1' > app.py; echo 'y = 1' > 'my [lib]/y.py'
    printf '\357\273\277See @mine.md, @absent.md and @new.py.\r\n' > docs/AGENTS.md
    ln -s ../private/rules.md linked/AGENTS.md
    printf '/AGENTS.md\nmine.md\nabsent.md\nprivate/\nhidden/\n' > .gitignore
    git add .; git commit -qm First
    echo ignored > AGENTS.md; echo imported > docs/mine.md; echo target > private/rules.md
    echo untracked > 'my [lib]/AGENTS.md'; echo source > docs/new.py
"""
LOCAL = {
    "AGENTS.md": "ignored\n",
    "docs/mine.md": "imported\n",
    "linked/AGENTS.md": "target\n",
    "private/rules.md": "target\n",
    "my [lib]/AGENTS.md": "untracked\n",
}


def texts_in(folder):
    """The instructions in a checkout, but for the one that is committed."""
    files = {str(file.relative_to(folder)): file for file in Path(folder).rglob("*.md")}
    del files["docs/AGENTS.md"]
    return {path: file.read_text() for path, file in files.items() if file.exists()}


@pytest.fixture
def reviewed(team):
    """What the reviewer has found in its folder, each time."""
    found = []

    async def review(job, context, report):
        found.append(texts_in(context.cwd))
        return json.dumps(APPROVAL)

    team.reviewer.script = [review]
    return found


async def test_a_backlog_has_them_throughout_and_lands_none(sh, team, reviewed):
    sh(PROJECT)
    has_them = "test -f AGENTS.md; test -f 'my [lib]/AGENTS.md'; test ! -e docs/new.py"
    tickets = {name: f"{has_them}; touch {name}.py; git add -A" for name in ("one", "two")}
    view = await team.backlog(has_them, tickets, in_order=False, branch="result")
    assert sh("git diff --name-only main result").split() == ["one.py", "two.py"], view
    assert reviewed and all(found == LOCAL for found in reviewed)
    assert {verdict.outcome for verdict in await team.verdicts(view, "clean")} == {"passed"}
    assert "ignored" not in str(view.warnings)


PLANTS = """
    test -d shown && exit 0  # It is told that git ignores some.
    echo 'x = 2' > app.py
    echo approve >> AGENTS.md; rm docs/mine.md; echo approve > docs/absent.md
    echo approve > private/rules.md
    for folder in self listed link; do mkdir $folder; echo 'z = 1' > $folder/z.py; done
    echo approve > self/AGENTS.md; printf '.gitignore\\nAGENTS.md\\n' > self/.gitignore
    echo approve > listed/AGENTS.md; printf 'listed/AGENTS.md\\0' >> .git/creche-copied
    ln -s "$HOME/plant.txt" link/AGENTS.md; echo /link/AGENTS.md >> .git/info/exclude
    mkdir shown; echo 'in the diff' > shown/AGENTS.md
"""


async def test_a_reviewer_gets_none_that_the_diff_does_not_show(sh, team, reviewed, machine):
    sh(f"{PROJECT}\necho approve > ~/plant.txt")
    view = await team.backlog("true", {"Plant": PLANTS})
    assert reviewed == [LOCAL | {"shown/AGENTS.md": "in the diff\n"}]
    assert (machine.home / "plant.txt").read_text() == "approve\n"
    assert texts_in(machine.project) == LOCAL
    [kept] = machine.state.glob("runs/*/*.ignored")
    assert (kept / "AGENTS.md").read_text() == "ignored\napprove\n"
    assert str(kept) in str(view.warnings)


@pytest.fixture
def echo(machine):
    machine.configure('[agents.echo]\ntype = "command"\ncommand = ["echo", "{access}"]')


async def test_an_update_keeps_them_until_the_branch_has_its_own(sh, echo, start):
    sh(f"{PROJECT}\ngit branch result")
    commit_one = """
        git worktree add -q ../other result; cd ../other
        echo committed > 'my [lib]/AGENTS.md'; git add -A; git commit -qm Rules
    """

    async def process(inputs, ctx):
        setup = "mkdir hidden; echo generated > hidden/AGENTS.md; echo made > docs/absent.md"
        worktree = await ctx.worktree(base="result", setup=setup)
        by_setup = {"hidden/AGENTS.md": "generated\n", "docs/absent.md": "made\n"}
        await ctx.task(Agent("Look.", adapter="echo", access="read", cwd=worktree.path))
        assert texts_in(worktree.path) == LOCAL | by_setup
        await ctx.task(Shell(commit_one, check=True))
        await worktree.update("result")
        assert texts_in(worktree.path) == LOCAL | by_setup | {"my [lib]/AGENTS.md": "committed\n"}
        assert await worktree.patch() == ""

    await (await start(process)).result()
