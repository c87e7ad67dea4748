"""What `creche install` adds to Claude Code, and what `creche doctor` looks for there."""

import json
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install import slash_commands
from creche.hosts.agents.base.install.additions import (
    Addition,
    HookGroups,
    OwnEntry,
    Rules,
    StatusLine,
)
from creche.hosts.agents.base.install.draft import read_setting
from creche.hosts.agents.base.install.launcher import Launcher
from creche.hosts.agents.base.install.setup import (
    HARMLESS_TOOLS,
    NEEDED_TOOLS,
    Setup,
    Target,
    skill,
)
from creche.hosts.agents.base.install.switches import (
    NO_HOOKS,
    NO_SERVER,
    NO_TOOLS,
    SetupFault,
    Switch,
    switched_off,
)
from creche.hosts.agents.claude_code import policy
from creche.hosts.agents.claude_code.host import ClaudeCodeDialect
from creche.protocol.host.sessions import Moment

_TOOL_RULES = ("mcp__creche", *(f"mcp__creche__{tool}" for tool in NEEDED_TOOLS))
_MANAGED = "your organisation's managed settings, or ask its administrator to"
_MANAGED_SWITCHES = (
    Switch("allowManagedHooksOnly", "true", NO_HOOKS),
    Switch("strictPluginOnlyCustomization", "true", NO_HOOKS),
    Switch("strictPluginOnlyCustomization", "lists", NO_HOOKS, ["hooks"]),
    Switch("strictPluginOnlyCustomization", "lists", NO_SERVER, ["mcp"]),
)
_FOLDER_SWITCHES = (Switch("disabledMcpServers", "lists", NO_SERVER),)


class ClaudeCodeSetup(Setup):
    """Adds hooks, permissions, the MCP server, the skill and commands."""

    dialect = ClaudeCodeDialect()
    program = "claude"
    tested_version = "2.1.358"
    merges_equal_hooks = True
    switches = (
        Switch("disableAllHooks", "true", NO_HOOKS),
        Switch("allowedMcpServers", "omits", NO_SERVER),
        Switch("deniedMcpServers", "lists", NO_SERVER),
        Switch("permissions.deny", "lists", NO_TOOLS, _TOOL_RULES),
    )

    def hook_files(self, target: Target) -> list[Path]:
        shared = _folder(target) / "settings.json"
        if target.scope == "user":
            return [shared]
        # The commands hold this machine's paths, so they stay out of a project's shared file.
        return [shared.with_stem("settings.local"), shared]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        settings = self.hook_files(target)[0]
        prefix = self.dialect.default_behaviour.tool_prefix
        servers = _state_file(target) if target.scope == "user" else target.root / ".mcp.json"
        return [
            HookGroups(settings, self.groups(launcher)),
            Rules(settings, ("permissions", "allow"), [prefix + tool for tool in HARMLESS_TOOLS]),
            server(servers, launcher),
            skill(_folder(target) / "skills"),
            *slash_commands.as_markdown(_folder(target) / "commands" / "creche"),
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

    def settings_files(self, target: Target) -> list[Path]:
        return self.hook_files(target.in_project) + self.hook_files(target.user)

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        managed = (await policy.loaded(context, [self.program, *policy.HEADLESS])).managed
        state = _state_file(target.user)
        projects = read_setting(state, "projects") or {}
        here = projects.get(str(target.project)) or projects.get(str(target.repository))
        faults = [
            *switched_off(self.switches + _MANAGED_SWITCHES, {_MANAGED: managed}),
            *switched_off(_FOLDER_SWITCHES, {f"{state}, as `/mcp` does": here}),
        ]
        if target.scope == "project":
            declined = Switch("disabledMcpjsonServers", "lists", NO_SERVER)
            faults += switched_off([declined], self.settings(target))
        if policy.has_managed_servers():
            fix = "Ask your administrator to add Creche's server to it."
            faults.append(SetupFault(f"{NO_SERVER}, because of managed-mcp.json", fix))
        return faults

    async def demo_command(
        self, launcher: Launcher, prompt: str, context: ExecContext
    ) -> list[str]:
        hooks = {event: [group] for event, group in self.groups(launcher).items()}
        servers = {"creche": server(Path(), launcher).value}
        return [
            "claude",
            "--print",
            "--no-session-persistence",
            "--strict-mcp-config",
            "--permission-mode=acceptEdits",
            "--allowedTools=mcp__creche",
            f"--settings={json.dumps({'hooks': hooks})}",
            f"--mcp-config={json.dumps({'mcpServers': servers})}",
            "--",
            prompt,
        ]


def server(file: Path, launcher: Launcher) -> OwnEntry:
    """The MCP server's entry in `file`."""
    # Without `alwaysLoad`, the first request goes out before the server has started.
    return OwnEntry(file, ("mcpServers", "creche"), launcher.server() | {"alwaysLoad": True})


def _folder(target: Target) -> Path:
    return target.folder(".claude", "CLAUDE_CONFIG_DIR")


def _state_file(target: Target) -> Path:
    return target.folder("", "CLAUDE_CONFIG_DIR") / ".claude.json"
