"""The refs under `refs/creche/RUN/`, which keep a run's objects from `git gc`."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from creche.actors.system.git.command import nul_separated, nul_terminated
from creche.actors.workspace.git.client import Git
from creche.protocol.journal.changes import GitTree

# "kept" lasts until the run is pruned. "working" goes once it has completed.
Life = Literal["kept", "working"]


async def pin(git: Git, trees: Iterable[GitTree], life: Life) -> None:
    for tree in trees:
        if tree.git_dir not in git_dirs(git):
            git.records.mkdir(mode=0o700, parents=True, exist_ok=True)
            with _list_of(git).open("ab") as file:
                file.write(nul_terminated([tree.git_dir]))
        ref = f"refs/creche/{git.run_id}/{life}/{tree.id}"
        lock = f"{tree.git_dir}/{ref}.lock"
        async with git.lock(lock):
            # Only this run writes the ref, so a lock on it is that of a git that was killed.
            Path(lock).unlink(missing_ok=True)
            await git.objects_of(tree.git_dir)("update-ref", ref, tree.id)


async def unpin(git: Git, life: Life | None = None) -> None:
    """Delete the run's refs of one life, or all of them."""
    prefix = f"refs/creche/{git.run_id}/{life or ''}"
    for git_dir in filter(os.path.isdir, git_dirs(git)):
        there = git.objects_of(git_dir)
        deletions = (await there("for-each-ref", "--format=delete %(refname)", prefix)).stdout
        if deletions:
            await there("update-ref", "--stdin", stdin=deletions)


def git_dirs(git: Git) -> list[str]:
    """The git folders in which the run has pinned anything."""
    with contextlib.suppress(FileNotFoundError):
        return nul_separated(_list_of(git).read_bytes())
    return []


def _list_of(git: Git) -> Path:
    return git.records / "repositories"
