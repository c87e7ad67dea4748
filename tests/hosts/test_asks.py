"""Each real host gets another agent's opinion, whole, with one call."""

import pytest

from tests.agents.real import FIRST_FOUR, PROGRAMS
from tests.hosts.real import LONG, ONE, OPINION


@pytest.mark.parametrize(
    ("host", "other"),
    [
        pytest.param(host, other, marks=pytest.mark.agents(PROGRAMS[host], PROGRAMS[other]))
        for host, other in {
            h: "claude-code" if h == "codex" else "codex" for h in FIRST_FOUR
        }.items()
    ],
)
def test_a_host_gets_a_second_opinion_also_during_its_own_run(machine, hosts, host, other):
    flow = machine.home / "flow.py"
    flow.write_text((machine.project / machine.process(ONE)).read_text())
    (machine.project / "flow.py").unlink()
    hosts.install(host, other)
    session = hosts.headless(host)

    assert LONG in session.call_for_text("agent_ask", agents=[other], prompt=OPINION)
    view = session.call("run_start", process=str(flow))
    assert LONG in session.call_for_text("agent_ask", agents=[other], prompt=OPINION)
    assert "The only task." in session.stop()
    assert session.post(view, "Done.")["status"] == "completed"
    session.finish()

    assert sorted(run["process"] for run in machine.json("runs")) == ["ask", "ask", "flow"]
    assert list(machine.project.iterdir()) == []
