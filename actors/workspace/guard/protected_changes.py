"""Finds the protected paths that have changed since a checkpoint, even those hidden from git."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import trio

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import is_file_in
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.git.snapshots import Scan
from creche.protocol.guard.package_files import is_manifest
from creche.protocol.guard.protected_paths import DERIVED, Protection
from creche.protocol.journal.changes import Snapshot

_CLOCK_LAG_S = 0.02  # A file's times come from a coarser clock.
_MARKS_OF_TOOLS = frozenset({"pyvenv.cfg", "CACHEDIR.TAG"})  # In a virtualenv, and in a cache.


class Difference(NamedTuple):
    """How a checkout differs from a checkpoint."""

    now: Snapshot
    deltas: list[Delta]  # All that git sees.
    protected: dict[str, Delta]  # By path.

    @property
    def is_empty(self) -> bool:
        return not (self.deltas or self.protected)

    @property
    def has_unseen(self) -> bool:
        """Whether a protected file has been hidden from git, so that `now` lacks it."""
        return bool(self.protected.keys() - {delta.path for delta in self.deltas})


@dataclass(frozen=True)
class ProtectedChanges:
    """Compares one checkout's protected paths with a checkpoint."""

    git: Git
    repository: Repository
    since: Snapshot
    protection: Protection

    async def find(self) -> Difference:
        now = await Scan(self.git, self.since, self.since.includes_sparse).take(self.repository)
        deltas = await diffs.deltas(self.git, self.since, now)
        seen = [delta for delta in deltas if not await self._is_new_package(delta)]
        ignored = await self._newly_ignored()
        unseen = [Delta(path, old=None, new=None, folder="", git_dir="") for path in ignored]
        protected = {d.path: d for d in (*unseen, *seen) if self.protection.covers(d.path)}
        return Difference(now, deltas, protected)

    async def _is_new_package(self, delta: Delta) -> bool:
        """Whether it is a new folder's build file, which is work like any other new dependency."""
        folder, name = os.path.split(delta.path.removeprefix(delta.folder))
        tree = self.since.trees.get(delta.folder)
        if delta.old or not (tree and is_manifest(name)) or self.protection.is_aimed_at(delta.path):
            return False
        return not await self.git.objects_of(tree.git_dir).resolve(f"{tree.id}:{folder}")

    async def _newly_ignored(self) -> list[str]:
        """The files that were made since the checkpoint, and are ignored by a rule that was too."""
        if not self.since.taken_at:
            return []
        top = self.repository.top
        git = self.git.at(top)
        ignored = await git.ignored()
        if not ignored:
            return []
        stdin = nul_terminated(f"./{path.rstrip('/')}" for path in ignored)
        # For each path it gives the file that has the rule, a line number, the rule and the path.
        fields = (await git("check-ignore", "-z", "-v", "--stdin", stdin=stdin, check=False)).items
        by_new_rule = [
            path.removeprefix("./")
            for rule_file, path in zip(fields[::4], fields[3::4], strict=True)
            if self._is_new(rule_file) and not _is_tools_own(top, os.path.dirname(rule_file))
        ]
        return await trio.to_thread.run_sync(
            lambda: [f for path in by_new_rule for f in _files(top, path) if self._is_new(f)]
        )

    def _is_new(self, path: str) -> bool:
        with contextlib.suppress(OSError):
            changed_at = os.lstat(os.path.join(self.repository.top, path)).st_ctime
            return changed_at > (self.since.taken_at or 0) - _CLOCK_LAG_S
        return False


def _is_tools_own(top: str, folder: str) -> bool:
    """Whether it is a hidden folder that a tool has made and told git to ignore, as mypy does."""
    is_hidden = os.path.basename(folder).startswith(".")
    return is_hidden and any(os.path.exists(f"{top}/{folder}/{name}") for name in _MARKS_OF_TOOLS)


def _files(top: str, path: str) -> Iterator[str]:
    """The files at or below a path, less installed packages and caches."""
    if is_file_in(top, path):
        yield path
    elif os.path.basename(path) not in DERIVED:
        with contextlib.suppress(OSError):
            names = os.listdir(f"{top}/{path}")
            if _MARKS_OF_TOOLS.isdisjoint(names):
                for name in names:
                    yield from _files(top, f"{path}/{name}")
