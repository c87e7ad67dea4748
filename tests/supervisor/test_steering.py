"""A person's messages, take-overs and answers, on fake agents."""

import msgspec
import pytest
import trio
import trio.testing

from creche import Agent, CrecheError, Shell
from creche.actors.locks import if_free
from creche.adapters import AgentError, Launch, Thread
from creche.hosts.mcp.asks import WAIT_S, Asks
from creche.hosts.mcp.tools import AgentAsk
from creche.protocol import wire
from creche.protocol.base.limits import MAX_TOLD_CHARS
from creche.protocol.journal.cost import Budget
from creche.protocol.journal.parties import HostBehaviour
from creche.protocol.run.agent_prompts import INVITATION, question_in
from tests.lab import FakeAgent
from tests.supervisor.test_suspension import HOUR, OVERLOADED, TASK, doing, sit_out, start, working

ASKS = "I have read both.\n\nQUESTION FOR THE PERSON: Which table?"
THREAD = Thread("fake", "c1")


class Port(msgspec.Struct):
    port: int


class Openable(FakeAgent):
    def interactive(self, job, context):
        return Launch(["fake", "--resume", job.thread.conversation_id], {"FAKE": "1"})


def at_work():
    return working("never", HOUR)


async def busy(lab, process=None, **options):
    """A run whose first task has an agent at work in a conversation, and that task's id."""
    view = await start(lab, process or doing(**options))
    [event, *_] = await lab.until(view, "dispatch_progressed")
    return view, event.effect_id


async def asked(lab, view, count=1):
    """The question that the run's agent has put."""
    await lab.until(view, "dispatch_yielded", count)
    [question] = (await lab.show(view)).pending_effects
    return question


def tell(lab, task, text="Use tabs.", **options):
    return lab.ask(wire.Tell(task, text, **{"caller": lab.caller(), **options}))


def answer(lab, effect_id, value="Users.", **options):
    return lab.ask(wire.AnswerQuestion(effect_id, value, **{"caller": lab.caller(), **options}))


async def refused(lab, view, request, words):
    before = await lab.events(view)
    with pytest.raises(CrecheError, match=words):
        await request
    assert await lab.events(view) == before


async def test_a_message_stops_the_agent_which_goes_on_with_it_and_spends_no_retry(lab):
    agent = FakeAgent("fake", at_work(), working("Done."))
    async with lab.open(agent):
        view, task = await busy(lab)
        await tell(lab, task)
        view = await lab.wait(view)
        assert (view.output["value"], view.warnings) == ("Done.", ())
        assert not await lab.events(view, "attempt_failed")
    _, second = agent.jobs
    assert second.thread.conversation_id == "c1"
    assert second.prompt.count("Use tabs.") == 1 and TASK not in second.prompt


async def test_an_agent_that_takes_messages_as_it_works_is_not_stopped(lab):
    async def listening(job, context, report):
        send, messages = trio.open_memory_channel(1)
        report.thread, report.send = THREAD, send.send_nowait
        context.log(b"working\n")
        message = await messages.receive()
        report.heard = 1
        return message

    agent = FakeAgent("fake", listening)
    async with lab.open(agent):
        view, task = await busy(lab)
        await tell(lab, task)
        assert "Use tabs." in (await lab.wait(view)).output["value"]
    assert len(agent.jobs) == 1


async def test_an_answer_that_crosses_a_message_does_not_end_the_task(lab):
    async def deaf(job, context, report):
        sent = trio.Event()
        report.thread, report.send = THREAD, lambda _: sent.set()
        context.log(b"working\n")
        await sent.wait()
        return "With spaces."

    agent = FakeAgent("fake", deaf, working("With tabs."))
    async with lab.open(agent):
        view, task = await busy(lab)
        await tell(lab, task)
        assert (await lab.wait(view)).output["value"] == "With tabs."
    assert "Use tabs." in agent.jobs[1].prompt


async def test_a_repeated_request_is_one_message_even_after_the_end(lab):
    agent = FakeAgent("fake", at_work(), working("Done."))
    async with lab.open(agent):
        view, task = await busy(lab)
        await tell(lab, task, key="k")
        await tell(lab, task, key="k")
        await lab.wait(view)
        await tell(lab, task, key="k")
        assert len(await lab.events(view, "message_sent")) == 1


