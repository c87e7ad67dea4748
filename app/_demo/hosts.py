"""The command line of each host. All that plugs Creche in is a flag, so no setting is changed."""

import json
import sys
from collections.abc import Awaitable, Callable
from typing import Any

import tomlkit

from creche.actors.system.spawner import Site
from creche.hosts.agents.base.dialect import Json
from creche.hosts.agents.base.probes import last_reply
from creche.hosts.agents.claude_code.setup import ClaudeCodeSetup
from creche.hosts.agents.codex.setup import CodexSetup
from creche.hosts.install.launcher import Launcher
from creche.protocol.sessions import Moment

# With this in a host's environment, the hooks of a Creche that the person has installed keep out.
SILENCER = "CRECHE_DISPATCHED"
SCRIPTED = "scripted"

_OUR_TOOLS = "^mcp__creche__.*"


class DemoLauncher(Launcher):
    """Its hooks and its server are the only ones that are not silenced."""

    def hook(self, host: str, moment: Moment) -> str:
        return f"unset {SILENCER}; {super().hook(host, moment)}"

    def server(self, **env: str) -> Json:
        return super().server(**env, **{SILENCER: ""})


async def _scripted(launcher: Launcher, start: Json, site: Site) -> list[str]:
    part = json.dumps([launcher.hook("generic", "stop"), launcher.server(), start])
    host = [sys.executable, "-P", "-m", "creche._demo.scripted_host", part]
    return ["/usr/bin/env", "AGENT_SESSION_ID=demo", *host]


async def _claude_code(launcher: Launcher, start: Json, site: Site) -> list[str]:
    hooks = {e: [group] for e, group in ClaudeCodeSetup().groups(launcher, _OUR_TOOLS).items()}
    servers = {"creche": launcher.server() | {"alwaysLoad": True}}
    return [
        *("claude", "--print", "--no-session-persistence", "--strict-mcp-config"),
        *("--permission-mode=acceptEdits", "--allowedTools=mcp__creche"),
        f"--settings={json.dumps({'hooks': hooks})}",
        f"--mcp-config={json.dumps({'mcpServers': servers})}",
        *("--", _request(start)),
    ]


async def _codex(launcher: Launcher, start: Json, site: Site) -> list[str]:
    groups = CodexSetup().groups(launcher, _OUR_TOOLS)
    hooks = [_override(f"hooks.{event}", [group]) for event, group in groups.items()]
    server = launcher.server() | {"required": True, "default_tools_approval_mode": "approve"}
    return [
        *("codex", "exec", "--skip-git-repo-check", "--ephemeral", "--sandbox=workspace-write"),
        *hooks,
        _override("hooks.state", await _trust_in(hooks, site)),
        _override("mcp_servers.creche", server),
        *("--", _request(start)),
    ]


async def _trust_in(hooks: list[str], site: Site) -> Json:
    """Trust for the demo's hooks alone. Codex's flag for this would run every untrusted hook."""
    client = {"name": "creche", "version": "0"}
    requests: list[Json] = [
        {"id": 0, "method": "initialize", "params": {"clientInfo": client}},
        {"method": "initialized"},
        {"id": 1, "method": "hooks/list", "params": {"cwds": [site.cwd]}},
    ]
    listings = await last_reply(site, ["codex", "app-server", *hooks], requests)
    found = listings["data"][0]["hooks"] if listings else []
    ours = (hook for hook in found if hook["source"] == "sessionFlags")
    return {hook["key"]: {"trusted_hash": hook["currentHash"]} for hook in ours}


def _override(key: str, value: Any) -> str:
    holder = tomlkit.array()
    holder.append(value)  # Inside an array, everything is written inline.
    return f"--config={key}={holder.as_string()[1:-1]}"


def _request(start: Json) -> str:
    return (
        f"Call the tool mcp__creche__run_start with {json.dumps(start)}. "
        "Then do as Creche's replies say."
    )


COMMANDS: dict[str, Callable[[Launcher, Json, Site], Awaitable[list[str]]]] = {
    SCRIPTED: _scripted,
    "claude-code": _claude_code,
    "codex": _codex,
}
