"""External tasks: who does them, for how long, at what cost, and what the process is told."""

import msgspec
import pytest
import trio
import trio.testing

from creche import Agent, BudgetExceeded, CrecheError, Shell, TaskCancelled, TaskFailed
from creche.actors.adapter.actor import AdapterActor
from creche.actors.adapter.interface import AgentError
from creche.actors.kernel.supervision import Child, supervise
from creche.protocol import wire
from creche.protocol.journal.cost import Budget, Cost
from tests.lab import FakeAgent, is_alive


class Review(msgspec.Struct):
    approved: bool


def doing(task):
    """A process that gives a task's detailed result, or the name and text of its failure."""

    async def process(inputs, ctx):
        try:
            return await ctx.task(task, detailed=True)
        except TaskFailed as error:
            return {
                "raised": type(error).__name__,
                "text": str(error),
                "cause": error.cause,
                "partial": error.partial,
            }

    return process


async def test_an_answer_comes_with_who_gave_it_and_what_it_cost(lab):
    async with lab.open(agent := FakeAgent("fake", "fine")):
        view = await lab.run(doing(Agent("Look.", access="read")))
        assert (view.output["value"], view.output["adapter"]) == ("fine", "fake")
        assert view.cost == Cost(usd=None, input_tokens=100, output_tokens=20)
        assert agent.jobs[0].access == "read" and agent.contexts[0].env["CRECHE_DISPATCHED"]
        assert (await lab.types(view))[1:5] == [
            "effect_requested",
            "dispatch_started",
            "cost_recorded",
            "effect_resolved",
        ]


async def test_four_dispatches_run_at_once(lab):
    gates = [lab.gate(str(n)) for n in range(4)]

    async def process(inputs, ctx):
        return len(await ctx.parallel(*(ctx.task(Shell(gate.command)) for gate in gates)))

    async with lab.open():
        view = await lab.start(process, hostless=True)
        assert all([is_alive(await gate.reached()) for gate in gates])
        for gate in gates:
            await gate.open()
        assert (await lab.wait(view)).output == 4


async def test_cancelling_a_hosts_task_raises_in_the_process(lab):
    async with lab.open():
        view = await lab.start(doing(Agent("Do it.")))
        view = await lab.ask(
            wire.CancelEffect(f"{view.run_id}-1", "no need", caller=lab.caller("s"))
        )
        assert (view.output["raised"], view.output["text"]) == (TaskCancelled.__name__, "no need")
        assert (await lab.events(view, "effect_cancelled"))[0].reason == "no need"


@pytest.mark.parametrize("how", ["TaskCancelled", "TaskTimeout"])
async def test_a_cancellation_or_a_timeout_ends_the_agent_and_keeps_its_cost(lab, clock, how):
    gate = lab.gate()

    async def hang(job, context, report):
        report.text = "so far"
        async with context.spawn(["sh", "-c", gate.command]) as process:
            await process.wait()

    async with lab.open(FakeAgent("fake", hang)):
        view = await lab.start(doing(Agent("Do it.", external=True, timeout=500)))
        pid = await gate.reached()
        if how == "TaskTimeout":
            clock.jump(500)
        else:
            await lab.ask(wire.CancelEffect(f"{view.run_id}-1"))
        view = await lab.wait(view)
        assert view.output["raised"] == how and not is_alive(pid)
        assert view.output["partial"] == ("so far" if how == "TaskTimeout" else "")
        assert view.cost.input_tokens == 100


async def test_a_hosts_task_times_out_too_but_not_during_a_pause(lab, clock):
    async with lab.open():
        view = await lab.start(doing(Agent("Do it.", timeout=60)))
        await lab.ask(wire.Pause(view.run_id))
        clock.jump(600)
        assert (await lab.resume(view)).pending_effects
        clock.jump(60)
        assert (await lab.wait(view)).output["raised"] == "TaskTimeout"


async def test_retries_are_bounded(lab):
    crash = AgentError("crashed", "It fell over.")
    async with lab.open(agent := FakeAgent("fake", crash, crash, crash, "fine")):
        assert (await lab.run(doing(Agent("Go.", retries=1)))).output["cause"] == "crashed"
        assert len(agent.jobs) == 2
        view = await lab.run(doing(Agent("Go.", retries=1)))
        assert view.output["value"] == "fine" and view.output["cost"]["inputTokens"] == 200