async def test_a_task_that_waits_for_a_slot_begins_with_the_message(lab):
    free = trio.Event()

    async def first(job, context, report):
        report.thread = THREAD
        context.log(b"working\n")
        await free.wait()
        return "One."

    async def process(inputs, ctx):
        return await ctx.parallel(*(ctx.task(Agent(f"Task {n}.", external=True)) for n in (1, 2)))

    agent = FakeAgent("fake", first, "Two.")
    async with lab.open(agent, agents={"fake": {"concurrency": 1}}):
        view, running = await busy(lab, process)
        [queued] = {f"{view.run_id}-{n}" for n in (1, 2)} - {running}
        assert "when the task goes on" in (await tell(lab, queued)).notice
        free.set()
        assert (await lab.wait(view)).warnings == ()
    assert ["Use tabs." in job.prompt for job in agent.jobs] == [False, True]
    assert agent.jobs[1].prompt.startswith("Task ")


async def test_a_message_waits_out_a_limit_and_a_restart(lab, clock):
    limit = AgentError("rate_limited", "Limited.", lab.now() + HOUR)
    agent, process = FakeAgent("fake", working(limit), working("Done.")), doing()
    async with lab.open(agent):
        view = await start(lab, process)
        [suspended] = await lab.until(view, "dispatch_suspended")
        await tell(lab, suspended.effect_id)
    async with lab.open(agent):
        await lab.resume(view, process)
        assert len(agent.jobs) == 1
        clock.jump(HOUR)
        assert (await lab.wait(view)).output["value"] == "Done."
    assert agent.jobs[1].prompt.count("Use tabs.") == 1


async def test_a_retry_and_another_agent_get_the_message_again(lab):
    crash = AgentError("crashed", "It broke.")
    no_credit = AgentError("no_credit", "No credit.")
    agent = FakeAgent("fake", at_work(), working(crash), no_credit)
    other = FakeAgent("other", "Done.")
    async with lab.open(agent, other):
        view, task = await busy(lab, adapter="fake", retries=1, fallback=["other"])
        await tell(lab, task)
        assert (await lab.wait(view)).output["value"] == "Done."
    for job in (agent.jobs[2], other.jobs[0]):
        assert TASK in job.prompt and job.prompt.count("Use tabs.") == 1


async def test_a_message_that_never_arrived_is_a_warning(lab):
    async with lab.open(FakeAgent("fake", at_work())):
        view, task = await busy(lab)
        await lab.ask(wire.Pause(view.run_id, interrupt=True, caller=lab.caller()))
        await lab.until(view, "cost_recorded")
        await tell(lab, task)
        await lab.ask(wire.CancelEffect(task, caller=lab.caller()))
        await lab.until(view, "effect_cancelled")
        [warning] = (await lab.show(view)).warnings
        assert 'may not have got the message "Use tabs."' in warning


async def test_what_cannot_be_told_is_refused_and_changes_nothing(lab):
    async def process(inputs, ctx):
        await ctx.task(Agent("First."))
        await ctx.parallel(ctx.task(Agent("Second.")), ctx.task(Shell("make")))

    async with lab.open():
        view = await lab.post(await lab.start(process))
        done, task, shell = (f"{view.run_id}-{n}" for n in (1, 2, 3))
        model = lab.caller("s")
        for request, words in [
            (tell(lab, done), "has ended, so nothing was sent"),
            (tell(lab, shell), "only an agent's task"),
            (tell(lab, f"{view.run_id}-9"), "no effect"),
            (tell(lab, task, " \n"), "not an empty one"),
            (tell(lab, task, "x" * (MAX_TOLD_CHARS + 1)), "Put it in a file"),
            (tell(lab, task, "\ud800"), "cannot be sent"),
            (tell(lab, task, caller=model), "Only a person"),
            (answer(lab, task), "has no open question"),
            (answer(lab, shell), "not a question"),
            (lab.ask(wire.Attach(task, caller=model)), "Only a person"),
            (lab.ask(wire.Detach(task, caller=model)), "Only a person"),
            (lab.ask(wire.Attach(task, caller=lab.caller())), "no conversation here"),
        ]:
            await refused(lab, view, request, words)


