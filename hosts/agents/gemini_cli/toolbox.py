"""How Gemini CLI is given Creche's tools, and which commands its own settings deny."""

import json
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.toolbox.denials import Denial, denial_of, denials_in
from creche.hosts.agents.toolbox.server import SERVER_NAME, ToolServer

_SYSTEM_FOLDER = Path(
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)
_SHELL_NAMES = ("run_shell_command", "ShellTool")
# No flag names an MCP server or an extension's folder, and its settings are the person's. So its
# own folder of extensions is shown as holding only ours. What its settings forbid still holds.
_SHOW_EXTENSION = """\
{
  const fs = require("node:fs"), { relative, resolve } = require("node:path");
  const [folder, ours] = %s.map((path) => resolve(path));
  const { existsSync } = fs, { readdir } = fs.promises;
  fs.existsSync = (path) => path === folder || existsSync(path);
  fs.promises.readdir = async (path, ...rest) =>
    path === folder ? [relative(folder, ours)] : readdir(path, ...rest);
  require("node:module").syncBuiltinESMExports();
}
"""


def as_extension(server: ToolServer, config_folder: Path, scratch: str) -> str:
    """Write an extension that names `server`. Gives the script with which Gemini CLI finds it."""
    folder = Path(scratch, SERVER_NAME)
    folder.mkdir()
    manifest = {"name": SERVER_NAME, "version": "1.0.0", **server.entry()}
    (folder / "gemini-extension.json").write_text(json.dumps(manifest))
    return _SHOW_EXTENSION % json.dumps([str(config_folder / "extensions"), str(folder)])


def denied_commands(config_folder: Path, cwd: str) -> Iterator[Denial]:
    """Those of the machine's, the person's and the project's settings and policies."""
    for folder in (_SYSTEM_FOLDER, config_folder, Path(cwd, ".gemini")):
        settings = own_settings.read(folder / "settings.json")
        yield from denials_in(settings.get("tools", {}).get("exclude", ()), _SHELL_NAMES)
        for file in sorted(folder.glob("policies/*.toml")):
            for rule in _rules_in(file):
                if _denies_shell(rule):
                    yield from _denials_of(rule)


def _rules_in(policy: Path) -> list[Json]:
    try:
        return list(tomllib.loads(own_settings.text_of(policy)).get("rule", ()))
    except tomllib.TOMLDecodeError:
        return []  # Gemini CLI passes over such a file too.


def _denies_shell(rule: Json) -> bool:
    """Whether a rule would deny a dispatch at `edit` some use of its shell."""
    tools = _listed(rule.get("toolName"))
    is_for_shell = "mcpName" not in rule and any(name in tools for name in (*_SHELL_NAMES, "*"))
    is_in_force = "autoEdit" in (rule.get("modes") or ["autoEdit"]) and not rule.get("interactive")
    return rule.get("decision") == "deny" and is_for_shell and is_in_force


def _denials_of(rule: Json) -> list[Denial]:
    if prefixes := _listed(rule.get("commandPrefix")):
        return [denial_of(prefix) for prefix in prefixes]
    regex = rule.get("commandRegex")
    try:
        pattern = re.compile(rf'"command":"(?:{regex})' if regex else rule.get("argsPattern", ""))
    except re.error:
        return [denial_of("*")]  # Only JavaScript could tell what it denies.
    # Its patterns are for the arguments as JSON, with a NUL around each.
    return [lambda command: pattern.search(f'{{\0"command":{json.dumps(command)}\0}}')]


def _listed(value: str | list[str] | None) -> list[str]:
    return [value] if isinstance(value, str) else value or []
