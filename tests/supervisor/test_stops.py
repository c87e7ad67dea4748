"""Each row of the table of what happens at a stop."""

import pytest
import trio
import trio.testing

from creche import Agent, CrecheError, Shell
from creche.protocol import wire
from creche.protocol.host.sessions import Verdict
from creche.protocol.journal.parties import HostBehaviour
from tests.lab import FakeAgent


async def one_task(inputs, ctx):
    return await ctx.task(Agent("Write it."))


async def gated(inputs, ctx):
    await ctx.breakpoint("Ship it?", by="person")
    return await ctx.task(Agent("Ship."))


async def mixed(command, ctx):
    work = ctx.task(Shell(command, title="Build", external=True)), ctx.task(Agent("Write it."))
    built, written = await ctx.parallel(*work)
    return [built.stdout, written]


async def external_then_host(command, ctx):
    built = await ctx.task(Shell(command, external=True))
    return await ctx.task(Agent(f"Read {built.stdout}"))


async def test_a_host_is_blocked_with_its_task_and_then_once_with_the_outcome(lab):
    async with lab.open():
        view = await lab.start(one_task)
        verdict = await lab.hook()
        effect_id = view.pending_effects[0].effect_id
        assert all(part in verdict.reason for part in ("Write it.", effect_id, "task_post"))
        await lab.post(verdict, "written", session=None)
        assert "completed. Result: written" in (await lab.hook()).reason
        assert await lab.hook() == Verdict()
        assert not list(lab.home.bound.iterdir())


async def test_an_outcome_seen_in_a_reply_costs_no_block(lab):
    async with lab.open():
        assert (await lab.post(await lab.start(one_task))).status == "completed"
        assert await lab.hook() == Verdict()


async def test_another_session_in_the_same_folder_is_left_alone(lab):
    async with lab.open():
        view = await lab.start(one_task)
        for moment in ("session-start", "prompt", "stop"):
            assert await lab.hook(moment, "neighbour") == Verdict()
        with pytest.raises(CrecheError, match="belongs to another session"):
            await lab.post(view, session="neighbour")


async def test_a_stop_is_held_for_the_dispatch_and_then_gives_only_the_hosts_task(lab):
    gate = lab.gate()

    async def let_go():
        await gate.reached()
        await trio.testing.wait_all_tasks_blocked()
        await gate.open("built")

    async with lab.open():
        view = await lab.start(mixed, gate.command)
        lab.nursery.start_soon(let_go)
        verdict = await lab.hook()
        assert [effect.prompt for effect in verdict.pending_effects] == ["Write it."]
        assert "Finished meanwhile:\n- Build" in verdict.reason
        assert len(await lab.events(view, "effect_resolved")) == 1
        assert (await lab.post(verdict)).output == ["built\n", "done"]


async def test_with_overlap_ready_work_goes_out_at_once(lab):
    async with lab.open():
        await lab.start(mixed, lab.gate().command, overlap=True)
        assert "Write it." in (await lab.hook()).reason


async def test_a_dispatch_that_outlasts_the_wait_starts_once_and_delivers_later(lab):
    gate = lab.gate()
    async with lab.open():
        view = await lab.start(external_then_host, gate.command)
        pid = await gate.reached()
        for _ in range(8):
            verdict = await lab.hook(wait_s=0)
            assert "run_next" in verdict.reason and not verdict.pending_effects
            assert gate.command not in verdict.reason
        await gate.open(f"by {pid}")
        assert f"Read by {pid}" in (await lab.hook()).reason
        assert len(await lab.events(view, "dispatch_started")) == 1


async def test_a_session_that_waits_on_a_person_may_stop_and_is_woken_by_the_answer(lab):
    async with lab.open():
        view = await lab.start(gated, session=None)
        await lab.ask(wire.Resume(view.run_id, caller=lab.caller("s", "cli")))
        assert "Only the person" in (await lab.hook()).reason
        allowed = await lab.hook()
        assert not allowed.reason and "creche approve" in allowed.message
        await lab.post(await lab.show(view), {"approved": True}, session=None)
        while not (alert := await lab.alerted.receive()).wake:
            pass
        assert alert.session.id == "s"
        assert "Ship." in (await lab.hook()).reason


@pytest.mark.parametrize("channel", ["mcp", "agent-shell"])
async def test_a_model_can_neither_answer_nor_cancel_a_persons_question(lab, channel):
    async with lab.open():
        view = await lab.start(gated)
        assert not view.pending_effects
        effect_id, caller = f"{view.run_id}-1", lab.caller("s", channel)
        for request in (
            wire.Post(effect_id, {"approved": True}, caller=caller),
            wire.CancelEffect(effect_id, caller=caller),
        ):
            with pytest.raises(CrecheError, match="Only a person"):
                await lab.ask(request)


async def test_a_rejection_stops_the_gated_work(lab):
    async with lab.open():
        view = await lab.show(await lab.start(gated))
        view = await lab.post(view, {"approved": False, "feedback": "Not today"}, session=None)
        assert view.status == "failed" and "Rejected: Not today" in view.error
        assert len(await lab.events(view, "effect_requested")) == 1
        assert (await lab.events(view, "effect_resolved"))[0].channel == "cli"


async def test_a_long_sleep_lets_the_session_go(lab, clock):
    async def nap(inputs, ctx):
        await ctx.sleep(3600)
        return await ctx.task(Agent("Good morning."))

    async with lab.open():
        await lab.start(nap)
        assert "is waiting" in (await lab.hook()).reason
        assert "sleep 3600 s" in (await lab.hook()).message
        clock.jump(3600)
        assert (await lab.alerted.receive()).wake
        assert "Good morning." in (await lab.hook()).reason


