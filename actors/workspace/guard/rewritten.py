"""Finds the files that a check has itself changed. A second run on those would be no retry."""

import contextlib
import os
from collections.abc import Iterable

import trio

from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Delta
from creche.protocol.guard.protected_paths import DERIVED
from creche.protocol.journal.changes import Snapshot


async def between(git: Git, before: Snapshot, after: Snapshot) -> list[Delta]:
    if before.trees == after.trees:
        return []
    return [delta for delta in await diffs.deltas(git, before, after) if _counts(delta.path)]


async def since(git: Git, folder: str, moment: float) -> list[str]:
    """With no snapshot to compare, it goes by the times of the files that git sees from there."""
    paths = await git.at(folder).unignored(":/", check=False)
    return await trio.to_thread.run_sync(_newer, folder, filter(_counts, paths), moment)


def _newer(folder: str, paths: Iterable[str], moment: float) -> list[str]:
    newer = []
    for path in paths:
        file = os.path.join(folder, path)
        witness = file if os.path.lexists(file) else os.path.dirname(file)
        with contextlib.suppress(OSError):
            if os.lstat(witness).st_ctime > moment:
                newer.append(path)
    return newer


def _counts(path: str) -> bool:
    return DERIVED.isdisjoint(path.split("/"))
