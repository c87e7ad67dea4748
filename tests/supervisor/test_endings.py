"""Child runs, and cleanup: it runs at the end, and only then."""

import pytest

from creche import Agent, Shell, SubprocessDisabled, TaskFailed
from creche.protocol import wire
from tests.lab import is_alive

FAMILY = """
    async def child(inputs: dict[str, int], ctx) -> int:
        ctx.on_cleanup(Shell("echo child >> cleaned"))
        await ctx.task(Agent("The child's task"))
        return inputs["n"] + 1

    def note():
        open("cleaned", "a").write("function\\n")

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("echo parent >> cleaned"))
        ctx.on_cleanup(note)
        return await ctx.subprocess(child, {"n": 1})
"""


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled"])
async def test_cleanup_waits_for_the_child_and_runs_once_last_in_first_out(lab, ending, restart):
    async def end():
        assert not (lab.project / "cleaned").exists()
        [task] = (await lab.hook()).pending_effects
        assert task.prompt == "The child's task"
        request = {
            "completed": wire.Post(task.effect_id, "done"),
            "failed": wire.Post(task.effect_id, error="No."),
            "cancelled": wire.Cancel(view.run_id),
        }[ending]
        await lab.ask(request)
        ended = await lab.wait(view)
        assert (ended.status, ended.output) == (ending, 2 if ending == "completed" else None)
        assert (await lab.types(view))[-2:] == ["cleanup_finished", f"run_{ending}"]

    async with lab.open():
        view = await lab.start(lab.write(FAMILY))
        assert view.subprocess_support == "plugin-local"
        await lab.hook()
        if not restart:
            await end()
    if restart:
        async with lab.open():
            await end()
    assert (lab.project / "cleaned").read_text().split() == ["child", "function", "parent"]


async def test_a_child_from_another_file_comes_from_the_parents_bundle(lab):
    lab.write("async def other(inputs, ctx): return 'as it was'", "other.py")
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.breakpoint("Go?")
            return await ctx.subprocess("other.py:other")
    """)
    async with lab.open():
        view = await lab.start(flow, session=None, hostless=True)
        (lab.project / "other.py").unlink()
        await lab.post(view, {"approved": True}, session=None)
        view = await lab.wait(view)
        assert (view.output, view.subprocess_support) == ("as it was", "agent-platform")
        [_, asked] = await lab.events(view, "effect_requested")
        assert (await lab.events(asked.child_run_id))[0].ancestors == (view.run_id,)


async def test_child_runs_are_refused_outside_a_session(lab):
    async def process(inputs, ctx):
        with pytest.raises(SubprocessDisabled):
            await ctx.subprocess(process)
        return "refused"

    async with lab.open():
        view = await lab.start(process, session=None)
        assert (view.output, view.subprocess_support) == ("refused", "disabled")


async def test_a_missing_child_and_endless_nesting_fail_the_task(lab):
    async def missing(inputs, ctx):
        try:
            await ctx.subprocess("nowhere.py")
        except TaskFailed as error:
            return str(error)

    async def endless(inputs, ctx):
        await ctx.subprocess(endless)

    async with lab.open():
        assert "There is no process `nowhere.py`" in (await lab.run(missing)).output
        assert "nest at most 32 deep" in (await lab.run(endless)).error


async def test_the_loser_of_a_race_is_gone_before_the_winner_is_returned(lab):
    gate = lab.gate()

    async def slow(inputs, ctx):
        ctx.on_cleanup(Shell("touch cleaned"))
        await ctx.task(Shell(gate.command, external=True))

    async def process(inputs, ctx):
        await ctx.race(ctx.subprocess(slow), ctx.task(Agent("Quick")))
        return await ctx.task(Agent("After"))

    async with lab.open():
        view = await lab.start(process)
        pid = await gate.reached()
        await lab.post(view)
        assert "After" in (await lab.hook()).reason
        assert not is_alive(pid) and (lab.project / "cleaned").exists()


async def test_a_cleanup_that_fails_or_overruns_stops_no_other(lab, clock):
    gate = lab.gate()

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("touch cleaned"))
        ctx.on_cleanup(lambda: 1 / 0)
        ctx.on_cleanup(Shell(gate.command))
        await ctx.task(Agent("Go."))

    async with lab.open():
        lab.nursery.start_soon(lab.post, view := await lab.start(process))
        pid = await gate.reached()
        clock.jump(60)
        assert (await lab.wait(view)).status == "completed"
        slow, broken, fine = [event.error for event in await lab.events(view, "cleanup_finished")]
        assert "took more than 60 s" in slow and "ZeroDivisionError" in broken and fine is None
        assert not is_alive(pid) and (lab.project / "cleaned").exists()


async def test_a_cleanup_that_is_cut_off_runs_again(lab):
    gate = lab.gate()
    flow = lab.write("""
        async def process(command, ctx):
            ctx.on_cleanup(Shell(command))
            ctx.on_cleanup(Shell("echo once >> cleaned"))
            await ctx.task(Agent("Go."))
    """)
    async with lab.open():
        lab.nursery.start_soon(lab.post, view := await lab.start(flow, gate.command))
        await gate.reached()
    async with lab.open():
        assert "environment" in (await lab.show(view)).waiting_for[0]
        await gate.open()
        assert "completed" in (await lab.hook()).reason
        assert len(await lab.events(view, "cleanup_started")) == 3
        assert (lab.project / "cleaned").read_text() == "once\n"


async def test_cancelling_a_child_after_a_restart_says_that_it_needs_an_environment(lab):
    async with lab.open():
        view = await lab.start(lab.write(FAMILY))
    async with lab.open():
        view = await lab.ask(wire.CancelEffect(f"{view.run_id}-1"))
        assert "environment" in view.waiting_for[0]
        assert "TaskCancelled" in (await lab.hook()).reason
