"""Finds the checkout that a folder is in."""

import contextlib
import os

from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.git.client import Git, Repository


def may_be_in_git(folder: str) -> bool:
    """Whether a `.git` is at or above the folder. It saves a run outside git the cost of asking."""
    if os.path.lexists(f"{folder}/.git"):
        return True
    parent = os.path.dirname(folder)
    return parent != folder and may_be_in_git(parent)


async def find(git: Git) -> Repository:
    """The checkout that this folder is a part of. Raises GitFailed with the cause if none is."""
    repository = await git.repository()
    if repository.folder:
        path = f"./{repository.folder.removesuffix('/')}"
        ignored = await git.at(repository.top)("check-ignore", "-q", "--", path, check=False)
        if ignored.ok:
            raise GitFailed(f"The repository at {repository.top} ignores {repository.folder}.")
    return repository


async def at(git: Git, top: str) -> Repository | None:
    """The checkout whose top is exactly there."""
    if not os.path.lexists(f"{top}/.git"):
        return None
    with contextlib.suppress(GitFailed):
        found = await git.at(top).repository()
        if found.top == top:
            return found
    return None


async def is_sparse(git: Git) -> bool:
    return await git.is_set("core.sparseCheckout")