@pytest.mark.parametrize("way", ["stop", "call", "post"])
async def test_a_host_gets_a_message_at_its_next_stop_or_call(lab, way):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Write it."))

    async with lab.open():
        view = await lab.start(process)
        assert "next call or stop" in (await tell(lab, f"{view.run_id}-1")).notice
        await lab.show(view)  # A person's look is not the host's.
        if way == "stop":
            heard = (await lab.hook()).reason
        elif way == "call":
            heard = (await lab.ask(wire.Next(caller=lab.caller("s")))).pending_effects[0].prompt
        else:
            with pytest.raises(CrecheError, match="not taken") as raised:
                await lab.post(view, "With spaces.")
            heard = str(raised.value)
        assert heard.count("Use tabs.") == 1
        view = await lab.post(view, "With tabs.")
        assert (view.output, view.warnings) == ("With tabs.", ())


async def test_a_post_that_is_turned_back_stays_so_if_the_reply_is_lost(lab):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Write it."))

    async with lab.open():
        view = await lab.start(process)
        await tell(lab, task := f"{view.run_id}-1")
        for _ in range(2):
            with pytest.raises(CrecheError, match="Use tabs"):
                await lab.ask(wire.Post(task, "Spaces.", key="k", caller=lab.caller("s")))
        await tell(lab, task, "Wide ones.")
        view = await lab.post(view, session=None)  # The person's own post is taken.
        assert view.status == "completed" and "Wide ones." in view.warnings[0]


async def test_a_launch_that_shows_no_sign_of_its_model_has_not_delivered_a_message(lab, clock):
    agent = FakeAgent("fake", at_work(), working(OVERLOADED), working("Done."))
    async with lab.open(agent):
        view, task = await busy(lab)
        await tell(lab, task)
        await sit_out(lab, clock, view)
        assert (await lab.wait(view)).output["told"] == ["Use tabs."]
    assert "Use tabs." in agent.jobs[2].prompt


