"""Finds the person's checkout behind a worktree, since an agent's settings are tied to that."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from creche.hosts.agents.base.dispatch.files import contents


class GitFolders(NamedTuple):
    """A checkout, and where git keeps its data."""

    top: Path
    own_folder: Path
    repository: Path  # The folder that its linked worktrees share.

    def stands_for(self, other: "GitFolders") -> bool:
        """Whether it has the other's repository, or borrows its objects, as our worktrees do."""
        lenders = _text_of(self.repository / "objects/info/alternates").splitlines()
        repositories = [self.repository, *(_real(Path(lender).parent) for lender in lenders)]
        return other.repository in repositories


def checkouts_around(folder: Path) -> Iterator[GitFolders]:
    """Each checkout that holds `folder`, from the nearest."""
    for top in (folder, *folder.parents):
        if os.path.exists(top / ".git"):
            own = top / (_text_of(top / ".git").removeprefix("gitdir: ") or ".git")
            yield GitFolders(top, own, _real(own / _text_of(own / "commondir")))


def original_of(cwd: Path, workspace: Path) -> Path:
    """The folder that `cwd` stands for, if it is in a worktree of the workspace, or else `cwd`."""
    if theirs := next(checkouts_around(workspace), None):
        for checkout in checkouts_around(cwd):
            if checkout.stands_for(theirs):
                return theirs.top / cwd.relative_to(checkout.top)
    return cwd


def main_checkout(folder: Path) -> Path:
    """The top of the main checkout of the repository around `folder`, or else `folder`."""
    nearest = next(checkouts_around(folder), None)
    if nearest is None:
        return folder
    return nearest.repository.parent if nearest.repository.name == ".git" else nearest.top


def _text_of(file: Path) -> str:
    return os.fsdecode(contents(file).replace(b"\0", b"")).strip()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
