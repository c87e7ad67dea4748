"""What `creche install` adds to Qwen Code, and what `creche doctor` looks for there."""

import sys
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
    trusts,
)
from creche.hosts.agents.qwen_code.host import (
    CAP_VARIABLE,
    DEFAULT_CAP,
    PARENT_VARIABLE,
    QwenCodeDialect,
)
from creche.protocol.host.sessions import Moment

_SERVER = ("mcpServers", "creche")
_APPROVE_SERVER = "Run `qwen mcp approve creche` in this folder."
_TRUST_FOLDER = "Start `qwen` in this folder, and trust the folder."
_NEEDED = [f"mcp__creche__{tool}" for tool in NEEDED_TOOLS]
_SYSTEM_SETTINGS = (
    "/Library/Application Support/QwenCode/settings.json"
    if sys.platform == "darwin"
    else "/etc/qwen-code/settings.json"
)


class QwenCodeSetup(Setup):
    """Adds hooks, permissions, the MCP server, the skill and commands."""

    dialect = QwenCodeDialect()
    program = "qwen"
    tested_version = "0.24.4"
    switches = (
        Switch("disableAllHooks", "true", NO_HOOKS),
        Switch("mcp.allowed", "omits", NO_SERVER),
        Switch("mcp.excluded", "lists", NO_SERVER),
        Switch("mcpServers.creche.includeTools", "omits", NO_TOOLS, NEEDED_TOOLS),
        Switch("mcpServers.creche.excludeTools", "lists", NO_TOOLS, NEEDED_TOOLS),
        Switch("permissions.deny", "lists", NO_TOOLS, ["mcp__creche", *_NEEDED]),
        Switch("tools.disabled", "lists", NO_TOOLS, _NEEDED),
    )

    def hook_files(self, target: Target) -> list[Path]:
        return [_settings(target)]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        settings = _settings(target)
        prefix = self.dialect.default_behaviour.tool_prefix
        return [
            HookGroups(settings, self.groups(launcher)),
            Rules(settings, ("permissions", "allow"), [prefix + tool for tool in HARMLESS_TOOLS]),
            # Otherwise the model must search for a tool, and call it through another.
            OwnEntry(settings, _SERVER, launcher.server() | {"alwaysLoadTools": True}),
            skill(target.root / ".agents" / "skills"),
            *slash_commands.as_markdown(
                settings.parent / "commands" / "creche", arguments="{{args}}"
            ),
        ]

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine:
        command = launcher.hook(self.name, "status")
        return StatusLine(
            _settings(target), ("ui", "statusLine"), command, [_settings(target.user)]
        )

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        handler = super().handler(moment, launcher)
        extras: dict[Moment, Json] = {
            # It reads 1000 or more as milliseconds, and reports an error after a minute anyway.
            "stop": {"timeout": 120, "statusMessage": "Creche is working"},
            "tool": {"command": f"{PARENT_VARIABLE}=$(uname -n):$PPID {handler['command']}"},
        }
        return handler | extras.get(moment, {})

    def approvals(self, target: Target) -> list[str]:
        server = [_APPROVE_SERVER] if target.scope == "project" else []
        return [*server, "Allow `run_start` if it asks, or pass `--allowed-tools=mcp__creche`."]

    def settings_files(self, target: Target) -> list[Path]:
        system = Path(target.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or _SYSTEM_SETTINGS)
        moved = target.env.get("QWEN_CODE_SYSTEM_DEFAULTS_PATH")
        defaults = Path(moved or system.with_name("system-defaults.json"))
        return [system, _settings(target.in_project), _settings(target.user), defaults]

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        for name in ("QWEN_CODE_SAFE_MODE", "QWEN_CODE_SIMPLE"):
            if target.env.get(name, "").lower() in ("1", "true", "yes", "on"):
                return [SetupFault(f"{NO_HOOKS}, because of {name}", f"Unset {name}.")]
        if not _is_trusted(target.user):
            return [SetupFault(f"this folder is not trusted, so {NO_SERVER}", _TRUST_FOLDER)]
        return _approval_faults(target) + self._cap_faults(target)

    def _cap_faults(self, target: Target) -> list[SetupFault]:
        """A fault if a setting lowers the cap on blocks. A hook sees only the variable."""
        caps = {
            file: read_setting(file, "stopHookBlockingCap") for file in self.settings_files(target)
        }
        file = next((file for file, cap in caps.items() if isinstance(cap, int)), None)
        if file is None or target.env.get(CAP_VARIABLE):  # The variable outranks the setting.
            return []
        if not 0 < caps[file] < DEFAULT_CAP:
            return []
        fix = f"Remove `stopHookBlockingCap` from {file}, or set {CAP_VARIABLE}={caps[file]} too."
        return [SetupFault("it honours fewer blocks than Creche counts on", fix)]


def _settings(target: Target) -> Path:
    return target.folder(".qwen", "QWEN_HOME") / "settings.json"


def _is_trusted(user: Target) -> bool:
    if not read_setting(_settings(user), "security", "folderTrust", "enabled"):
        return True
    rules = read_setting(_own_file(user, "trustedFolders.json", "QWEN_CODE_TRUSTED_FOLDERS_PATH"))
    return trusts(rules, user.project)


def _approval_faults(target: Target) -> list[SetupFault]:
    """A fault if the project has an entry for our server that the person has not approved.

    It reads `.mcp.json` too, where another host's entry outranks the user's own.
    """
    approvals = _own_file(target.user, "mcpApprovals.json", "QWEN_CODE_MCP_APPROVALS_PATH")
    if read_setting(approvals, str(target.project), "creche", "status") != "approved":
        for file in (_settings(target.in_project), target.project / ".mcp.json"):
            if file != _settings(target.user) and read_setting(file, *_SERVER):
                return [SetupFault(f"the MCP server in {file} is not approved", _APPROVE_SERVER)]
    return []


def _own_file(user: Target, name: str, moved_by: str) -> Path:
    return Path(user.env.get(moved_by) or _settings(user).with_name(name))