async def test_a_fork_gives_a_task_what_it_had_been_told(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Add a row.", may_ask=True))
    """)
    agent = FakeAgent("fake", working(ASKS), AgentError("bad_answer", "No."), "Done.")
    async with lab.open(agent):
        view = await start(lab, flow)
        await answer(lab, (await asked(lab, view)).effect_id)
        assert (await lab.wait(view)).status == "failed"
        await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
    assert all(words in agent.jobs[2].prompt for words in (TASK, "Which table?", "Users."))


async def test_an_agent_is_not_stopped_once_it_could_not_be_continued(lab):
    async def process(inputs, ctx):
        await ctx.parallel(*(ctx.task(Agent(f"Task {n}.")) for n in (1, 2)))

    async def second(job, context, report):
        await lab.until(next(iter(lab.published.live)), "dispatch_progressed")
        return "Done."

    async with lab.open(FakeAgent("fake", at_work(), second)):
        view = await start(lab, process, budget=Budget(tokens=100))
        [running, *_] = await lab.until(view, "dispatch_progressed")
        await lab.until(view, "effect_resolved")
        await refused(lab, view, tell(lab, running.effect_id), "left at work")


async def test_a_question_does_not_wait_for_a_command_in_the_background(lab):
    async def with_a_server(job, context, report):
        report.early_answer = ASKS
        await at_work()(job, context, report)

    async with lab.open(FakeAgent("fake", with_a_server, working("Done."))):
        view = await start(lab, doing(may_ask=True))
        await answer(lab, (await asked(lab, view)).effect_id)
        assert (await lab.wait(view)).output["value"] == "Done."


async def test_an_attach_that_opens_nothing_leaves_the_question(lab):
    async with lab.open(Openable("fake", working(ASKS))):
        view = await start(lab, doing(may_ask=True))
        question, task = await asked(lab, view), f"{view.run_id}-1"
        with if_free(lab.home.lock_of(THREAD)):
            attach = lab.ask(wire.Attach(task, caller=lab.caller()))
            await refused(lab, view, attach, "open already")
        await lab.ask(wire.Attach(task, caller=lab.caller()))
        view = await lab.ask(wire.Detach(task, was_opened=False, caller=lab.caller()))
        assert view.pending_effects == (question,)


async def test_whoever_claims_a_queued_task_gets_its_messages(lab):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Write it.", queue="q"))

    async with lab.open():
        view = await lab.start(process)
        await tell(lab, f"{view.run_id}-1")
        await lab.ask(wire.JoinQueue("q", caller=lab.caller("b")))
        verdict = await lab.hook(session="b")
        assert "Use tabs." in verdict.reason
        await tell(lab, f"{view.run_id}-1", "Wide ones.")
        with pytest.raises(CrecheError, match="Wide ones"):
            await lab.post(verdict, session="b")
        await tell(lab, f"{view.run_id}-1", "Very wide.")
        assert "Very wide." in (await lab.hook(session="b")).reason
        await lab.post(verdict, session="b")
        assert (await lab.wait(view)).warnings == ()


async def test_a_question_waits_all_night_with_no_agent_and_no_time_limit(lab, clock):
    agent = FakeAgent("fake", working(ASKS), "Another.", working('{"port": 80}'))
    process = doing(may_ask=True, timeout=60, output=Port)
    async with lab.open(agent, agents={"fake": {"concurrency": 1}}):
        view = await start(lab, process)
        question = await asked(lab, view)
        assert question.prompt == "Which table?\n\nJust before, it said:\nI have read both."
        assert (question.kind, question.asked_by, question.task) == ("question", "fake", "Row")
        assert f"creche answer {question.effect_id}" in (await lab.alerted.receive()).message
        assert (await lab.run(doing())).output["value"] == "Another."  # It holds no slot.
    async with lab.open(agent):
        await lab.resume(view, process)
        clock.jump(12 * HOUR)
        assert (await lab.show(view)).status == "waiting"
        await answer(lab, question.effect_id)
        assert (await lab.wait(view)).output["value"] == {"port": 80}
    first, _, last = agent.jobs
    assert INVITATION in first.prompt and first.schema is None
    assert "Users." in last.prompt and TASK not in last.prompt and last.thread


async def test_an_answer_is_for_one_question_and_from_a_person(lab):
    agent = FakeAgent("fake", working(ASKS), working(ASKS), working("Done."))
    async with lab.open(agent):
        view = await start(lab, doing(may_ask=True))
        first = (await asked(lab, view)).effect_id
        model = lab.caller("s")
        await refused(lab, view, answer(lab, first, caller=model), "Only a person")
        await refused(lab, view, lab.ask(wire.Post(first, "No.", caller=model)), "Only a person")
        await refused(lab, view, lab.ask(wire.CancelEffect(first, caller=model)), "person|belongs")
        await refused(lab, view, answer(lab, first, {"a": 1}), "takes text: `creche answer")
        await answer(lab, first)
        second = (await asked(lab, view, 2)).effect_id
        await refused(lab, view, answer(lab, first, "Late."), f"asks now, which is {second}")
        await answer(lab, second)
        assert (await lab.wait(view)).output["value"] == "Done."


async def test_an_agent_with_no_conversation_gets_the_task_the_question_and_the_answer(lab):
    agent = FakeAgent("fake", ASKS, "Done.")
    async with lab.open(agent):
        view = await start(lab, doing(may_ask=True))
        await answer(lab, (await asked(lab, view)).effect_id)
        await lab.wait(view)
    assert all(words in agent.jobs[1].prompt for words in (TASK, "Which table?", "Users."))


async def test_without_may_ask_a_question_is_only_an_answer(lab):
    agent = FakeAgent("fake", ASKS)
    async with lab.open(agent):
        assert (await lab.run(doing())).output["value"] == ASKS
    assert INVITATION not in agent.jobs[0].prompt


@pytest.mark.parametrize(
    ("said", "question"),
    [
        ("QUESTION FOR THE PERSON: A or B?", "A or B?"),
        ("**QUESTION FOR THE PERSON:** A or B?", "A or B?"),
        ("## QUESTION FOR THE PERSON:\r\n\r\nA or B?\n- A\n- B", "A or B?\n- A\n- B"),
        ("I had no need of a QUESTION FOR THE PERSON: all was clear.", None),
        ("QUESTION FOR THE PERSON:", None),
    ],
)
def test_a_question_is_found_as_models_write_it(said, question):
    assert question_in(said) == question


async def test_a_process_asks_for_text_or_a_value(lab):
    async def process(inputs, ctx):
        return [await ctx.ask("Name?", by="host"), (await ctx.ask("Port?", Port)).port]

    async with lab.open():
        view = await lab.start(process)
        await lab.post(view, "80")
        [question] = (await lab.show(view)).pending_effects
        port = question.effect_id
        await refused(lab, view, answer(lab, port, '{"port": "http"}'), r"\$\.port.*still open")
        await refused(lab, view, answer(lab, port, {"port": 1}, caller=lab.caller("s")), "person")
        await answer(lab, port, '{"port": 80}')
        assert (await lab.wait(view)).output == ["80", 80]


async def test_attach_stops_the_agent_and_the_task_waits_even_across_a_restart(lab, clock):
    agent, process = Openable("fake", at_work(), working("Done.")), doing(timeout=60)
    async with lab.open(agent):
        view, task = await busy(lab, process)
        attachment = await lab.ask(wire.Attach(task, caller=lab.caller()))
        assert (attachment.argv, attachment.cwd) == (("fake", "--resume", "c1"), str(lab.project))
        assert attachment.env["FAKE"] == "1" and attachment.is_held
    async with lab.open(agent):
        with if_free(lab.home.lock_of(THREAD)):  # Its terminal is still open.
            await lab.resume(view, process)
        clock.jump(HOUR)
        shown = await lab.show(view)
        assert shown.status == "waiting" and "person who has attached" in shown.waiting_for[0]
        assert len(agent.jobs) == 1
        await lab.resume(view)  # Now it has gone.
        assert (await lab.wait(view)).output["value"] == "Done."
    assert "has now left" in agent.jobs[1].prompt and "final answer" in agent.jobs[1].prompt


async def test_a_threads_next_task_waits_while_its_conversation_is_open(lab):
    async def process(inputs, ctx):
        await ctx.task(Agent("One.", external=True, thread="t"))
        await ctx.breakpoint("Go on?")
        return await ctx.task(Agent("Two.", external=True, thread="t"))

    agent = Openable("fake", working("Done."))
    async with lab.open(agent):
        view = await start(lab, process)
        await lab.until(view, "effect_requested", 2)
        before = await lab.events(view)
        attachment = await lab.ask(wire.Attach(f"{view.run_id}-1", caller=lab.caller()))
        assert not attachment.is_held and await lab.events(view) == before
        with if_free(lab.home.lock_of(THREAD)):
            await lab.post(await lab.show(view), {"approved": True}, session=None)
            await lab.until(view, "effect_requested", 3)
            with trio.CancelScope() as reading:

                async def read(chunk):
                    if "open elsewhere" in chunk.text:
                        reading.cancel()

                await lab.root.api.stream(wire.Logs(f"{view.run_id}-3", follow=True), read)
            assert len(agent.jobs) == 1
        assert (await lab.wait(view)).output == "Done."


async def test_an_agent_with_no_interface_cannot_be_attached_to(lab):
    async with lab.open(FakeAgent("fake", at_work())):
        view, task = await busy(lab)
        attach = lab.ask(wire.Attach(task, caller=lab.caller()))
        await refused(lab, view, attach, "no terminal interface for fake. `creche tell")


def ask(lab, *agents, thread=None):
    return lab.ask(wire.Ask(agents, "Why?", thread, caller=lab.caller("s")))


async def test_an_ask_is_read_only_binds_no_session_and_names_who_gave_no_answer(lab):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Write it."))

    ann, bob = FakeAgent("ann-cli", "Because."), FakeAgent("bob", AgentError("crashed", "Broke."))
    async with lab.open(ann, bob):
        own = await lab.start(process)
        view = await lab.wait(await ask(lab, "ann", "bob", "ann-cli"))
        assert view.output["answers"] == {"ann-cli": "Because."}
        assert "bob gave no answer" in view.warnings[0]
        assert (await lab.ask(wire.Show(caller=lab.caller("s")))).run_id == own.run_id
        with pytest.raises(CrecheError, match="ann-cli"):
            await ask(lab, "ann", "cyd")
    assert [job.access for job in ann.jobs] == ["read"]


class Tools:
    """`agent_ask`, on the lab's supervisor."""

    def __init__(self, lab):
        self.asks, self._caller = Asks(lab), lab.caller("s")

    def ask(self):
        return self.asks.ask(AgentAsk("fake", "Why?"), self._caller, HostBehaviour())


async def test_a_slow_answer_outlasts_the_hosts_tool_and_is_paid_for_once(lab, clock):
    agent = FakeAgent("fake", working("Because.", 600), "Since then.")
    async with lab.open(agent):
        tools, replies = Tools(lab), []

        async def wait():
            replies.append(await tools.ask())

        for _ in range(2):  # The model asks again, though it is told not to.
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wait)
                while not agent.jobs:
                    await lab.published.next_change().wait()
                    await trio.testing.wait_all_tasks_blocked(0.05)
                [run] = await lab.ask(wire.ListRuns())
                while nursery.child_tasks:
                    clock.jump(WAIT_S)
                    await trio.testing.wait_all_tasks_blocked(0.05)
        assert all("not ready yet" in reply and run.run_id in reply for reply in replies)
        await lab.until(run, "dispatch_progressed")
        clock.jump(600)
        await lab.wait(run)
        assert len(agent.jobs) == 1
        assert "Since then." in await tools.ask()  # Nobody has wanted the first for long.
        assert "Because." in await tools.asks.collect(await lab.show(run), HostBehaviour())


