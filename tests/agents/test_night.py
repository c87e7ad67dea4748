"""The real agents on made-up subscriptions, through usage limits and the daemon's death."""

import dataclasses
import importlib
import time

import pytest

from tests.agents.real import PROGRAMS, each, shell
from tests.daemon.support import Fifo, gone, kill_daemon
from tests.rig.conversation import Say

APPENDING = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("Append one row.", access="full"))
"""


@pytest.fixture
def rig(agent, machine, model):
    rig = importlib.import_module(f"tests.rig.agents.{PROGRAMS[agent]}")
    rig.subscribe(machine.home, machine.env)
    return rig


def billed(call):
    return dataclasses.replace(call, input_tokens=3000, output_tokens=50)


def done(conversation):
    """A model that has lost its history would append the row again."""
    has_appended = any(turn.role == "tool_call" for turn in conversation.turns)
    return Say("done" if has_appended else "What row?", 400, 7)


def until_suspended(running):
    assert any("usage limit, until" in line for line in running.stderr)


def assert_done_once(machine, model, run):
    assert (run["output"], (machine.project / "rows").read_text()) == ("done", "row\n")
    assert model.heard("user").count("Append one row.") == 1
    assert (run["cost"]["inputTokens"], run["cost"]["outputTokens"]) == (3400, 57)
    costs = machine.events(run["runId"], "cost_recorded")
    assert len({event["thread"]["conversationId"] for event in costs}) == 1


@each()
def test_a_limit_is_waited_out_across_a_restart(agent, rig, machine, model, background):
    times = {}

    def limit(_):
        times["reset"] = int(time.time()) + 10
        return rig.usage_limit(times["reset"])

    def after(conversation):
        times.setdefault("next call", time.time())
        return done(conversation)

    model.will(billed(shell(agent, "echo row >> rows")), limit, after)
    until_suspended(background("run", machine.process(APPENDING), "--adapter", agent))
    (waiting,) = machine.json("runs")
    kill_daemon(machine)
    run = machine.json("resume", waiting["runId"], "--follow")
    assert_done_once(machine, model, run)
    (suspended,) = machine.events(run["runId"], "dispatch_suspended")
    assert times["reset"] <= suspended["cause"]["resetsAt"] <= times["next call"]


@each()
def test_a_task_goes_on_after_the_daemon_is_killed(agent, rig, machine, model, background):
    fifo = Fifo(machine)
    model.will(billed(shell(agent, f"echo row >> rows; {fifo.command}")), done)
    background("run", machine.process(APPENDING), "--adapter", agent)
    fifo.reached()
    (running,) = machine.json("runs")
    machine.until_at_work(running["runId"])
    everything = machine.processes()
    kill_daemon(machine)
    assert gone(*everything)
    assert_done_once(machine, model, machine.json("resume", running["runId"], "--follow"))


@each()
def test_no_queued_task_is_launched_on_a_limited_agent(agent, rig, machine, model):
    machine.configure(f"""
        [agents.{agent}]
        concurrency = 1
        [agents.echo]
        type = "command"
        command = ["cat"]
    """)
    flow = machine.process("""
        async def process(inputs, ctx):
            waiting = [ctx.task(Agent(f"Task {n}.")) for n in range(11)]
            return await ctx.race(*waiting, ctx.task(Agent("In a hurry.", fallback=["echo"])))
    """)
    model.will(lambda _: rig.usage_limit(int(time.time()) + 5 * 3600))
    run = machine.json("run", flow, "--adapter", agent)
    assert "In a hurry." in str(run["output"])
    started = machine.events(run["runId"], "dispatch_started")
    assert ([event["adapter"] for event in started], len(model.requests)) == ([agent, "echo"], 1)
