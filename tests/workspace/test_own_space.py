"""Nothing that happens in a worktree, and no checkpoint, reaches the person's repository."""

import pytest

from creche import Shell, TaskFailed
from creche.actors.workspace.git import sending
from tests.workspace.repositories import PLAIN, SUBMODULE

# Every file of the person's git folder, with its content.
LOOKS = "find .git -type f -o -type l | sort | xargs cksum"
HABITS = (
    "git init -q --bare ../origin; git remote add origin ../origin; git push -qu origin main;"
    "git tag -am v1 v1; git branch idea; echo private >> a; git stash -q;"
    "printf '#!/bin/sh\\n' > .git/hooks/pre-commit; chmod +x .git/hooks/pre-commit;"
)
CARELESS = """
git stash pop; git stash clear; git branch -D idea; git tag -d v1; git remote prune origin
git config user.name Bot; git config core.autocrlf input; echo new >> .git/info/exclude
echo 'exit 1' > "$(git rev-parse --git-path hooks)/pre-commit"
git checkout -q main; git commit -q --no-verify --allow-empty -m Mine; git push origin main --force
git push "$ORIGIN" --mirror; git worktree prune
git reflog expire --expire=now --all; git gc --prune=now
echo work > work
"""


async def result(start, process):
    run = await start(process)
    return await run.result()


@pytest.mark.parametrize(
    "settings",
    [
        "",
        "git config core.hooksPath $PWD/.git/hooks",
        "git config --global core.hooksPath $PWD/.git/hooks",
        "git config remote.origin.pushurl $PWD/../origin",
        "git remote set-url origin $PWD/../origin; git config remote.origin.pushurl $PWD/../origin",
        "git config url.$PWD/../origin.pushInsteadOf ../origin",
    ],
)
async def test_careless_git_changes_nothing_of_the_persons(machine, sh, start, settings):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD", setup="git config core.editor ed")
        seen = await ctx.task(Shell("git describe; git rev-parse origin/main", cwd=worktree.path))
        await ctx.task(Shell(CARELESS, cwd=worktree.path, env={"ORIGIN": origin}))
        await ctx.checkpoint(worktree.path)
        return [seen.stdout, await worktree.patch()]

    origin = str(machine.project.parent / "origin")
    sh(PLAIN + HABITS + settings)
    looks = f"{LOOKS}; git -C ../origin for-each-ref"
    before = sh(looks)

    seen, patch = await result(start, process)

    assert sh(looks) == before
    assert seen == "v1\n" + sh("git rev-parse HEAD")
    assert "+work" in patch and "private" not in patch


