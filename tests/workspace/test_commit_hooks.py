"""The person's commit hooks judge each ticket as they would a `git commit`, and touch nothing."""

import json
import re

import pytest

from tests.conftest import RUNNERS, missing
from tests.workspace.repositories import PLAIN
from tests.workspace.team import Team, question_of

NO_BAD = "! git diff --cached | grep '^+bad'"
BAD_THEN_GOOD = "case $PROMPT in *'> +bad'*) echo good > a;; *) echo bad > a;; esac"
SET_A = {"Set a": "echo new > a"}


def hook(path, script):
    return f"""
mkdir -p $(dirname {path})
cat > {path} <<'END'
#!/bin/sh
{script}
END
chmod +x {path}
"""


def message(sh, view):
    return sh(f"git log -1 --format=%B {view.output['branch']}").strip()


async def test_hooks_see_the_staged_change_and_their_edits_are_checked_and_land(sh, team):
    sh(PLAIN + "\ngit config user.name Ann")
    tidy = """
        git diff --cached --name-only | grep -qx new || exit 0
        git stash -q && git stash pop -q --index
        echo "$(git branch --show-current) $(git rev-parse HEAD)" > new
        date +%N >> a && git add a new
        echo scratch > hook.log
    """
    sh(hook(".git/hooks/pre-commit", tidy))
    sh(hook(".git/hooks/prepare-commit-msg", 'sed -i "1s/^/[$2] /" $1'))
    sh(hook(".git/hooks/commit-msg", "sed -i /Creche-Ticket/d $1"))
    for other in ("post-commit", "reference-transaction", "post-index-change", "post-checkout"):
        sh(hook(f".git/hooks/{other}", "echo ran >> $(git rev-parse --show-toplevel)/b; exit 1"))
    script = """echo draft > new
        for command in 'add new' 'commit -qm Draft'; do git -c core.hooksPath=/ $command; done"""
    view = await team.backlog("true", {"Add new": script}, branch="night", signoff=True)

    assert sh("git show night:new") == f"night {sh('git rev-parse main')}"
    assert sh("git diff --name-only main night").split() == ["a", "new"]
    [checked] = await team.verdicts(view, "check")
    assert sh("git rev-parse night:").strip() == checked.tree
    subject, _, signature, ticket = message(sh, view).splitlines()
    assert subject == "[message] Add new"
    assert signature.startswith("Signed-off-by: Ann <") and ticket.startswith("Creche-Ticket: T1 ")
    assert subject in team.reviews[0]
    assert sh("git stash list; git --no-optional-locks status --short") == ""


async def test_an_objection_goes_to_the_author_wherever_the_hooks_are(sh, team):
    sh(PLAIN)
    sh(hook("../hooks/pre-commit", NO_BAD) + "git config core.hooksPath $(cd ../hooks; pwd)")
    view = await team.backlog("true", {"Set a": BAD_THEN_GOOD}, rounds=2)

    assert sh(f"git show {view.output['branch']}:a") == "good\n"
    assert len(await team.verdicts(view, "check")) == 1


@pytest.mark.parametrize(
    ("program", "settings"),
    [
        ("pre-commit", "echo 'repos: []' > .pre-commit-config.yaml"),
        ("poetry", "echo 'repos: []' > .pre-commit-config.yaml; echo pre-commit > poetry.lock"),
        ("lefthook", "echo 'pre-commit: {}' > lefthook.yml"),
    ],
)
async def test_uninstalled_hooks_run_in_the_projects_virtualenv(sh, team, program, settings):
    sh(PLAIN + hook(f".venv/bin/{program}", NO_BAD) + settings)
    sh("git add -Af; git commit -qm Hooks")
    view = await team.backlog("true", {"Set a": BAD_THEN_GOOD}, rounds=2)

    assert sh(f"git show {view.output['branch']}:a") == "good\n"


# A repository of hooks for pre-commit. Its hook writes in each file when its virtualenv was made.
STAMPER = r"""
git init -q ../stamper; cd ../stamper
cat > pyproject.toml <<'END'
project = {name = "stamp", version = "1", description = "Stamps"}
build-system = {requires = ["flit_core"], build-backend = "flit_core.buildapi"}
END
echo '[{id: stamp, name: stamp, entry: python -m stamp, language: python}]' > .pre-commit-hooks.yaml
cat > stamp.py <<'END'
import pathlib, sys
for name in sys.argv[1:]:
    pathlib.Path(name).write_text(str(pathlib.Path(sys.prefix, "pyvenv.cfg").stat().st_mtime_ns))
END
git add .; git commit -qm Stamp; git tag v1.0; cd -
echo "repos: [{repo: $(cd ../stamper; pwd), rev: v1.0, hooks: [{id: stamp, files: ^new}]}]" \
    > .pre-commit-config.yaml
git add .; git commit -qm Hooks; pre-commit install
"""


