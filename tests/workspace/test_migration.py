"""A worktree goes on from the records of earlier releases, in states that no stored run has."""

import json
from pathlib import Path

from creche import Shell
from tests.workspace.repositories import PLAIN, SUBMODULE


def ledger_file(machine):
    [file] = machine.state.glob("records/*/*.worktree")
    return file


async def paused(run):
    """The breakpoint that the run has got to."""
    [effect] = (await run.next()).pending_effects
    return effect.effect_id


async def test_what_0_1_had_applied_is_not_applied_again(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.task(Shell("echo first > a", cwd=worktree.path))
        await ctx.breakpoint("Go on?")
        await ctx.task(Shell("echo second > d/f", cwd=worktree.path))
        await worktree.apply()

    sh(PLAIN)
    run = await start(process)
    question = await paused(run)
    ledger = ledger_file(machine)
    worktree = Path(machine.state, "runs", ledger.parent.name, ledger.stem)
    ledger.unlink()
    sh(f"git rev-parse HEAD: > {worktree}.base")
    sh(f"rm -r {worktree}; git worktree add -q --detach {worktree}")
    sh(f"cd {worktree}; echo first > a; git add a; git write-tree > {worktree}.applied")
    sh("echo mine > a")  # The person has since rewritten what was applied.

    await run.approve(question)
    await run.result()

    assert sh("cat a d/f").split() == ["mine", "second"]
    assert {file.suffix for file in worktree.parent.iterdir()} <= {".log", ".patch"}


async def test_a_ledger_with_no_origin_lands_on_the_commit_that_it_began_at(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree("result")
        await ctx.task(Shell("echo work > a", cwd=worktree.path))
        await ctx.breakpoint("Go on?")
        await worktree.land("result", "Work")

    sh(f"{PLAIN} git branch result")
    run = await start(process)
    question = await paused(run)
    ledger = json.loads(ledger_file(machine).read_text())
    del ledger["origin"], ledger["is_private"]
    ledger_file(machine).write_text(json.dumps(ledger))

    await run.approve(question)
    await run.result()

    assert sh("git log --format=%s result; git show result:a").split() == ["Work", "1", "work"]


async def test_no_repository_is_replaced_through_a_link(machine, sh, start):
    async def process(inputs, ctx):
        worktree = await ctx.worktree()
        await ctx.breakpoint("Go on?")
        await worktree.patch()

    sh(SUBMODULE)
    theirs = sh("cat lib/.git")
    run = await start(process)
    question = await paused(run)
    file = ledger_file(machine)
    file.write_text(json.dumps(json.loads(file.read_text()) | {"is_private": False}))
    lib = Path(machine.state, "runs", file.parent.name, file.stem, "lib")
    sh(f"rm -r {lib}; git -C lib worktree add -q --detach {lib}")
    sh(f"rm -r {lib}; ln -s $PWD/lib {lib}")

    await run.approve(question)
    await run.result()

    assert sh("cat lib/.git") == theirs
