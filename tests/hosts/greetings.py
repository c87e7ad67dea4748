"""Records the SDK's answers for the greeter. Run it after a change to the tools or the release."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, KNOWN_PROTOCOL_VERSIONS

FILE = Path(__file__).parents[2] / "hosts/mcp/greetings.json"
GREETER = [sys.executable, "-m", "creche", "mcp"]
SDK_ALONE = [sys.executable, "-c", "from creche._cli import main; main()", "mcp"]
CLIENT = {"name": "a test", "version": "0"}


def opening(version):
    """What a host sends before it has any use for Creche."""
    if version in HANDSHAKE_PROTOCOL_VERSIONS or version not in KNOWN_PROTOCOL_VERSIONS:
        hello = {"protocolVersion": version, "capabilities": {}, "clientInfo": CLIENT}
        return [
            {"id": 0, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 1, "method": "tools/list"},
            {"id": "two", "method": "ping"},
        ]
    meta = {"protocolVersion": version, "clientCapabilities": {}, "clientInfo": CLIENT}
    params = {"_meta": {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}}
    return [
        {"id": 0, "method": "server/discover", "params": params},
        {"id": 1, "method": "tools/list", "params": params},
    ]


def replies(argv, messages, env):
    """The reply to each request by its method, and under None, whatever else was printed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, env=env, text=True, **pipes) as server:
        found = {}
        for message in messages:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
            if "id" in message:
                found[message["method"]] = json.loads(server.stdout.readline())
        server.stdin.close()
        return found | {None: server.stdout.read()}


if __name__ == "__main__":
    answers = {}
    with tempfile.TemporaryDirectory() as home:
        for version in KNOWN_PROTOCOL_VERSIONS:
            found = replies(SDK_ALONE, opening(version), {"HOME": home})
            answers[version] = {method: r["result"] for method, r in found.items() if method}
            listing = answers[version]["tools/list"]
            tools, listing["tools"] = listing["tools"], []
    FILE.write_text(json.dumps({"answers": answers, "tools": tools}, indent=1) + "\n")