async def test_an_ill_typed_answer_gets_one_repair(lab):
    async with lab.open(
        agent := FakeAgent("fake", "sure", '```json\n{"approved": true}\n```', "no")
    ):
        assert (await lab.run(doing(Agent("Go.", output=Review)))).output["value"] == {
            "approved": True
        }
        assert "sure" in agent.jobs[1].prompt
        failed = (await lab.run(doing(Agent("Go.", output=Review)))).output
        assert (failed["cause"], failed["partial"], len(agent.jobs)) == ("bad_answer", "no", 4)


@pytest.mark.parametrize(("script", "cause"), [(" \n", "bad_answer"), (KeyError("bug"), "crashed")])
async def test_no_answer_and_a_broken_adapter_fail_only_the_task(lab, script, cause):
    async with lab.open(FakeAgent("fake", script)):
        assert (await lab.run(doing(Agent("Go.")))).output["cause"] == cause


async def test_a_rate_limit_is_waited_out_within_the_timeout(lab, clock):
    clock.rate = 50
    limited = AgentError("rate_limited", "Slow down.")
    async with lab.open(agent := FakeAgent("fake", limited, limited, "fine", limited)):
        assert (await lab.run(doing(Agent("Go.")))).output["value"] == "fine"
        assert len(agent.jobs) == 3
        failed = (await lab.run(doing(Agent("Go.", timeout=30)))).output
        assert (failed["raised"], failed["cause"]) == ("AgentUnavailable", "rate_limited")


async def test_fallback_tries_each_agent_and_then_the_host(lab):
    locked_out = FakeAgent("first", AgentError("not_authenticated", "Log in."))
    async with lab.open(locked_out, FakeAgent("second", "fine")):
        task = Agent("Go.", adapter="first", fallback=["absent", "second"])
        assert (await lab.run(doing(task))).output["adapter"] == "second"
        await lab.start(doing(Agent("Go.", adapter="first", fallback=["host"])))
        assert (await lab.post(await lab.hook(), "by the host")).output["value"] == "by the host"
        failed = (await lab.run(doing(Agent("Go.", adapter="frist")))).output
        assert failed["raised"] == "AgentUnavailable" and "Did you mean `first`?" in failed["text"]


async def test_the_default_agent_and_its_model(lab):
    host, other = FakeAgent("generic", "a"), FakeAgent("other", "b")
    async with lab.open(host, other):
        view = await lab.wait(await lab.start(doing(Agent("Go.", external=True))))
        assert view.output["adapter"] == "other"
        lab.env = lab.env | {"ADAPTER_PROVIDER": "generic", "ADAPTER_MODEL": "big"}
        await lab.run(doing(Agent("Go.")))
        await lab.run(doing(Agent("Go.", adapter="other")))
        assert (host.jobs[-1].model, other.jobs[-1].model) == ("big", None)
        assert "lacks web" in (await lab.run(doing(Agent("Go.", needs=["web"])))).output["text"]


async def test_a_model_by_agent_is_for_whichever_agent_takes_the_task(lab):
    locked_out = FakeAgent("first", AgentError("not_authenticated", "Log in."))
    second = FakeAgent("second", "fine")
    async with lab.open(second, locked_out):

        async def model_given(model, **options):
            view = await lab.run(doing(Agent("Go.", model=model, **options)))
            assert (view.output["adapter"], view.warnings) == ("second", ())
            return second.jobs[-1].model

        both = {"first": "small", "second": "big"}
        falling_back = {"adapter": "first", "fallback": ["second"]}
        assert await model_given(both) == "big"
        assert await model_given(both, **falling_back) == "big"
        assert locked_out.jobs[-1].model == "small"
        assert await model_given("small", **falling_back) is None
        assert await model_given({"first": "small"}) is None
        lab.env = lab.env | {"ADAPTER_PROVIDER": "second", "ADAPTER_MODEL": "usual"}
        assert await model_given(both) == "big"
        assert await model_given({"first": "small"}) == "usual"

        [warning] = (await lab.run(doing(Agent("Go.", model={"secnod": "big"})))).warnings
        assert warning.endswith("`secnod` in its `model` is no agent. Did you mean `second`?")


