"""What a command leaves when its run is refused or interrupted, and what `--detach` waits for."""

import contextlib
import json
import signal

import pytest

from creche.actors.home import Home
from creche.hosts.client.connection import open_connection
from creche.hosts.client.daemons import stop_if_unused
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from tests.daemon.support import Fifo, commit_all
from tests.daemon.terminal import Terminal

GUARDED = """
    async def process(inputs, ctx):
        with ctx.preflight():
            ctx.warn("Mind the gap.")
            await ctx.task(Shell(inputs["command"], title="The trial", check=True))
        await ctx.sleep(1000)
"""


@pytest.mark.parametrize(
    ("words", "code"), [(("run", "until", "--bogus"), 2), (("start", "no"), 1)]
)
def test_wrong_usage_leaves_no_daemon(machine, words, code):
    assert machine.creche(*words).returncode == code
    assert machine.state.exists() and not machine.processes()


def test_detach_gives_a_refusal_and_leaves_no_daemon(machine):
    command = "command=echo No key. >&2; false"
    ended = machine.creche("run", machine.process(GUARDED), "-d", "-i", command, "--json")

    view = json.loads(ended.stdout)
    assert (ended.returncode, view["status"], view["inPreflight"]) == (1, "failed", True)
    assert "No key." in view["error"]
    assert not machine.processes()


def test_detach_returns_after_the_preflight_and_a_later_refusal_spares_its_run(machine, background):
    fifo = Fifo(machine)
    flow = machine.process(GUARDED)
    command = background("run", flow, "--detach", "-i", f"command={fifo.command}", "--json")
    fifo.reached()
    assert command.poll() is None
    fifo.open()
    stdout, stderr = command.communicate()

    view = json.loads(stdout)
    assert (command.returncode, view["status"], view["inPreflight"]) == (0, "running", False)
    assert "Mind the gap." in stderr and "The trial" in stderr

    refused = machine.creche("run", flow, "--detach", "-i", "command=false")
    assert refused.returncode == 1 and "No agent was started" in refused.stderr
    assert machine.json("show", view["runId"])["status"] == "running"


@pytest.mark.parametrize(
    ("number", "flags"), [(signal.SIGINT, ()), (signal.SIGHUP, ("--detach",))], ids=["int", "hup"]
)
def test_a_signal_in_the_preflight_leaves_nothing(machine, number, flags):
    machine.configure('[agents.ann]\ntype = "command"\ncommand = ["touch", "paid"]')
    machine.write("TODO.md", "- Add taxes")
    machine.turn_sandbox_off()
    commit_all(machine)
    fifo = Fifo(machine)
    inputs = ("-i", "tickets=TODO.md", "-i", f"check={fifo.command}")
    with contextlib.closing(Terminal(machine, "run", "backlog", *inputs, *flags)) as terminal:
        fifo.reached()
        assert list(machine.state.rglob("TODO.md"))
        terminal.command.send_signal(number)
        assert terminal.wait() == 130

    assert not machine.processes() and not list(machine.state.rglob("TODO.md"))
    assert len(machine.run("git", "for-each-ref").stdout.splitlines()) == 1
    assert [run["status"] for run in machine.json("runs")] == ["cancelled"]


async def test_a_daemon_that_has_another_client_stays(machine):
    home = Home(machine.state)
    async with open_connection(home, machine.env) as other:
        pid = (await other.ask(wire.Inspect())).pid
        with pytest.raises(CrecheError, match="in use"):
            await stop_if_unused(home, machine.env)
        assert (await other.ask(wire.Inspect())).pid == pid

    await stop_if_unused(home, machine.env)
    assert not machine.processes()
