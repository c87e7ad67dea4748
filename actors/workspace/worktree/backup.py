"""A worktree's `backup` branch, which holds its unfinished work as one commit.

Nobody has judged that work, so its junk is left out and its secrets are hidden.
"""

from creche.actors.system.own_failures import raising_own_failures
from creche.actors.workspace.git import branches, cleaning, commits, diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.worktree.ledger import Ledger, worktree_around
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot


async def save(worktree: RunWorktree, ledger: Ledger, now: Snapshot) -> None:
    """Put the work that has not landed on the branch, if the worktree was given one."""
    name = ledger.request.backup
    if not name:
        return
    git = commits.as_creche(worktree.outside(ledger))
    work = await worktree.work(ledger, now)
    branch = await branches.read(git, name)
    if await git.resolve(f"{branch.tip or ledger.origin}^{{tree}}") == work.id:
        return
    parent = await commits.last_committed(git, ledger.origin)
    start = parent or await git.empty_tree()
    if parent != ledger.origin:
        work = await _moved(git, work, ledger.origin, onto=start)
    tree = (await cleaning.cleaned(git, work, start)).id
    if await git.resolve(f"{branch.tip or start}^{{tree}}") == tree:
        return
    if branch.tip and not branch.is_by_creche:
        raise TaskFailed(f"somebody has committed to the branch `{name}`")
    message = f"Keep the unfinished work of run {git.run_id}"
    await branches.move(git, branch, await commits.make_own(git, tree, parent, message))


async def _moved(git: Git, work: GitTree, origin: str, onto: str) -> GitTree:
    """The files that the work changes, without the uncommitted ones that it only rests on."""
    changed = await diffs.entries(git, origin, work.id)
    entries = {path: new.entry if new else None for path, (_, new) in changed.items()}
    return await edited_tree(git, GitTree(onto, work.git_dir), entries)


async def save_around(git: Git, folder: str, now: Snapshot | None = None) -> tuple[str, ...]:
    """Back up the worktree that a folder may be in. Gives a warning if that fails.

    `now` saves a scan, if it is a fresh snapshot of that worktree.
    """
    found = worktree_around(git.home, folder)
    if not (found and found.ledger.request.backup):
        return ()
    worktree = RunWorktree(git, found.id)
    try:
        with raising_own_failures():
            ledger = await worktree.ledger()
            if not (now and now.top == str(worktree.path)):
                now = await worktree.scan(ledger)
            await save(worktree, ledger, now)
    except (TaskFailed, OSError) as error:
        return (f"the worktree is not backed up: {str(error).rstrip('.')}.",)
    return ()


async def existing_branch(worktree: RunWorktree, ledger: Ledger) -> str | None:
    name = ledger.request.backup
    return name if name and await worktree.git.resolve(f"refs/heads/{name}") else None


async def drop(worktree: RunWorktree, ledger: Ledger) -> None:
    """Delete the branch, unless somebody has committed to it or has it checked out."""
    if name := ledger.request.backup:
        branch = await branches.read(worktree.git, name)
        if branch.is_by_creche and not branch.checkout:
            await branches.move(worktree.git, branch, None)
