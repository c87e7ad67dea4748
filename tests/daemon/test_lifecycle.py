"""The daemon's beginning and end, by every means."""

import json
import shutil
import signal
import socket
import sqlite3
from unittest import mock

import psutil
import pytest
import trio

from creche.actors.home import Home
from creche.actors.system.log_files import size_of
from creche.hosts.client.connection import open_connection
from creche.hosts.client.direct import NeedsConnection, ask_directly
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from tests.daemon.support import ASKING, Fifo, gone, kill_daemon

DISPATCHING = """
    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("echo cleaned >> cleaned"))
        return (await ctx.task(Shell(inputs["command"], external=True))).stdout
"""


def stop(machine, session="s"):
    payload = json.dumps({"session_id": session, "cwd": str(machine.project)})
    ended = machine.creche("hook", "generic", stdin=payload)
    assert ended.returncode == 0
    return json.loads(ended.stdout)


async def test_fifty_racing_clients_get_one_daemon(machine):
    pids = []

    async def client():
        async with open_connection(Home(machine.state), machine.env) as connection:
            pids.append((await connection.ask(wire.Inspect())).pid)

    async with trio.open_nursery() as nursery:
        for _ in range(50):
            nursery.start_soon(client)
    assert pids == [process.pid for process in machine.processes()] * 50


def test_racing_commands_launch_one_daemon(machine, background):
    for command in [background("runs", "--json") for _ in range(4)]:
        assert (command.stdout.read(), command.wait()) == ("[]\n", 0)
    assert len(machine.processes()) == 1 and not (machine.state / "daemon.log").read_text()