async def test_a_watch_lets_the_session_go_until_the_file_changes(lab):
    async def vigil(inputs, ctx):
        await ctx.watch("notes.md", since=await ctx.watch("notes.md"))
        return await ctx.task(Agent("Read the notes."))

    async with lab.open(timeouts={"settle": 0.01}):
        await lab.start(vigil)
        assert "A change of notes.md" in (await lab.hook()).reason
        assert not (await lab.hook()).reason
        (lab.project / "notes.md").touch()
        assert (await lab.alerted.receive()).wake
        assert "Read the notes." in (await lab.hook()).reason


async def test_a_hundred_quick_steps_all_run(lab):
    async def many(inputs, ctx):
        return len([await ctx.task(Agent(f"Step {n}")) for n in range(100)])

    async with lab.open():
        await lab.start(many)
        for _ in range(100):
            view = await lab.post(await lab.hook())
        assert view.output == 100


async def test_a_host_that_never_posts_is_let_go_with_a_message(lab):
    async with lab.open():
        view = await lab.start(one_task)
        assert all([(await lab.hook(background=True)).reason for _ in range(9)])
        verdicts = [await lab.hook() for _ in range(7)]
        assert [bool(verdict.reason) for verdict in verdicts] == [True] * 5 + [False] * 2
        assert f"creche resume {view.run_id}" in verdicts[5].message
        assert verdicts[6] == Verdict()
        assert (await lab.show(view)).status == "paused"
        await lab.resume(view)
        assert (await lab.hook()).reason


@pytest.mark.parametrize("moment", ["prompt", "interrupt"])
async def test_an_interrupted_run_does_not_take_over_the_next_question(lab, moment):
    async with lab.open():
        await lab.start(one_task)
        await lab.hook(moment, text="What is the time?")
        verdict = await lab.hook()
        assert not verdict.reason and "unfinished" in verdict.message
        await lab.ask(wire.Next(caller=lab.caller("s")))
        assert (await lab.hook()).reason


async def test_a_pause_lets_running_dispatches_finish_and_starts_none(lab):
    async def two(command, ctx):
        return [(await ctx.task(Shell(c, external=True))).stdout for c in (command, "echo second")]

    gate = lab.gate()
    async with lab.open():
        view = await lab.start(two, gate.command)
        await gate.reached()
        await lab.ask(wire.Pause(reason="Lunch", caller=lab.caller("s")))
        assert "Lunch" in (await lab.hook()).message
        await gate.open()
        await lab.until(view, "effect_resolved")
        assert await lab.hook() == Verdict()
        assert len(await lab.events(view, "dispatch_started")) == 1
        assert (await lab.wait(await lab.resume(view))).output == ["go\n", "second\n"]


async def test_a_hosts_cap_on_blocks_ends_in_a_message_not_in_silence(lab):
    async def many(inputs, ctx):
        return [await ctx.task(Agent(f"Step {n}")) for n in range(5)]

    behaviour = HostBehaviour(block_cap=2, cap_resets_on_work=False)
    async with lab.open():
        await lab.start(many)
        for _ in range(2):
            await lab.post(await lab.hook(behaviour=behaviour))
        assert "no more than 2 blocks" in (await lab.hook(behaviour=behaviour)).message


async def test_a_run_that_is_resumed_elsewhere_releases_its_first_session(lab):
    async with lab.open():
        view = await lab.start(one_task)
        with pytest.raises(CrecheError, match="already has the unfinished run"):
            await lab.start(one_task)
        await lab.resume(view, session="other")
        assert await lab.hook() == Verdict()
        assert (await lab.hook(session="other")).reason


async def test_a_start_over_mcp_is_refused_until_the_hook_has_fired(lab):
    start = wire.Start("", caller=wire.Caller("mcp", ticket="call-1"))
    async with lab.open():
        with pytest.raises(CrecheError, match="creche doctor"):
            await lab.ask(start, one_task)
        await lab.hook("tool", ticket="call-1")
        await lab.ask(start, one_task)
        assert (await lab.hook()).reason


async def test_a_model_waits_with_run_next_until_that_would_cost_more_than_a_held_stop(lab):
    async def reviewed(inputs, ctx):
        await ctx.task(Agent("Review", title="Review it", adapter="ann"))
        await ctx.task(Agent("Fix it."))
        await ctx.task(Agent("Review", title="Review again", adapter="ann"))

    async def review(job, context, report):
        await began.send(None)
        return await answers.receive()

    (began, beginnings), (answer, answers) = (trio.open_memory_channel(1) for _ in range(2))
    waiting = wire.Next(wait_s=0.001, caller=lab.caller("s"))
    async with lab.open(FakeAgent("ann", review)):
        await lab.start(reviewed)
        await beginnings.receive()
        views = [await lab.ask(waiting) for _ in range(HostBehaviour().max_waits)]
        for view in views[:-1]:
            assert "on Review it (ann). Do not end your turn: call run_next" in view.instructions
        assert "you will be called back" in views[-1].instructions
        assert '"Review it", which ann does' in views[-1].waiting_for[0]
        await answer.send("A fault.")
        view = await lab.post(await lab.hook())
        assert "Do not end your turn" in view.instructions


async def test_a_daemon_whose_installation_has_gone_says_so(lab, monkeypatch):
    async with lab.open():
        await lab.start(one_task)
        monkeypatch.setattr("creche.actors.api.queries._INSTALLATION", ["/upgraded/away/python"])
        with pytest.raises(CrecheError, match=r"has been removed. Run `creche shutdown`"):
            await lab.start(one_task, session="another")
        assert "Write it." in (await lab.hook()).reason
