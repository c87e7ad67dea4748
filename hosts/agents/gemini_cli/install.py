"""What `creche install` adds to Gemini CLI, and what `creche doctor` looks for there."""

import json
import sys
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install import slash_commands
from creche.hosts.agents.base.install.additions import (
    MARK,
    Addition,
    HookGroups,
    OwnEntry,
    OwnFile,
    Rules,
)
from creche.hosts.agents.base.install.draft import read_setting
from creche.hosts.agents.base.install.launcher import Launcher
from creche.hosts.agents.base.install.setup import (
    HARMLESS_TOOLS,
    NEEDED_TOOLS,
    Setup,
    Target,
    skill,
    timeout_s,
)
from creche.hosts.agents.base.install.switches import (
    NO_HOOKS,
    NO_SERVER,
    NO_TOOLS,
    SetupFault,
    Switch,
    trusts,
)
from creche.hosts.agents.gemini_cli.host import GeminiCliDialect
from creche.protocol.host.sessions import Moment

_TRUST_FOLDER = "Start `gemini` in this folder, and trust the folder."
_SYSTEM_SETTINGS = (
    "/Library/Application Support/GeminiCli/settings.json"
    if sys.platform == "darwin"
    else "/etc/gemini-cli/settings.json"
)
_POLICY = f"""\
# {MARK}, which replaces any edit.
[[rule]]
mcpName = "creche"
toolName = {json.dumps(HARMLESS_TOOLS)}
decision = "allow"
priority = 100
"""


class GeminiCliSetup(Setup):
    """Adds hooks, a policy, the MCP server, the skill and commands."""

    dialect = GeminiCliDialect()
    program = "gemini"
    tested_version = "0.72.0"
    switches = (
        Switch("hooksConfig.enabled", "false", NO_HOOKS),
        Switch("hooksConfig.disabled", "lists", NO_HOOKS, [f"creche-{m}" for m in dialect.events]),
        Switch("mcp.allowed", "omits", NO_SERVER),
        Switch("mcp.excluded", "lists", NO_SERVER),
        Switch("creche.enabled", "false", NO_SERVER),  # As `gemini mcp disable` leaves it.
        Switch("mcpServers.creche.includeTools", "omits", NO_TOOLS, NEEDED_TOOLS),
        Switch("mcpServers.creche.excludeTools", "lists", NO_TOOLS, NEEDED_TOOLS),
        Switch("tools.exclude", "lists", NO_TOOLS, [f"mcp_creche_{t}" for t in NEEDED_TOOLS]),
    )

    def hook_files(self, target: Target) -> list[Path]:
        return [_root(target) / ".gemini" / "settings.json"]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        [settings] = self.hook_files(target)
        prefix = self.dialect.default_behaviour.tool_prefix
        # It keeps a variable that looks secret from a server, unless the settings name it.
        server = launcher.server(CRECHE_TOKEN="${CRECHE_TOKEN}")
        # The permission is not the server's `trust`, which would approve `run_start` too.
        permission: Addition
        if target.scope == "user":
            permission = OwnFile(settings.parent / "policies" / "creche.toml", _POLICY, MARK)
        else:  # It reads no project's policies, though it deprecates this list.
            allowed = [prefix + tool for tool in HARMLESS_TOOLS]
            permission = Rules(settings, ("tools", "allowed"), allowed)
        return [
            HookGroups(settings, self.groups(launcher)),
            OwnEntry(settings, ("mcpServers", "creche"), server),
            permission,
            skill(_root(target) / ".agents" / "skills"),
            *slash_commands.as_toml(settings.parent / "commands" / "creche"),
        ]

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        in_milliseconds = {"timeout": 1000 * timeout_s(moment)}
        return {"name": f"creche-{moment}"} | super().handler(moment, launcher) | in_milliseconds

    def approvals(self, target: Target) -> list[str]:
        return [
            "Trust the folder, when Gemini CLI asks.",
            "Allow `run_start` when it asks, or pass `--allowed-mcp-server-names=creche`.",
        ]

    def settings_files(self, target: Target) -> list[Path]:
        system = Path(target.env.get("GEMINI_CLI_SYSTEM_SETTINGS_PATH") or _SYSTEM_SETTINGS)
        defaults = target.env.get("GEMINI_CLI_SYSTEM_DEFAULTS_PATH")
        [project] = self.hook_files(target.in_project)
        [user] = self.hook_files(target.user)
        return [
            system,
            project,
            user,
            Path(defaults or system.with_name("system-defaults.json")),
            user.with_name("mcp-server-enablement.json"),
        ]

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        [user] = self.hook_files(target.user)
        if not _is_trusted(target, user):
            return [
                SetupFault("this folder is not trusted, so it starts no MCP server", _TRUST_FOLDER)
            ]
        return []


def _root(target: Target) -> Path:
    return target.folder("", "GEMINI_CLI_HOME")


def _is_trusted(target: Target, settings: Path) -> bool:
    asks = read_setting(settings, "security", "folderTrust", "enabled") is not False
    if not asks or target.env.get("GEMINI_CLI_TRUST_WORKSPACE") == "true":
        return True
    rules = read_setting(settings.with_name("trustedFolders.json"))
    return trusts(rules, target.project)
