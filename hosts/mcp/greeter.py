"""Answers a host's first messages, so that only a session that uses Creche loads the MCP SDK.

That takes a second, and much longer on a busy machine, where hosts go on without the tools.
`greetings.json` holds the SDK's own answers: `python -m tests.hosts.greetings` records them.
"""

import json
import os
import sys
from typing import Any

REPLAYED = "creche-replayed"  # The id of a request that the host has had its answer to.


def greet() -> list[bytes]:
    """Serve stdio up to a message that needs the SDK. Gives the lines that it must begin with.

    They are none if the host has left.
    """
    with open(os.path.join(os.path.dirname(__file__), "greetings.json"), "rb") as file:
        recorded = json.load(file)
    is_dispatched = any(
        value for name, value in os.environ.items() if name.endswith("CRECHE_DISPATCHED")
    )
    tools = [] if is_dispatched else recorded["tools"]
    replay: list[bytes] = []
    answers: dict[str, Any] = {}  # By method, in the version that the host has opened with.
    for line in sys.stdin.buffer:
        message = _parsed(line)
        method = message.get("method", "")
        if answers and method == "notifications/initialized":
            replay.append(line)
            continue
        is_opening = not answers
        if is_opening:
            answers = recorded["answers"].get(_version_opened_by(message), {})
        is_in_turn = is_opening or method in ("tools/list", "ping")
        if not (is_in_turn and method in answers and type(message.get("id")) in (int, str)):
            return [*replay, line]
        if is_opening:
            replay.append(json.dumps(message | {"id": REPLAYED}).encode() + b"\n")
        result = answers[method]
        if "tools" in result:
            result = result | {"tools": tools}
        reply = {"jsonrpc": "2.0", "id": message["id"], "result": result}
        sys.stdout.buffer.write(json.dumps(reply).encode() + b"\n")
        sys.stdout.buffer.flush()
    return []


def _version_opened_by(message: dict[str, Any]) -> str | None:
    match message.get("method"), message.get("params"):
        case "initialize", {"protocolVersion": str(version), "capabilities": {}, "clientInfo": {}}:
            return version
        case "server/discover", {
            "_meta": {"io.modelcontextprotocol/protocolVersion": str(version)}
        }:
            return version
    return None


def _parsed(line: bytes) -> dict[str, Any]:
    """The message in `line`. Empty for anything but a message with a method."""
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    return message if isinstance(message, dict) and isinstance(message.get("method"), str) else {}
