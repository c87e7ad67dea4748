"""Finds the file of a process from a reference to it: `file.py`, `file.py:name` or a bare name."""

import os
import re
from pathlib import Path

from creche.actors.project_settings import folders_with
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean

PROJECT_FOLDER = ".creche/processes"
BUILT_IN = "<built-in>"  # Stands for the library's folder in a stored path, as upgrades move it.
_BUILT_IN_PATH_OF_0_1 = re.compile(r"/.*/(?:creche|app)/_processes/(\w+\.py)")


def split(reference: str) -> tuple[str, str]:
    """`file.py[:name]` as its file and its function."""
    file, colon, name = reference.rpartition(":")
    if colon and name.isidentifier():
        return file, name
    return reference, "process"


def projects(workspace: str) -> list[str]:
    """The folders from the workspace up to its repository's top that have processes."""
    return folders_with(PROJECT_FOLDER, workspace)


def by_name(workspace: str, library: Path) -> dict[str, Path]:
    """The processes that go by a bare name. The nearest hides the rest, and the built-in ones."""
    folders = [library, *(Path(top, PROJECT_FOLDER) for top in reversed(projects(workspace)))]
    return {
        file.stem.replace("_", "-"): file
        for folder in folders
        for file in sorted(folder.glob("*.py"))
        if not file.name.startswith(("_", "."))
    }


def locate(reference: str, workspace: str, library: Path) -> tuple[str, str]:
    """The path of a process's file, and its function's name. Raises CrecheError if it has none."""
    file, function = split(reference)
    if built_in := re.fullmatch(rf"{BUILT_IN}/(\w+\.py)", _migrate_built_in_path(file)):
        return str(library / built_in[1]), function
    path = os.path.normpath(os.path.join(workspace, file))
    if file.endswith(".py") and os.path.isfile(path):
        return path, function
    known = by_name(workspace, library)
    if found := known.get(file.removesuffix(".py").replace("_", "-")):
        return str(found), function
    candidates = [*known, *(other.name for other in Path(workspace).glob("*.py"))]
    raise CrecheError(
        f"There is no process `{file}` in {workspace}.{did_you_mean(file, candidates)} "
        "Give a `.py` file, or a name from `creche processes`.",
        "not_found",
    )


def _migrate_built_in_path(file: str) -> str:
    """A path as it is stored now. Creche 0.1 stored a built-in's by where it was installed."""
    old = _BUILT_IN_PATH_OF_0_1.fullmatch(file)
    return f"{BUILT_IN}/{old[1]}" if old else file
