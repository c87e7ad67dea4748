"""The effects of `ctx.checkpoint`, and of asking a checkpoint for its changes."""

import os

from msgspec.structs import replace

from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.git import commits, handover, patches, redacted, repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.records import as_stored
from creche.actors.workspace.worktree import backup
from creche.actors.workspace.worktree.ledger import Ledger, worktree_around
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.values import encode
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import ChangesRequest, CheckpointRequest
from creche.protocol.journal.events import EffectResolved
from creche.protocol.run.pending import EffectState


async def take(git: Git, effect: EffectState, request: CheckpointRequest) -> EffectResolved:
    """Resolves to a snapshot, or to None outside git."""
    folder = os.path.join(git.context.cwd, request.cwd or "")
    if not os.path.isdir(folder):
        raise TaskFailed(f"There is no folder {folder}.")
    worktree = await _ready_worktree(git, folder)
    try:
        repository = await repositories.find(git.at(folder))
    except GitFailed:
        return EffectResolved(effect.id, None)
    if request.at:  # The person's repository has a commit's objects.
        snapshot = await commits.snapshot_of(git, repository, request.at)
        return EffectResolved(effect.id, as_stored(snapshot))
    # A worktree's checkpoint may be applied, and must not delete what was never checked out.
    is_sparse = worktree is not None and await repositories.is_sparse(git)
    scan = Scan(git, includes_sparse=is_sparse, is_kept=True)
    snapshot = replace(await _take(scan, repository, worktree), stores=str(git.stores))
    warnings = scan.warnings + await backup.save_around(git, folder, snapshot)
    return EffectResolved(effect.id, as_stored(snapshot), warnings=warnings)


async def changes(git: Git, effect: EffectState, request: ChangesRequest) -> EffectResolved:
    """Resolves to the changes since a checkpoint, with secrets hidden in their diff."""
    since = request.since
    await handover.require(git, since, request.to)
    scan = Scan(git, since, since.includes_sparse)
    now = request.to
    if not now:
        worktree = await _ready_worktree(git, since.top)
        now = await _take(scan, await git.at(since.top).repository(), worktree)
    patch = git.patch_path(effect.id)
    found = await patches.write(
        git, since, now, patch, limit=request.limit, relative=request.relative
    )
    if len(encode(found)) > MAX_VALUE_BYTES // 2:
        raise TaskFailed(
            f"{len(found.files):,} files have changed, which is too many to list. If they are "
            f"installed or built, have git ignore them. The whole patch is {patch}."
        )
    warnings = scan.warnings
    if redacted.readable(patch) != patch:
        warnings += (found.diff.partition("\n")[0],)  # It says what is hidden.
    return EffectResolved(effect.id, as_stored(found), warnings=warnings)


async def _ready_worktree(git: Git, folder: str) -> tuple[RunWorktree, Ledger] | None:
    """The worktree that a folder is in, if any, with its `.git` mended."""
    found = worktree_around(git.home, folder)
    if not found:
        return None
    worktree = RunWorktree(git, found.id)
    ledger = await worktree.find_ledger()
    if ledger:  # Otherwise it is another run's.
        await worktree.repository(ledger)
    return worktree, ledger or found.ledger


async def _take(
    scan: Scan, repository: Repository, around: tuple[RunWorktree, Ledger] | None
) -> Snapshot:
    snapshot = await scan.take(repository)
    if not (around and repository.is_private and repository.top == str(around[0].path)):
        return snapshot
    worktree, ledger = around
    return await worktree.told_from_setup(ledger, snapshot)
