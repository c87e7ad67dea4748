"""Does a worktree's effect: one action for each method that a process can call."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from creche.actors.system.output import Log
from creche.actors.workspace.git import conventions, diffs, patches, redacted, repositories
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.records import as_stored
from creche.actors.workspace.worktree import (
    apply,
    checkout,
    committing,
    creation,
    hooks,
    landing,
    lock_files,
    removal,
)
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import MOST_PATCH_BYTES, RunWorktree
from creche.protocol.journal.changes import FileChange, GitTree, Snapshot
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.journal.events import EffectResolved
from creche.protocol.run import rules
from creche.protocol.run.pending import EffectState


async def perform(
    git: Git, effect: EffectState, request: WorktreeRequest, setup: WorktreeSetup
) -> EffectResolved:
    """Raises TaskFailed or OSError."""
    worktree = RunWorktree(git, request.worktree or effect.id)
    branch = request.branch or ""
    message = git.context.secrets.redact(request.message or "")
    allowed = request.allow_secrets
    match request.action:
        case "create":
            with _logged(setup, git, effect.id) as logged:
                folder = await creation.create(worktree, request, logged)
            return EffectResolved(effect.id, folder)
        case "patch":
            return await _patch(worktree, effect)
        case "apply":
            await apply.apply(worktree, effect.id, request.at)
        case "revert":
            await apply.revert(worktree, effect.id)
        case "commit":
            commit = await committing.commit(worktree, effect.id, message, allowed)
            return EffectResolved(effect.id, commit)
        case "restore" if request.at:
            await _restore(worktree, request.at, request.keep)
            await checkout.delete(worktree.inside, request.without)
        case "update":
            with _logged(setup, git, effect.id) as logged:
                updated = await landing.update(worktree, effect.id, request.branch, logged)
            return EffectResolved(effect.id, as_stored(updated))
        case "conventions":
            persons = git.at((await worktree.ledger()).workspace)
            messages = await conventions.recent_messages(persons)
            return EffectResolved(effect.id, [messages, await conventions.committer(persons)])
        case "hooks":
            with _logged(setup, git, effect.id) as logged:
                result = await hooks.run(worktree, request, logged)
            return EffectResolved(effect.id, as_stored(result))
        case "land":
            commit = await landing.land(
                worktree, effect.id, branch, message, at=request.at, allow_secrets=allowed
            )
            if commit:
                files = await _files_of(git, effect.id, commit)
                return EffectResolved(effect.id, commit, files=files)
        case "remove":
            removed = await removal.remove(worktree)
            return EffectResolved(effect.id, removed.backup, warnings=removed.warnings)
    return EffectResolved(effect.id, None)


@contextlib.contextmanager
def _logged(setup: WorktreeSetup, git: Git, effect_id: str) -> Iterator[WorktreeSetup]:
    with Log(git.home.log_of(effect_id), git.context.secrets) as log:
        yield dataclasses.replace(setup, log=log.write)


async def _patch(worktree: RunWorktree, effect: EffectState) -> EffectResolved:
    """Resolves to its patch, or with a warning to as much of it as a value can hold."""
    ledger = await worktree.ledger()
    changes = await worktree.write_patch(ledger, await worktree.scan(ledger))
    file = Path(changes.patch_path)
    if file.stat().st_size > MOST_PATCH_BYTES:
        warning = f"it is too long to give whole. All of it is in {file}."
        return EffectResolved(effect.id, changes.diff, warnings=(warning,))
    shown = redacted.readable(file).read_bytes().decode(errors="replace")
    return rules.resolved(effect, file.read_bytes().decode(errors="replace"), shown)


async def _restore(worktree: RunWorktree, at: Snapshot, keep: Sequence[str]) -> None:
    worktree.require_own(at)
    ledger = await worktree.ledger()
    await worktree.repository(ledger)  # It mends a lost `.git`, or fails.
    wanted = await _with_kept(worktree, ledger, at, keep) if keep else at
    for folder, tree in wanted.trees.items():
        top = str(worktree.path / folder)
        if await repositories.at(worktree.git, top):
            await checkout.restore(worktree.git.at(top), tree.id)
    if at.without_setup:  # `setup` may since have run again, and written something else.
        ledger.set_up = at
        worktree.save(ledger)


async def _with_kept(
    worktree: RunWorktree, ledger: Ledger, at: Snapshot, keep: Sequence[str]
) -> Snapshot:
    """The snapshot `at`, with these files as they are now."""
    then = at.trees[""]
    now = (await worktree.scan(ledger)).trees[""]
    edits = await diffs.entries(worktree.git.objects_of(then.git_dir), then.id, now.id)
    kept = {path: versions for path, versions in edits.items() if path in keep}
    wanted = await lock_files.with_edits(worktree.git, then, kept, ledger.origin)
    return at.with_top(wanted.id)


async def _files_of(git: Git, effect_id: str, commit: str) -> tuple[FileChange, ...]:
    """The files that a commit changes. Its patch is kept under the effect's name."""
    repository = await git.repository()
    old = Snapshot(repository.top, "", {"": GitTree(f"{commit}^", repository.git_dir)})
    new = Snapshot(repository.top, "", {"": GitTree(commit, repository.git_dir)})
    changes = await patches.write(git, old, new, git.patch_path(effect_id), limit=0)
    return msgspec.convert(as_stored(changes.files), tuple[FileChange, ...])
