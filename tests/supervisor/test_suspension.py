"""A dispatch goes on in its conversation after a limit, an outage, a stall or a restart."""

import pytest
import trio

from creche import Agent, Shell, TaskFailed
from creche.actors.adapter import prices
from creche.adapters import AgentError, AgentSettings, Cost, Thread
from creche.hosts.agents.gemini_cli.adapter import GeminiCliAdapter
from creche.protocol import wire
from creche.protocol.journal.cost import Budget
from creche.protocol.present.tree import nodes_of
from creche.protocol.run.state import AFRESH
from tests.lab import FakeAgent
from tests.supervisor.test_dispatch import Review

HOUR = 3600
TASK = "Add a row."
OVERLOADED = AgentError("overloaded", "It is at capacity.")


def doing(**options):
    async def process(inputs, ctx):
        try:
            return await ctx.task(Agent(TASK, title="Row", external=True, **options), detailed=True)
        except TaskFailed as error:
            return {"raised": type(error).__name__, "text": str(error), **vars(error)}

    return process


def working(then, seconds=0, tools=0, denied=()):
    """An agent's launch: it works in its conversation, and then raises or answers `then`."""

    async def launch(job, context, report):
        report.thread = job.thread or Thread("fake", "c1")
        report.tools_running, report.denied = tools, denied
        context.log(b"working\n")
        await trio.sleep(seconds)
        if isinstance(then, Exception):
            raise then
        return then

    return launch


def refusing(error):
    """An agent's launch that fails before its model has said anything."""

    async def launch(job, context, report):
        report.thread, report.is_untouched = job.thread or Thread("fake", "unused"), True
        report.cost = Cost()
        raise error

    return launch


@pytest.fixture
def limit(lab):
    return lambda hours, **more: AgentError(
        "rate_limited", "Limited.", lab.now() + hours * HOUR, **more
    )


async def start(lab, process, **options):
    return await lab.start(process, None, None, hostless=True, **options)


async def sit_out(lab, clock, view, count=1):
    """Jump to the end of that suspension."""
    suspended = (await lab.until(view, "dispatch_suspended", count))[-1]
    clock.jump(max(suspended.resumes_at - lab.now(), 0))
    return suspended


async def test_a_five_hour_limit_is_waited_out_in_the_same_conversation(lab, clock, limit):
    met = limit(5)
    agent = FakeAgent("fake", working(met, denied=("curl",)), "other", working("Done."))
    async with lab.open(agent, agents={"fake": {"concurrency": 1}}):
        view = await start(lab, doing())
        await lab.until(view, "dispatch_suspended")
        shown, [listed] = await lab.show(view), await lab.ask(wire.ListRuns())
        assert (shown.status, shown.resumes_at) == ("waiting", met.resets_at)
        assert "fake's usage limit, until " in shown.waiting_for[0]
        assert (listed.waits_for, listed.resumes_at) == ("fake's usage limit", met.resets_at)
        assert "usage limit, until" in (await lab.alerted.receive()).message

        clock.jump(5 * HOUR - 60)
        assert (await lab.run(doing(model="another"))).output["value"] == "other"  # It has no slot.
        assert len(agent.jobs) == 2
        clock.jump(60)
        view = await lab.wait(view)

    assert agent.jobs[2].thread.conversation_id == "c1"
    assert "usage limit" in agent.jobs[2].prompt and TASK not in agent.jobs[2].prompt
    assert (view.output["value"], view.output["denied"]) == ("Done.", ["curl"])
    assert (view.cost.tokens, view.resumes_at, len(view.warnings)) == (240, None, 1)


async def test_a_wait_outlasts_a_restart_and_a_pause(lab, clock, limit):
    flow = lab.write(f"async def process(inputs, ctx): return await ctx.task(Agent({TASK!r}))")
    agent = FakeAgent("fake", working(limit(5)), working("Done."))
    async with lab.open(agent):
        await lab.until(view := await start(lab, flow), "dispatch_suspended")
    async with lab.open(agent):
        assert f"creche resume {view.run_id}" in (await lab.ask(wire.ListRuns()))[0].waits_for
        assert (await lab.resume(view)).resumes_at
        assert (await lab.run(doing(wait=0))).output["cause"] == "rate_limited"
        await lab.ask(wire.Pause(view.run_id))
        clock.jump(6 * HOUR)
        assert await lab.run(lab.write("async def process(i, ctx): await ctx.sleep(0.1)", "b.py"))
        assert len(agent.jobs) == 1
        assert (await lab.wait(await lab.resume(view))).output == "Done."
    assert agent.jobs[1].thread.conversation_id == "c1"


