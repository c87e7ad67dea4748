"""Commits a worktree's work on its own branch, or on its detached HEAD."""

from creche.actors.workspace.git import commits, refs
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.journal.changes import GitTree


async def commit(worktree: RunWorktree, effect_id: str, message: str) -> str | None:
    """Gives the commit, or None if nothing has changed since the last."""
    ledger = await worktree.ledger()
    git = worktree.inside
    if effect_id not in ledger.answers:
        with worktree.kept_on_failure(ledger, "Nothing was committed"):
            now = await worktree.scan(ledger, must_be_whole=True)
            work = await worktree.work(ledger, now)
            tip = await git.resolve(ledger.ref) or ledger.tip  # An agent may have committed.
            if await git.resolve(f"{tip}^{{tree}}") != work.id:
                tip = await commits.make(git, work.id, tip, message)
            if tip == ledger.tip:
                return None
            await refs.pin(worktree.git, [GitTree(tip, work.git_dir)], "kept")
            ledger.tip = tip
            ledger.answers[effect_id] = tip
    await git("update-ref", "--no-deref", ledger.ref, ledger.answers[effect_id])
    if ledger.request.branch:  # An agent may have gone to another.
        await git("symbolic-ref", "HEAD", ledger.ref)
    await git("reset", "--quiet")
    return ledger.answers[effect_id]
