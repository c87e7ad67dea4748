"""A host gets the SDK's own handshake, and the SDK is loaded only for a call."""

import sys

import pytest
from mcp_types.version import KNOWN_PROTOCOL_VERSIONS

from creche.hosts.agents.registry import DISPATCHED
from tests.hosts.greetings import GREETER, SDK_ALONE, opening, replies

WITHOUT_THE_SDK = [
    *(sys.executable, "-c"),
    "import sys; sys.modules.update(mcp=None, trio=None, msgspec=None, click=None);"
    "from creche.__main__ import main; main()",
    "mcp",
]


@pytest.mark.parametrize("version", KNOWN_PROTOCOL_VERSIONS)
def test_the_handshake_is_the_sdks_own(machine, version):
    greeted = replies(WITHOUT_THE_SDK, opening(version), machine.env)
    stale = "Run `python -m tests.hosts.greetings`."
    assert greeted == replies(SDK_ALONE, opening(version), machine.env), stale
    assert len(greeted["tools/list"]["result"]["tools"]) > 10


@pytest.mark.parametrize("mark", DISPATCHED)
def test_a_dispatched_agent_gets_no_tools(machine, mark):
    dispatched = replies(WITHOUT_THE_SDK, opening("2025-06-18"), machine.env | {mark: "1"})
    assert dispatched["tools/list"]["result"]["tools"] == []


@pytest.mark.parametrize("version", ["2025-06-18", KNOWN_PROTOCOL_VERSIONS[-1], "1999-01-01"])
def test_the_sdk_takes_over_at_any_other_message_and_answers_nothing_twice(machine, version):
    first, *rest = opening(version)
    params = rest[-1].get("params", {}) | {"name": "no_such_tool"}
    messages = [first, *rest, {"id": 7, "method": "tools/call", "params": params}]
    found = replies(GREETER, messages, machine.env)
    assert found[first["method"]]["result"]["instructions"]
    assert (found["tools/call"]["id"], found[None]) == (7, "")
    assert "There is no tool no_such_tool" in found["tools/call"]["result"]["content"][0]["text"]
