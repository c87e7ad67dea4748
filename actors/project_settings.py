"""Reads a project's own settings, from `.creche/config.toml` in the person's checkout."""

import contextlib
import os
import re
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from creche.actors.toml_files import converted, read_toml
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.sandbox_settings import SandboxSettings

_FILE = ".creche/config.toml"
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


def sandbox_settings(workspace: str) -> SandboxSettings | None:
    """Those of the nearest file, or None if it turns the sandbox off. Raises CrecheError."""
    folders = folders_with(_FILE, workspace)
    if not folders:
        return SandboxSettings()
    file = Path(folders[0], _FILE)
    table = read_toml(file)
    _refuse_strays(table, file)
    value = table.get("sandbox", True)
    if isinstance(value, bool):
        return SandboxSettings() if value else None
    settings = converted(value, SandboxSettings, file, key="sandbox")
    return replace(settings, writable=tuple(_folder(path, file) for path in settings.writable))


def _refuse_strays(keys: Iterable[str], file: Path) -> None:
    """Raises CrecheError for a key at the top that was meant for the sandbox, and would be lost."""
    for key in keys:
        if key in SandboxSettings.__struct_fields__:
            raise CrecheError(f"{file}: `{key}` does nothing there. Put it under [sandbox].")
        if key != "sandbox" and (hint := did_you_mean(key.lower(), ["sandbox"])):
            raise CrecheError(f"{file}: there is no key `{key}`.{hint}")


def _folder(path: str, file: Path) -> str:
    """A `writable` path, as the run keeps it. A missing one is made, so it must be no pattern."""
    if _FOR_A_SHELL.search(path):
        raise CrecheError(
            f"{file}: `sandbox.writable` has {path!r}, but takes no variable or wildcard. "
            "Name a folder, such as `~/.m2`."
        )
    return path if path.split("/")[0] == "~" else os.path.join(file.parents[1], path)