async def test_no_other_task_meets_a_known_limit_and_one_with_a_fallback_leaves(lab, clock, limit):
    async def ten(inputs, ctx):
        tasks = (ctx.task(Agent(TASK, adapter="fake")) for _ in range(10))
        return await ctx.parallel(*tasks)

    agent = FakeAgent("fake", refusing(limit(5, is_for_all_models=True)), "Done.")
    async with lab.open(agent, FakeAgent("spare", "Spare."), agents={"fake": {"concurrency": 1}}):
        await lab.until(view := await start(lab, ten), "dispatch_suspended", 10)
        left = await lab.run(doing(adapter="fake", model="another", fallback=["spare"]))
        assert (left.output["value"], left.warnings, len(agent.jobs)) == ("Spare.", (), 1)
        clock.jump(5 * HOUR)
        view = await lab.wait(view)
        assert (view.output, view.warnings) == (["Done."] * 10, ())
        assert {(job.prompt, job.thread) for job in agent.jobs} == {(TASK, None)}
        told = [(await lab.alerted.receive()).message for _ in range(3)]
        assert sum("usage limit" in message for message in told) == 1


@pytest.mark.parametrize(
    ("options", "settings", "named"),
    [
        ({"wait": HOUR, "timeout": 9 * HOUR}, {}, "`wait`"),
        ({"timeout": HOUR}, {}, "`timeout`"),
        ({}, {"limit": HOUR}, "`timeouts.limit`"),
    ],
)
async def test_a_reset_beyond_the_wait_fails_at_once(lab, limit, options, settings, named):
    async with lab.open(FakeAgent("fake", met := limit(5)), timeouts=settings):
        failed = (await lab.run(doing(**options))).output
    assert (failed["raised"], failed["resets_at"]) == ("AgentUnavailable", met.resets_at)
    assert named in failed["text"]


async def test_it_waits_for_whichever_agent_is_back_first(lab, clock, limit):
    first = FakeAgent("fake", working(limit(2)), working("Done."))
    second = FakeAgent("second", refusing(limit(90)))
    async with lab.open(first, second):
        view = await start(lab, doing(adapter="fake", fallback=["second", "absent"]))
        await lab.until(view, "dispatch_suspended")
        assert "There is no agent `absent`" in (await lab.show(view)).waiting_for[0]
        assert (await sit_out(lab, clock, view)).adapter == "fake"
        view = await lab.wait(view)
    assert (view.output["value"], view.warnings) == (
        "Done.",
        ('"Row": its fallback `absent` is no agent.',),
    )
    assert first.jobs[1].thread.conversation_id == "c1" and len(second.jobs) == 1
    assert "Another agent" not in first.jobs[1].prompt


async def test_an_agent_that_goes_on_is_told_that_another_has_worked(lab, clock, limit):
    first = FakeAgent("fake", working(limit(2)), working("Done."))
    async with lab.open(first, FakeAgent("second", working(limit(90)))):
        view = await start(lab, doing(adapter="fake", fallback=["second"]))
        await sit_out(lab, clock, view)
        assert (await lab.wait(view)).warnings == (f'"Row": {AFRESH}',)
    assert "Another agent may have changed the files" in first.jobs[1].prompt


async def test_a_fallback_that_cannot_do_the_task_is_passed_over(lab, limit):
    agents = FakeAgent("fake", refusing(limit(1))), GeminiCliAdapter(AgentSettings())
    async with lab.open(*agents, FakeAgent("spare", "Spare.")):
        view = await lab.run(doing(adapter="fake", effort="high", fallback=["gemini-cli", "spare"]))
        [node] = (await lab.ask(wire.Tree(view.run_id))).nodes
    assert (view.output["value"], view.warnings) == ("Spare.", ())
    assert "Limited." in node.fallback_reason and "`effort`" in node.fallback_reason


