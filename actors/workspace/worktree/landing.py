"""Takes a worktree's work to a branch that others land on too. Each action may be repeated."""

import time

from msgspec.structs import replace

from creche.actors.workspace.git import branches, diffs, refs, snapshots
from creche.actors.workspace.worktree import checkout, merges
from creche.actors.workspace.worktree.worktrees import Ledger, Log, Update, Worktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot, named


async def update(
    worktree: Worktree, effect_id: str, branch: str, setup_s: float, log: Log
) -> tuple[Snapshot, list[str]]:
    """Gives what the work now rests on, and the files that conflict with that."""
    ledger, here = await _ledger_of(worktree), worktree.git.at(worktree.path)
    assert ledger.base
    if not (ledger.update and ledger.update.effect_id == effect_id):
        if marked := merges.still_marked(worktree.path, ledger.conflicts):
            return ledger.base, marked
        if not (tip := (await branches.read(here, branch)).tip):
            raise TaskFailed(f"There is no branch `{branch}`.")
        async with worktree.refusals(ledger, "The worktree is not brought up to date"):
            work = await worktree.work(ledger, await worktree.scan(ledger, must_be_whole=True))
            await refs.pin(here, [work], "working")
            ledger.update = Update(effect_id, ledger.origin or ledger.tip, work.id, tip)
    plan, git_dir = ledger.update, ledger.base.trees[""].git_dir
    merged, ledger.conflicts = await merges.merge(here, plan.base, plan.work, plan.tip)
    await here("update-ref", "--no-deref", "HEAD", plan.tip)
    await checkout.restore(here, merged)
    tip_tree = GitTree(str(await here.resolve(f"{plan.tip}^{{tree}}")), git_dir)
    ledger.origin = ledger.tip = plan.tip
    ledger.base, ledger.by_setup = _with_tree(ledger.base, tip_tree), {}
    try:
        await worktree.set_up(ledger, ledger.base.folder, setup_s, log)
    except TaskFailed:
        if not ledger.conflicts:  # Otherwise their markers may be the cause.
            worktree.save(ledger)
            raise
    if ledger.request.setup:
        await _note_litter(worktree, ledger, _with_tree(ledger.base, GitTree(merged, git_dir)))
    await refs.pin(here, ledger.base.trees.values(), "kept")
    worktree.save(ledger)
    return ledger.base, ledger.conflicts


async def land(worktree: Worktree, effect_id: str, name: str, message: str) -> str | None:
    """Gives the commit, or None if the branch has moved on from what the work rests on."""
    ledger, here = await _ledger_of(worktree), worktree.git.at(worktree.path)
    await branches.require_valid(here, name)
    if marked := merges.still_marked(worktree.path, ledger.conflicts):
        raise TaskFailed(f"Nothing has landed, since conflicts are left in {named(marked)}.")
    origin = ledger.origin or ledger.tip
    async with worktree.refusals(ledger, "Nothing has landed"):
        now = await worktree.scan(ledger, must_be_whole=True)
        if effect_id not in ledger.answers:
            work = await worktree.work(ledger, now)
            # A machine for CI often has nobody's name, and a night's work must not fail on that.
            is_known = (await here("var", "GIT_COMMITTER_IDENT", check=False)).ok
            author = here if is_known else here.at(worktree.path, **branches.AS_CRECHE)
            commit = await branches.new_commit(author, work.id, origin, message)
            await refs.pin(here, [GitTree(commit, work.git_dir), *now.trees.values()], "kept")
            ledger.answers[effect_id] = commit
    commit, branch = ledger.answers[effect_id], await branches.read(here, name)
    if branch.tip in ("", origin) and branch.tip != commit:
        if not await branches.move(here, branch, commit):
            return None
    elif not (await here("merge-base", "--is-ancestor", commit, branch.tip, check=False)).ok:
        return None
    await here("update-ref", "--no-deref", "HEAD", commit)
    await here("reset", "--quiet")
    assert ledger.base
    ledger.origin = ledger.tip = commit
    ledger.base = replace(now, folder=ledger.base.folder)
    worktree.save(ledger)
    await worktree.drop_backup(ledger)
    return commit


async def _ledger_of(worktree: Worktree) -> Ledger:
    if branch := (ledger := await worktree.ledger()).request.branch:
        raise TaskFailed(f"This worktree is on its own branch, `{branch}`. Use `commit`.")
    return ledger


async def _note_litter(worktree: Worktree, ledger: Ledger, merged: Snapshot) -> None:
    """What `setup` has written counts as what the work rests on, unless the work changes it too."""
    git, base = worktree.git, ledger.base
    assert base
    worked_on = {delta.path for delta in await diffs.deltas(git, base, merged)}
    written = await diffs.deltas(git, merged, await worktree.scan(ledger))
    litter = [delta for delta in written if not (delta.folder or delta.path in worked_on)]
    ledger.by_setup = {delta.path: delta.old and " ".join(delta.old) for delta in litter}
    entries = {delta.path: delta.new and " ".join(delta.new) for delta in litter}
    tree = await snapshots.edited(git.at(worktree.path), base.trees[""], entries)
    ledger.base = _with_tree(base, tree)


def _with_tree(snapshot: Snapshot, tree: GitTree) -> Snapshot:
    return replace(snapshot, trees=snapshot.trees | {"": tree}, taken_at=time.time())