def test_the_next_stop_after_a_shutdown_brings_the_run_back_with_nothing_repeated(machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo once >> ran", external=True))
            return await ctx.task(Agent("Write it."))
    """)
    assert machine.json("status")["pid"] is None and stop(machine) == {}
    assert not machine.processes()
    run_id = machine.json("start", flow, "--session", "s")["runId"]
    before = stop(machine)["pendingEffects"]
    machine.json("shutdown")
    assert machine.json("status")["pid"] is None
    assert stop(machine)["pendingEffects"] == before
    assert machine.json("post", before[0]["effectId"], "--value", '"ok"')["output"] == "ok"
    assert len(machine.events(run_id, "effect_requested")) == 2
    assert (machine.project / "ran").read_text() == "once\n"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_every_process_and_leaves_the_run_resumable(machine, number):
    fifo = Fifo(machine)
    flow = machine.process(DISPATCHING)
    run_id = machine.json("start", flow, "-i", f"command={fifo.command}", "--session", "s")["runId"]
    fifo.reached()
    everything = machine.processes()
    kill_daemon(machine, number)
    assert gone(*everything) and not (machine.project / "cleaned").exists()
    assert "only if you resume" in json.dumps(stop(machine))
    machine.json("resume", run_id)
    fifo.reached()
    fifo.open()
    assert "Result: go" in stop(machine)["reason"]
    assert (machine.project / "cleaned").read_text() == "cleaned\n"


def test_ctrl_c_stops_the_agents_and_pauses_the_run(machine, background):
    fifo = Fifo(machine)
    running = background(
        "run", machine.process(DISPATCHING), "-i", f"command={fifo.command}", "--json"
    )
    agent = fifo.reached()
    running.send_signal(signal.SIGINT)
    view = json.loads(running.stdout.read())
    assert (running.wait(), view["status"]) == (130, "paused") and gone(agent)
    resumed = background("resume", view["runId"], "--follow")
    fifo.reached()
    fifo.open()
    assert (resumed.stdout.read(), resumed.wait()) == ("go\n", 0)


def test_a_followed_run_says_why_when_its_daemon_dies_or_is_shut_down(machine, background):
    fifo = Fifo(machine)
    arguments = ("run", machine.process(DISPATCHING), "-i", f"command={fifo.command}")
    running = background(*arguments)
    running.stderr.readline()
    fifo.reached()
    kill_daemon(machine)
    assert "only if you resume" in running.stderr.read() and running.wait() == 3
    running = background(*arguments)
    fifo.reached()
    while "▸" not in running.stderr.readline():
        pass
    machine.json("shutdown")
    assert "was shut down" in running.stderr.read() and running.wait() == 1
    assert machine.json("status")["pid"] is None


def test_it_exits_when_idle_but_not_while_a_run_holds_an_environment(machine):
    machine.configure("[timeouts]\nidle = 0.2")
    view = machine.json("start", machine.process(ASKING))
    daemon = psutil.Process(machine.json("status")["pid"])
    with pytest.raises(psutil.TimeoutExpired):
        daemon.wait(1)
    machine.json("cancel", view["runId"])
    assert gone(daemon)


def at_work(machine):
    """The daemon, once it has a run with a dispatch under way, and every process there is."""
    fifo = Fifo(machine)
    machine.json("start", machine.process(DISPATCHING), "-i", f"command={fifo.command}")
    fifo.reached()
    return psutil.Process(machine.json("status")["pid"]), machine.processes()


def test_a_daemon_whose_socket_is_removed_listens_again(machine):
    daemon, everything = at_work(machine)
    (machine.state / "daemon.sock").unlink()
    assert machine.json("status")["pid"] == daemon.pid
    (machine.state / "daemon.sock").unlink()
    assert [run["status"] for run in machine.json("runs")] == ["running"]
    (machine.state / "daemon.sock").unlink()
    assert machine.json("shutdown")["stopped"] and gone(*everything)


@pytest.mark.parametrize("loss", ["home removed", "lock removed", "lock replaced"])
def test_a_daemon_that_loses_its_lock_ends_its_work_and_exits(machine, loss):
    _, everything = at_work(machine)
    if loss == "home removed":
        shutil.rmtree(machine.state)
        assert machine.json("status")["pid"] is None and not machine.processes()
    else:
        (machine.state / "supervisor.lock").unlink()
    if loss == "lock replaced":
        (machine.state / "supervisor.lock").touch()
    assert gone(*everything)
    assert len(machine.json("runs")) == (0 if loss == "home removed" else 1)


def test_a_daemon_leaves_its_successors_socket_alone(machine):
    old, everything = at_work(machine)
    old.suspend()
    shutil.rmtree(machine.state)
    machine.json("start", machine.process(ASKING))
    before = (machine.state / "daemon.sock").stat()
    old.resume()
    assert gone(*everything) and (machine.state / "daemon.sock").stat() == before
    assert [run["status"] for run in machine.json("runs")] == ["waiting"]


def test_a_second_supervisor_is_refused(machine):
    machine.json("runs")
    ended = machine.creche("serve")
    assert ended.returncode == 1 and "Another supervisor" in ended.stderr
    assert machine.json("status")["pid"]


@pytest.mark.parametrize("fault", ["newer", "damaged"])
def test_a_store_that_cannot_be_read_is_reported_and_left_as_it_is(machine, fault):
    machine.json("start", machine.process(ASKING), "--session", "s")
    machine.json("shutdown")
    store = machine.state / "journal.db"
    if fault == "newer":
        with sqlite3.connect(store) as database:
            database.execute("PRAGMA user_version = 99")
        database.close()
    else:
        store.write_bytes(store.read_bytes()[:100] + b"rubbish" * 5000)
    before, said = store.read_bytes(), "Upgrade Creche" if fault == "newer" else "is damaged"
    ended = machine.creche("runs")
    assert ended.returncode == 1 and said in ended.stderr and "Traceback" not in ended.stderr
    answer = stop(machine)
    assert "decision" not in answer and said in json.dumps(answer)
    assert store.read_bytes() == before


def test_a_gigabyte_of_output_does_not_grow_the_daemon(machine):
    flow = machine.process(DISPATCHING)
    machine.json("run", flow, "-i", "command=true")
    daemon = psutil.Process(machine.json("status")["pid"])
    before = daemon.memory_info().rss
    view = machine.json("run", flow, "-i", "command=yes | head -c 1000000000")
    assert daemon.memory_info().rss - before < 30 * 2**20 and "left out" in view["output"]
    log = machine.state / "runs" / view["runId"] / f"{view['runId']}-1.log"
    assert size_of(log) == 10**9
    assert sum(file.stat().st_size for file in log.parent.rglob("*")) < 50 * 2**20


def test_a_home_with_a_long_odd_path_works(machine):
    machine.state = machine.root / ("état d'été " * 12).strip()
    machine.env["CRECHE_HOME"] = str(machine.state)
    assert machine.json("start", machine.process(ASKING, "my flow é.py"))["status"] == "waiting"


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_single_call_is_sent_again_after_a_crash_but_not_after_a_shutdown(machine, number):
    run_id = machine.json("start", machine.process(ASKING))["runId"]
    daemon = psutil.Process(machine.json("status")["pid"])
    send = socket.socket.sendall

    def send_and_end(stream, data):
        if not data.startswith(b"GET"):
            daemon.send_signal(number)
            assert gone(daemon)
        send(stream, data)

    raised = NeedsConnection if number == signal.SIGKILL else CrecheError
    with mock.patch.object(socket.socket, "sendall", send_and_end), pytest.raises(raised) as caught:
        ask_directly(Home(machine.state), machine.env, wire.Show(run_id))
    assert ("was shut down" in str(caught.value)) == (number == signal.SIGTERM)
