"""Commits a worktree's work, and keeps its `branch` in the person's repository up to date."""

from collections.abc import Sequence

from creche.actors.workspace.git import branches, commits, sending
from creche.actors.workspace.worktree.checkout import SHARED
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed


async def commit(
    worktree: RunWorktree, effect_id: str, message: str, allow_secrets: Sequence[str]
) -> str | None:
    """Gives the commit, or None if nothing has changed since the last."""
    ledger = await worktree.ledger()
    inside = worktree.inside
    outside = worktree.outside(ledger)
    with worktree.kept_on_failure(ledger, "Nothing was committed"):
        now = await worktree.scan(ledger, must_be_whole=True)
        if effect_id not in ledger.answers:
            work = await worktree.work(ledger, now)
            tip = await inside.resolve(ledger.ref) or ledger.tip  # An agent may have committed.
            if await outside.resolve(f"{tip}^{{tree}}") != work.id:
                tip = await commits.make(outside, work.id, tip, message)
            if tip == ledger.tip:
                return None
            ledger.answers[effect_id] = tip
            worktree.save(ledger)
        commit = ledger.answers[effect_id]
        if ledger.request.branch:
            await _share(worktree, ledger, commit, allow_secrets)
        else:
            async with sending.sent(outside, commit, allow_secrets):
                pass  # With no branch, it lasts for as long as git keeps any such commit.
        ledger.tip = commit
    await inside("update-ref", "--no-deref", ledger.ref, commit)
    if ledger.request.branch:  # An agent may have gone to another.
        await inside("symbolic-ref", "HEAD", ledger.ref)
    await inside("reset", "--quiet")
    return commit


async def share_branch(worktree: RunWorktree, ledger: Ledger) -> None:
    """Give the person's repository the commits that a task has made on the worktree's branch."""
    if not ledger.request.branch:
        return
    repository = await worktree.repository(ledger)
    if tip := await worktree.inside.resolve(ledger.ref):
        await worktree.git.keep(repository)
        await _share(worktree, ledger, tip)


async def _share(
    worktree: RunWorktree, ledger: Ledger, commit: str, allow_secrets: Sequence[str] = ()
) -> None:
    name = ledger.request.branch
    assert name
    outside = worktree.outside(ledger)
    async with outside.lock(f"{worktree.path} {name}"):
        shared = await worktree.inside.resolve(SHARED)
        if commit == shared:
            return
        branch = await branches.read(outside, name)
        if branch.tip != commit:
            is_as_left = branch.tip in (shared, None)
            if not (is_as_left and await branches.move(outside, branch, commit, allow_secrets)):
                raise TaskFailed(f"somebody else has moved the branch `{name}`")
        await worktree.inside("update-ref", SHARED, commit)
