"""Shared work, on both stores."""

from collections import Counter

import pytest
import trio

from creche import Agent, CrecheError, Shell
from creche.protocol import wire
from creche.protocol.host.sessions import Verdict
from creche.protocol.journal.cost import Budget, Cost
from tests.lab import Lab


@pytest.fixture
def lab(tmp_path_factory, store_url):
    return Lab(tmp_path_factory.mktemp("lab"), store_url)


def offering(*tasks):
    async def process(inputs, ctx):
        return await ctx.parallel(*map(ctx.task, tasks))

    return process


async def join(lab, *sessions, queue="q"):
    for session in sessions:
        await lab.ask(wire.JoinQueue(queue, caller=lab.caller(session)))


async def test_only_a_member_is_given_work_the_oldest_that_it_can_do(lab):
    tasks = [
        Agent("Browse", queue="q", needs=["web"]),
        Agent("Elsewhere", queue="r"),
        Agent("Older", queue="q"),
        Agent("Newer", queue="q"),
    ]
    async with lab.open():
        view = await lab.start(offering(*tasks))
        assert not view.pending_effects and await lab.hook(session="b") == Verdict()
        await join(lab, "b")
        verdict = await lab.hook(session="b")
        assert "Older" in verdict.reason
        reply = await lab.post(verdict, session="b")
        assert [effect.prompt for effect in reply.pending_effects] == ["Newer"]
        assert not (await lab.post(reply, session="b")).pending_effects
        assert await lab.hook(session="b") == Verdict()
        listed = await lab.ask(wire.Tasks(caller=lab.caller("b")))
        assert [effect.prompt for effect in listed.shared] == ["Browse"]
        with pytest.raises(CrecheError, match="needs web"):
            await lab.ask(wire.Claim(listed.shared[0].effect_id, caller=lab.caller("b")))
        for kind in ("effect_claimed", "effect_resolved"):
            assert [event.session_id for event in await lab.events(view, kind)] == ["b", "b"]


async def test_a_session_does_its_own_work_first(lab):
    async with lab.open():
        await lab.start(offering(Agent("Shared", queue="q")))
        await join(lab, "b")
        own = await lab.start(offering(Agent("Own")), session="b")
        assert "Own" in (await lab.hook(session="b")).reason
        await lab.post(own, session="b")
        assert "Shared" in (await lab.hook(session="b")).reason


async def test_a_queued_question_is_asked_once_and_wakes_its_owner(lab):
    async def process(inputs, ctx):
        answer = await ctx.breakpoint("Ship?", queue="q")
        return await ctx.task(Agent(answer.feedback))

    async with lab.open():
        await lab.start(process)
        while (await lab.hook()).reason:
            pass
        await join(lab, "b")
        asked = await lab.hook(session="b")
        assert "Ship?" in asked.reason and not (await lab.hook(session="b")).reason
        await lab.post(asked, {"approved": True, "feedback": "Mind the gap"}, "b")
        assert (await lab.alerted.receive()).wake
        assert "Mind the gap" in (await lab.hook()).reason


@pytest.mark.parametrize("how", ["cancel", "session-end", "expiry", "idleness"])
async def test_a_lost_claim_frees_the_task_and_its_late_post_is_refused(lab, clock, how):
    async with lab.open():
        view = await lab.start(offering(Agent("Go", queue="q")))
        effect_id = f"{view.run_id}-1"
        claimed = await lab.ask(wire.Claim(effect_id, caller=lab.caller("b")))
        with pytest.raises(CrecheError, match="claimed by b"):
            await lab.ask(wire.Claim(effect_id, caller=lab.caller("c")))
        if how == "cancel":
            await lab.ask(wire.CancelEffect(effect_id, caller=lab.caller("b")))
        elif how == "expiry":
            clock.jump(1800)
        elif how == "idleness":
            while (await lab.hook(session="b")).reason:
                pass
        else:
            await lab.hook(how, "b")
        await lab.until(view, "claim_released")
        with pytest.raises(CrecheError, match="no claim"):
            await lab.post(claimed, "late", "b")
        await lab.post(await lab.ask(wire.Claim(effect_id, caller=lab.caller("c"))), "late", "c")
        with pytest.raises(CrecheError, match="already been answered"):
            await lab.post(claimed, "late", "b")
        assert (await lab.wait(view)).output == ["late"]


