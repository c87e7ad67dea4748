"""Makes a worktree: a new one, or again as a finished run left it."""

from pathlib import Path

from msgspec.structs import replace

from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.git import branches, cleaning, commits, repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.worktree import checkout, freshness, locking, removal
from creche.actors.workspace.worktree.ledger import Ledger, choose_path
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import WorktreeRequest

Heads = dict[str, str]  # By folder: the commit that each repository of a worktree is at.


async def create(worktree: RunWorktree, request: WorktreeRequest, setup: WorktreeSetup) -> str:
    """Make it, and give the folder in it that stands for the workspace."""
    await removal.abandon(worktree)  # What a crash has left.
    choose_path(worktree.git.home, worktree.id)
    try:
        return await _create(worktree, request, setup)
    except TaskFailed:
        await removal.abandon(worktree)
        raise


async def revive(worktree: RunWorktree, ledger: Ledger, patch: Path, setup: WorktreeSetup) -> None:
    """Take it up from the run that this one is a fork of. `ledger` and `patch` are that run's."""
    git = worktree.git
    final = ledger.final
    assert ledger.base and final
    if not removal.is_kept(worktree, ledger):
        await checkout.discard(worktree.path)
        await _lay_out(worktree, ledger, final, ledger.heads)
        await setup.run(worktree, ledger, ledger.base.folder)
        for folder in ledger.heads:
            await checkout.restore(git.at(worktree.path / folder), final.trees[folder].id)
        # A repository that was made in the worktree went with it, so only the patch has that.
        if made_inside := final.trees.keys() - ledger.heads.keys():
            only_those = [f"--include={folder}*" for folder in made_inside]
            await worktree.inside("apply", "--whitespace=nowarn", *only_those, str(patch))
    worktree.save(replace(ledger, after_setup=None, refusal=None, final=None, heads={}))


async def _create(worktree: RunWorktree, request: WorktreeRequest, setup: WorktreeSetup) -> str:
    git = worktree.git
    repository = await _require_repository(git)
    start, heads = await _starting_point(git, repository, request)
    for branch in (request.branch, request.backup):
        if branch:
            await branches.require_new(git, branch)
    ledger = Ledger(request, repository.top, tip=heads[""], origin=heads[""], is_private=True)
    worktree.save(ledger)

    await _lay_out(worktree, ledger, start, heads)
    await locking.try_out(worktree, ledger, start.folder, setup)
    await setup.run(worktree, ledger, start.folder)
    before_setup = await git.of(repository).resolve(f"{heads['']}^{{tree}}")
    ledger.base = replace(
        await worktree.scan(ledger), folder=start.folder, without_setup=before_setup
    )
    ledger.set_up = ledger.base
    await freshness.note(worktree, ledger, ledger.base)
    worktree.save(ledger)
    return str(worktree.path / start.folder)


async def _require_repository(git: Git) -> Repository:
    try:
        return await repositories.find(git)
    except GitFailed as error:
        if "not a git repository" in str(error):
            raise TaskFailed("A worktree needs a git repository.") from None
        raise TaskFailed(f"No worktree can be made. {error}") from None


async def _starting_point(
    git: Git, repository: Repository, request: WorktreeRequest
) -> tuple[Snapshot, Heads]:
    """A commit's files if it has a base or a branch, and else the workspace's as they are."""
    if not (request.base or request.branch):
        start = await Scan(git, includes_sparse=True, is_kept=True).take(repository)
        return start, {folder: await _commit_holding(git, start, folder) for folder in start.trees}
    start = await commits.snapshot_of(git, repository, request.base or "HEAD")
    heads = {folder: tree.id for folder, tree in start.trees.items()}
    if not await git.of(repository).resolve(f"{heads['']}^{{commit}}"):
        raise TaskFailed("The repository has no commit to start from. Make one first.")
    return start, heads


async def _commit_holding(git: Git, snapshot: Snapshot, folder: str) -> str:
    """HEAD, or a commit on top of it that holds the uncommitted work.

    It lacks the person's untracked `.env` files, which thus count as written by `setup`.
    """
    there = git.at(f"{snapshot.top}/{folder}").storing(snapshot.trees[folder].git_dir)
    tree = snapshot.trees[folder]
    head = await there.resolve("HEAD")
    committed = await there.resolve("HEAD^{tree}") or await there.empty_tree()
    if tree.id != committed:
        tree = await cleaning.without_env_files(there, tree, committed)
    if head and tree.id == committed:
        return head
    return await commits.make_uncommitted(there, tree.id, head)


async def _lay_out(worktree: RunWorktree, ledger: Ledger, start: Snapshot, heads: Heads) -> None:
    git = worktree.git
    if name := ledger.request.branch:
        outside = git.at(ledger.workspace).storing(start.trees[""].git_dir)
        branch = await branches.read(outside, name)
        is_at_head = branch.tip == heads[""]
        if branch.tip is None:
            is_at_head = await branches.move(outside, branch, heads[""])
        if not is_at_head:
            raise TaskFailed(f"The branch `{name}` has moved since.")
    worktree.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    await checkout.add(git, worktree.path, ledger, start.trees, heads)
