"""Takes a worktree's work to a branch that others land on too."""

import time

from msgspec.structs import replace

from creche.actors.workspace.git import branches, commits, diffs, refs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.worktree import backup, checkout, freshness, merges
from creche.actors.workspace.worktree.ledger import Ledger, UpdatePlan
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot, named


async def update(
    worktree: RunWorktree, effect_id: str, branch: str | None, setup: WorktreeSetup
) -> tuple[Snapshot, list[str]]:
    """Merge any branch in, and leave what a fresh checkout of the work would be after `setup`.

    Gives what the work now rests on, and the files that conflict.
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
    merged, ledger.conflicts = await merges.merge(git, plan.base, plan.work, plan.tip)
    if branch:
        await git("update-ref", "--no-deref", "HEAD", plan.tip)
        ledger.origin = plan.tip
        ledger.tip = plan.tip
    await checkout.restore(git, merged)
    ledger.base = _with_tree(ledger.base, str(await git.resolve(f"{plan.tip}^{{tree}}")))
    ledger.by_setup = {}

    try:
        await setup.run(worktree, ledger, ledger.base.folder)
    except TaskFailed:
        if not ledger.conflicts:  # Otherwise their markers may be the cause.
            worktree.save(ledger)
            raise
    files = _with_tree(ledger.base, merged)
    if ledger.request.setup:
        files = await _add_setup_to_base(worktree, ledger, files)
    if not ledger.conflicts:
        await freshness.note(worktree, ledger, files)
    await refs.pin(git, ledger.base.trees.values(), "kept")
    worktree.save(ledger)
    return ledger.base, ledger.conflicts


async def land(worktree: RunWorktree, effect_id: str, branch: str, message: str) -> str | None:
    """Add the work to the branch as one commit. Gives None if the branch has moved on."""
    ledger = await _ledger_of(worktree)
    assert ledger.base
    git = worktree.inside
    await branches.require_valid(git, branch)
    if marked := merges.still_marked(worktree.path, ledger.conflicts):
        raise TaskFailed(f"Nothing has landed, since conflicts are left in {named(marked)}.")

    with worktree.kept_on_failure(ledger, "Nothing has landed"):
        now = await worktree.scan(ledger, must_be_whole=True)
        if effect_id not in ledger.answers:
            work = await worktree.work(ledger, now)
            commit = await commits.make(await _with_author(git), work.id, ledger.origin, message)
            await refs.pin(git, [GitTree(commit, work.git_dir), *now.trees.values()], "kept")
            ledger.answers[effect_id] = commit
    commit = ledger.answers[effect_id]
    if not await _advance(git, branch, ledger.origin, commit):
        return None

    await git("update-ref", "--no-deref", "HEAD", commit)
    await git("reset", "--quiet")
    ledger.origin = commit
    ledger.tip = commit
    ledger.base = replace(now, folder=ledger.base.folder)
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
    tip = (await branches.read(worktree.inside, branch)).tip if branch else ledger.origin
    if not tip:
        raise TaskFailed(f"There is no branch `{branch}`.")
    with worktree.kept_on_failure(ledger, "The worktree is not brought up to date"):
        now = await worktree.scan(ledger, must_be_whole=True)
        work = await worktree.work(ledger, now)
        await refs.pin(worktree.git, [work], "working")
        ledger.after_setup = None
        ledger.update = UpdatePlan(effect_id, base=ledger.origin, work=work.id, tip=tip)
    return ledger.update


async def _add_setup_to_base(worktree: RunWorktree, ledger: Ledger, merged: Snapshot) -> Snapshot:
    """Count what `setup` has written as what the work rests on, unless the work changes it too.

    Gives the files as they are now.
    """
    assert ledger.base
    git = worktree.git
    worked_on = {delta.path for delta in await diffs.deltas(git, ledger.base, merged)}
    now = await worktree.scan(ledger)
    written = await diffs.deltas(git, merged, now)
    setup_only = [delta for delta in written if not (delta.folder or delta.path in worked_on)]
    ledger.by_setup = {delta.path: delta.entry("old") for delta in setup_only}
    entries = {delta.path: delta.entry("new") for delta in setup_only}
    tree = await edited_tree(worktree.inside, ledger.base.trees[""], entries)
    ledger.base = _with_tree(ledger.base, tree.id)
    return now


async def _with_author(git: Git) -> Git:
    """Git as the person, or else as Creche. A night's work in CI must not fail for a name."""
    is_known = (await git("var", "GIT_COMMITTER_IDENT", check=False)).ok
    return git if is_known else commits.as_creche(git)


async def _advance(git: Git, name: str, parent: str, commit: str) -> bool:
    """Move the branch from `parent` to `commit`. Gives whether it has that commit in the end."""
    branch = await branches.read(git, name)
    if branch.tip is None or (branch.tip == parent and branch.tip != commit):
        return await branches.move(git, branch, commit)
    # It may have landed just before a crash.
    return (await git("merge-base", "--is-ancestor", commit, branch.tip, check=False)).ok


def _with_tree(snapshot: Snapshot, tree_id: str) -> Snapshot:
    """The snapshot with another tree for its top repository, as of now."""
    top = GitTree(tree_id, snapshot.trees[""].git_dir)
    return replace(snapshot, trees=snapshot.trees | {"": top}, taken_at=time.time())