@pytest.mark.parametrize("retries", [0, 1])
async def test_a_lost_workers_task_follows_the_rule_for_interrupted_dispatches(lab, clock, retries):
    def take(name):
        return lab.ask(wire.Take(("q",), caller=wire.Caller("worker", name)))

    async with lab.open():
        view = await lab.start(offering(Shell("make", queue="q", retries=retries)))
        effect_id = (await take("first")).effect_id
        for _ in range(3):
            clock.jump(15)
            await lab.ask(wire.Renew(effect_id, caller=wire.Caller("worker", "first")))
        assert not await lab.events(view, "claim_released")
        clock.jump(30)
        await lab.until(view, "claim_released")
        if not retries:
            assert (await lab.show(view)).status == "paused" and await take("second") is None
            await lab.resume(view)
        assert (await take("second")).effect_id == effect_id
        report = wire.ReportResult(
            effect_id, {"exitCode": 0}, cost=Cost(usd=1.5), caller=wire.Caller("worker", "second")
        )
        for _ in range(2):
            await lab.ask(report)
        assert (await lab.wait(view)).cost.usd == 1.5


async def test_fifty_sessions_do_a_thousand_tasks_once_each(lab):
    done = Counter()

    async def member(name):
        await join(lab, name)
        view = await lab.ask(wire.Next(caller=lab.caller(name)))
        while view.pending_effects:
            prompt = view.pending_effects[0].prompt
            done[prompt] += 1
            view = await lab.post(view, prompt, name)

    prompts = [f"Task {n}" for n in range(1000)]
    async with lab.open():
        view = await lab.start(offering(*(Agent(prompt, queue="q") for prompt in prompts)))
        async with trio.open_nursery() as nursery:
            for n in range(50):
                nursery.start_soon(member, f"member {n}")
        assert done == Counter(prompts) and (await lab.wait(view)).output == prompts
        assert len({event.session_id for event in await lab.events(view, "effect_claimed")}) == 50


async def test_an_unknown_item_is_named(lab):
    async with lab.open():
        view = await lab.start(offering(Agent("Own")))
        for effect_id, said in [
            ("nope-1", "no effect `nope-1`"),
            (f"{view.run_id}-9", "not in any queue"),
            (f"{view.run_id}-1", "not shared work"),
        ]:
            with pytest.raises(CrecheError, match=said):
                await lab.ask(wire.Claim(effect_id, caller=lab.caller("b")))


async def test_a_session_gets_no_external_task_and_cannot_cancel_anothers(lab):
    async with lab.open():
        view = await lab.start(offering(Shell("make test", queue="q", external=True)))
        await join(lab, "b")
        assert await lab.hook(session="b") == Verdict()
        with pytest.raises(CrecheError, match="no claim"):
            await lab.ask(wire.CancelEffect(f"{view.run_id}-1", caller=lab.caller("b", "cli")))


async def test_a_spent_budget_lets_nobody_claim(lab):
    async with lab.open():
        view = await lab.start(offering(Agent("Go", queue="q")), budget=Budget(tokens=0))
        assert await lab.ask(wire.Take(("q",), caller=wire.Caller("worker", "w"))) is None
        assert "BudgetExceeded" in (await lab.wait(view)).error


async def test_a_session_is_not_given_a_task_that_sets_an_effort(lab):
    async with lab.open():
        view = await lab.start(offering(Agent("Think.", queue="q", effort="high")))
        with pytest.raises(CrecheError, match="needs a worker"):
            await lab.ask(wire.Claim(f"{view.run_id}-1", caller=lab.caller("member")))
