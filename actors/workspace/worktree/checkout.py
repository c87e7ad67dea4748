"""Lays a worktree out on disk, and takes it away again. Only this file knows `git worktree`."""

import contextlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import remove
from creche.actors.workspace.git import repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree, Snapshot

_ON_ALL_CORES = ("-c", "checkout.workers=0")


async def add(
    git: Git, path: Path, trees: Mapping[str, GitTree], heads: Mapping[str, str], workspace: str
) -> None:
    """Check out each repository's tree in its folder, with HEAD detached at its head."""
    for folder in sorted(heads):
        tree = trees[folder]
        there = path / folder
        # A new worktree takes its sparse patterns from the checkout that git is run in.
        source = git.at(f"{workspace}/{folder}")
        if not os.path.lexists(f"{workspace}/{folder}.git"):
            source = git.objects_of(tree.git_dir)
        async with git.lock(tree.git_dir):  # Git trips over a worktree that is half made.
            options = ("--quiet", "--force", "--detach", "--no-checkout")
            await source("worktree", "add", *options, str(there), heads[folder])
        keys = f"{tree.git_dir}/git-crypt"
        if os.path.isdir(keys):  # git-crypt looks for them only in a worktree's own folder.
            own_dir = (await git.at(there).repository()).own_dir
            os.symlink(keys, f"{own_dir}/git-crypt")
        await git.at(there)(*_ON_ALL_CORES, "read-tree", "--reset", "-u", tree.id)


async def restore(git: Git, tree: str) -> None:
    """Make all that is not ignored as in `tree` again, as work that is not yet staged."""
    await git("read-tree", "--reset", "-u", tree)
    await git("clean", "--quiet", "--force", "-d")
    list_ignored = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    added_by_force = (await git(*list_ignored)).items
    await git("reset", "--quiet")
    present = (path for path in added_by_force if os.path.lexists(f"{git.context.cwd}/{path}"))
    await git("update-index", "-z", "--add", "--stdin", stdin=nul_terminated(present))


async def repository(git: Git, path: Path) -> Repository:
    """The worktree's checkout. If its link to git was deleted, that is made again."""
    if path.is_dir() and not os.path.lexists(path / ".git"):
        await git("worktree", "repair", check=False)
    if found := await repositories.at(git, str(path)):
        return found
    raise TaskFailed(f"{path} is no longer a worktree")


def git_dirs(snapshot: Snapshot) -> list[str]:
    """The repositories that know of the worktree which this is a snapshot of."""
    return [tree.git_dir for tree in snapshot.trees.values()]


async def discard(git: Git, path: Path, known_in: Iterable[str]) -> None:
    """Remove a worktree in any state, and from these git folders. It is never half there."""
    trash = path.with_suffix(".trash")
    await remove(trash)
    with contextlib.suppress(FileNotFoundError):
        path.rename(trash)
    for git_dir in known_in:
        async with git.lock(git_dir):
            # Not `git worktree remove`, which fails on one that a crash left half made.
            for entry in Path(git_dir, "worktrees").glob("*"):
                if _is_entry_of(entry, path):
                    await remove(entry)
            with contextlib.suppress(OSError):
                Path(git_dir, "worktrees").rmdir()
    await remove(trash)


def _is_entry_of(entry: Path, worktree: Path) -> bool:
    """Whether a folder under git's `worktrees/` is for this worktree, or a submodule in it."""
    if entry.name == worktree.name:
        return True
    with contextlib.suppress(OSError):
        link = os.path.normpath(entry / os.fsdecode((entry / "gitdir").read_bytes()).strip())
        return f"{link}/".startswith(f"{worktree}/")
    return False
