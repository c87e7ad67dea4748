"""Reads a project's own settings, from `.creche/config.toml` in the person's checkout."""

import contextlib
import os
import re
from pathlib import Path

from msgspec.structs import replace

from creche.actors.places import is_state_folder
from creche.actors.toml_files import converted, read_toml
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.defaults import SETTINGS_FILE
from creche.protocol.journal.sandbox_settings import SandboxSettings

_FOR_A_SHELL = re.compile(r"[$*]|^~[^/]")


def folders_with(name: str, workspace: str) -> list[str]:
    """The folders from the workspace up to its repository's top that hold `name`.

    One of another user's is passed over: anybody can make a folder in /tmp.
    """
    start = Path(os.path.abspath(workspace))
    found = []
    for folder in (start, *start.parents):
        with contextlib.suppress(OSError):
            owner = (folder / name).stat().st_uid
            if folder == start or owner in (os.getuid(), start.stat().st_uid):
                found.append(str(folder))
        if os.path.exists(folder / ".git"):
            break
    return found


def settings_file(workspace: str) -> Path | None:
    """The nearest file. Raises CrecheError for one that is misnamed, and would be passed over."""
    for folder in folders_with(os.path.dirname(SETTINGS_FILE), workspace):
        file = Path(folder, SETTINGS_FILE)
        if is_state_folder(file.parent, os.environ):
            continue  # Its `config.toml` is the daemon's.
        if os.path.lexists(file):
            return file
        for other in file.parent.glob("*"):
            if other.name.lower().removesuffix(".txt") == file.name:
                raise CrecheError(f"{other} is not read. Rename it to {file.name}.")
    return None


def sandbox_settings(workspace: str) -> SandboxSettings | None:
    """Those of the nearest file, or None if it turns the sandbox off. Raises CrecheError."""
    file = settings_file(workspace)
    if not file:
        return SandboxSettings()
    value = read_toml(file).get("sandbox", True)
    if isinstance(value, bool):
        return SandboxSettings() if value else None
    settings = converted(value, SandboxSettings, file, key="sandbox")
    return replace(settings, writable=tuple(_folder(path, file) for path in settings.writable))


def _folder(path: str, file: Path) -> str:
    """A `writable` path, as the run keeps it. A missing one is made, so it must be no pattern."""
    if _FOR_A_SHELL.search(path):
        raise CrecheError(
            f"{file}: `sandbox.writable` has {path!r}, but takes no variable or wildcard. "
            "Name a folder, such as `~/.m2`."
        )
    return path if path.split("/")[0] == "~" else os.path.join(file.parents[1], path)
