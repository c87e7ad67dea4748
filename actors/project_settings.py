"""Reads a project's own settings, from `.creche/config.toml` in the person's checkout."""

import contextlib
import os
from pathlib import Path

from msgspec.structs import replace

from creche.actors.toml_files import converted, read_toml
from creche.protocol.journal.sandbox_settings import SandboxSettings

_FILE = ".creche/config.toml"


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


def sandbox_settings(workspace: str) -> SandboxSettings | None:
    """Those of the nearest file, or None if it turns the sandbox off. Raises CrecheError."""
    folders = folders_with(_FILE, workspace)
    if not folders:
        return SandboxSettings()
    file = Path(folders[0], _FILE)
    value = read_toml(file).get("sandbox", True)
    if isinstance(value, bool):
        return SandboxSettings() if value else None
    settings = converted(value, SandboxSettings, file, key="sandbox")
    paths = (
        path if path.split("/")[0] == "~" else os.path.join(folders[0], path)
        for path in settings.writable
    )
    return replace(settings, writable=tuple(paths))
