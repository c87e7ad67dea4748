"""Moves a worktree's submodules along with a merge, which git does not do by itself."""

from msgspec.structs import replace

from creche.actors.workspace.git import commits
from creche.actors.workspace.git.client import Git
from creche.protocol.journal.changes import Snapshot


async def follow(git: Git, base: Snapshot, old: str, new: str) -> Snapshot:
    """Check out each submodule that differs between two commits. Gives `base` with their files.

    `git` is in the worktree. A submodule that stayed behind would land as a step back.
    """
    if old == new or len(base.trees) == 1:
        return base
    repository = await git.repository()
    before = await commits.snapshot_of(git, repository, old)
    after = await commits.snapshot_of(git, repository, new)
    trees = dict(base.trees)
    for folder, commit in after.trees.items():
        if folder and commit != before.trees.get(folder):
            there = git.at(f"{repository.top}/{folder}")
            await there("checkout", "--quiet", "--force", "--detach", commit.id)
            trees[folder] = commit
    return replace(base, trees=trees)
