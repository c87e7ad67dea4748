"""Lays a worktree out on disk, and takes it away again."""

import contextlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import own_folder, remove
from creche.actors.workspace.git import private, repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.worktree.ledger import Ledger
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree

SHARED = "refs/creche/shared"  # Where a worktree last saw or put its `branch` in the person's.
_ON_ALL_CORES = ("-c", "checkout.workers=0")


async def add(
    git: Git, path: Path, ledger: Ledger, trees: Mapping[str, GitTree], heads: Mapping[str, str]
) -> None:
    """Check out each repository's tree in its folder, with HEAD at its head."""
    for folder in sorted(heads):
        await make_repository(
            git, path, ledger, folder, GitTree(heads[folder], trees[folder].git_dir)
        )
        await git.at(path / folder)(*_ON_ALL_CORES, "read-tree", "--reset", "-u", trees[folder].id)


async def make_repository(git: Git, path: Path, ledger: Ledger, folder: str, head: GitTree) -> None:
    """Give a folder of the worktree a private repository, in place of any that it has."""
    source = await repositories.at(git, f"{ledger.workspace}/{folder}".removesuffix("/"))
    if not (source and source.git_dir == head.git_dir):  # A submodule may be checked out no more.
        source = Repository(head.git_dir, head.git_dir, head.git_dir, head.git_dir, folder="")
    top = path / folder
    await git.store_of(head.git_dir).keep()
    await remove(top / ".git")
    if ledger.request.branch and not folder:
        refs = {ledger.ref: head.id, SHARED: head.id}
        await private.make(git, source, top, head=ledger.ref, refs=refs, may_push=True)
    else:
        await private.make(git, source, top, head=head.id)


async def restore(git: Git, tree: str) -> None:
    """Make all that is not ignored as in `tree` again, as work that is not yet staged."""
    await git("read-tree", "--reset", "-u", tree)
    await git("clean", "--quiet", "--force", "-d")
    list_ignored = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    added_by_force = (await git(*list_ignored)).items
    await git("reset", "--quiet")
    present = [path for path in added_by_force if os.path.lexists(f"{git.context.cwd}/{path}")]
    if present:
        await git("update-index", "-z", "--add", "--stdin", stdin=nul_terminated(present))


async def delete(git: Git, paths: Sequence[str]) -> None:
    """Delete files and folders, tracked or not. Git goes to no path outside the checkout."""
    if paths:
        literal = [f":(literal){path}" for path in paths]
        await git("rm", "-r", "--quiet", "--force", "--ignore-unmatch", "--", *literal)
        await git("clean", "--quiet", "-fdx", "--", *literal)


async def repository(git: Git, path: Path, ledger: Ledger) -> Repository:
    """The worktree's checkout. If a task has deleted or replaced its `.git`, that is made again."""
    if not is_real_folder(path):
        raise TaskFailed(f"{path} is no longer a worktree")
    async with git.lock(str(path)):
        found = await repositories.at(git, str(path))
        if found and found.is_private:
            return found
        git_dir = (await git.at(ledger.workspace).repository()).git_dir
        await make_repository(git, path, ledger, "", GitTree(ledger.tip, git_dir))
        await git.at(path)("reset", "--quiet")
        return await git.at(path).repository()


def is_real_folder(path: Path) -> bool:
    """Whether it is a folder with no link on the way, which might lead to the person's `.git`."""
    return path.is_dir() and path.resolve() == path


async def discard(path: Path) -> None:
    """Remove a worktree in any state. It is never half there."""
    trash = path.with_suffix(".trash")
    await remove(trash)
    with contextlib.suppress(FileNotFoundError):
        path.rename(trash)
    await remove(own_folder(path))
    await remove(trash)