@pytest.mark.parametrize(
    ("fallback", "model"), [("named", "second"), ("mute", None), ("host", None)]
)
async def test_after_a_fallback_the_model_shown_is_the_one_that_worked(lab, limit, fallback, model):
    first = FakeAgent("fake", working(limit(5)))
    models = {"fake": "first", "named": "second"}
    async with lab.open(first, FakeAgent("named", "fine"), FakeAgent("mute", "fine")):
        view = await lab.start(doing(adapter="fake", fallback=[fallback], model=models))
        if fallback == "host":
            await lab.until(view, "effect_rerouted")
            await lab.post(await lab.show(view))
        await lab.wait(view)
        (node,) = nodes_of(await lab.events(view))
    assert (node.by, node.model) == (fallback, model)


async def test_an_outage_that_cannot_be_waited_out_goes_to_the_fallback(lab):
    async with lab.open(FakeAgent("fake", working(OVERLOADED)), FakeAgent("spare", "Spare.")):
        view = await lab.run(doing(adapter="fake", fallback=["spare"], wait=0))
    assert (view.output["value"], view.warnings) == ("Spare.", (f'"Row": {AFRESH}',))


@pytest.mark.parametrize("named", [{}, {"adapter": "fake"}])
async def test_a_first_choice_that_is_also_a_fallback_keeps_its_model(lab, clock, named):
    async with lab.open(agent := FakeAgent("fake", working(OVERLOADED), working("Done."))):
        view = await start(lab, doing(model="big", fallback=["fake"], **named))
        await sit_out(lab, clock, view)
        await lab.wait(view)
    assert [job.model for job in agent.jobs] == ["big", "big"]


async def test_a_thread_stays_with_the_fallback_that_took_it_and_says_so(lab, limit):
    async def three(inputs, ctx):
        task = Agent(TASK, title="Row", adapter="fake", thread="t", fallback=["spare"])
        return [await ctx.task(task) for _ in range(3)]

    async def converse(job, context, report):
        report.thread = Thread("spare", "s1")
        return "Again." if job.thread else "Anew."

    agent = FakeAgent("fake", working("First."), refusing(limit(5)))
    async with lab.open(agent, FakeAgent("spare", converse)):
        view = await lab.run(three)
    assert view.output == ["First.", "Anew.", "Again."]
    assert view.warnings == ('"Row": the thread `t` went from fake to spare, without its history.',)


@pytest.mark.parametrize("ending", ["cancelled", "failed"])
@pytest.mark.parametrize("has_worked", [True, False])
async def test_a_fork_tells_its_agent_of_work_that_was_left_half_done(
    lab, limit, ending, has_worked
):
    flow = lab.write(f"async def process(inputs, ctx): return await ctx.task(Agent({TASK!r}))")
    met = limit(5) if ending == "cancelled" else AgentError("no_credit", "No.")
    agent = FakeAgent("fake", (working if has_worked else refusing)(met), "Done.")
    async with lab.open(agent):
        view = await start(lab, flow)
        if ending == "cancelled":
            await lab.until(view, "dispatch_suspended")
            await lab.ask(wire.Cancel(view.run_id))
            await lab.ask(wire.ListAgents(force=True))  # It forgets the limit.
        assert (await lab.wait(view)).status == ending
        view = await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
    assert (view.output, view.warnings) == ("Done.", (f'"{TASK}": {AFRESH}',) * has_worked)
    assert ("may hold part" in agent.jobs[1].prompt) == has_worked


async def test_a_person_can_cut_a_wait_short(lab, limit):
    agent = FakeAgent("fake", working(limit(100)), working(limit(100)), working("Done."))
    async with lab.open(agent):
        view = await start(lab, doing())
        for count in (1, 2):  # What was not waited does not count towards the 8 days.
            await lab.until(view, "dispatch_suspended", count)
            assert f"creche resume {view.run_id} --now" in (await lab.show(view)).waiting_for[0]
            await lab.resume(view, ends_waits=True)
        view = await lab.wait(view)
    assert (view.output["value"], view.warnings) == ("Done.", ())
    assert agent.jobs[2].thread.conversation_id == "c1"


async def test_the_timeout_counts_work_on_both_sides_of_a_wait_and_not_the_wait(lab, clock, limit):
    clock.rate = 100
    agent = FakeAgent("fake", working(limit(5), 60), working("Too late.", 60))
    async with lab.open(agent, timeouts={"agent": 100}):
        await sit_out(lab, clock, view := await start(lab, doing()))
        assert (await lab.wait(view)).output["raised"] == "TaskTimeout"
    assert len(agent.jobs) == 2