async def test_a_long_answer_comes_in_parts_that_lose_nothing(lab):
    answer = "".join(f"é{n} " for n in range(20_000))
    async with lab.open(FakeAgent("fake", answer)):
        parts = [await (tools := Tools(lab)).ask()]
        view = await lab.show((await lab.ask(wire.ListRuns()))[0])
        while "That was part" in parts[-1]:
            parts.append(await tools.asks.collect(view, HostBehaviour(), len(parts) + 1))
    assert (
        len(parts) > 2 and max(len(p.encode()) for p in parts) <= HostBehaviour().max_reason_chars
    )
    assert answer in "".join(part.partition("\n\n[creche] That was")[0] for part in parts)


async def test_an_ask_follows_up_by_a_name_or_by_an_earlier_run(lab):
    async def talk(job, context, report):
        report.thread = job.thread or Thread("fake", f"c{len(agent.jobs)}")
        return report.thread.conversation_id

    async def said(thread=None):
        view = await lab.wait(await ask(lab, "fake", thread=thread))
        return view.run_id, view.output["answers"]["fake"]

    agent = FakeAgent("fake", talk)
    async with lab.open(agent):
        (first, one), (_, two) = await said(), await said("db")
        assert (one, two) == ("c1", "c2")
    async with lab.open(agent):
        second, again = await said(first)
        assert (again, (await said(second))[1], (await said("db"))[1]) == ("c1", "c1", "c2")
        with pytest.raises(CrecheError, match="no thread"):
            await said("0" * 12)


async def test_the_built_in_ask_has_its_threads_however_it_is_started(lab):
    async def talk(job, context, report):
        report.thread = job.thread or Thread("fake", f"c{len(agent.jobs)}")
        return report.thread.conversation_id

    agent = FakeAgent("fake", talk)
    async with lab.open(agent):
        first = await ask(lab, "fake", thread="db")
        assert first.notice == "The thread `db` is new to fake."
        await lab.wait(first)
        second = await lab.run("ask", {"agents": ["fake"], "prompt": "Why?", "thread": "db"})
    assert second.output["answers"] == {"fake": "c1"}


async def test_only_an_ask_that_was_slow_ends_with_an_alert(lab, clock):
    async def slowly(job, context, report):
        clock.jump(61)
        return "At last."

    async with lab.open(FakeAgent("fake", "At once.", slowly)):
        await lab.wait(await ask(lab, "fake"))
        slow = await lab.wait(await ask(lab, "fake"))
        assert (await lab.alerted.receive()).run_id == slow.run_id
