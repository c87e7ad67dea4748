"""A run follows its session, or is found again from a new one."""

import re

import pytest

from tests.agents.real import each
from tests.hosts.real import ONE, effect_in
from tests.rig.conversation import Say

GATED = """
    async def process(inputs, ctx):
        await ctx.breakpoint("May I go on?", by="person")
        return await ctx.task(Agent("The gated task."))
"""


def start_gated(machine, terminal):
    """Leave the session idle, with its run waiting for the person. Gives the question's id."""
    terminal.start_call("run_start", process=machine.process(GATED))
    terminal.shows("May I go on?")
    terminal.press("Escape")  # The person leaves the dialog for later.
    question = re.search(r"creche approve ([\w.-]+)", terminal.listen())[1]
    terminal.reply(Say("Over to you."))
    terminal.shows("Creche: Run")
    return question


@each("claude-code", "codex")
def test_an_idle_session_wakes_when_its_breakpoint_is_approved(machine, terminal):
    machine.json("approve", start_gated(machine, terminal))
    assert "can go on: call mcp__creche__run_next" in terminal.listen()
    view = terminal.post(terminal.call("run_next"), "done")
    assert (view["status"], view["output"]) == ("completed", "done")


@each("claude-code", "codex")
def test_a_session_is_reminded_after_compaction_and_told_after_clear(machine, terminal, agent):
    run_id = terminal.call("run_start", process=machine.process(ONE))["runId"]
    terminal.call("run_pause")
    terminal.reply(Say("It is paused."))
    terminal.shows("(flow). Paused")

    terminal.type("/compact")
    if agent == "claude-code":  # Codex offers no tools with this request.
        terminal.listen()
        terminal.reply(Say("<summary>We talked.</summary>"))
    terminal.shows("ompacted")
    terminal.type("Where were we?")
    terminal.listen()
    assert f"Run {run_id} (flow) belongs to this session" in terminal.context()
    terminal.call("run_resume")
    terminal.call("run_pause", reason="once more")
    terminal.reply(Say("At the only task."))
    terminal.shows("(flow). Paused: once more.")

    terminal.type("/clear")
    terminal.hides("At the only task.")
    terminal.type("Hello again.")
    terminal.listen()
    assert "Where were we?" not in terminal.context()
    terminal.shows(f'Say "resume Creche run {run_id}"')
    terminal.call("run_resume", runId=run_id)
    reason = terminal.stop()
    assert terminal.call("task_post", effectId=effect_in(reason), value="x")["output"] == "x"


def leave_unfinished(machine, hosts, agent):
    session = hosts.headless(agent)
    run_id = session.call("run_start", process=machine.process(ONE))["runId"]
    session.call("run_pause")
    session.finish()
    [bound] = machine.events(run_id, "session_bound")
    return run_id, bound["sessionId"]


@each()
def test_a_resumed_session_is_reminded_of_its_run(machine, hosts, agent):
    hosts.install(agent)
    run_id, session_id = leave_unfinished(machine, hosts, agent)
    machine.creche("shutdown")

    resume = ("resume", session_id, "-") if agent == "codex" else (f"--resume={session_id}",)
    session = hosts.headless(agent, "Go on.", *resume)
    assert f"Run {run_id} (flow) belongs to this session" in session.context()
    view = session.call("run_resume")
    assert "The only task." in session.stop()
    assert session.post(view, "done")["status"] == "completed"
    session.finish()
    assert len(machine.events(run_id, "session_bound")) == 1


@pytest.mark.agents("claude", "codex")
def test_a_run_that_was_left_behind_goes_on_in_another_host(machine, hosts):
    hosts.install("claude-code", "codex")
    run_id, _ = leave_unfinished(machine, hosts, "claude-code")

    session = hosts.headless("codex")
    assert f"run {run_id} (flow) is unfinished in this folder" in session.context()
    view = session.call("run_resume", runId=run_id)
    assert "The only task." in session.stop()
    assert session.post(view, "done")["status"] == "completed"
    session.finish()
    assert [e["host"] for e in machine.events(run_id, "session_bound")] == ["claude-code", "codex"]