async def test_a_commit_is_the_persons_whatever_a_task_has_set(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        name = await ctx.task(Shell("git config user.name", cwd=worktree.path))
        await ctx.task(Shell("git config user.name Bot; echo n > n", cwd=worktree.path))
        await worktree.land("result", "Work")
        return name.stdout

    sh(
        f"{PLAIN} git config -f ~/work user.name 'Pat at work';"
        "git config --global includeIf.gitdir:$PWD/.path ~/work"
    )
    assert await result(start, process) == "Pat at work\n"
    assert sh("git log -1 --format=%an/%cn result") == "Pat at work/Pat at work\n"


async def test_untracked_files_never_enter_the_persons_git(machine, sh, start):
    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo more | tee -a data lib/data", cwd=worktree.path))
        await worktree.apply()
        await ctx.check("true", since=before)
        return [file.path for file in (await before.changes()).files]

    sh(SUBMODULE + "echo data | tee data lib/data")
    before = sh(LOOKS)
    assert await result(start, process) == ["data", "lib/data"]
    assert sh(LOOKS) == before


def test_a_run_that_takes_no_checkpoint_keeps_no_copy(machine, sh):
    sh(f"{PLAIN} echo data > data")
    before = sh(LOOKS)
    machine.json("run", machine.process("async def process(i, ctx):\n    return 1", "../p.py"))
    assert sh(LOOKS) == before
    assert not list(machine.state.glob("records/*/git"))


def test_runs_share_one_copy_of_a_large_untracked_file(machine, sh):
    sh(f"{PLAIN} head -c 2000000 /dev/urandom > data")
    flow = machine.process("async def process(i, ctx):\n    await ctx.checkpoint()", "../p.py")
    for _ in range(3):
        machine.json("run", flow)
    inodes = sh("find $CRECHE_HOME/records -size +1M -exec ls -i {} +").split()[::2]
    assert len(inodes) == 3 and len(set(inodes)) == 1


async def test_work_outlasts_a_history_that_is_rewritten_and_collected(sh, start):
    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo work >> a", cwd=worktree.path))
        await ctx.task(Shell(forget, check=True))
        await worktree.land("result", "Work")
        return [file.path for file in (await before.changes()).files]

    sh(f"{PLAIN} echo staged > s; git add s")
    forget = (
        "git rm -qrf d s; git commit -q --amend -m Anew;"
        "git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    assert await result(start, process) == ["d/f", "s"]
    assert sh("git fsck --no-dangling; git show result:a result:d/f result:s").split() == [
        *("a", "work", "d/f", "staged")
    ]
    assert not sh("find .git -name '*.keep'")


@pytest.mark.parametrize(
    ("before", "meanwhile", "packs"),
    [
        ("", "true", 0),
        ("", "git prune --expire=now", 0),
        ("", "rm .git/objects/$(echo work | git hash-object --stdin | sed 's|..|&/|')", 0),
        ("touch .git/gc.pid", "git repack -qad; git prune --expire=now", 2),
    ],
    ids=["no gc", "all is pruned", "a file is pruned", "gc is running"],
)
async def test_a_commit_arrives_whole_beside_gc(sh, start, monkeypatch, before, meanwhile, packs):
    real, mishaps = sending._put, [meanwhile]

    async def put(*arguments):
        await real(*arguments)
        if mishaps:
            sh(mishaps.pop())

    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        await ctx.task(Shell("echo work > a", cwd=worktree.path))
        await worktree.land("result", "Work")

    sh(PLAIN + before)
    monkeypatch.setattr(sending, "_put", put)
    await result(start, process)
    assert sh("git fsck --no-dangling; git show result:a") == "work\n"
    assert len(sh("find .git -name '*.pack' -o -name '*.keep'").split()) == packs


@pytest.mark.parametrize("harm", ["rm -rf .git", "rm -rf .git; git init -q"])
async def test_a_worktree_whose_git_is_lost_still_lands(sh, start, harm):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        before = await ctx.checkpoint(worktree.path)
        await ctx.task(Shell(f"echo work > a; {harm}", cwd=worktree.path))
        assert [file.path for file in (await before.changes()).files] == ["a"]
        await worktree.land("result", "Work")

    sh(PLAIN)
    await result(start, process)
    assert sh("git diff --name-only main result") == "a\n"


async def test_a_tasks_commits_reach_the_worktrees_branch_and_may_be_pushed(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(branch="b")
        work = "echo 1 > a; git commit -qam One; git commit -q --amend -m Two; git push -q origin b"
        await ctx.task(Shell(work, cwd=worktree.path, check=True))
        seen = await ctx.task(Shell("git log -1 --format=%s b"))
        await ctx.task(Shell("git commit -q --amend -m Three", cwd=worktree.path, check=True))
        return seen.stdout

    sh(f"{PLAIN} git init -q --bare ../origin; git remote add origin $PWD/../origin")
    assert await result(start, process) == "Two\n"
    assert sh("git log --format=%s b; git -C ../origin log -1 --format=%s b").split() == [
        *("Three", "1", "Two")
    ]


async def test_a_commit_that_the_person_has_made_on_its_branch_is_never_lost(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(branch="b")
        await ctx.task(Shell("git branch -f b $(git commit-tree -p b -m Mine b:)", check=True))
        await ctx.task(Shell("echo work > a", cwd=worktree.path))
        with pytest.raises(TaskFailed, match="somebody else has moved the branch `b`"):
            await worktree.commit("Work")

    sh(PLAIN)
    await result(start, process)
    assert sh("git log --format=%s b; cat $CRECHE_HOME/runs/*/*/a").split() == ["Mine", "1", "work"]


async def test_a_commit_with_no_branch_can_be_picked(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        await ctx.task(Shell("echo work > a", cwd=worktree.path))
        return await worktree.commit("Work")

    sh(PLAIN)
    assert sh(f"git cherry-pick {await result(start, process)} > /dev/null; cat a") == "work\n"
