"""Real hosts are held to a process, and real agents work behind their backs."""

import json
import re

import pytest

from tests.agents.real import PROGRAMS, each
from tests.hosts.real import WHO

STRIPPED_BY_COPILOT = (
    "ANTHROPIC_API_KEY",
    "COPILOT_PROVIDER_API_KEY",
    "COPILOT_PROVIDER_BASE_URL",
    "COPILOT_OFFLINE",
)


def effect_in(reason):
    return re.search(r'"effectId": "([^"]+)"', reason)[1]


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize(("host", "reviewer"), [("claude-code", "codex"), ("codex", "claude-code")])
def test_a_host_that_stops_early_is_blocked_and_another_agent_reviews(
    machine, hosts, host, reviewer
):
    flow = machine.process(f"""
        async def process(inputs, ctx):
            plan = await ctx.task(Agent("Plan " + inputs["goal"]))
            review = await ctx.task(Agent("{WHO}", title="Review", external=True))
            return [ctx.host.name, plan, review]
    """)
    hosts.install(host, reviewer)
    session = hosts.headless(host)

    run_id = session.call("run_start", process=flow, inputs={"goal": "a parser"})["runId"]
    reason = session.stop()
    assert "Plan a parser" in reason
    assert "mcp__creche__task_post" in reason
    view = session.call("task_post", effectId=effect_in(reason), value="the plan")
    assert (view["status"], view["pendingEffects"]) == ("running", [])
    assert f"Run {run_id} (flow) completed" in session.stop()
    session.finish()

    assert machine.json("show", run_id)["output"] == [host, "the plan", reviewer]
    [spent] = machine.events(run_id, "cost_recorded")
    assert spent["adapter"] == reviewer
    assert (spent["cost"]["inputTokens"], spent["cost"]["outputTokens"]) == (700, 30)
