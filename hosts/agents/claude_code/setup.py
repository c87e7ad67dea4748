"""Creche in Claude Code's settings."""

import json
from pathlib import Path

from creche.actors.system.spawner import Site
from creche.hosts.agents.base import commands
from creche.hosts.agents.base.additions import Addition, Entry, Hooks, Rules, StatusLine
from creche.hosts.agents.base.dialect import Json
from creche.hosts.agents.base.draft import Draft
from creche.hosts.agents.base.launcher import Launcher
from creche.hosts.agents.base.setup import HARMLESS_TOOLS, Setup, SetupFault, Target, skill
from creche.hosts.agents.claude_code.host import ClaudeCode
from creche.protocol.sessions import Moment


class ClaudeCodeSetup(Setup):
    """Adds hooks, permissions, the MCP server, the skill and commands."""

    dialect = ClaudeCode()
    program = "claude"
    tested_version = "2.1.358"
    merges_equal_hooks = True

    def hook_files(self, target: Target) -> list[Path]:
        shared = _folder(target) / "settings.json"
        # The commands hold this machine's paths, so they stay out of a project's shared file.
        return [shared] if target.scope == "user" else [shared.with_stem("settings.local"), shared]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        settings = self.hook_files(target)[0]
        prefix = self.dialect.default_manners.tool_prefix
        servers = target.folder("", "CLAUDE_CONFIG_DIR") / ".claude.json"
        return [
            Hooks(settings, self.groups(launcher)),
            Rules(settings, ("permissions", "allow"), [prefix + tool for tool in HARMLESS_TOOLS]),
            server(servers if target.scope == "user" else target.root / ".mcp.json", launcher),
            skill(_folder(target) / "skills"),
            *commands.as_markdown(_folder(target) / "commands" / "creche"),
        ]

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine:
        ours, *others = self.hook_files(target) + self.hook_files(target.user)
        return StatusLine(ours, ("statusLine",), launcher.hook(self.name, "status"), others)

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        extras: dict[Moment, Json] = {
            "stop": {"statusMessage": "Creche is working"},
            "wake": {"asyncRewake": True},
        }
        return super().handler(moment, launcher) | extras.get(moment, {})

    def approvals(self, target: Target) -> list[str]:
        approvals = ["Trust the folder, when Claude Code asks."]
        if target.scope == "project":
            approvals.append("Choose to use the MCP server `creche`, when it asks.")
        return [*approvals, "Allow `run_start` when it asks, or pass `--allowedTools=mcp__creche`."]

    async def faults(self, target: Target, site: Site) -> list[SetupFault]:
        targets = (Target(scope, target.env, target.project) for scope in ("project", "user"))
        for file in (file for target in targets for file in self.hook_files(target)):
            match Draft().document(file).get(("disableAllHooks",)):
                case True:
                    return [
                        SetupFault("all hooks are off", f"Remove `disableAllHooks` from {file}.")
                    ]
                case False:
                    break
        return []

    async def demo_command(self, launcher: Launcher, prompt: str, site: Site) -> list[str]:
        hooks = {event: [group] for event, group in self.groups(launcher).items()}
        servers = {"creche": server(Path(), launcher).value}
        return [
            *("claude", "--print", "--no-session-persistence", "--strict-mcp-config"),
            *("--permission-mode=acceptEdits", "--allowedTools=mcp__creche"),
            f"--settings={json.dumps({'hooks': hooks})}",
            f"--mcp-config={json.dumps({'mcpServers': servers})}",
            *("--", prompt),
        ]


def server(file: Path, launcher: Launcher) -> Entry:
    # Without `alwaysLoad`, the first request goes out before the server has started.
    return Entry(file, ("mcpServers", "creche"), launcher.server() | {"alwaysLoad": True})


def _folder(target: Target) -> Path:
    return target.folder(".claude", "CLAUDE_CONFIG_DIR")
