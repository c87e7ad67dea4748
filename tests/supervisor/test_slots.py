"""`ctx.slot`: branches take turns, and one that waits for a person or a limit holds up no other."""

import pytest
import trio

from creche import Agent, TaskFailed
from creche.adapters import AgentError
from creche.protocol import wire
from creche.protocol.run.slots import MOST_LENT_FOR_LIMITS
from creche.testing import After, InTurn, UsageLimit, simulate
from tests.lab import FakeAgent

HOUR = 3600


def taking_turns(count, limit=1, **options):
    async def process(inputs, ctx):
        async def branch(number):
            async with ctx.slot("work", limit):
                return await ctx.task(Agent(f"Task {number}.", external=True, **options))

        return await ctx.parallel(*map(branch, range(count)))

    return process


def starts(run):
    return [effect.at for effect in run.effects if effect.kind == "agent"]


def test_at_most_so_many_work_at_once_in_the_order_of_asking():
    run = simulate(taking_turns(5, limit=2), answers={"Task": After(10, "Done.")})
    assert starts(run) == [0, 0, 10, 10, 20]


def test_a_question_and_a_limit_hold_up_nobody():
    async def process(inputs, ctx):
        async def within(text):
            async with ctx.slot("work"):
                await (
                    ctx.breakpoint(text) if "?" in text else ctx.task(Agent(text, external=True))
                )

        await ctx.parallel(*map(within, ["Go?", "A", "B", "C"]))

    answers = {"Go?": After(HOUR, True), "A": InTurn(UsageLimit(HOUR), "."), "": After(10, ".")}
    assert starts(simulate(process, answers=answers)) == [0, 0, 10]


def test_only_so_many_begin_while_all_meet_a_limit():
    answers = {f"Task {n}.": InTurn(UsageLimit(HOUR), "Done.") for n in range(20)}
    assert starts(simulate(taking_turns(20), answers=answers)).count(0) == MOST_LENT_FOR_LIMITS + 1


def test_a_slot_is_given_back_after_a_failure_and_a_lost_race():
    async def process(inputs, ctx):
        async def within(prompt):
            async with ctx.slot("work"):
                return await ctx.task(Agent(prompt))

        with pytest.raises(TaskFailed):
            await within("Fail")
        await ctx.race(within("Slow"), within("Never"), ctx.sleep(1))
        return await ctx.parallel(within("Last"))

    answers = {"Fail": TaskFailed("No."), "Slow": After(10, "."), "": "Done."}
    assert simulate(process, answers=answers).output == ["Done."]


def test_a_branch_cannot_wait_for_itself():
    async def process(inputs, ctx):
        async with ctx.slot("work"), ctx.slot("work"):
            pass

    assert "inside its own block" in simulate(process).error


async def test_one_that_has_lent_its_slot_waits_for_it_also_across_a_restart(lab, clock):
    free = trio.Event()

    async def second(job, context, report):
        await free.wait()
        return "Second."

    limit = AgentError("rate_limited", "Limited.", lab.now() + 60)
    first, other = FakeAgent("a", limit, "First."), FakeAgent("b", second)

    async def process(inputs, ctx):
        async def within(name):
            async with ctx.slot("work"):
                return await ctx.task(Agent("Go.", adapter=name, retries=1))

        return await ctx.parallel(within("a"), within("b"), within("b"))

    async with lab.open(first, other):
        view = await lab.start(process, None, None, hostless=True)
        await lab.until(view, "dispatch_started", 2)
    async with lab.open(first, other):
        await lab.resume(view, process)
        await lab.until(view, "dispatch_started", 3)
        clock.jump(120)
        await trio.testing.wait_all_tasks_blocked(0.05)
        assert len(first.jobs) == 1
        tree = await lab.ask(wire.Tree(view.run_id))
        assert {node.kind for node in tree.nodes} == {"agent"}
        assert not any("slot" in line for line in tree.run.waiting_for)
        free.set()
        assert (await lab.wait(view)).output == ["First.", "Second.", "Second."]


async def test_a_fork_keeps_what_was_done_inside_slots(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            for prompt in ("One.", "Two."):
                async with ctx.slot("work"):
                    await ctx.task(Agent(prompt))
    """)
    agent = FakeAgent("fake", "Done.", AgentError("bad_answer", "No."), "Done.")
    async with lab.open(agent):
        view = await lab.run(flow)
        view = await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
    assert view.status == "completed"
    assert [job.prompt[:4] for job in agent.jobs] == ["One.", "Two.", "Two."]
