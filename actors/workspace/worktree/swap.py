"""Replaces many files, all or none, across a `kill -9` at any moment.

A swap is a folder. `plan` lists the paths, and `old/N` and `new/N` hold the two versions of the
Nth, where it has them. `side` names the version that is in place. While `moving` exists it names
the one that is on its way, and `finish` must be called: it may be, any number of times.

This file is also run as a program, which outlives its supervisor by the moment that it needs. So
it imports nothing of Creche's.
"""

import contextlib
import fcntl
import json
import os
import signal
import stat
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_DRAFT = ".creche-draft"


class Version(NamedTuple):
    """A file's permissions and bytes, or a link's target."""

    mode: int | None  # None for a link.
    content: bytes


def read(path: str | Path) -> Version | None:
    """The file or link at a path, or None for anything else."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        mode = os.lstat(path).st_mode
        if stat.S_ISLNK(mode):
            return Version(None, os.fsencode(os.readlink(path)))
        if stat.S_ISREG(mode):
            with open(path, "rb") as file:
                return Version(stat.S_IMODE(mode), file.read())
    return None


def write(path: str | Path, version: Version) -> None:
    if version.mode is None:
        os.symlink(version.content, path)
        return
    with open(path, "xb") as file:
        file.write(version.content)
        os.fchmod(file.fileno(), version.mode)


class Swap:
    """One swap's folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def plan(self, top: str, paths: list[str]) -> None:
        """List the paths, once their versions are written."""
        (self.folder / "plan").write_text(json.dumps([top, paths]))

    @property
    def side(self) -> str:
        return "new" if _text(self.folder / "side") == "new" else "old"

    @property
    def is_moving(self) -> bool:
        return (self.folder / "moving").exists()

    @property
    def problem(self) -> str:
        """Why the last move was undone."""
        return _text(self.folder / "problem")

    def changed_by_others(self) -> list[str]:
        """The files that are neither version, since somebody has changed them."""
        top, _ = self._plan()
        return [
            os.path.relpath(path, top)
            for number, path in self._files()
            if _in_place(path) not in (self._version("old", number), self._version("new", number))
        ]

    def begin(self, side: str) -> None:
        (self.folder / "intent").write_text(side)
        (self.folder / "intent").replace(self.folder / "moving")

    def finish(self) -> None:
        """Complete the move, or else undo it. Raises OSError if it can do neither."""
        with (self.folder / "plan").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)  # The program of a dead supervisor may be at work.
            if not (side := _text(self.folder / "moving")):
                return
            try:
                if changed := self.changed_by_others():
                    raise FileExistsError(0, "somebody else has changed it", ", ".join(changed))
                self._move(side)
            except OSError as error:
                self._move(self.side)
                problem = f"{error.filename2 or error.filename}: {error.strerror}"
                (self.folder / "problem").write_bytes(os.fsencode(problem))
                (self.folder / "moving").unlink()
            else:
                (self.folder / "moving").replace(self.folder / "side")

    def _move(self, side: str) -> None:
        """Put one side in place. It replaces only the other version, and so nobody's work."""
        top, _ = self._plan()
        other = "old" if side == "new" else "new"
        files = list(self._files())
        for number, path in files:  # Removals first, since a folder may give way to a file.
            draft = f"{os.path.dirname(path)}/{_DRAFT}"
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                if os.path.lexists(draft):
                    os.unlink(draft)
            if not os.path.lexists(self.folder / side / str(number)):
                if _in_place(path) == self._version(other, number):
                    os.unlink(path)
                _remove_empty_folders(os.path.dirname(path), top)
        for number, path in files:
            if (wanted := self._version(side, number)) is None:
                continue
            if _in_place(path) == self._version(other, number):
                parent = os.path.dirname(path)
                os.makedirs(parent, exist_ok=True)
                if os.path.isdir(path) and not os.path.islink(path):
                    for empty, _, _ in os.walk(path, topdown=False):
                        os.rmdir(empty)
                write(f"{parent}/{_DRAFT}", wanted)
                os.replace(f"{parent}/{_DRAFT}", path)

    def _plan(self) -> tuple[str, list[str]]:
        top, paths = json.loads((self.folder / "plan").read_text())
        return top, paths

    def _files(self) -> Iterator[tuple[int, str]]:
        top, paths = self._plan()
        return enumerate(f"{top}/{path}" for path in paths)

    def _version(self, side: str, number: int) -> Version | None:
        return read(f"{self.folder}/{side}/{number}")


def _in_place(path: str) -> Version | None:
    """The file at this path. What lies behind a link to a folder does not count."""
    parent = os.path.dirname(path)
    return read(path) if os.path.realpath(parent) == parent else None


def _remove_empty_folders(folder: str, top: str) -> None:
    with contextlib.suppress(OSError):
        while folder != top and os.path.realpath(folder) == folder:
            os.rmdir(folder)
            folder = os.path.dirname(folder)


def _text(path: Path) -> str:
    return os.fsdecode(path.read_bytes()) if path.exists() else ""


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    Swap(Path(sys.argv[1])).finish()