@pytest.mark.parametrize("options", [{}, {"adapter": "absent", "fallback": ["host"]}])
async def test_a_host_takes_a_task_whose_models_are_for_other_agents_only(lab, options):
    async with lab.open():
        view = await lab.start(doing(Agent("Go.", model={"generic": "big"}, **options)))
        assert view.status == "failed" and "honour `model`" in view.error
        await lab.start(doing(Agent("Go.", model={"other": "big"}, **options)))
        assert (await lab.post(await lab.hook(), "by the host")).output["value"] == "by the host"


async def test_an_option_that_a_host_cannot_honour_is_an_error(lab):
    async with lab.open():
        view = await lab.start(doing(Agent("Look.", access="read")))
        assert view.status == "failed" and "`access`" in view.error


async def test_waiting_runs_take_turns_at_an_agent():
    adapter, order = AdapterActor(permits=1), []

    async def use(run_id):
        async with adapter.permit(run_id):
            order.append(run_id)

    async with (
        supervise(Child("adapter", adapter.serve)),
        trio.open_nursery() as nursery,
        adapter.permit("first"),
    ):
        for run_id in "aaabbc":
            nursery.start_soon(use, run_id)
            await trio.testing.wait_all_tasks_blocked()
        assert not order
    assert "".join(order) == "abcaba"


@pytest.mark.parametrize("budget", [Budget(tokens=200), Budget(usd=0.0002)])
async def test_a_spent_budget_starts_no_dispatch_in_the_run_or_its_children(lab, budget):
    async def child(inputs, ctx):
        done = 0
        try:
            for _ in range(9):
                await ctx.task(Agent("Go."))
                done += 1
        except BudgetExceeded:
            return done

    async def parent(inputs, ctx):
        await ctx.task(Agent("Go."))
        return await ctx.subprocess(child)

    async with lab.open(
        agent := FakeAgent("fake", "fine"), prices={"fake": {"input": 1, "output": 1}}
    ):
        view = await lab.run(parent, budget=budget)
        assert (view.output, len(agent.jobs), view.cost.tokens) == (1, 2, 240)
        assert view.cost.estimated and view.cost.usd == pytest.approx(0.00024)


async def test_dollars_are_estimated_only_for_a_model_with_a_price(lab):
    async with lab.open(FakeAgent("fake", "fine")):
        known = (await lab.run(doing(Agent("Go.", model="gpt-4o")))).cost
        unknown = (await lab.run(doing(Agent("Go.", model="unheard-of")))).cost
        assert known.estimated and known.usd == pytest.approx((100 * 2.5 + 20 * 10) / 1e6)
        assert unknown.usd is None and not unknown.estimated


async def test_a_shell_task(lab):
    async with lab.open():
        odd = "a b; $(false) 'é'"
        assert (await lab.run(doing(Shell(["echo", odd])))).output["value"]["stdout"] == f"{odd}\n"
        result = (await lab.run(doing(Shell("echo $X >&2; exit 3", env={"X": "1"})))).output[
            "value"
        ]
        assert result == {"exitCode": 3, "stdout": "", "stderr": "1\n"}
        assert (await lab.run(doing(Shell(["no-such-program"])))).output["value"]["exitCode"] == 127
        assert "exited with 1" in (await lab.run(doing(Shell("false", check=True)))).output["text"]
        assert (await lab.run(doing(Shell("sleep 1000 &")))).output["leftRunning"] == 1


async def test_the_environments_secrets_reach_neither_the_journal_nor_a_log(lab):
    lab.env |= {"SOME_API_KEY": "sk-very-secret-1", "DB": "postgresql://me:hunter2-and-more@db/x"}
    async with lab.open():
        view = await lab.run(doing(Shell("env; printf sk-very; printf -- -secret-1 >&1")))
        assert "SOME_API_KEY=[hidden]" in view.output["value"]["stdout"]
        assert "[hidden]" in lab.home.log_of(f"{view.run_id}-1").read_text()
        for file in filter(lambda path: path.is_file(), lab.home.path.rglob("*")):
            assert b"very-secret" not in file.read_bytes() and b"hunter2" not in file.read_bytes()
            assert file.stat().st_mode & 0o077 == 0, file


