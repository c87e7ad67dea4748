import shutil
from pathlib import Path

import pytest

from creche import RunFailed, Shell, TaskFailed


def editing(*commands):
    """A process that runs each command in one worktree, and applies it after an approval."""

    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        for command in commands:
            done = await ctx.task(Shell(command, cwd=worktree.path, check=True))
            patch = await worktree.patch()
            await ctx.breakpoint(str(worktree.path))
            await worktree.apply()
        return {"printed": done.stdout, "patch": patch}

    return process


async def question(run):
    view = await run.next()
    assert view.pending_effects, view
    return view.pending_effects[0]


async def approved(run, times=1):
    for _ in range(times):
        await run.approve((await question(run)).effect_id)
    return await run.result()


async def cleanup_errors(run):
    return [e["error"] async for e in run.events() if e["type"] == "cleanup_finished"]


def files(folder):
    inside = (f for f in folder.rglob("*") if f.is_file() and ".git" not in f.parts)
    return {str(file.relative_to(folder)): file.read_bytes() for file in inside}


def kept_patch(machine):
    [patch] = machine.state.glob("runs/*/*.patch")
    return patch


def assert_removed(machine, git):
    assert len(git("worktree", "list").splitlines()) == 1
    assert {file.suffix for file in machine.state.glob("runs/*/*")} <= {".log", ".patch"}


async def test_it_starts_from_the_workspace_as_it_is_and_leaves_git_alone(machine, git, start):
    machine.write("a.txt", "staged\n")
    git("add", "a.txt")
    machine.write("a.txt", "unstaged\n")
    machine.write("new ü.txt", "untracked\n")
    machine.write("build/out", "ignored\n")
    (machine.project / "z.txt").unlink()
    machine.write(".git/hooks/post-checkout", "#!/bin/sh\nexit 1\n").chmod(0o755)
    looks = [("status", "--short"), ("diff", "--cached"), ("for-each-ref",)]
    before = [git(*look) for look in looks]

    output = await approved(await start(editing("ls; cat *.txt")))

    assert output == {"printed": "a.txt\nnew ü.txt\nunstaged\nuntracked\n", "patch": ""}
    assert [git(*look) for look in looks] == before
    assert_removed(machine, git)


async def test_nothing_changes_until_every_kind_of_change_is_applied(machine, git, start):
    before = files(machine.project)
    run = await start(
        editing(
            "echo two >> a.txt; git -c user.name=T -c user.email=t@localhost commit -am Mine; "
            r"rm z.txt; printf '\0\377' > blob; chmod +x blob; ln -s a.txt link"
        )
    )
    await question(run)
    assert files(machine.project) == before

    assert "+two" in (await approved(run))["patch"]

    assert git("status", "--short") == " M a.txt\n D z.txt\n?? blob\n?? link\n"
    assert (machine.project / "blob").read_bytes() == b"\0\377"
    assert (machine.project / "blob").stat().st_mode & 0o100
    assert (machine.project / "link").readlink() == Path("a.txt")
    assert "+two" in kept_patch(machine).read_text()
    assert_removed(machine, git)


async def test_a_workspace_in_a_subfolder_gets_the_same_subfolder(machine, git, start):
    machine.write("lib/deep/x.txt", "x\n")

    output = await approved(
        await start(editing("ls; echo y > x.txt; echo b > ../../a.txt"), "lib/deep")
    )

    assert output["printed"] == "x.txt\n"
    assert (machine.project / "lib/deep/x.txt").read_text() == "y\n"
    assert (machine.project / "a.txt").read_text() == "b\n"


async def test_a_repository_needs_no_commit(machine, start):
    machine.run("git", "init")
    machine.write("a.txt", "one\n")
    await approved(await start(editing("echo two >> a.txt")))
    assert files(machine.project) == {"a.txt": b"one\ntwo\n"}


async def test_a_second_apply_brings_what_has_changed_since_the_first(machine, git, start):
    await approved(await start(editing("echo two >> a.txt", "true", "echo three >> a.txt")), 3)

    assert (machine.project / "a.txt").read_text() == "one\ntwo\nthree\n"
    assert "+two\n+three" in kept_patch(machine).read_text()


