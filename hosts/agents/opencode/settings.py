"""The settings with which OpenCode runs a task.

Below `full` it must not see its own: they name plugins, tools and servers that run as it starts,
and it writes into each folder of them that it finds. So it gets a copy of the harmless part.
"""

import glob
import json
import os
import re
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.base.dispatch import own_settings
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.base.host.dialect import Json

_PLUGIN = Path(__file__).with_name("plugin.js").as_uri()
_INLINE = "OPENCODE_CONFIG_CONTENT"
_NAMES = ("opencode.json", "opencode.jsonc")
_INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md", "CONTEXT.md")  # It reads the first that there is.
_PLUGIN_KEYS = ("plugin", "plugins")  # Also the names of folders.
_KEPT = (
    *("model", "small_model", "provider", "enabled_providers", "disabled_providers"),
    *("agent", "permission", "tools", "compaction"),
)
# Any package but those of the SDK that it is built on.
_OWN_CODE = re.compile(r'"npm": "(?!(@ai-sdk/[\w-]+|@openrouter/ai-sdk-provider)")')
_RELATIVE_FILE = re.compile(r"\{file:(?!/|~/)")


def own_folder(context: ExecContext, kind: str = "CONFIG", usual: str = ".config") -> Path:
    """Its folder within one of the XDG base folders."""
    return Path(context.env.get(f"XDG_{kind}_HOME") or user_home(context) / usual, "opencode")


def user_files(context: ExecContext) -> list[Path]:
    files = [own_folder(context) / name for name in ("config.json", *_NAMES)]
    if chosen := context.env.get("OPENCODE_CONFIG"):
        files.append(Path(context.cwd, chosen))
    return files


def layers(context: ExecContext) -> list[Json]:
    """The person's settings and the project's, from the weakest."""
    project = own_settings.project_folders(context.cwd)
    folders = list(project)
    folders += [folder / ".opencode" for folder in (*reversed(project), user_home(context))]
    if chosen := context.env.get("OPENCODE_CONFIG_DIR"):
        folders.append(Path(context.cwd, chosen))
    files = [*user_files(context), *(folder / name for folder in folders for name in _NAMES)]
    return [*map(_read, files), _inline(context)]


def denied_commands(context: ExecContext) -> list[str]:
    """The patterns that its settings deny to its shell."""
    whole = own_settings.merged(*layers(context))
    rules: Json = {}
    for section in (whole, whole.get("agent", {}).get("build", {})):
        if section.get("tools", {}).get("bash") is False:
            rules["*"] = "deny"
        match section.get("permission"):
            case {"bash": dict(patterns)}:
                rules |= patterns
            case {"bash": str(action)} | {"*": str(action)} | str(action):
                rules["*"] = action
    return [pattern for pattern, action in rules.items() if action == "deny"]


def project_plugin(context: ExecContext) -> Path | None:
    """A file of the project that is a plugin, or names code to load. No switch stops those."""
    for folder in own_settings.project_folders(context.cwd):
        own = folder / ".opencode"
        for file in (place / name for place in (folder, own) for name in _NAMES):
            if _names_code(_read(file)):
                return file
        for name in _PLUGIN_KEYS:
            if script := next((own / name).glob("*.[jt]s"), None):
                return script
    return None


def _names_code(settings: Json) -> bool:
    """Whether the settings name a plugin, or a provider's own package."""
    has_plugin = any(settings.get(key) for key in _PLUGIN_KEYS)
    return has_plugin or bool(_OWN_CODE.search(json.dumps(settings)))


def unconfined(context: ExecContext) -> dict[str, str | None]:
    """The environment that adds our plugin to the person's settings."""
    inline = _inline(context)
    return {_INLINE: json.dumps(inline | {"plugin": [*(inline.get("plugin") or ()), _PLUGIN]})}


def confined(context: ExecContext, scratch: str) -> dict[str, str | None]:
    """The environment in which it has no other settings than those written to `scratch`."""
    found = layers(context)
    whole = own_settings.merged(*found)
    settings = {key: whole[key] for key in _KEPT if key in whole} | {
        "instructions": _instructions(found, context),
        "plugin": [_PLUGIN],
        "default_agent": "creche-plugin-did-not-load",  # Only the plugin takes this away.
    }
    folder = Path(scratch, "opencode")
    # Unless this seems to be installed, it downloads it on each launch.
    (folder / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (folder / "package-lock.json").write_text(json.dumps(lock))
    (folder / "opencode.json").write_text(json.dumps(settings))
    return {
        **dict.fromkeys((_INLINE, "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_PURE")),
        "XDG_CONFIG_HOME": scratch,
        "OPENCODE_TEST_HOME": scratch,  # Where it looks for ~/.opencode.
        "OPENCODE_DISABLE_PROJECT_CONFIG": "1",
    }


def instruction_files(context: ExecContext) -> list[str]:
    """The patterns of its instructions, from any folder of the project."""
    named = _named_instructions(layers(context))
    return [*_INSTRUCTIONS, *(entry.removeprefix("./").removeprefix("**/") for entry in named)]


def _read(file: Path) -> Json:
    """A file's settings, with each `{file:...}` in them made absolute, so that they can move."""
    here = json.dumps(f"{file.parent}/")[1:-1]
    text = _RELATIVE_FILE.sub(lambda found: found[0] + here, own_settings.text_of(file))
    return own_settings.parse(text, str(file))


def _inline(context: ExecContext) -> Json:
    return own_settings.parse(context.env.get(_INLINE, ""), _INLINE)


def _instructions(found: list[Json], context: ExecContext) -> list[str]:
    """The files and addresses of its instructions, which without its settings it would not seek."""
    project = own_settings.project_folders(context.cwd)
    home = user_home(context)
    personal = [own_folder(context) / "AGENTS.md", home / ".claude/CLAUDE.md"]
    files = [str(file) for file in personal if file.is_file()][:1]
    files += next(filter(None, (_matches(name, project) for name in _INSTRUCTIONS)), [])
    for entry in _named_instructions(found):
        if "://" in entry:
            files.append(entry)
        elif entry.startswith("~/"):
            files += _matches(os.path.join(home, entry.removeprefix("~/")), project)
        else:
            files += _matches(entry, project)
    return list(dict.fromkeys(files))


def _named_instructions(found: list[Json]) -> list[str]:
    return [str(entry) for layer in found for entry in layer.get("instructions") or ()]


def _matches(pattern: str, folders: list[Path]) -> list[str]:
    if "**" in pattern and not (folders[0] / ".git").exists():
        folders = folders[-1:]  # Not through the whole file system.
    return [
        str(folder / name)
        for folder in folders
        for name in glob.glob(pattern, root_dir=folder, recursive=True)
    ]
