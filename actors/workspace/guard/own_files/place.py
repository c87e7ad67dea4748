"""`Place`: the checkout that one trial of a check is meant to test."""

import filecmp
import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


class Place(NamedTuple):
    """The person's checkout, a worktree, or a throwaway copy of either."""

    top: Path
    originals: list[Path]  # What it is a copy of. The last is the person's checkout.
    cwd: Path  # The command's.
    files: list[str]  # From the top: all that git does not ignore.
    is_throwaway: bool

    def name_in_original(self, path: Path) -> str | None:
        """A path's name from the top, if it lies in one of the originals."""
        if path.is_relative_to(self.top):
            return None
        holders = (original for original in self.originals if path.is_relative_to(original))
        return next((os.path.relpath(path, holder) for holder in holders), None)

    def files_in(self, folder: str) -> list[str]:
        start = "" if folder == "." else f"{folder}/"
        return [name for name in self.files if name.startswith(start)]

    def first_unlike(self, other: Path, folder: str, names: Iterable[str]) -> str | None:
        """The first of the files `names` that differs in `other`, which stands for `folder`."""
        unlike = (n for n in names if not is_same(self.top / n, other / os.path.relpath(n, folder)))
        return next(unlike, None)


def is_same(one: Path, other: Path) -> bool:
    if one.is_file() and other.is_file():
        return filecmp.cmp(one, other, shallow=False)
    return one.is_file() == other.is_file()