@pytest.mark.parametrize(("said", "fits"), [('{"approved": true}', True), ("I will see.", False)])
async def test_an_answer_stands_if_the_time_runs_out_on_a_background_command(
    lab, clock, said, fits
):
    async def answer_and_wait(job, context, report):
        report.early_answer = said
        await working("Never.", 9 * HOUR, tools=1)(job, context, report)

    async with lab.open(FakeAgent("fake", answer_and_wait)):
        await lab.until(view := await start(lab, doing(output=Review)), "dispatch_progressed")
        clock.jump(2 * HOUR)
        view = await lab.wait(view)
    assert view.output.get("raised") == (None if fits else "TaskTimeout")
    assert ["in the background" in warning for warning in view.warnings] == [True] * fits


async def test_a_limit_with_no_reset_is_backed_off_from(lab, clock):
    async with lab.open(FakeAgent("fake", refusing(AgentError("rate_limited", "Slow down.")))):
        view = await start(lab, doing())
        waits = [await sit_out(lab, clock, view, n) for n in range(1, 11)]
    seconds = [wait.resumes_at - wait.at for wait in waits]
    assert seconds == pytest.approx([5, 10, 20, 40, 80, 160, 320, 600, 600, 600], abs=4)


async def test_an_outage_is_backed_off_from_a_bounded_number_of_times(lab, clock):
    agent, spare = FakeAgent("fake", working(OVERLOADED)), FakeAgent("spare", "Spare.")
    async with lab.open(agent, spare):
        view = await start(lab, doing(adapter="fake", fallback=["spare"]))
        for count in range(1, 9):
            await sit_out(lab, clock, view, count)
        view = await lab.wait(view)
    assert len(agent.jobs) == 9 and all(job.thread for job in agent.jobs[1:])
    assert spare.jobs[0].prompt.startswith(TASK) and "may hold part" in spare.jobs[0].prompt
    assert (view.output["value"], view.warnings) == ("Spare.", (f'"Row": {AFRESH}',))


@pytest.mark.parametrize("cause", ["no_credit", "not_authenticated", "not_installed", "overloaded"])
async def test_what_meets_an_agent_before_any_work_goes_to_the_fallback_at_once(lab, cause):
    agent = FakeAgent("fake", refusing(AgentError(cause, "No.")))
    async with lab.open(agent, spare := FakeAgent("spare", "Spare.")):
        view = await lab.run(doing(adapter="fake", fallback=["spare"]))
        assert (view.output["value"], view.warnings, spare.jobs[0].prompt) == ("Spare.", (), TASK)
        if cause != "overloaded":
            failed = (await lab.run(doing(adapter="fake", retries=3))).output
            assert (failed["raised"], len(agent.jobs)) == ("AgentUnavailable", 2)


async def test_a_host_that_takes_over_is_told_of_the_work_so_far(lab, limit):
    async with lab.open(FakeAgent("fake", working(limit(5)))):
        await lab.start(doing(adapter="fake", fallback=["host"]))
        verdict = await lab.hook(wait_s=60)
        assert "may hold part" in verdict.reason
        assert (await lab.post(verdict)).warnings == (f'"Row": {AFRESH}',)


@pytest.mark.parametrize(
    ("second", "ending"), [(working("Done."), "Done."), (working("Never.", 9 * HOUR), None)]
)
async def test_a_stalled_agent_is_continued_once(lab, clock, second, ending):
    agent = FakeAgent("fake", working("Never.", 9 * HOUR), second)
    async with lab.open(agent):
        view = await start(lab, doing())
        await lab.until(view, "dispatch_progressed")
        await lab.jump_until(clock, 300, view, "dispatch_suspended")
        if not ending:
            await lab.until(view, "dispatch_progressed", 2)
            await lab.jump_until(clock, 300, view, "effect_failed")
        output = (await lab.wait(view)).output
    assert agent.jobs[1].thread.conversation_id == "c1" and len(agent.jobs) == 2
    assert output.get("value") == ending
    assert ending or (output["raised"], output["cause"]) == ("TaskTimeout", "timed_out")


@pytest.mark.parametrize(("signs", "launches"), [(0, 2), (1, 1)], ids=["a server's", "its own"])
async def test_output_puts_off_a_stall_only_if_it_is_the_agents_own(lab, clock, signs, launches):
    async def chatty(job, context, report):
        report.thread = Thread("fake", "c1")
        report.tools_running = report.signs_of_life = 0
        for _ in range(10):
            report.signs_of_life += signs
            context.log(b"tick\n")
            await trio.sleep(300)
        return "Done."

    async with lab.open(agent := FakeAgent("fake", chatty, "Done.")):
        view = await start(lab, doing())
        await lab.until(view, "dispatch_progressed")
        await lab.jump_until(clock, 300, view, "effect_resolved")
    assert len(agent.jobs) == launches


