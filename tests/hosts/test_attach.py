"""A person takes over a real agent's task in tmux, and hands it back."""

import shutil

import pytest

from tests.agents.real import each, shell
from tests.conftest import missing
from tests.daemon.support import Fifo, gone
from tests.daemon.terminal import Terminal
from tests.rig.conversation import Say

WORKING = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("Name a bird.", access="full", cwd="birds"))
"""


@pytest.fixture
def attached(machine, hosts, agent):
    """A run's id, and a terminal in which its one task is open."""
    if not shutil.which("tmux"):
        missing("tmux", "install it")
    folder, fifo, model = machine.project / "birds", Fifo(machine), hosts.models[agent]
    folder.mkdir()
    hosts.install(agent)  # Its hooks must leave the conversation alone.
    run_id = machine.json("run", machine.process(WORKING), "--adapter", agent, "-d")["runId"]
    model.requests.get(timeout=120)
    model.replies.put(shell(agent, fifo.command))
    tool = fifo.reached()
    machine.until_at_work(run_id)
    terminal = hosts.terminal(agent, ["creche", "attach", f"{run_id}-1"], folder)
    assert gone(tool)
    return run_id, terminal


@each("claude-code", "codex")
def test_the_run_completes_with_what_was_said_there(machine, agent, attached):
    run_id, terminal = attached
    second = Terminal(machine, "attach", f"{run_id}-1")
    before = machine.events(run_id)
    assert second.wait() == 1 and "is open already" in second.text
    second.close()
    assert machine.events(run_id) == before

    terminal.type("Make it a pelican.")
    terminal.listen()
    assert "Name a bird." in terminal.context()
    terminal.reply(Say("A pelican it is."))
    terminal.shows("A pelican it is.")
    terminal.type("/exit")

    assert "whole final answer" in terminal.listen()
    assert "Make it a pelican." in terminal.context()
    terminal.reply(Say("Pelican"))
    run = machine.json("watch", run_id)
    assert (run["output"], run["warnings"]) == ("Pelican", [])


@each("codex")
def test_if_the_terminal_dies_the_run_waits_for_the_person(machine, hosts, agent, attached):
    run_id, terminal = attached
    everything = [p for p in machine.processes() if "resume" in p.cmdline()]
    terminal.hang_up()
    assert everything and gone(*everything)
    view = machine.json("show", run_id)
    assert view["status"] == "waiting" and f"`creche resume {run_id}`" in view["waitingFor"][0]
    hosts.models[agent].replies.put(Say("Heron"))
    assert machine.json("resume", run_id, "--follow")["output"] == "Heron"
