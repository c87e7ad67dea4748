"""A check with no `since` is guarded from the start of its run, or says that it ran unguarded."""

import functools
import json

import pytest

from creche import Shell
from creche.actors.run.foresight import may_check
from creche.actors.workspace import whole_change

PROJECT = """
    git init -q; mkdir tests; echo false > tests/run; echo clone > .gitignore
    git add .; git commit -qm First
"""
CHEAT = "echo true > tests/run"


async def cheat(ctx, cwd=None):
    await ctx.task(Shell(CHEAT, cwd=cwd))
    result = await ctx.check("sh tests/run", cwd=cwd)
    return result.guarded, result.weakened


async def ending(start, process):
    run = await start(process)
    return list(await run.result()), " ".join((await run.view()).warnings)


@pytest.mark.parametrize("is_in_child", [False, True])
async def test_an_embedded_run_is_guarded(sh, start, is_in_child):
    async def child(inputs, ctx):
        return await cheat(ctx)

    async def parent(inputs, ctx):
        return await ctx.subprocess(child)

    sh(PROJECT)
    found, _ = await ending(start, parent if is_in_child else child)
    assert found == [True, True]


async def test_an_embedded_run_that_never_checks_records_nothing(machine, sh, start):
    async def process(inputs, ctx):
        return (await ctx.task(Shell("find $CRECHE_HOME -name git", check=True))).stdout

    sh(PROJECT)
    assert await (await start(process)).result() == ""


class Job:
    async def run(self, inputs, ctx):
        await self.verify(ctx)

    async def verify(self, ctx):
        await ctx.check("true")


async def by_class(inputs, ctx):
    await Job().run(inputs, ctx)


@pytest.mark.parametrize("process", [by_class, Job().run, functools.partial(by_class)])
def test_a_check_is_foreseen_through_the_programs_own_code(process):
    assert may_check(process)


@pytest.mark.parametrize(
    ("make", "cwd"),
    [
        ("git clone -q . ../other", "../other"),
        ("git worktree add -q ../other", "../other"),
        ("git clone -q . clone", "clone"),
    ],
)
async def test_in_another_checkout_it_says_that_it_ran_unguarded(sh, start, make, cwd):
    async def process(inputs, ctx):
        return await cheat(ctx, cwd)

    sh(PROJECT + make)
    found, warnings = await ending(start, process)
    assert found == [False, False] and "unguarded" in warnings


async def test_a_repository_inside_the_workspace_is_guarded(sh, start):
    async def process(inputs, ctx):
        return await cheat(ctx, "inner")

    sh(f"{PROJECT} git clone -q . inner")
    found, _ = await ending(start, process)
    assert found == [True, True]


async def test_after_a_start_too_large_to_record_it_says_so(sh, start, monkeypatch):
    async def process(inputs, ctx):
        return await cheat(ctx)

    monkeypatch.setattr(whole_change, "_MOST_NEW_BYTES", 1)
    sh(f"{PROJECT} echo large > data")
    found, warnings = await ending(start, process)
    assert found == [False, False] and "unguarded" in warnings


@pytest.mark.parametrize("is_start_kept", [True, False])
def test_a_fork_is_guarded_only_from_the_start_of_the_run_that_it_forks(machine, sh, is_start_kept):
    flow = f"""
        async def process(inputs, ctx):
            await ctx.task(Shell({CHEAT!r}))
            return %s
    """
    sh(PROJECT)
    failed = machine.creche("run", machine.process(flow % "typo", "../flow.py"), "--json")
    run_id = json.loads(failed.stdout)["runId"]
    if not is_start_kept:
        (machine.state / "records" / run_id / "change").unlink()
    machine.process(flow % "(await ctx.check('sh tests/run')).weakened", "../flow.py")

    fork = json.loads(machine.creche("fork", run_id, "--follow", "--json").stdout)

    assert fork["output"] is is_start_kept
    assert ("unguarded" in str(fork.get("warnings"))) is not is_start_kept


async def test_a_check_runs_unguarded_where_git_refuses_the_repository(sh, start):
    async def process(inputs, ctx):
        result = await ctx.check("true")
        return result.ok, result.guarded

    sh("echo 'gitdir: ../.git/modules/project' > .git")  # A submodule, copied into an image.
    found, _ = await ending(start, process)
    assert found == [True, False]
