"""Which files differ between two snapshots, and either version of them on disk."""

import itertools
import os
from collections.abc import AsyncIterator, Iterable, Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.snapshots import SUBMODULE
from creche.protocol.journal.changes import GitTree, Snapshot

Side = Literal["old", "new"]
DIFF_TREE = ("-c", "core.attributesFile=/dev/null", "diff-tree", "-r", "--ignore-submodules=none")
_ABSENT = "000000"


class Blob(NamedTuple):
    """One version of a file."""

    mode: str
    id: str

    @property
    def entry(self) -> str:
        """As an index takes it."""
        return f"{self.mode} {self.id}"


class Versions(NamedTuple):
    """What two trees have at one path. That may be a submodule's commit."""

    old: Blob | None
    new: Blob | None


class Delta(NamedTuple):
    """A file that differs. On a side that lacks it, or where it is a submodule, it has no blob."""

    path: str
    old: Blob | None
    new: Blob | None
    folder: str  # That of its repository,
    git_dir: str  # which holds both blobs.

    def entry(self, side: Side) -> str | None:
        """One side's mode and id, as an index takes them."""
        blob = self.old if side == "old" else self.new
        return blob.entry if blob else None


class TreePair(NamedTuple):
    """Two trees of one repository."""

    folder: str
    git_dir: str
    old: str
    new: str


async def deltas(git: Git, old: Snapshot, new: Snapshot) -> list[Delta]:
    found = []
    async for pair in tree_pairs(git, old, new):
        changed = await entries(git.objects_of(pair.git_dir), pair.old, pair.new)
        for path, versions in changed.items():
            before, after = (blob if blob and blob.mode != SUBMODULE else None for blob in versions)
            if before or after:
                found.append(Delta(pair.folder + path, before, after, pair.folder, pair.git_dir))
    return found


async def entries(git: Git, old: str, new: str) -> dict[str, Versions]:
    """All that differs between two trees of one repository, by path."""
    items = (await git(*DIFF_TREE, "-z", old, new)).items
    found = {}
    for entry, path in zip(items[::2], items[1::2], strict=True):
        old_mode, new_mode, old_id, new_id, _ = entry.removeprefix(":").split()
        found[path] = Versions(_blob(old_mode, old_id), _blob(new_mode, new_id))
    return found


async def renames(git: Git, old: str, new: str) -> dict[str, str]:
    """The new path of each file that has been moved between two trees, by its old one."""
    items = (await git(*DIFF_TREE, "-z", "-M", "--diff-filter=R", old, new)).items
    return dict(zip(items[1::3], items[2::3], strict=True))


async def export(git: Git, top: str, files: Iterable[Delta], side: Side, into: Path) -> None:
    """Write one side of files under `into`, as a checkout at `top` would."""
    present = [delta for delta in files if delta.entry(side)]
    for (folder, git_dir), group in itertools.groupby(present, lambda d: (d.folder, d.git_dir)):
        lines = [f"{delta.entry(side)}\t{delta.path.removeprefix(folder)}" for delta in group]
        async with scratch(git.records) as temp:
            # Its attributes say which filters and line endings a file takes.
            tree = os.path.join(top, folder) if os.path.isdir(f"{top}/{folder}") else str(temp)
            there = git.at(tree, GIT_DIR=git_dir, GIT_WORK_TREE=tree, GIT_INDEX_FILE=f"{temp}/i")
            there = there.storing(git_dir)
            await there("update-index", "-z", "--index-info", stdin=nul_terminated(lines))
            await there("checkout-index", "--all", "--force", f"--prefix={into}/{folder}")


async def tree_pairs(git: Git, old: Snapshot, new: Snapshot) -> AsyncIterator[TreePair]:
    """The trees to compare, for each repository that has changed and still exists."""
    olds = dict(old.trees)
    news = dict(new.trees)
    for folder in sorted(olds.keys() | news.keys()):
        git_dir = (news.get(folder) or olds[folder]).git_dir
        if folder and not os.path.isdir(git_dir):
            continue
        for trees in (olds, news):
            if folder not in trees and (commit := await _submodule(git, trees, folder, git_dir)):
                trees[folder] = commit
        before = olds.get(folder)
        after = news.get(folder)
        if before == after:
            continue
        there = git.objects_of(git_dir)
        if folder and before and not await there.resolve(f"{before.id}^{{tree}}"):
            before = None  # It was made anew.
        ids = [tree.id if tree else await there.empty_tree() for tree in (before, after)]
        yield TreePair(folder, git_dir, *ids)


async def _submodule(
    git: Git, trees: Mapping[str, GitTree], folder: str, git_dir: str
) -> GitTree | None:
    """The commit of a submodule that is not checked out, whose files are thus not deleted."""
    outer = max(filter(folder.startswith, trees), key=len)
    path = folder.removeprefix(outer).removesuffix("/")
    named = await git.objects_of(trees[outer].git_dir).resolve(f"{trees[outer].id}:{path}")
    commit = named and await git.objects_of(git_dir).resolve(f"{named}^{{commit}}")
    return GitTree(commit, git_dir) if commit else None


def _blob(mode: str, object_id: str) -> Blob | None:
    return None if mode == _ABSENT else Blob(mode, object_id)
