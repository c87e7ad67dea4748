"""What `creche install` adds to pi, and what `creche doctor` looks for there."""

import json
from fnmatch import fnmatchcase
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.install import slash_commands
from creche.hosts.agents.base.install.additions import MARK, Addition, OwnEntry, OwnFile, StatusLine
from creche.hosts.agents.base.install.draft import read_setting
from creche.hosts.agents.base.install.launcher import RELAY_NAME, Launcher
from creche.hosts.agents.base.install.setup import Setup, Target, skill
from creche.hosts.agents.base.install.switches import SetupFault
from creche.hosts.agents.pi.host import PiDialect

_EXTENSION = "extensions/creche/index.js"
_SERVER = ("mcpServers", "creche")
_TRUST_FOLDER = "Start `pi` in this folder, and have it remember that you trust the folder."


class PiSetup(Setup):
    """Adds the extension, the hooks that it calls, the MCP server, the skill and commands."""

    dialect = PiDialect()
    program = "pi"
    tested_version = "1.10.0"

    def hook_files(self, target: Target) -> list[Path]:
        return [(_folder(target) / _EXTENSION).with_name("hooks.json")]

    def additions(self, target: Target, launcher: Launcher) -> list[Addition]:
        folder = _folder(target)
        handlers = {moment: self.handler(moment, launcher) for moment in self.dialect.events}
        hooks = {"hooks": handlers}
        extension = Path(__file__).with_name("extension.js").read_text("utf-8")
        return [
            OwnFile(self.hook_files(target)[0], json.dumps(hooks, indent=2) + "\n", RELAY_NAME),
            OwnFile(folder / _EXTENSION, extension, MARK),
            # Otherwise only a script can call the tools, and the first request does not wait.
            OwnEntry(folder / "mcp.json", _SERVER, launcher.server() | {"exposure": "direct"}),
            skill(target.root / ".agents" / "skills"),
            *slash_commands.as_markdown(folder / "prompts", prefix="creche:"),
        ]

    def status_line(self, target: Target, launcher: Launcher) -> StatusLine:
        """A line that the extension shows in the footer."""
        file = self.hook_files(target)[0].with_name("status.json")
        return StatusLine(file, ("statusLine",), launcher.hook(self.name, "status"))

    def approvals(self, target: Target) -> list[str]:
        folder = [_TRUST_FOLDER] if target.scope == "project" else []
        return [*folder, "None for tools: pi never asks, so its model can call `run_start` freely."]

    async def faults(self, target: Target, context: ExecContext) -> list[SetupFault]:
        is_trusted = _is_trusted(target.user)
        if target.scope == "project" and not is_trusted:
            problem = "this folder is not trusted, so its extensions are skipped"
            return [SetupFault(problem, _TRUST_FOLDER)]
        folders = [_folder(target.user)]  # Those that pi reads, highest rank first.
        if is_trusted:
            folders.insert(0, _folder(target.in_project))
        return _extension_faults(target, folders) + _server_faults(folders)


def _folder(target: Target) -> Path:
    return target.folder(".pi/agent" if target.scope == "user" else ".pi", "PI_CODING_AGENT_DIR")


def _extension_faults(target: Target, folders: list[Path]) -> list[SetupFault]:
    extension = _folder(target) / _EXTENSION
    parts = {
        "Creche's extension": (_EXTENSION, str(extension), extension.name),
        "its MCP support": ("builtin:mcp",),
    }
    return [
        SetupFault(f"{part} is switched off", f"See `extensions` in {file}.")
        for part, names in parts.items()
        if (file := _file_that_excludes(names, folders))
    ]


def _server_faults(folders: list[Path]) -> list[SetupFault]:
    for folder in folders:
        file = folder / "mcp.json"
        is_enabled = read_setting(file, *_SERVER, "enabled")
        if is_enabled is False:
            fix = f"Remove `enabled` from `creche` in {file}."
            return [SetupFault("the MCP server is switched off", fix)]
        if is_enabled is not None:
            break
    return []


def _file_that_excludes(names: tuple[str, ...], folders: list[Path]) -> Path | None:
    """The settings that switch off the extension with these names. The first to name it decide.

    A rule is a sign and a pattern. `!` excludes, `+` outranks that, and `-` outranks both.
    """
    for folder in folders:
        file = folder / "settings.json"
        rules = read_setting(file, "extensions")
        if not isinstance(rules, list):
            continue
        signs = {
            rule[:1]
            for rule in map(str, rules)
            if any(fnmatchcase(name, rule[1:]) for name in names)
        }
        if "-" in signs:
            return file
        if "+" in signs:
            return None
        if "!" in signs:
            return file
    return None


def _is_trusted(user: Target) -> bool:
    decisions = read_setting(_folder(user) / "trust.json")
    project = user.project.resolve()
    for folder in (project, *project.parents):
        if isinstance(decision := decisions.get(str(folder)), bool):
            return decision
    return bool(read_setting(_folder(user) / "settings.json", "defaultProjectTrust") == "always")