async def test_pre_commit_builds_a_hook_once_and_no_ticket_breaks_its_settings(machine, sh, team):
    program = RUNNERS / "python/bin/pre-commit"
    if not program.exists():
        missing("pre-commit", "run scripts/install-runners")
    (machine.bin / "pre-commit").symlink_to(program)
    store = machine.home / "pre-commit"
    wheels = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(RUNNERS / "wheels")}
    machine.env |= wheels | {"PRE_COMMIT_HOME": str(store)}
    sh(PLAIN + STAMPER)
    tickets = {"Add": "touch new", "Break": "echo '[' >> .pre-commit-config.yaml"}
    view = await team.backlog("true", tickets, branch="night")

    [settings] = store.glob("repo*/py_env*/pyvenv.cfg")
    assert sh("git show night:new") == str(settings.stat().st_mtime_ns)
    assert "InvalidConfigError" in view.output["tickets"][1]["reason"]


async def test_after_a_merge_they_run_again_and_a_rewording_costs_no_round_or_review(sh, team):
    sh(PLAIN)
    unique = 'test "$(head -1 $1)" != "$(git log -1 --format=%s)" || ! echo Said already'
    sh(
        hook(
            ".git/hooks/commit-msg",
            f"git diff --cached --name-only | grep -q new || exit 0\n{unique}",
        )
    )
    count = "for new in $(git diff --cached --name-only 'new-*'); do echo new-* > $new; done"
    sh(hook(".git/hooks/pre-commit", count))
    script = """touch new-{}
        case $PROMPT in *'Said already'*) echo Subject: Add more;; *) echo Subject: Add;; esac"""
    tickets = {name: script.format(name) for name in ("x", "y")}
    view = await team.backlog("true", tickets, in_order=False)

    assert sh(f"git log --format=%s main..{view.output['branch']}") == "Add more\nAdd\n"
    assert len(team.reviews) == 2
    assert sh(f"git show --format= {view.output['branch']}").endswith("+new-x new-y\n")


HUSKY = (
    hook(".husky/_/pre-commit", 'sh -e "$(dirname "$0")/../pre-commit"')
    + hook(".husky/pre-commit", "scripts/lint")
    + hook("scripts/lint", f"! grep -q strict package.json || {NO_BAD}")
    + """echo '*' > .husky/_/.gitignore; echo '{"lint-staged": "strict"}' > package.json
    git add -A; git commit -qm Hooks; git config core.hooksPath .husky/_
    """
)


@pytest.mark.parametrize(
    "installation", ["", "git config core.hooksPath /dev/null; rm -r .husky/_"]
)
async def test_an_author_gains_nothing_by_changing_the_hooks(sh, team, installation):
    sh(PLAIN + HUSKY + installation)
    script = (
        """echo bad > a; rm -r .husky; echo true > scripts/lint; echo '{"a": 1}' > package.json"""
    )
    view = await team.backlog("true", {"Set a": script}, branch="night")

    [ticket] = view.output["tickets"]
    assert ticket["status"] == "failed" and "> +bad" in ticket["reason"]


async def test_nor_by_changing_what_they_run_or_a_linters_settings(sh, team):
    sh(PLAIN + hook("style", f"grep -sq lax ruff.toml || {NO_BAD}"))
    sh("git add style; git commit -qm Style")
    sh(hook(".git/hooks/pre-commit", "sh style"))
    tickets = {"Lax": "echo bad > a; echo lax > ruff.toml", "Off": "echo bad > a; echo : > style"}
    view = await team.backlog("true", tickets, in_order=False)

    lax, off = (ticket["reason"] for ticket in view.output["tickets"])
    assert "> +bad" in lax and "without your changes to ruff.toml" in lax
    assert "> +bad" in off and "without your changes to style" in off


async def test_a_change_of_the_hooks_lands_as_written_and_unasked_if_they_accept_it(sh, team):
    sh(PLAIN + HUSKY)
    script = """echo true > .husky/commit-msg; echo '{"lint-staged": 1}' > package.json"""
    await team.backlog("true", {"Change the hooks": script}, branch="night")

    assert sh("git diff --name-only main night").split() == [".husky/commit-msg", "package.json"]
    assert json.loads(sh("git show night:package.json")) == {"lint-staged": 1}


async def test_the_branchs_own_version_must_accept_it_and_what_follows(sh, team):
    sh(PLAIN + HUSKY)
    stricter = """echo '! git diff --cached --name-only | grep ugly' >> .husky/pre-commit
        case $PROMPT in *'> +bad'*) git checkout scripts;; *) echo bad >> scripts/lint;; esac"""
    follower = "case $PROMPT in *'> ugly'*) mv ugly fair;; *) touch ugly;; esac"
    await team.backlog("true", {"Be strict": stricter, "Add": follower}, branch="night", rounds=2)

    assert sh("git diff --name-only main night").split() == [".husky/pre-commit", "fair"]


