"""A preflight refuses each real agent that has no login, and calls no model to find that out."""

import pytest

from creche.actors.adapter.availability import why_unavailable
from creche.protocol.journal.effects import AgentRequest

NAMES = ("claude-code", "codex", "gemini-cli", "copilot", "opencode", "qwen-code", "pi")


@pytest.mark.agents("claude", "codex", "gemini", "copilot", "opencode", "qwen", "pi")
async def test_an_agent_with_no_login_is_refused_with_the_way_to_log_in(bench):
    found = await bench.discover(timeout_s=120)
    adapters = bench.agents.adapters

    for name in NAMES:
        fault = why_unavailable(AgentRequest("Go.", adapter=name), found, adapters, has_host=False)
        assert fault.startswith(f"The agent `{name}` is not logged in. "), fault
        assert adapters[name].how_to_log_in in fault
