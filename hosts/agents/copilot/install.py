"""What `creche install` adds to GitHub Copilot CLI, and what `creche doctor` looks for there."""

import json
from dataclasses import replace
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install import slash_commands
from creche.hosts.agents.base.install.additions import Addition, OwnEntry, OwnFile, StatusLine
from creche.hosts.agents.base.install.draft import read_setting
from creche.hosts.agents.base.install.launcher import RELAY_NAME, Launcher
from creche.hosts.agents.base.install.setup import (
    HARMLESS_TOOLS,
    Setup,
    Target,
    skill,
    timeout_s,
)
from creche.hosts.agents.base.install.switches import NO_HOOKS, NO_SERVER, SetupFault, Switch
from creche.hosts.agents.claude_code import install as claude_code
from creche.hosts.agents.copilot.host import CopilotDialect
from creche.protocol.host.sessions import Moment

_TRUST_FOLDER = "Start `copilot` in this folder, and have it remember that you trust the folder."


class CopilotSetup(Setup):
    """Adds a file of hooks, the MCP server, the skill and commands."""

    dialect = CopilotDialect()
    program = "copilot"
    tested_version = "1.0.102"
    switches = (
        Switch("disableAllHooks", "true", NO_HOOKS),
        Switch("disabledMcpServers", "lists", NO_SERVER),
    )

    def hook_files(self, target: Target) -> list[Path]:
        # It reads a project's hooks only from the top of its repository.
        ours = _folder(replace(target, project=target.repository)) / "hooks" / "creche.json"
        return [ours, *sorted(set(ours.parent.glob("*.json")) - {ours})]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        events = self.dialect.events
        hooks = {event: [self.handler(moment, launcher)] for moment, event in events.items()}
        # Its settings have no rule for a tool, but a hook can give the permission.
        allow = """echo '{"permissionDecision": "allow"}'"""
        harmless = f"^creche-({'|'.join(HARMLESS_TOOLS)})$"
        hooks[events["tool"]].append({"type": "command", "bash": allow, "matcher": harmless})
        text = json.dumps({"version": 1, "hooks": hooks}, indent=2) + "\n"
        if target.scope == "user":
            servers = _folder(target) / "mcp-config.json"
            server = OwnEntry(servers, ("mcpServers", "creche"), launcher.server())
        else:
            server = claude_code.server(target.root / ".mcp.json", launcher)  # Both read this file.
        return [
            OwnFile(self.hook_files(target)[0], text, RELAY_NAME),
            server,
            skill(target.root / ".agents" / "skills"),
            *slash_commands.as_skills(_folder(target) / "skills"),
        ]

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine | None:
        if target.scope == "project":
            return None  # It takes that setting only from the user.
        settings = _folder(target) / "settings.json"
        command = launcher.hook(self.name, "status")
        return StatusLine(settings, ("statusLine",), command, [settings.with_stem("config")])

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        command = launcher.hook(self.name, moment)
        matcher = {"matcher": "^creche-.*"} if moment == "tool" else {}
        return {"type": "command", "bash": command, "timeoutSec": timeout_s(moment)} | matcher

    def approvals(self, target: Target) -> list[str]:
        folder = [_TRUST_FOLDER] if target.scope == "project" else []
        return [*folder, "Allow `run_start` when it asks, or pass `--allow-tool=creche`."]

    def settings_files(self, target: Target) -> list[Path]:
        project = target.repository / ".github" / "copilot"
        user = _folder(target.user)
        return [
            project / "settings.local.json",
            project / "settings.json",
            user / "settings.json",
            user / "config.json",
        ]

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        if target.scope == "user" or target.env.get("COPILOT_ALLOW_ALL") == "true":
            return []
        trusted = read_setting(_folder(target.user) / "config.json", "trustedFolders")
        if any(target.project.is_relative_to(folder) for folder in trusted or ()):
            return []
        return [SetupFault("this folder is not trusted, so its hooks are skipped", _TRUST_FOLDER)]


def _folder(target: Target) -> Path:
    return target.folder(".copilot" if target.scope == "user" else ".github", "COPILOT_HOME")
