"""`update` and `land`: on odd changes, beside other writers, and repeated after a crash."""

import pytest

from creche import Shell, TaskFailed
from creche.actors.workspace.git import branches
from creche.actors.workspace.worktree import backup, checkout
from creche.actors.workspace.worktree.setup import WorktreeSetup

PROJECT = """
    git init -q; seq 20 > long; echo a > gone; printf '\\0a' > binary; echo cache > .gitignore
    git add .; git commit -qm First; git branch result
"""


def on_branch(script):
    """Somebody else adds a commit to the branch."""
    return Shell(
        f"git worktree add -q ~/other result; (cd ~/other; {script}; git add -A; "
        "git commit -qm Theirs); git worktree remove ~/other",
        check=True,
    )


async def outcome(start, process):
    return await (await start(process)).result()


async def test_what_cannot_be_merged_is_named_and_a_rename_is_followed(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result")
        work = (
            "sed -i 1s/1/one/ long; echo b > gone; printf '\\0b' > binary; mkdir both; : > both/f"
        )
        await ctx.task(Shell(work, cwd=worktree.path))
        await ctx.task(on_branch("git mv long moved; rm gone; printf '\\0c' > binary; : > both"))
        assert await worktree.land("result", "Too early") is None
        _, conflicts = await worktree.update("result")
        return conflicts, await worktree.land("result", "Mine")

    sh(PROJECT)
    conflicts, commit = await outcome(start, process)
    assert {"binary", "gone"} < set(conflicts) and any("both" in path for path in conflicts)
    assert sh("git rev-parse result; git show result:moved | head -n 1").split() == [commit, "one"]


async def test_markers_never_land_and_setup_leaves_nothing_in_a_commit(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result", setup="wc -l < long > made; echo x >> .gitignore")
        await ctx.task(Shell("echo mine >> long", cwd=worktree.path))
        await ctx.task(on_branch("echo theirs >> long"))
        assert (await worktree.update("result"))[1] == ["long"]
        with pytest.raises(TaskFailed, match="conflicts are left in long"):
            await worktree.land("result", "Mine")
        await ctx.task(Shell("sed -i '/^[<|=>]/d' long", cwd=worktree.path))
        since, conflicts = await worktree.update("result")
        assert not conflicts and [file.path for file in (await since.changes()).files] == ["long"]
        await worktree.land("result", "Mine")

    sh(PROJECT)
    await outcome(start, process)
    assert sh("git show --format= --numstat result").split() == ["1", "0", "long"]


@pytest.mark.parametrize(
    ("owner", "name", "call"),
    [
        (checkout, "restore", 1),
        (WorktreeSetup, "run", 2),
        (branches, "move", 1),
        (backup, "drop", 1),
    ],
    ids=["merged", "set up again", "branch moved", "landed"],
)
async def test_a_crash_after_any_step_lands_it_once(sh, start, monkeypatch, owner, name, call):
    real, calls = getattr(owner, name), []

    async def crashing(*arguments):
        result = await real(*arguments)
        calls.append(name)
        assert len(calls) != call, "a crash"
        return result

    async def process(inputs, ctx):
        worktree = await ctx.worktree("result", setup="echo made > made")
        await ctx.task(Shell("sed -i 1s/1/one/ long", cwd=worktree.path))
        await ctx.task(on_branch("echo theirs >> long"))
        await worktree.update("result")
        return await worktree.land("result", "Mine")

    sh(PROJECT)
    monkeypatch.setattr(owner, name, crashing)
    commit = await outcome(start, process)
    assert len(calls) >= call and sh("git rev-parse result").strip() == commit
    assert sh("git log --format=%s result").split() == ["Mine", "Theirs", "First"]
    assert sh("git show --format= --numstat result").split() == ["1", "1", "long"]


async def test_a_backup_that_somebody_has_committed_to_is_left_alone(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD", backup="kept")
        await ctx.task(Shell("git branch kept result"))
        await ctx.task(Shell("echo work > new", cwd=worktree.path))
        await ctx.checkpoint(worktree.path)

    sh(PROJECT)
    run = await start(process)
    await run.result()
    assert all("somebody has committed" in warning for warning in (await run.view()).warnings)
    assert len(set(sh("git rev-parse kept result").split())) == 1
    assert sh("cat $CRECHE_HOME/runs/*/*/new") == "work\n"


INSTALLS = "mkdir node_modules; echo a > node_modules/a.js"
BUILDS = f"{INSTALLS}; cp app.js cache"
CACHES = "mkdir __pycache__ node_modules/.cache; : > __pycache__/a.pyc; : > node_modules/.cache/a"


@pytest.mark.parametrize(
    ("setup", "work", "runs_again"),
    [
        (INSTALLS, f"echo b > app.js; mkdir new; : > new/b.js; {CACHES}", False),
        (INSTALLS, "echo {} > package.json", True),
        (INSTALLS, "echo patched > node_modules/a.js", True),
        (INSTALLS, "rm node_modules/a.js", True),
        (INSTALLS, "echo by hand > cache", True),
        (INSTALLS, "mkdir empty", True),
        (BUILDS, CACHES, False),
        (BUILDS, "echo b > app.js", True),
    ],
)
async def test_with_no_branch_it_sets_up_again_only_if_that_may_matter(
    machine, sh, start, setup, work, runs_again
):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result", setup=f"echo ran >> ~/setups; {setup}")
        base = await ctx.checkpoint(worktree.path)
        await ctx.task(Shell(work, cwd=worktree.path, check=True))
        before = await base.changes()
        await ctx.task(on_branch("echo theirs > gone"))
        await worktree.update()
        since, conflicts = await worktree.update()
        assert not conflicts and (await since.changes()).diff == before.diff
        fresh = "cat gone node_modules/a.js; ls -d empty; test -e cache && cmp cache app.js"
        return (await ctx.task(Shell(fresh, cwd=worktree.path))).stdout

    machine.open_sandbox()
    sh(f"echo a > app.js; {PROJECT}")
    sh("printf 'node_modules\\n__pycache__\\n' >> .git/info/exclude")
    assert (await outcome(start, process)).split() == ["a", "a"]
    assert len(sh("cat ~/setups").split()) == (2 if runs_again else 1)


async def test_with_no_branch_a_worktree_keeps_its_own_branch_and_commits(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(branch="own")
        await ctx.task(Shell("echo one >> long; : > cache", cwd=worktree.path))
        await worktree.commit("One")
        await worktree.update()
        await ctx.task(Shell("echo two >> long; test ! -e cache", cwd=worktree.path, check=True))
        await worktree.commit("Two")

    sh(PROJECT)
    await outcome(start, process)
    assert sh("git log --format=%s own").split() == ["Two", "One", "First"]