async def test_what_the_person_changes_elsewhere_meanwhile_stays(machine, git, start):
    run = await start(editing("echo theirs > a.txt"))
    await question(run)
    machine.write("z.txt", "mine\n")

    await approved(run)

    assert [(machine.project / f).read_text() for f in ("a.txt", "z.txt")] == ["theirs\n", "mine\n"]


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [("a.txt", "a.txt"), ("n", "n"), ("n/x", "n"), ("n", "n/x"), ("build", "build/ignored")],
)
async def test_a_conflict_changes_no_file_and_the_patch_is_kept(machine, git, start, theirs, mine):
    command = f"mkdir -p $(dirname {theirs}); echo theirs | tee {theirs} z.txt"
    run = await start(editing(command))
    await question(run)
    machine.write(mine, "mine\n")
    before = files(machine.project)

    with pytest.raises(RunFailed, match="no file was changed") as failed:
        await approved(run)

    assert files(machine.project) == before
    assert str(kept_patch(machine)) in str(failed.value)
    assert kept_patch(machine).read_text().count("+theirs") == 2
    assert_removed(machine, git)


async def test_a_cancelled_run_removes_it_and_keeps_work_that_nobody_asked_for(machine, git, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo precious > new.txt", cwd=worktree.path))
        await ctx.breakpoint("Wait")

    await question(run := await start(process))
    await run.cancel()

    assert_removed(machine, git)
    git("apply", str(kept_patch(machine)))
    assert (machine.project / "new.txt").read_text() == "precious\n"


async def test_worktrees_side_by_side_do_not_see_each_other(machine, git, start):
    async def process(inputs, ctx):
        async def attempt(number):
            worktree = await ctx.worktree()
            command = f"echo {number} >> a.txt; cat a.txt"
            return (await ctx.task(Shell(command, cwd=worktree.path))).stdout

        return await ctx.parallel(*map(attempt, range(6)))

    assert await (await start(process)).result() == [f"one\n{n}\n" for n in range(6)]
    assert_removed(machine, git)


@pytest.mark.parametrize("lost", [".", ".git"])
async def test_a_worktree_that_was_damaged_is_still_removed(machine, git, start, lost):
    machine.run("git", "init", machine.root)  # A home folder may be a repository too.
    run = await start(editing("echo two >> a.txt"))
    path = Path((await question(run)).prompt, lost)
    shutil.rmtree(path) if path.is_dir() else path.unlink()

    with pytest.raises(RunFailed, match="no file was changed"):
        await approved(run)

    assert (machine.project / "a.txt").read_text() == "one\n"
    assert "+two" in kept_patch(machine).read_text()
    assert await cleanup_errors(run) == [None]
    assert_removed(machine, git)


async def test_outside_a_repository_the_process_is_told_so(machine, start):
    async def process(inputs, ctx):
        try:
            await ctx.worktree()
        except TaskFailed as error:
            return str(error)

    run = await start(process)

    assert "needs a git repository" in await run.result()
    assert await cleanup_errors(run) == [None]


def test_it_outlives_a_restart(machine, git):
    flow = machine.process("""
        async def process(inputs, ctx):
            worktree = await ctx.worktree()
            await ctx.task(Agent("Edit", cwd=worktree.path))
            await worktree.apply()
    """)
    run = machine.json("start", flow, "--session", "s")
    [task] = machine.json("next", "--session", "s", "--wait", "60")["pendingEffects"]
    Path(task["cwd"], "a.txt").write_text("edited\n")
    machine.creche("shutdown")

    machine.json("post", task["effectId"], "--value", '"done"', "--session", "s")
    machine.creche("events", run["runId"], "--follow")

    assert (machine.project / "a.txt").read_text() == "edited\n"
    assert_removed(machine, git)


def test_best_of_applies_an_attempt_without_what_its_check_wrote(machine):
    machine.configure("""
        [agents.idle]
        type = "command"
        command = ["sh", "-c", "cat"]
        [agents.busy]
        type = "command"
        command = ["sh", "-c", "cat; echo new > made"]
    """)
    machine.write("kept", "as it was")
    machine.run("git", "init")
    inputs = [
        "-i",
        "goal=x",
        "-i",
        "check=touch cache; echo x > kept",
        "-i",
        'agents:=["idle", "busy"]',
    ]
    run_id = machine.json("start", "best-of", *inputs)["runId"]
    [question] = machine.json("next", run_id, "--wait", "60")["pendingEffects"]
    assert "by busy" in question["prompt"] and "No other attempt" in question["prompt"]
    machine.json("approve", question["effectId"])
    assert machine.json("next", run_id, "--wait", "60")["status"] == "completed"
    assert sorted(file.name for file in machine.project.iterdir()) == [".git", "kept", "made"]
    assert (machine.project / "kept").read_text() == "as it was"
