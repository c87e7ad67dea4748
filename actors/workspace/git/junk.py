"""Finds the junk among the files that a change adds: caches, installed packages and the like."""

import hashlib
import os
from collections.abc import Mapping

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Versions
from creche.protocol.guard.strays import ENCRYPTED, MARKERS, Stray, junk_at

_EMPTY = {hashlib.new(name, b"blob 0\0").hexdigest() for name in ("sha1", "sha256")}


async def added_by(git: Git, changed: Mapping[str, Versions], old: str) -> dict[Stray, list[str]]:
    """The junk that is new since the tree `old`, each with its files."""
    from creche.actors.system.secrets import env_files  # An idle daemon does without it.

    added = {path: new.id for path, (was, new) in changed.items() if new and not was}
    marked = [
        Stray(MARKERS[name], f"{folder}/")
        for folder, name in map(os.path.split, added)
        if folder and name in MARKERS
    ]
    found: dict[Stray, list[str]] = {}
    for path, blob in added.items():
        around = next((stray for stray in marked if path.startswith(stray.path)), None)
        if stray := around or junk_at(path, is_empty=blob in _EMPTY):
            found.setdefault(stray, []).append(path)
        elif env_files.is_private(path) and not await _is_encrypted(git, blob):
            found[Stray("env", path)] = [path]
    return {stray: files for stray, files in found.items() if not await _had(git, old, stray)}


async def _is_encrypted(git: Git, blob: str) -> bool:
    return (await git("cat-file", "blob", blob, check=False)).stdout.startswith(ENCRYPTED)


async def _had(git: Git, tree: str, stray: Stray) -> bool:
    """Whether the project keeps that folder already, as one that vendors its packages does."""
    return stray.path.endswith("/") and bool(await git.resolve(f"{tree}:{stray.path}"))
