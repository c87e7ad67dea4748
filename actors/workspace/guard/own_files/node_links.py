"""The project's own packages in `node_modules`, which may lead to another checkout, or be stale."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from creche.actors.workspace.files import remove_now
from creche.actors.workspace.guard.own_files.place import Place


class _Stray(NamedTuple):
    """An entry in `node_modules` for the package in `folder`, which does not lead there."""

    entry: Path
    folder: str


def mend(place: Place) -> None:
    """Lead each to its package, in a `node_modules` that is Creche's own to change."""
    if not place.originals:
        return
    for entry, folder in _strays(place):
        real = entry.resolve()
        if real.is_relative_to(place.top):
            if _first_unlike(place, entry, folder):
                for name in set(os.listdir(real)) - {"node_modules"}:
                    remove_now(f"{real}/{name}")
                others = shutil.ignore_patterns("node_modules", ".git")
                shutil.copytree(place.top / folder, real, ignore=others, dirs_exist_ok=True)
        elif entry.parent.resolve().is_relative_to(place.top):
            entry.unlink()
            entry.symlink_to(place.top / folder)


def problem(place: Place) -> str | None:
    """Why Node would load other files than the place's, and the remedy."""
    for entry, folder in _strays(place):
        if name := _first_unlike(place, entry, folder):
            return (
                f"{entry.relative_to(place.top)} leads to {entry.resolve()}, where {name} is not "
                "as it is here. Have the check install first, as with `pnpm install && pnpm test`, "
                "or give a worktree a `setup` that installs into its own `node_modules`."
            )
    return None


def _strays(place: Place) -> Iterator[_Stray]:
    manifests = (Path(name) for name in place.files if os.path.basename(name) == "package.json")
    names = {str(path.parent): _name_in(place.top / path) for path in manifests}
    for holder in names:
        modules = place.top / holder / "node_modules"
        if not modules.is_dir():
            continue
        for folder, name in names.items():
            if name and (entry := modules / name).is_symlink():
                real = entry.resolve()
                is_pnpm_copy = f"file+{folder.replace('/', '+')}" in str(real)
                if real.is_dir() and (is_pnpm_copy or place.name_in_original(real) == folder):
                    yield _Stray(entry, folder)


def _first_unlike(place: Place, entry: Path, folder: str) -> str | None:
    real = entry.resolve()
    names = place.files_in(folder)
    if place.name_in_original(real) != folder:  # A copy has only what the package publishes.
        names = [n for n in names if _belongs_in(real, os.path.relpath(n, folder), place.top / n)]
    return place.first_unlike(real, folder, names)


def _belongs_in(copy: Path, name: str, source: Path) -> bool:
    """Whether a copy of a package has that file, or was made too early to have it."""
    is_newer = source.exists() and source.stat().st_mtime > copy.stat().st_mtime
    return is_newer or (copy / name).exists()


def _name_in(manifest: Path) -> str | None:
    with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
        return str(json.loads(manifest.read_bytes())["name"])
    return None
