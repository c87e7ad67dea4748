"""A process that is stuck, or whose worker has died, holds nothing up and skips nothing."""

import os
import signal

import pytest
import trio
import trio.testing

from creche import CrecheError
from creche.protocol import wire
from tests.lab import FakeAgent
from tests.supervisor.test_tree import Saboteur

TYPED = """
    import dataclasses, os, pathlib, sys

    @dataclasses.dataclass
    class Out:
        n: int

        def __post_init__(self):
            if self.n < 0:
                raise ValueError("negative")

    async def stuck(ctx, command):
        await ctx.task(Shell(command, external=True))
        sys.exit(1)

    async def process(command, ctx):
        ctx.on_cleanup(lambda: pathlib.Path("cleaned").touch())
        await ctx.step(os.getpid)
        task = ctx.task(Agent("Go.", output=Out))
        await ctx.parallel(task, *[stuck(ctx, command)] if command else [])
"""


async def kill_worker(lab, pid):
    """It returns once the supervisor knows."""
    workers = list(lab.root.workers._shared.values())
    os.kill(pid, signal.SIGKILL)
    while not any(worker.lost for worker in workers):
        await trio.lowlevel.checkpoint()


async def with_dead_worker(lab):
    view = await lab.start(lab.write(TYPED), "")
    await kill_worker(lab, (await lab.until(view, "effect_resolved"))[0].value)
    return view


async def test_a_typed_post_to_a_stuck_run_is_answered(lab):
    gate = lab.gate()
    async with lab.open():
        view = await lab.start(lab.write(TYPED), gate.command)
        await gate.open()
        await lab.until(view, "run_paused")
        assert (await lab.post(view, {"n": 1})).status == "paused"
        assert (await lab.events(view, "effect_resolved"))[-1].value == {"n": 1}


async def test_a_paid_typed_answer_to_a_stuck_run_is_journaled(lab):
    async def answer(job, context, report):
        await gate.open()
        await is_paused.wait()
        return '{"n": 1}'

    gate, is_paused = lab.gate(), trio.Event()
    async with lab.open(FakeAgent("fake", answer)):
        view = await lab.start(lab.write(TYPED), gate.command, hostless=True)
        await lab.until(view, "run_paused")
        is_paused.set()
        assert (await lab.until(view, "effect_resolved", 3))[-1].value == {"n": 1}


async def test_a_function_cleanup_runs_though_the_idle_worker_was_killed(lab):
    async with lab.open():
        view = await with_dead_worker(lab)
        assert (await lab.ask(wire.Cancel(view.run_id))).warnings == ()
    assert (lab.project / "cleaned").exists()


async def test_an_ill_typed_post_is_refused_though_the_idle_worker_was_killed(lab):
    async with lab.open():
        view = await with_dead_worker(lab)
        with pytest.raises(CrecheError, match="negative"):
            await lab.post(view, {"n": -1})


async def test_a_cleanup_that_ends_its_worker_stops_no_other(lab):
    flow = lab.write("""
        import os, pathlib

        async def process(inputs, ctx):
            ctx.on_cleanup(lambda: pathlib.Path("cleaned").touch())
            ctx.on_cleanup(lambda: os._exit(1))
    """)
    async with lab.open():
        assert len((await lab.run(flow)).warnings) == 1
    assert (lab.project / "cleaned").exists()


async def test_a_cancel_that_a_restart_cut_short_finishes(lab):
    flow = lab.write("""
        async def process(command, ctx):
            await ctx.task(Shell("trap '' TERM; " + command))
    """)
    gate = lab.gate()
    async with lab.open(timeouts={"grace": 1}):
        view = await lab.start(flow, gate.command, hostless=True)
        await gate.reached()
        lab.nursery.start_soon(lab.ask, wire.Cancel(view.run_id))
        await lab.until(view, "run_ending")
    async with lab.open():
        await lab.until(view, "run_cancelled")


async def test_an_outcome_during_a_reload_survives_the_old_workers_death(lab):
    flow = """
        import os
        {top}

        def hold(command):
            if not os.path.exists("held"):
                os.mkdir("held")
                os.system(command.replace("$$", str(os.getpid())))

        async def process(commands, ctx):
            await ctx.parallel(ctx.step(hold, commands[0]), ctx.task(Shell(commands[1])))
            return "done"
    """
    step, task, loading = map(lab.gate, ("step", "task", "loading"))
    async with lab.open():
        commands = [step.command, task.command]
        view = await lab.start(lab.write(flow.format(top="")), commands, hostless=True)
        pid = await step.reached()
        lab.write(flow.format(top=f"os.system({loading.command!r})"))
        lab.nursery.start_soon(lambda: lab.resume(view, reload=True))
        await loading.reached()
        await task.open()
        await lab.until(view, "effect_resolved")
        await kill_worker(lab, pid)
        await trio.testing.wait_all_tasks_blocked()
        await loading.open()
        assert (await lab.wait(view)).output == "done"


async def test_a_cancel_that_cuts_a_turn_off_warns_of_the_cleanups_that_it_may_miss(lab):
    flow = lab.write("""
        import os

        async def process(command, ctx):
            await ctx.task(Shell("true"))
            ctx.on_cleanup(Shell("true"))
            os.system(command)
    """)
    gate = lab.gate()
    async with lab.open():
        view = await lab.start(flow, gate.command, hostless=True)
        await gate.reached()
        [warning] = (await lab.ask(wire.Cancel(view.run_id))).warnings
        assert "A cleanup that it has registered since its last `await` may not" in warning


async def test_a_moved_workspace_pauses_a_run_whose_child_is_about_to_start(lab):
    lab.write("async def process(inputs, ctx):\n    return 1\n", "other.py")
    flow = lab.write("""
        async def process(inputs, ctx):
            return await ctx.subprocess(await ctx.task(Agent("Which?")))
    """)
    async with lab.open():
        view = await lab.start(flow)
        moved = lab.project.rename(lab.project.with_name("moved"))
        await lab.post(view, "other.py")
        assert "has been moved" in (await lab.wait(view)).waiting_for[0]
        moved.rename(lab.project)
        await lab.resume(view)
        assert (await lab.wait(view)).output == 1


async def test_a_child_whose_actor_crashes_as_it_starts_is_started_again(lab, monkeypatch):
    flow = lab.write("""
        import os

        async def child(command, ctx):
            os.system(command)
            return "done"

        async def process(command, ctx):
            return await ctx.subprocess(child, command)
    """)
    saboteur, gate = Saboteur(monkeypatch), lab.gate()
    async with lab.open():
        view = await lab.start(flow, gate.command, hostless=True)
        await gate.reached()
        [fuse for fuse, kind in saboteur._fuses.items() if kind == "run"][-1].set()
        await saboteur.until_crashed("run")
        await gate.open("go\ngo")
        assert (await lab.wait(view)).output == "done"


@pytest.mark.parametrize("kills, warnings", [(2, 0), (3, 1)])
@pytest.mark.parametrize("cleanup", ["die", "Shell(KILLS_PARENT)"])
async def test_a_cleanup_that_a_kill_cuts_off_has_three_tries(lab, cleanup, kills, warnings):
    flow = lab.write(f"""
        import os

        KILLS_PARENT = "echo >> tries; [ $(wc -l < tries) -gt {kills} ] || kill -9 $PPID"

        def die():
            os.system(KILLS_PARENT)  # This shell's parent is the worker.

        async def process(inputs, ctx):
            ctx.on_cleanup({cleanup})
    """)
    async with lab.open():
        assert len((await lab.run(flow)).warnings) == warnings
    assert (lab.project / "tries").read_text() == "\n" * 3