async def test_a_bad_post_names_the_field_and_leaves_the_task_open(lab):
    async with lab.open():
        view = await lab.start(doing(Agent("Review.", output=Review)))
        before = await lab.events(view)
        with pytest.raises(CrecheError, match=r"\$\.approved"):
            await lab.post(view, {"approved": "maybe"})
        assert await lab.events(view) == before
        for _ in range(2):
            assert (await lab.post(view, {"approved": True})).status == "completed"
        with pytest.raises(CrecheError, match="already been answered"):
            await lab.post(view, {"approved": False})


async def test_an_error_that_is_sent_twice_costs_one_retry(lab):
    async with lab.open():
        view = await lab.start(doing(Agent("Go.", retries=1)))
        for _ in range(2):
            view = await lab.ask(wire.Post(f"{view.run_id}-1", error="Stuck.", key="once"))
        assert view.pending_effects[0].last_error == "Stuck."


async def test_racing_posts_cancels_and_stops_give_one_outcome(lab):
    async def attempt(request):
        try:
            await lab.ask(request)
            winners.append(request)
        except CrecheError as error:
            assert error.code == "conflict"

    async with lab.open():
        for _ in range(10):
            view, winners = await lab.start(doing(Agent("Go."))), []
            effect_id = view.pending_effects[0].effect_id
            async with trio.open_nursery() as nursery:
                nursery.start_soon(attempt, wire.CancelEffect(effect_id))
                for n in range(5):
                    nursery.start_soon(attempt, wire.Post(effect_id, str(n)))
                    nursery.start_soon(lab.hook)
            [outcome] = await lab.events(view, "effect_resolved") + await lab.events(
                view, "effect_cancelled"
            )
            [winner] = winners
            assert getattr(outcome, "value", None) == getattr(winner, "value", None)


async def test_a_paused_run_holds_none_of_an_agents_turns(lab):
    begun, release = trio.Event(), trio.Event()

    async def slow(job, context, report):
        begun.set()
        await release.wait()
        return "slow"

    async def many(inputs, ctx):
        await ctx.parallel(*(ctx.task(Agent("Go.")) for _ in range(3)))

    async with lab.open(FakeAgent("fake", slow, "fine"), agents={"fake": {"concurrency": 1}}):
        paused = await lab.start(many, hostless=True)
        await begun.wait()
        await lab.ask(wire.Pause(paused.run_id))
        release.set()
        assert (await lab.run(doing(Agent("Go.")))).output["value"] == "fine"
        assert len(await lab.events(paused, "dispatch_started")) == 1
        assert (await lab.wait(await lab.resume(paused))).status == "completed"


async def test_a_spent_budget_stops_tasks_that_await_their_turn_and_a_fork_goes_on(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            return len(await ctx.parallel(*(ctx.task(Agent(str(n))) for n in range(4))))
    """)
    async with lab.open(agent := FakeAgent("fake", "fine"), agents={"fake": {"concurrency": 1}}):
        view = await lab.run(flow, budget=Budget(tokens=100))
        assert "BudgetExceeded" in view.error and len(agent.jobs) == 1
        fork = await lab.ask(wire.Fork(view.run_id, budget=Budget(), caller=lab.caller()))
        assert (await lab.wait(fork)).output == 4 == len(agent.jobs)


async def test_an_answer_must_fit_the_type_as_well_as_its_schema(lab):
    flow = lab.write("""
        import datetime, msgspec

        class Plan(msgspec.Struct):
            due: datetime.date

        async def process(inputs, ctx):
            return (await ctx.task(Agent("When?", output=Plan))).due.year
    """)
    async with lab.open(FakeAgent("fake", '{"due": "tomorrow"}', '{"due": "2030-01-01"}')):
        assert (await lab.run(flow)).output == 2030
        view = await lab.start(flow)
    async with lab.open():
        with pytest.raises(CrecheError, match=r"\$\.due"):
            await lab.post(view, {"due": "tomorrow"})
        assert (await lab.post(view, {"due": "2031-01-01"})).output == 2031
