"""Ends a worktree. Its patch is kept, and so is all of it if the patch would not be enough."""

from creche.actors.workspace.git import refs
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.worktree import apply, backup, checkout, migration
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, named


async def remove(worktree: RunWorktree) -> str | None:
    """Remove it, and give its `backup` branch if that exists. Raises TaskFailed if it is kept."""
    ledger = await worktree.find_ledger()
    if not ledger:
        return None
    await apply.finish_all(worktree, ledger)
    worktree.reclaim_installs(ledger)
    if not ledger.base:
        await abandon(worktree)
        return None
    if not ledger.final and worktree.path.exists():
        try:
            await _record_end(worktree, ledger)
        except TaskFailed as error:
            raise TaskFailed(f"it is kept in {worktree.path}, since {error}") from None
    if is_kept(worktree, ledger):
        raise TaskFailed(f"it is kept in {worktree.path}, since {ledger.refusal}.")
    await checkout.discard(worktree.git, worktree.path, checkout.git_dirs(ledger.base))
    migration.remove_old_files(worktree.path)
    return await backup.existing_branch(worktree, ledger)


async def abandon(worktree: RunWorktree) -> None:
    """Undo a `create` whose worktree no task has been given."""
    git = worktree.git
    ledger = await worktree.find_ledger()
    if not ledger:
        return
    git_dirs = [(await git.repository()).git_dir, *refs.git_dirs(git)]
    await checkout.discard(git, worktree.path, git_dirs)
    if ledger.request.branch:
        await git("branch", "--delete", "--force", ledger.request.branch, check=False)
    worktree.delete_ledger()


def is_kept(worktree: RunWorktree, ledger: Ledger) -> bool:
    """Whether it outlasts its run, because it holds more than its patch does."""
    return bool(ledger.refusal) and worktree.path.exists()


async def _record_end(worktree: RunWorktree, ledger: Ledger) -> None:
    """Store its patch and its backup, and all that a fork needs to lay it out again."""
    assert ledger.base
    git = worktree.git
    scan = Scan(git, ledger.base, includes_sparse=True)
    final = await scan.take(await worktree.repository())
    await worktree.write_patch(ledger, final)
    if scan.unread:
        ledger.refusal = f"git cannot read {named(scan.unread)}"
    try:
        await backup.save(worktree, ledger, final)
    except TaskFailed as error:
        ledger.refusal = str(error).rstrip(".")
    for folder, tree in final.trees.items():
        goes_with_it = tree.git_dir.startswith(f"{worktree.path}/")
        if goes_with_it or folder not in ledger.base.trees:
            continue
        ref = "HEAD" if folder else ledger.ref
        head = await git.at(worktree.path / folder).resolve(ref) or ledger.tip
        ledger.heads[folder] = head
        await refs.pin(git, [tree, GitTree(head, tree.git_dir)], "working")
    ledger.final = final
    worktree.save(ledger)
