"""Plans an apply: each file's two versions, merged with what the person has changed meanwhile."""

import os
from dataclasses import dataclass
from pathlib import Path

import trio

from creche.actors.workspace.files import is_file_in
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.worktree import swap
from creche.actors.workspace.worktree.swap import Swap, Version
from creche.actors.workspace.worktree.worktree import ChangeRefused
from creche.protocol.journal.changes import Snapshot, named, without_setup

_EXECUTABLE = 0o111


@dataclass(frozen=True)
class Comparison:
    """A change that is to be applied, and what has happened to its files on either side."""

    deltas: list[Delta]
    worktree: str
    changed_in_worktree: set[str]  # Since the version that is wanted.
    workspace: str
    changed_in_workspace: set[str]  # Since the base.
    read_at: float  # When the workspace was.


async def compare(
    git: Git, workspace: Repository, *, base: Snapshot, wanted: Snapshot, now: Snapshot
) -> Comparison:
    """Look at the change from `base` to `wanted`. `now` is the worktree as it is."""
    base, wanted = without_setup(base, wanted)
    deltas = await diffs.deltas(git, base, wanted)
    later = await diffs.deltas(git, wanted, now)
    present = await Scan(git, base, includes_sparse=True).take(workspace)
    by_person = await diffs.deltas(git, base, present)
    return Comparison(
        deltas,
        worktree=now.top,
        changed_in_worktree={delta.path for delta in later},
        workspace=workspace.top,
        changed_in_workspace={delta.path for delta in by_person},
        read_at=present.taken_at or 0,
    )


async def write(git: Git, change: Comparison, into: Swap, temp: Path) -> None:
    """Write both versions of each file to a swap. Raises ChangeRefused if any conflicts."""
    not_on_disk = [delta for delta in change.deltas if delta.path in change.changed_in_worktree]
    await diffs.export(git, change.worktree, not_on_disk, "new", temp / "new")
    to_merge = [delta for delta in change.deltas if delta.path in change.changed_in_workspace]
    await diffs.export(git, change.worktree, to_merge, "old", temp / "old")
    planner = _Planner(git, change, into, temp)
    for delta in change.deltas:
        await planner.add(delta)
    planner.close()


class _Planner:
    """Fills a swap. "Mine" is the workspace's version, and "theirs" the worktree's."""

    def __init__(self, git: Git, change: Comparison, into: Swap, temp: Path) -> None:
        self._git = git
        self._change = change
        self._top = change.workspace
        self._swap = into
        self._temp = temp
        self._paths: list[str] = []
        self._removed: set[str] = set()
        self._conflicts: list[str] = []
        for side in ("old", "new"):
            (into.folder / side).mkdir(mode=0o700, parents=True)

    async def add(self, delta: Delta) -> None:
        await trio.lowlevel.checkpoint()
        mine = swap.read(f"{self._top}/{delta.path}") if is_file_in(self._top, delta.path) else None
        theirs = self._theirs(delta, mine)
        if mine == theirs:
            return
        if delta.path in self._change.changed_in_workspace:
            if merged := await self._merged(delta, mine, theirs):
                self._plan(delta.path, mine, merged)
            else:
                self._conflicts.append(delta.path)
        elif mine and self._has_no_base(delta):
            self._conflicts.append(delta.path)
        else:
            self._plan(delta.path, mine, theirs)

    def close(self) -> None:
        written = (path for path in self._paths if path not in self._removed)
        if conflicts := sorted([*self._conflicts, *filter(self._is_blocked, written)]):
            raise ChangeRefused(f"the workspace has other changes to {named(conflicts)}")
        self._swap.plan(self._top, self._paths)

    def _plan(self, path: str, old: Version | None, new: Version | None) -> None:
        number = str(len(self._paths))
        self._paths.append(path)
        if old:
            swap.write(self._swap.folder / "old" / number, old)
        if new:
            swap.write(self._swap.folder / "new" / number, new)
        else:
            self._removed.add(path)

    def _theirs(self, delta: Delta, mine: Version | None) -> Version | None:
        """The wanted version, with the person's permissions unless the change is to those."""
        if not delta.new:
            return None
        # The worktree's own bytes are best, since git may change line endings.
        is_on_disk = delta.path not in self._change.changed_in_worktree
        folder = Path(self._change.worktree) if is_on_disk else self._temp / "new"
        theirs = swap.read(folder / delta.path)
        if not (mine and theirs) or mine.mode is None or theirs.mode is None:
            return theirs
        mode = mine.mode
        if delta.old and delta.old.mode != delta.new.mode:
            mode = (mine.mode & ~_EXECUTABLE) | (theirs.mode & _EXECUTABLE)
        return Version(mode, theirs.content)

    def _has_no_base(self, delta: Delta) -> bool:
        """Whether the scan missed the workspace's file: git ignores it, or it was just saved."""
        if not delta.old:
            return True
        return os.lstat(f"{self._top}/{delta.path}").st_ctime > self._change.read_at

    async def _merged(
        self, delta: Delta, mine: Version | None, theirs: Version | None
    ) -> Version | None:
        base = swap.read(self._temp / "old" / delta.path) if delta.old else None
        if not (base and mine and theirs) or None in (base.mode, mine.mode, theirs.mode):
            return None
        for name, version in (("mine", mine), ("base", base), ("theirs", theirs)):
            (self._temp / name).write_bytes(version.content)
        merge = ("merge-file", "--stdout", "mine", "base", "theirs")
        merged = await self._git.at(self._temp)(*merge, check=False)
        return Version(theirs.mode, merged.stdout) if merged.ok else None

    def _is_blocked(self, path: str) -> bool:
        """Whether a file stands where a folder must go, or the reverse."""
        if is_file_in(self._top, path):
            return False
        parents = [str(parent) for parent in Path(path).parents[:-1]]
        if self._removed.intersection(parents):
            return False
        inside = [str(file.relative_to(self._top)) for file in Path(self._top, path).rglob("*")]
        staying = (other for other in (*parents, *inside) if other not in self._removed)
        return any(is_file_in(self._top, other) for other in staying)
