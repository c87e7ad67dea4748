"""Brings what earlier releases left of a worktree up to today's.

Creche 0.1 had no ledger, but files beside the worktree. 0.2 had a ledger with no `origin`. Up to
0.3, a worktree was a `git worktree` of the person's repository, and `setup` was known by file.
"""

import contextlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from creche.actors.workspace.files import remove
from creche.actors.workspace.git import old_refs, private
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.git.snapshots import COPIED
from creche.actors.workspace.worktree import checkout
from creche.actors.workspace.worktree.ledger import Ledger
from creche.protocol.journal.changes import GitTree, Snapshot
from creche.protocol.journal.effects import WorktreeRequest

_SUFFIXES_OF_0_1 = (".base", ".index", ".change", ".applying", ".applied")


async def migrated(git: Git, worktree: Path, stored: Ledger | None) -> Ledger | None:
    """Today's ledger for a release's worktree, if there is one. `stored` is what its file has."""
    ledger = stored or await _from_0_1(git, worktree)
    if not ledger:
        return None
    ledger.origin = ledger.origin or ledger.tip
    git_dirs = old_refs.git_dirs(git)
    if base := ledger.base:
        before_setup = await edited_tree(git, base.trees[""], ledger.by_setup)
        ledger.base = replace(base, without_setup=before_setup.id)
        ledger.set_up = ledger.base
        for folder, tree in base.trees.items():
            await _make_private(git, worktree, ledger, folder, tree.git_dir)
            git_dirs.append(tree.git_dir)
    await unregister(worktree, git_dirs)
    ledger.by_setup = {}
    ledger.is_private = True
    return ledger


async def unregister(worktree: Path, git_dirs: Iterable[str]) -> None:
    """Have repositories forget a `git worktree`, and those of the submodules in it."""
    for git_dir in git_dirs:
        # Not `git worktree remove`, which fails on one that a crash left half made.
        for entry in _entries(git_dir, worktree):
            await remove(entry)
            with contextlib.suppress(OSError):
                entry.parent.rmdir()


def remove_old_files(worktree: Path) -> None:
    for suffix in _SUFFIXES_OF_0_1:
        worktree.with_suffix(suffix).unlink(missing_ok=True)


async def _make_private(
    git: Git, worktree: Path, ledger: Ledger, folder: str, git_dir: str
) -> None:
    """Give one folder a private repository, with the HEAD and the index that it had."""
    top = worktree / folder
    entry = next((each for each in _entries(git_dir, top) if _top_of(each) == top), None)
    if not (entry and checkout.is_real_folder(top)):
        return
    old = git.at(top, GIT_DIR=str(entry))
    head = await old.resolve("HEAD" if folder else ledger.ref) or ledger.tip
    await checkout.make_repository(git, worktree, ledger, folder, GitTree(head, git_dir))
    private.copy_index(str(entry), top)
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(entry / COPIED, top / ".git")


def _entries(git_dir: str, folder: Path) -> list[Path]:
    """Those under a repository's `worktrees/` that are for this folder, or for one in it."""
    entries = Path(git_dir, "worktrees").glob("*")
    return [entry for entry in entries if _top_of(entry, folder).is_relative_to(folder)]


def _top_of(entry: Path, half_made: Path = Path()) -> Path:
    """The checkout that an entry is for. One that is half made is known only by its name."""
    with contextlib.suppress(OSError):
        if link := os.fsdecode((entry / "gitdir").read_bytes()).strip():
            return Path(os.path.normpath(entry / link)).parent
    return half_made if entry.name == half_made.name else Path()


async def _from_0_1(git: Git, worktree: Path) -> Ledger | None:
    """`.base` has the id that the worktree began at, and `.applied` the one last applied."""
    base_file = worktree.with_suffix(".base")
    applied_file = worktree.with_suffix(".applied")
    if not base_file.exists():
        return None
    repository = await git.repository()

    def snapshot_in(file: Path) -> Snapshot:
        tree = GitTree(file.read_text().strip(), repository.git_dir)
        return Snapshot(str(worktree), repository.folder, {"": tree}, includes_sparse=True)

    base = snapshot_in(base_file)
    return Ledger(
        WorktreeRequest("create"),
        workspace=repository.top,
        tip=base.trees[""].id,
        base=base,
        applied=snapshot_in(applied_file) if applied_file.exists() else None,
    )
