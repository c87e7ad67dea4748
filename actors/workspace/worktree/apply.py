"""Brings a worktree's changes into the workspace, where the person may have made their own."""

import contextlib
import os
import sys
from pathlib import Path

import trio

from creche.actors.system.exchange import Exchange, Launch, talk
from creche.actors.workspace.files import is_file_in, remove, scratch
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.worktree import swap
from creche.actors.workspace.worktree.swap import Swap, Version
from creche.protocol.base.errors import OwnFailure, TaskFailed
from creche.protocol.journal.changes import Snapshot, named


class Refused(TaskFailed):
    """No file was changed. The message names those that are the cause."""


async def apply(
    git: Git, workspace: Repository, base: Snapshot, wanted: Snapshot, now: Snapshot, into: Swap
) -> None:
    """Make in the workspace the change from `base` to `wanted`. `now` is the worktree as it is."""
    change = await diffs.deltas(git, base, wanted)
    later = {delta.path for delta in await diffs.deltas(git, wanted, now)}
    present = await Scan(git, base, includes_sparse=True).take(workspace)
    touched = {delta.path for delta in await diffs.deltas(git, base, present)}
    await remove(into.folder)
    async with git.lock(workspace.git_dir), scratch(git.records) as spare:
        await diffs.export(
            git, now.top, (d for d in change if d.path in later), "new", spare / "new"
        )
        await diffs.export(
            git, now.top, (d for d in change if d.path in touched), "old", spare / "old"
        )
        planner = _Planner(git, workspace.top, into, spare, present.taken_at or 0)
        for delta in change:
            # The worktree's own bytes are best, since git may change line endings.
            theirs = Path(spare / "new" if delta.path in later else now.top, delta.path)
            await planner.add(delta, theirs, delta.path in touched)
        planner.close()
        await move(git, into, "new")


async def move(git: Git, files: Swap, side: str) -> None:
    """Put one side of a swap in place. Hold the repository's lock."""
    if strangers := await trio.to_thread.run_sync(files.strangers):
        raise Refused(f"these files have been changed since: {named(strangers)}")
    with trio.CancelScope(shield=True):  # Half of it would be worse than all of it.
        files.begin(side)
        # If we die it gets SIGTERM, which it ignores, and so has the grace period to finish in.
        mover = Launch([sys.executable, "-I", "-S", swap.__file__, str(files.folder)])
        with contextlib.suppress(OSError, OwnFailure):
            await talk(git.context, mover, Exchange())
        await finish(files)
    if files.side != side:
        raise Refused(f"cannot write {files.problem}")


async def finish(files: Swap) -> None:
    """Settle a swap that was cut off."""
    try:
        if files.is_moving:
            await trio.to_thread.run_sync(files.finish)
    except OSError as error:
        raise OwnFailure(
            f"a change is half applied, and can be neither finished nor undone: {error}. Put that "
            f"right, and resume. Both versions of each file are in {files.folder}"
        ) from None


class _Planner:
    """Works out each file's old and new version, and writes them to a swap."""

    def __init__(self, git: Git, top: str, into: Swap, spare: Path, read_at: float) -> None:
        self._git = git
        self._top = top
        self._swap = into
        self._spare = spare
        self._read_at = read_at
        self._paths: list[str] = []
        self._removed: set[str] = set()
        self._conflicts: list[str] = []
        for side in ("old", "new"):
            (into.folder / side).mkdir(mode=0o700, parents=True)

    async def add(self, delta: Delta, source: Path, is_touched: bool) -> None:
        await trio.lowlevel.checkpoint()
        target = f"{self._top}/{delta.path}"
        mine = swap.read(target) if is_file_in(self._top, delta.path) else None
        theirs = swap.read(source) if delta.new else None
        if mine and theirs and mine.mode is not None and theirs.mode is not None:
            flips = delta.old and delta.new and delta.old.mode != delta.new.mode
            mode = mine.mode & ~0o111 | theirs.mode & 0o111 if flips else mine.mode
            theirs = Version(mode, theirs.content)
        if mine == theirs:
            return
        # A file that git ignores, or that was saved just now, has no base to be merged by.
        is_unseen = mine and (not delta.old or os.lstat(target).st_ctime > self._read_at)
        if is_touched or is_unseen:
            theirs = await self._merged(delta, mine, theirs) if is_touched else None
            if not theirs:
                self._conflicts.append(delta.path)
                return
        for side, version in (("old", mine), ("new", theirs)):
            if version:
                swap.write(self._swap.folder / side / str(len(self._paths)), version)
        self._paths.append(delta.path)
        if not theirs:
            self._removed.add(delta.path)

    def close(self) -> None:
        written = (path for path in self._paths if path not in self._removed)
        if conflicts := sorted([*self._conflicts, *filter(self._is_blocked, written)]):
            raise Refused(f"the workspace has other changes to {named(conflicts)}")
        self._swap.plan(self._top, self._paths)

    async def _merged(
        self, delta: Delta, mine: Version | None, theirs: Version | None
    ) -> Version | None:
        base = swap.read(self._spare / "old" / delta.path) if delta.old else None
        if not (base and mine and theirs) or None in (base.mode, mine.mode, theirs.mode):
            return None
        for name, version in (("mine", mine), ("base", base), ("theirs", theirs)):
            (self._spare / name).write_bytes(version.content)
        merge = ("merge-file", "--stdout", "mine", "base", "theirs")
        reply = await self._git.at(self._spare)(*merge, check=False)
        return Version(theirs.mode, reply.stdout) if reply.ok else None

    def _is_blocked(self, path: str) -> bool:
        """Whether a file stands where a folder must go, or the reverse."""
        inside = (file for file in Path(self._top, path).rglob("*"))
        if is_file_in(self._top, path):
            return False
        parents = [str(parent) for parent in Path(path).parents[:-1]]
        if self._removed.intersection(parents):
            return False
        around = [*parents, *(str(file.relative_to(self._top)) for file in inside)]
        return any(is_file_in(self._top, p) and p not in self._removed for p in around)
