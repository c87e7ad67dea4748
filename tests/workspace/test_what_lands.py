"""A commit has the very files that were judged, and nothing that only `setup` wrote."""

import pytest

from creche import Shell, TaskFailed
from tests.workspace.repositories import PLAIN

SETTINGS = f"{PLAIN} printf 'one\\ntwo\\nthree\\n' > rc; git add rc; git commit -qm rc;"


def landing(setup, work, *, update):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD", setup=setup, backup="unfinished")
        since = await ctx.checkpoint(worktree.path)
        await ctx.task(Shell(work, cwd=worktree.path, check=True))
        if update:
            since, _ = await worktree.update()
        judged = await ctx.checkpoint(worktree.path)
        await worktree.restore(judged)
        backup = await ctx.task(Shell("git rev-parse unfinished:"))
        changes = await since.changes(to=judged)
        await worktree.land("result", "Work")
        return {"tree": judged.tree, "diff": changes.diff, "backup": backup.stdout}

    return process


@pytest.mark.parametrize("update", [False, True], ids=["as it is", "set up again"])
@pytest.mark.parametrize(
    ("setup", "work", "file", "landed"),
    [
        ("echo token >> rc", "sed -i s/one/1/ rc", "rc", "1 two three"),
        ("echo token >> rc", "echo four >> rc", "rc", "one two three four"),
        ("sed -i s/two/local/ rc", "sed -i s/three/3/ rc", "rc", "one two 3"),
        ("sed -i /two/d rc", "sed -i s/one/1/ rc", "rc", "1 two three"),
        ("echo token >> rc", "sort -r -o rc rc", "rc", "two three one"),
        ("echo token >> new", "echo mine >> new", "new", "mine"),
        ("echo 1 > uv.lock", "echo 2 >> uv.lock; echo mine > a", "a", "mine"),
        ("chmod +x rc", "echo four >> rc", "rc", "one two three four"),
    ],
)
async def test_no_line_that_only_setup_wrote_lands(sh, start, setup, work, file, landed, update):
    sh(SETTINGS)
    run = await start(landing(setup, work, update=update))
    judged = await run.result()

    assert sh(f"git show result:{file}").split() == landed.split()
    assert sh("git diff --name-only main result") == f"{file}\n"
    assert sh("git rev-parse result:") == judged["tree"] + "\n" == judged["backup"]
    assert sh("git diff --abbrev=12 main result") == judged["diff"]
    assert "100755" not in judged["diff"]


@pytest.mark.parametrize("update", [False, True], ids=["as it is", "set up again"])
async def test_a_file_that_is_moved_leaves_what_setup_wrote_behind(sh, start, update):
    sh(SETTINGS)
    setup = "test ! -e rc || echo x >> rc"
    await (await start(landing(setup, "mv rc d/rc; echo 4 >> d/rc", update=update))).result()
    assert sh("git show result:d/rc").split() == ["one", "two", "three", "4"]


async def test_what_a_failed_setup_wrote_does_not_land(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD", setup="echo token >> rc; test ! -e broken")
        await ctx.task(Shell("touch broken", cwd=worktree.path))
        with pytest.raises(TaskFailed, match="setup"):
            await worktree.update()
        await ctx.task(Shell("rm broken; echo mine > a", cwd=worktree.path))
        await worktree.update()
        await worktree.land("result", "Work")

    sh(SETTINGS)
    await (await start(process)).result()
    assert sh("git diff --name-only main result") == "a\n"


async def test_apply_leaves_out_what_setup_wrote_beside_the_work(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree(setup="echo token >> rc")
        await ctx.task(Shell("echo four >> rc", cwd=worktree.path))
        await worktree.apply()
        return await worktree.patch()

    sh(SETTINGS)
    assert "token" not in await (await start(process)).result()
    assert sh("cat rc").split() == ["one", "two", "three", "four"]


async def test_a_file_that_git_would_convert_does_not_ride_along(sh, start):
    sh(
        f"{PLAIN} printf 'x\\r\\n' > old.txt; git add .; git commit -qm 2;"
        "echo '*.txt text' > .gitattributes; git add .gitattributes; git commit -qm 3"
    )
    run = await start(landing(None, "touch old.txt; echo mine > a", update=True))
    assert "old.txt" not in (await run.result())["diff"]
    assert sh("git diff --name-only main result") == "a\n"


@pytest.mark.parametrize("then", ["true", "git add new.txt"])
async def test_a_check_gets_the_bytes_that_a_checkout_would_have(sh, start, then):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        write = f"printf 'x\\r\\n' > new.txt; touch -d 2001-01-01 new.txt; {then}"
        await ctx.task(Shell(write, cwd=worktree.path))
        await worktree.update()
        return (await ctx.task(Shell("wc -c < new.txt", cwd=worktree.path))).stdout

    sh(f"{PLAIN} echo '*.txt text eol=lf' > .gitattributes; git add .; git commit -qm 2")
    assert int(await (await start(process)).result()) == 2


async def test_what_is_written_after_the_checkpoint_does_not_land(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result")
        await ctx.task(Shell("echo mine > a", cwd=worktree.path))
        judged = await ctx.checkpoint(worktree.path)
        await ctx.task(Shell("echo late | tee -a a late", cwd=worktree.path))
        await worktree.land("result", "Work", at=judged)
        with pytest.raises(TaskFailed, match="since its last update"):
            await worktree.land("result", "Again", at=judged)
        return judged.tree

    sh(f"{PLAIN} git branch result")
    tree = await (await start(process)).result()
    assert sh("git rev-parse result:; git show result:a").split() == [tree, "mine"]


async def test_what_a_task_has_set_in_git_does_not_last_into_the_check(sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("HEAD")
        hide = "git config core.fileMode false; chmod +x a"
        await ctx.task(Shell(hide, cwd=worktree.path, check=True))
        await worktree.update()
        seen = await ctx.task(Shell("git config core.fileMode; test -x a", cwd=worktree.path))
        return [seen.stdout, seen.exit_code, await worktree.patch()]

    sh(PLAIN)
    assert await (await start(process)).result() == ["true\n", 1, ""]
