"""A client that meets a daemon of another release."""

import json

import pytest

from creche.protocol.wire import RELEASE
from tests.daemon.support import ASKING, Fifo
from tests.daemon.test_lifecycle import DISPATCHING, stop
from tests.hosts.test_mcp import connect


def release(machine, number):
    """An environment in which Creche's programs, and the daemons they start, are that release."""
    (folder := machine.root / number).mkdir()
    (folder / "sitecustomize.py").write_text(
        f"from creche.protocol import wire\nwire.RELEASE = {number!r}\n"
    )
    return {"PYTHONPATH": str(folder)}


@pytest.fixture
def old(machine):
    return release(machine, "0.0.9")


def version(machine):
    return machine.json("status")["version"]


def refusal(machine):
    ended = machine.creche("runs")
    assert ended.returncode == 1 and f", and this is {RELEASE}." in ended.stderr
    return ended.stderr


def test_racing_clients_replace_an_idle_daemon_once(machine, old, background):
    run_id = machine.json("start", machine.process(ASKING), env=old)["runId"]
    machine.json("post", f"{run_id}-1", "--value", '"ok"', env=old)
    assert version(machine) == version(machine) == "0.0.9"  # Looking replaces nothing.
    for client in [background("runs", "--json") for _ in range(4)]:
        assert [run["runId"] for run in json.loads(client.stdout.read())] == [run_id]
    assert version(machine) == RELEASE and len(machine.processes()) == 1
    assert machine.json("show", run_id)["output"] == "ok"


def test_a_dispatch_is_not_cut_off_even_in_a_paused_run(machine, old):
    fifo = Fifo(machine)
    flow = machine.process(DISPATCHING)
    run_id = machine.json("start", flow, "-i", f"command={fifo.command}", env=old)["runId"]
    task = fifo.reached()
    assert run_id in refusal(machine)
    machine.json("pause", run_id, env=old)
    assert run_id in refusal(machine) and task.is_running()
    machine.json("resume", run_id, env=old)
    fifo.open()
    assert machine.json("next", run_id, "--wait", "60", env=old)["output"] == "go"
    assert machine.json("show", run_id)["output"] == "go" and version(machine) == RELEASE


def test_a_paused_run_keeps_its_daemon(machine, old):
    run_id = machine.json("start", machine.process(ASKING), env=old)["runId"]
    machine.json("pause", run_id, env=old)
    assert run_id in refusal(machine)


async def test_a_waiting_run_keeps_its_daemon_and_its_session_stays_held(machine, old):
    run_id = machine.json("start", machine.process(ASKING), "--session", "s", env=old)["runId"]
    assert "`creche shutdown`" in refusal(machine)
    assert stop(machine)["decision"] == "block" and version(machine) == "0.0.9"
    async with connect(machine) as call:
        assert f"for the sake of run {run_id}" in await call.refusal("run_status", runId=run_id)
        machine.json("post", f"{run_id}-1", "--value", '"ok"', env=old)
        assert (await call("run_status", runId=run_id))["output"] == "ok"
    assert version(machine) == RELEASE


def test_a_daemon_that_somebody_serves_is_theirs_to_restart(machine, old, background):
    daemon = background("serve", env=old)
    daemon.stdout.readline()
    assert "`creche serve`" in refusal(machine) and daemon.poll() is None
    assert machine.json("shutdown")["stopped"] and daemon.wait() == 0


def test_a_newer_daemon_is_never_replaced(machine):
    machine.json("runs", env=release(machine, "0.10.0"))
    assert "Upgrade this installation" in refusal(machine) and version(machine) == "0.10.0"