@pytest.mark.parametrize("tools", [1, None], ids=["a tool runs", "its tools are unknown"])
async def test_silence_is_no_stall_if(lab, clock, tools):
    async with lab.open(agent := FakeAgent("fake", working("Done.", 3000, tools))):
        view = await start(lab, doing())
        await lab.until(view, "dispatch_progressed")
        await lab.jump_until(clock, 300, view, "effect_resolved")
    assert len(agent.jobs) == 1


@pytest.mark.parametrize("how", ["restart", "pause"])
async def test_a_dispatch_that_is_cut_off_keeps_its_conversation_and_its_cost(lab, how):
    flow = lab.write(f"async def process(inputs, ctx): return await ctx.task(Agent({TASK!r}))")
    agent = FakeAgent("fake", working("Never.", HOUR), working("Done."))
    async with lab.open(agent):
        await lab.until(view := await start(lab, flow), "dispatch_progressed")
        assert (await lab.show(view)).cost.tokens == 120
        if how == "pause":
            await lab.ask(wire.Pause(view.run_id, interrupt=True))
            assert await lab.events(view, "attempt_failed")  # It has ended by the reply.
    async with lab.open(agent):
        assert (await lab.show(view)).cost.tokens == 120
        view = await lab.wait(await lab.resume(view))
    assert (view.output, view.cost.tokens, view.warnings) == ("Done.", 240, ())
    assert agent.jobs[1].thread.conversation_id == "c1" and TASK not in agent.jobs[1].prompt


async def test_a_task_that_may_not_have_reached_the_model_is_sent_again(lab):
    async def starting(job, context, report):
        report.is_untouched = True
        await working("Never.", HOUR)(job, context, report)

    async with lab.open(agent := FakeAgent("fake", starting, "Done.")):
        await lab.until(view := await start(lab, doing()), "dispatch_progressed")
        await lab.ask(wire.Pause(view.run_id, interrupt=True))
        await lab.until(view, "attempt_failed")
        await lab.wait(await lab.resume(view))
    assert agent.jobs[1].thread.conversation_id == "c1" and TASK in agent.jobs[1].prompt


async def test_progress_is_journaled_while_the_price_list_loads(lab, monkeypatch):
    is_loading = trio.Event()

    async def load():
        is_loading.set()
        await trio.sleep_forever()

    async def starting(job, context, report):
        report.thread, report.is_untouched = Thread("fake", "c1"), True
        context.log(b"starting\n")
        await is_loading.wait()
        report.is_untouched = False
        await working("Never.", HOUR)(job, context, report)

    monkeypatch.setattr(prices, "load", load)
    async with lab.open(FakeAgent("fake", starting)):
        progress = await lab.until(await start(lab, doing()), "dispatch_progressed", 2)
    assert [event.so_far.has_task for event in progress] == [False, True]


@pytest.mark.parametrize("has_conversation", [True, False], ids=["it is lost", "it has none"])
async def test_an_agent_that_cannot_continue_starts_afresh_and_says_so(
    lab, clock, limit, has_conversation
):
    lost = [working(limit(1)), refusing(AgentError("crashed", "No such session."))]
    agent = FakeAgent("fake", *(lost if has_conversation else [limit(1)]), "Done.")
    async with lab.open(agent):
        await sit_out(lab, clock, view := await start(lab, doing()))
        view = await lab.wait(view)
    assert (view.output["value"], view.warnings) == ("Done.", (f'"Row": {AFRESH}',))
    assert agent.jobs[-1].thread is None
    assert agent.jobs[-1].prompt.startswith(TASK) and "may hold part" in agent.jobs[-1].prompt


async def test_a_limit_during_a_repair_does_not_do_the_task_again(lab, clock, limit):
    async with lab.open(agent := FakeAgent("fake", "sure", limit(1), '{"approved": true}')):
        await sit_out(lab, clock, view := await start(lab, doing(output=Review)))
        view = await lab.wait(view)
    assert (view.output["value"], view.warnings) == ({"approved": True}, ())
    assert agent.jobs[2].prompt == agent.jobs[1].prompt