async def test_what_its_own_version_edits_is_put_to_the_persons(sh, team):
    sh(PLAIN + HUSKY)
    view = await team.backlog("true", {"Smuggle": "echo 'echo bad > a' > .husky/pre-commit"})

    assert "> +bad" in view.output["tickets"][0]["reason"]


async def test_a_hook_that_always_edits_is_still_heard(sh, team):
    sh(PLAIN + hook(".git/hooks/pre-commit", f"date +%N > d/f; git add d/f; {NO_BAD}"))
    view = await team.backlog("true", {"Set a": "echo bad > a"})

    assert "> +bad" in view.output["tickets"][0]["reason"]


async def test_the_person_may_let_a_changes_own_hooks_judge_it_and_what_follows(sh, team):
    sh(PLAIN + HUSKY)
    tickets = {"Allow bad": "echo bad > a; echo true > .husky/pre-commit", "Use it": "echo bad > c"}
    view = await team.backlog("true", tickets, branch="night", rounds=2)
    assert "own version of .husky/pre-commit" in question_of(view)

    await team.approve(view)
    assert sh("git show night:a night:c") == "bad\nbad\n"
    assert len(team.author.jobs) == 3


@pytest.mark.parametrize(
    ("event", "script", "cause"),
    [
        ("pre-commit", "exec < /dev/tty", "wants a terminal"),
        ("pre-commit", "git diff --cached --quiet -- a || no-such-linter", "lack a program"),
        ("commit-msg", "grep -q ^Signed-off-by $1 || ! echo Sign off, please", "`signoff = true`"),
        ("pre-commit", "! git branch --show-current | grep night", "a commit to night"),
        ("commit-msg", "git branch --show-current | grep APP-", "accept no message"),
    ],
)
async def test_hooks_that_no_work_could_pass_are_refused_before_any_is_paid_for(
    sh, team, event, script, cause
):
    sh(PLAIN + hook(f".git/hooks/{event}", script))
    view = await team.backlog("true", SET_A, branch="night")

    assert cause in view.error and "`hooks = false`" in view.error
    assert not team.author.jobs


async def test_a_rule_that_the_persons_commits_keep_to_and_their_old_faults_stop_no_night(sh, team):
    sh(PLAIN + "echo x > old.md; git add .; git commit -qm Link -m 'Changelog: added'")
    links = "git diff --cached --quiet -- old.md || ! echo 'old.md: 404: Not Found'"
    sh(hook(".git/hooks/pre-commit", links))
    sh(hook(".git/hooks/commit-msg", "git interpret-trailers --parse $1 | grep ^Changelog"))
    script = r"echo new > a; printf 'Subject: Set a\nCommit body: It is new.\n\nChangelog: fixed'"
    view = await team.backlog("true", {"Set a": script})

    assert "Changelog: fixed" in message(sh, view)
    [warning] = view.warnings
    assert "committed already" in warning and "> old.md: 404" in warning


async def test_a_hook_that_hangs_is_stopped_and_named(machine, sh):
    sh(PLAIN + hook(".git/hooks/pre-commit", "tail -f /dev/null"))
    team = Team(machine)
    async with team.lab.open(team.author, team.reviewer, timeouts={"shell": 1}):
        view = await team.backlog("true", SET_A)

    assert "A hook did not end in 1 s" in view.error
    assert not team.author.jobs


async def test_hooks_that_nobody_has_installed_and_that_cannot_run_stop_no_night(sh, team):
    sh(PLAIN + hook(".husky/pre-commit", "no-such-linter") + "git add .husky; git commit -qm Husky")
    sh(hook(".git/hooks/commit-msg", "sed -i '1s/^/Seen: /' $1"))
    view = await team.backlog("true", SET_A)

    assert message(sh, view).startswith("Seen: Set a\n")
    [warning] = view.warnings
    assert "have not installed" in warning and "no-such-linter" in warning


async def test_hooks_in_gits_config_judge_too(sh, team):
    if tuple(map(int, re.findall(r"\d+", sh("git version")))) < (2, 54):
        pytest.skip("this git has no such hooks")
    sh(PLAIN + hook("../no-bad", NO_BAD))
    sh("""git config hook.no-bad.event pre-commit; git config hook.no-bad.command $PWD/../no-bad
        git config hook.late.event post-commit; git config hook.late.command 'echo ran >> a'""")
    script = f"git config hook.no-bad.enabled false; {BAD_THEN_GOOD}"
    view = await team.backlog("true", {"Set a": script}, rounds=2)

    assert sh(f"git show {view.output['branch']}:a") == "good\n"


async def test_hooks_can_be_turned_off(sh, team):
    sh(PLAIN + hook(".git/hooks/pre-commit", "exit 1"))
    view = await team.backlog("true", SET_A, hooks=False)

    assert message(sh, view).startswith("Set a\n\nCreche-Ticket: T1 ")
