"""Takes a worktree's work to a branch that others land on too."""

import time
from collections.abc import Sequence

from msgspec.structs import replace

from creche.actors.workspace.git import branches, commits, private, undoing
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree import (
    backup,
    checkout,
    freshness,
    locking,
    merges,
    salvage,
    submodules,
)
from creche.actors.workspace.worktree.ledger import Ledger, UpdatePlan
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot, named


async def update(
    worktree: RunWorktree, effect_id: str, branch: str | None, setup: WorktreeSetup
) -> tuple[Snapshot, list[str]]:
    """Merge any branch in, and leave what a fresh checkout of the work would be after `setup`.

    Its lock files are brought up to date too. Gives what the work now rests on, and the files that
    conflict.
    """
    ledger = await _ledger_of(worktree) if branch else await worktree.ledger()
    assert ledger.base
    plan = ledger.update
    if not (plan and plan.effect_id == effect_id):
        if marked := merges.still_marked(worktree.path, ledger.conflicts):
            return ledger.base, marked
        if not branch and await freshness.is_fresh(worktree, ledger):
            return ledger.base, []
        plan = await _plan_update(worktree, ledger, effect_id, branch)

    git = worktree.inside
    repository = await worktree.repository(ledger)
    private.reset_config(worktree.path)
    await locking.note_first_setup(git, ledger)
    work = await locking.set_aside(git, ledger, plan, repository.git_dir)
    merged, ledger.conflicts = await merges.merge(git, plan.base, work, plan.tip)
    await git.keep(repository)
    if branch:
        await _move_to(git, branch, plan.tip)
        ledger.origin = plan.tip
        ledger.tip = plan.tip
    locked = await locking.Locking.of(worktree, ledger, GitTree(merged, repository.git_dir))
    await checkout.restore(git, locked.work.id)
    ledger.base = await submodules.follow(git, ledger.base, plan.base, plan.tip)
    ledger.base = _before_setup(ledger.base, str(await git.resolve(f"{plan.tip}^{{tree}}")))
    ledger.set_up = _before_setup(ledger.base, locked.work.id)

    failure = await locked.run(setup, ledger.base.folder)
    ledger.set_up = _before_setup(ledger.base, locked.work.id)
    if ledger.request.setup:
        await _note_what_setup_wrote(worktree, ledger)
    if not (failure or ledger.conflicts):
        ledger.conflicts = await locked.take_lost()
        await freshness.note(worktree, ledger, ledger.set_up)
    worktree.save(ledger)
    if failure and not ledger.conflicts:  # Otherwise their markers may be the cause.
        raise failure
    return ledger.base, ledger.conflicts


async def land(
    worktree: RunWorktree,
    effect_id: str,
    branch: str,
    message: str,
    *,
    at: Snapshot | None,
    allow_secrets: Sequence[str],
) -> str | None:
    """Add the work to the branch as one commit. Gives None if the branch has moved on.

    With `at`, the commit has exactly the files of that checkpoint.
    """
    ledger = await _ledger_of(worktree)
    assert ledger.base
    outside = worktree.outside(ledger)
    await branches.require_valid(outside, branch)
    worktree.require_own(at)
    is_begun = effect_id in ledger.answers
    if at and at.origin != ledger.origin and not is_begun:
        raise TaskFailed("`at` must be a checkpoint of the worktree's files since its last update.")
    if marked := merges.still_marked(worktree.path, ledger.conflicts):
        raise TaskFailed(f"Nothing has landed, since conflicts are left in {named(marked)}.")

    with worktree.kept_on_failure(ledger, "Nothing has landed"):
        now = await worktree.scan(ledger, must_be_whole=True)
        landing = at or now
        if not is_begun:
            work = await worktree.work(ledger, landing)
            author = await commits.with_author(outside)
            ledger.answers[effect_id] = await commits.make(author, work.id, ledger.origin, message)
    commit = ledger.answers[effect_id]
    if not await _advance(outside, branch, ledger.origin, commit, allow_secrets):
        return None

    await _move_to(worktree.inside, branch, commit)
    await worktree.inside("reset", "--quiet")
    ledger.origin = commit
    ledger.tip = commit
    ledger.base = replace(landing, folder=ledger.base.folder)
    worktree.save(ledger)
    await backup.drop(worktree, ledger)
    return commit


async def _ledger_of(worktree: RunWorktree) -> Ledger:
    ledger = await worktree.ledger()
    if branch := ledger.request.branch:
        raise TaskFailed(f"This worktree is on its own branch, `{branch}`. Use `commit`.")
    return ledger


async def _plan_update(
    worktree: RunWorktree, ledger: Ledger, effect_id: str, branch: str | None
) -> UpdatePlan:
    """Store the work and the branch's tip, before any file changes."""
    outside = worktree.outside(ledger)
    tip = (await branches.read(outside, branch)).tip if branch else ledger.origin
    if not tip:
        raise TaskFailed(f"There is no branch `{branch}`.")
    with worktree.kept_on_failure(ledger, "The worktree is not brought up to date"):
        now = await worktree.scan(ledger, must_be_whole=True)
        work = await worktree.work(ledger, now)
        await outside.store_of(work.git_dir).keep()  # The person may have added to the branch.
        await salvage.save(worktree, ledger)
        ledger.after_setup = None
        ledger.update = UpdatePlan(effect_id, base=ledger.origin, work=work.id, tip=tip)
    return ledger.update


async def _note_what_setup_wrote(worktree: RunWorktree, ledger: Ledger) -> None:
    """It is no part of the work, but of what the work rests on."""
    assert ledger.base and ledger.set_up
    origin = ledger.base.trees[""].id
    merged = ledger.set_up.trees[""].id
    ledger.set_up = replace(await worktree.scan(ledger), without_setup=merged)
    without_work = await undoing.undo(
        worktree.inside, origin, merged, ledger.set_up.trees[""], goes_whole=lambda _: True
    )
    ledger.base = replace(ledger.base.with_top(without_work.id), taken_at=time.time())


async def _move_to(git: Git, branch: str, commit: str) -> None:
    """Detach a worktree's HEAD at a commit, and put its own copy of the branch there too."""
    await git("update-ref", "--no-deref", "HEAD", commit)
    await git("update-ref", f"refs/heads/{branch}", commit, check=False)


async def _advance(
    git: Git, name: str, parent: str, commit: str, allow_secrets: Sequence[str]
) -> bool:
    """Move the branch from `parent` to `commit`. Gives whether it has that commit in the end."""
    branch = await branches.read(git, name)
    if branch.tip is None or (branch.tip == parent and branch.tip != commit):
        return await branches.move(git, branch, commit, allow_secrets)
    # It may have landed just before a crash.
    return (await git("merge-base", "--is-ancestor", commit, branch.tip, check=False)).ok


def _before_setup(snapshot: Snapshot, tree_id: str) -> Snapshot:
    """The snapshot as of now, with another top tree, to which `setup` has added nothing yet."""
    return replace(snapshot.with_top(tree_id), without_setup=tree_id, taken_at=time.time())