async def test_a_message_that_was_heard_before_a_limit_does_not_undo_the_repair(lab, clock, limit):
    class Remembering(FakeAgent):
        async def remembers(self, thread, text, context):
            return True

    agent = Remembering("fake", working("Fine by me."), working(limit(1)), '{"approved": true}')
    async with lab.open(agent):
        view = await start(lab, doing(output=Review))
        [suspended] = await lab.until(view, "dispatch_suspended")
        await lab.ask(wire.Tell(suspended.effect_id, "Be brief.", caller=lab.caller()))
        await sit_out(lab, clock, view)
        await lab.wait(view)
    assert agent.jobs[2].prompt == agent.jobs[1].prompt


async def test_a_conversation_that_replaces_a_lost_one_is_worth_staying_in(lab, clock):
    lost = refusing(AgentError("crashed", "No such session."))
    agent = FakeAgent("fake", working(OVERLOADED), lost, working(OVERLOADED), "Done.")
    spare = FakeAgent("spare", "Done.")
    async with lab.open(agent, spare):
        view = await start(lab, doing(adapter="fake", fallback=["spare"]))
        await sit_out(lab, clock, view)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sit_out, lab, clock, view, 2)
            await lab.wait(view)
            nursery.cancel_scope.cancel()
    assert [bool(job.thread) for job in agent.jobs] == [False, True, False, True]
    assert not spare.jobs


async def test_a_spent_budget_continues_nothing(lab, clock, limit):
    async def two(inputs, ctx):
        return await ctx.parallel(doing(adapter="fake")(inputs, ctx), spend(ctx))

    async def spend(ctx):
        await ctx.task(Shell(gate.command))
        await ctx.task(Agent(TASK, adapter="spare"))

    agent, gate = FakeAgent("fake", working(limit(5))), lab.gate()
    async with lab.open(agent, FakeAgent("spare", "Done.")):
        view = await start(lab, two, budget=Budget(tokens=200))
        await lab.until(view, "dispatch_suspended")
        await gate.open()
        await lab.until(view, "effect_resolved", 2)
        await sit_out(lab, clock, view)
        assert (await lab.wait(view)).output[0]["raised"] == "BudgetExceeded"
        assert len(agent.jobs) == 1

        agent.script = [working(limit(5))]
        view = await lab.run(doing(adapter="fake"), budget=Budget(tokens=100))
        assert view.output["raised"] == "BudgetExceeded"  # With no wait.


async def test_a_long_wait_lets_the_host_go_and_wakes_it_afterwards(lab, clock, limit):
    async def process(inputs, ctx):
        await ctx.task(Agent(TASK, external=True))
        await ctx.task(Agent("Your turn."))

    async with lab.open(FakeAgent("fake", working(limit(5)), "Done.")):
        view = await lab.start(process)
        told = (await lab.hook(wait_s=600)).reason
        assert "Tell the person" in told and "fake's usage limit, until " in told
        let_go = await lab.hook(wait_s=600)
        assert not let_go.reason and "usage limit" in let_go.message
        await sit_out(lab, clock, view)
        assert "can go on" in (await lab.hook("wake", wait_s=600)).reason


async def test_a_short_wait_holds_the_host_and_says_why(lab):
    async with lab.open(FakeAgent("fake", working(OVERLOADED))):
        await lab.until(await lab.start(doing()), "dispatch_suspended")
        reason = (await lab.hook(wait_s=0)).reason
    assert "keep waiting" in reason and "fake's service, until " in reason


@pytest.mark.parametrize(
    ("calls", "usd"),
    [
        ((), 2.05),
        (
            (
                Cost(
                    usd=None, input_tokens=2_000_000, output_tokens=20_000, cached_tokens=1_900_000
                ),
            ),
            3.80,
        ),
    ],
    ids=["many short calls", "one long call"],
)
async def test_only_a_long_call_is_priced_as_one(lab, calls, usd):
    async def answer(job, context, report):
        report.cost, report.calls = (
            Cost(usd=None, input_tokens=2_000_000, output_tokens=20_000, cached_tokens=1_900_000),
            calls,
        )
        return "Done."

    async with lab.open(FakeAgent("fake", answer)):
        assert (await lab.run(doing(model="gpt-5.5"))).cost.usd == pytest.approx(usd, abs=0.01)
