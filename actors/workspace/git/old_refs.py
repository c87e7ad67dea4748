"""Deletes the refs under `refs/creche/RUN/`, with which releases up to 0.3 kept a run's objects."""

import contextlib
import os

from creche.actors.system.git.command import nul_separated
from creche.actors.workspace.git.client import Git


async def delete(git: Git, folder: str = "") -> None:
    """Delete the run's refs in one folder, or all of them."""
    prefix = f"refs/creche/{git.run_id}/{folder}"
    for git_dir in git_dirs(git):
        there = git.objects_of(git_dir)
        deletions = (await there("for-each-ref", "--format=delete %(refname)", prefix)).stdout
        if deletions:
            await there("update-ref", "--stdin", stdin=deletions)


def git_dirs(git: Git) -> list[str]:
    """The git folders in which such a release has made refs or worktrees for the run."""
    with contextlib.suppress(FileNotFoundError):
        listed = nul_separated((git.records / "repositories").read_bytes())
        return list(filter(os.path.isdir, listed))
    return []
