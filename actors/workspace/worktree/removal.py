"""Ends a worktree. Its patch is kept, and so is all of it if the patch would not be enough."""

from typing import NamedTuple

from creche.actors.workspace.git import branches
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.worktree import apply, backup, checkout, committing, migration, salvage
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import named


class Removed(NamedTuple):
    """What is left of a worktree."""

    backup: str | None = None  # The branch that has its unfinished work.
    warnings: tuple[str, ...] = ()


async def remove(worktree: RunWorktree) -> Removed:
    """Remove it. Raises TaskFailed if it is kept."""
    ledger = await worktree.find_ledger()
    if not ledger:
        return Removed()
    await apply.finish_all(worktree, ledger)
    worktree.reclaim_installs(ledger)
    if not ledger.base:
        await abandon(worktree)
        return Removed()
    if not ledger.final and worktree.path.exists():
        try:
            await _record_end(worktree, ledger)
        except TaskFailed as error:
            raise TaskFailed(f"it is kept in {worktree.path}, since {error}") from None
    warnings = salvage.warnings(worktree, ledger)
    if is_kept(worktree, ledger):
        why = f"it is kept in {worktree.path}, since {ledger.refusal}."
        raise TaskFailed(" ".join([why, *warnings]))
    await checkout.discard(worktree.path)
    migration.remove_old_files(worktree.path)
    return Removed(await backup.existing_branch(worktree, ledger), warnings)


async def abandon(worktree: RunWorktree) -> None:
    """Undo a `create` whose worktree no task has been given."""
    git = worktree.git
    ledger = await worktree.find_ledger()
    if not ledger:
        return
    await checkout.discard(worktree.path)
    if ledger.request.branch:
        branch = await branches.read(git, ledger.request.branch)
        if branch.tip == ledger.tip and not branch.checkout:
            await branches.move(git, branch, None)
    worktree.delete_ledger()


def is_kept(worktree: RunWorktree, ledger: Ledger) -> bool:
    """Whether it outlasts its run, because it holds more than its patch does."""
    return bool(ledger.refusal) and worktree.path.exists()


async def _record_end(worktree: RunWorktree, ledger: Ledger) -> None:
    """Store its patch and its backup, and all that a fork needs to lay it out again."""
    assert ledger.base
    git = worktree.git
    scan = Scan(git, ledger.base, includes_sparse=True, is_kept=True)
    final = await scan.take(await worktree.repository(ledger))
    final = await worktree.told_from_setup(ledger, final)
    await worktree.write_patch(ledger, final)
    await salvage.save(worktree, ledger)
    if scan.unread:
        ledger.refusal = f"git cannot read {named(scan.unread)}"
    try:
        await backup.save(worktree, ledger, final)
        await committing.share_branch(worktree, ledger)
    except TaskFailed as error:
        ledger.refusal = str(error).rstrip(".")
    for folder, tree in final.trees.items():
        goes_with_it = tree.git_dir.startswith(f"{worktree.path}/")
        if goes_with_it or folder not in ledger.base.trees:
            continue
        ref = "HEAD" if folder else ledger.ref
        ledger.heads[folder] = await git.at(worktree.path / folder).resolve(ref) or ledger.tip
    ledger.final = final
    worktree.save(ledger)
