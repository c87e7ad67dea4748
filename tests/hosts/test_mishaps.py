"""Real hosts, when something around them has gone wrong."""

import shutil

import pytest

from tests.agents.real import each
from tests.hosts.real import ONE
from tests.rig.conversation import Fail


@each()
def test_a_host_ends_its_turn_when_creche_has_been_deleted(machine, hosts, agent):
    hosts.install(agent)
    session = hosts.headless(agent)
    session.call("run_start", process=machine.process(ONE))
    machine.creche("shutdown")
    shutil.rmtree(machine.state)
    session.finish()


@each()
def test_a_host_ends_its_turn_when_the_daemon_cannot_start(machine, hosts, agent):
    hosts.install(agent)
    session = hosts.headless(agent)
    session.call("run_start", process=machine.process(ONE))
    machine.creche("shutdown")
    machine.configure("this is not TOML")
    assert "config.toml is not valid TOML" in session.call_for_text("run_next")
    output = session.finish()
    if agent in ("claude-code", "gemini-cli"):  # Headless, the others print no hook's message.
        assert "This session is not being held" in output


@pytest.mark.agents("codex")
def test_run_start_refuses_while_the_hooks_are_not_trusted(machine, hosts):
    hosts.install("codex", trust=False)
    session = hosts.headless("codex")
    refusal = session.call_for_text("run_start", process=machine.process(ONE))
    session.finish()
    assert "nothing would hold this session" in refusal
    assert "`creche doctor`" in refusal
    assert machine.json("runs") == []


@each()
def test_the_person_is_notified_of_a_turn_that_dies(machine, hosts, notices, agent):
    hosts.install(agent)
    session = hosts.headless(agent)
    run_id = session.call("run_start", process=machine.process(ONE))["runId"]
    for _ in range(10):  # Enough for any host's retries.
        session.reply(Fail(400, "the request is refused"))
    assert session.process.wait(100) != 0
    assert notices.wait_for("is unfinished").startswith(f"{run_id}: ")


@each()
def test_a_headless_host_starts_no_run_until_the_person_allows_it(machine, hosts, agent):
    hosts.install(agent, approve=False)
    session = hosts.headless(agent)
    assert session.call("run_next")["runId"] is None  # This one needs no approval.
    session.call_for_text("run_start", process=machine.process(ONE))
    session.finish()
    assert machine.json("runs") == []
