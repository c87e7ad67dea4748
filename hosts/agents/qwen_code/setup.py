"""Creche in Qwen Code's settings."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from creche.actors.system.spawner import Site
from creche.hosts.agents.base import commands
from creche.hosts.agents.base.additions import Addition, Entry, Hooks, Rules, StatusLine
from creche.hosts.agents.base.dialect import Json
from creche.hosts.agents.base.draft import Draft
from creche.hosts.agents.base.launcher import Launcher
from creche.hosts.agents.base.setup import (
    HARMLESS_TOOLS,
    Setup,
    SetupFault,
    Target,
    skill,
)
from creche.hosts.agents.qwen_code.host import CAP_VARIABLE, DEFAULT_CAP, PARENT_VARIABLE, QwenCode
from creche.protocol.sessions import Moment

_SERVER = ("mcpServers", "creche")
_APPROVE_SERVER = "Run `qwen mcp approve creche` in this folder."
_TRUST_FOLDER = "Start `qwen` in this folder, and trust the folder."


class QwenCodeSetup(Setup):
    """Adds hooks, permissions, the MCP server, the skill and commands."""

    dialect = QwenCode()
    program = "qwen"
    tested_version = "0.24.4"

    def hook_files(self, target: Target) -> list[Path]:
        return [_settings(target)]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        settings = _settings(target)
        prefix = self.dialect.default_manners.tool_prefix
        return [
            Hooks(settings, self.groups(launcher)),
            Rules(settings, ("permissions", "allow"), [prefix + tool for tool in HARMLESS_TOOLS]),
            # Otherwise the model must search for a tool, and call it through another.
            Entry(settings, _SERVER, launcher.server() | {"alwaysLoadTools": True}),
            skill(target.root / ".agents" / "skills"),
            *commands.as_markdown(settings.parent / "commands" / "creche", arguments="{{args}}"),
        ]

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine:
        keys, command = ("ui", "statusLine"), launcher.hook(self.name, "status")
        return StatusLine(_settings(target), keys, command, [_settings(target.user)])

    def handler(self, moment: Moment, launcher: Launcher) -> Json:
        handler = super().handler(moment, launcher)
        extras: dict[Moment, Json] = {
            # Under the minute after which its turn would die, whatever the timeout.
            "stop": {"timeout": 58, "statusMessage": "Creche is working"},
            "tool": {"command": f"{PARENT_VARIABLE}=$(uname -n):$PPID {handler['command']}"},
        }
        return handler | extras.get(moment, {})

    def approvals(self, target: Target) -> list[str]:
        server = [_APPROVE_SERVER] if target.scope == "project" else []
        return [*server, "Allow `run_start` if it asks, or pass `--allowed-tools=mcp__creche`."]

    async def faults(self, target: Target, site: Site) -> list[SetupFault]:
        user, project = target.user, target.in_project
        if not _is_trusted(user):
            problem = "this folder is not trusted, so it starts no MCP server"
            return [SetupFault(problem, _TRUST_FOLDER)]
        files = [_settings(project), _settings(user)]
        faults = [*_hook_faults(files, target), *_server_faults(files)]
        # It reads `.mcp.json` too, where another host's entry outranks the user's own.
        for file in (_settings(project), target.project / ".mcp.json"):
            if file != _settings(user) and _read(file, *_SERVER) and not _is_approved(user):
                problem = f"the MCP server in {file} is not approved"
                return [*faults, SetupFault(problem, _APPROVE_SERVER)]
        return faults


def _settings(target: Target) -> Path:
    return target.folder(".qwen", "QWEN_HOME") / "settings.json"


def _read(file: Path, *keys: str) -> Any:
    return Draft().document(file).get(keys)


def _first(files: list[Path], *keys: str) -> tuple[Any, Path | None]:
    """A setting's value, and the file that decides it."""
    found = ((_read(file, *keys), file) for file in files)
    return next(((value, file) for value, file in found if value is not None), (None, None))


def _hook_faults(files: list[Path], target: Target) -> list[SetupFault]:
    for name in ("QWEN_CODE_SAFE_MODE", "QWEN_CODE_SIMPLE"):
        if target.env.get(name, "").lower() in ("1", "true", "yes", "on"):
            return [SetupFault("all hooks are off", f"Unset {name}.")]
    is_off, file = _first(files, "disableAllHooks")
    if is_off:
        return [SetupFault("all hooks are off", f"Remove `disableAllHooks` from {file}.")]
    cap, file = _first(files, "stopHookBlockingCap")
    if isinstance(cap, int) and 0 < cap < DEFAULT_CAP and not target.env.get(CAP_VARIABLE):
        fix = f"Remove `stopHookBlockingCap` from {file}, or set {CAP_VARIABLE}={cap} too."
        return [SetupFault("it honours fewer blocks than Creche counts on", fix)]
    return []


def _server_faults(files: list[Path]) -> list[SetupFault]:
    def names_us(patterns: Any) -> bool:
        return isinstance(patterns, list) and any(fnmatchcase("creche", str(p)) for p in patterns)

    off = "the MCP server is switched off"
    for file in files:
        if names_us(_read(file, "mcp", "excluded")):
            return [SetupFault(off, f"Take `creche` out of `mcp.excluded` in {file}.")]
    _, where = _first(files, "mcp", "allowed")
    if where and not any(names_us(_read(file, "mcp", "allowed")) for file in files):
        return [SetupFault(off, f"Add `creche` to `mcp.allowed` in {where}.")]
    return []


def _is_trusted(user: Target) -> bool:
    if not _read(_settings(user), "security", "folderTrust", "enabled"):
        return True
    rules = _read(_own_file(user, "trustedFolders.json", "QWEN_CODE_TRUSTED_FOLDERS_PATH"))
    for folder, rule in sorted(rules.items(), key=lambda item: -len(item[0])):
        covered = Path(folder).parent if rule == "TRUST_PARENT" else Path(folder)
        if user.project.is_relative_to(covered):
            return bool(rule != "DO_NOT_TRUST")
    return False


def _is_approved(user: Target) -> bool:
    file = _own_file(user, "mcpApprovals.json", "QWEN_CODE_MCP_APPROVALS_PATH")
    return bool(_read(file, str(user.project), "creche", "status") == "approved")


def _own_file(user: Target, name: str, moved_by: str) -> Path:
    return Path(user.env.get(moved_by) or _settings(user).with_name(name))
