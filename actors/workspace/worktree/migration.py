"""Reads what earlier releases stored of a worktree as today's `Ledger`.

Creche 0.1 had no ledger, but files beside the worktree. 0.2 had a ledger with no `origin`.
"""

from pathlib import Path

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree.ledger import Ledger
from creche.protocol.journal.changes import GitTree, Snapshot
from creche.protocol.journal.effects import WorktreeRequest

_SUFFIXES_OF_0_1 = (".base", ".index", ".change", ".applying", ".applied")


async def migrated(git: Git, worktree: Path, stored: Ledger | None) -> Ledger | None:
    """The worktree's ledger, whichever release made it. `stored` is what its file has."""
    ledger = stored or await _from_0_1(git, worktree)
    if ledger and not ledger.origin:
        ledger.origin = ledger.tip
    return ledger


def remove_old_files(worktree: Path) -> None:
    for suffix in _SUFFIXES_OF_0_1:
        worktree.with_suffix(suffix).unlink(missing_ok=True)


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
