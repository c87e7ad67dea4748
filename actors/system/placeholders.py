"""Removes the empty files and folders that an agent's sandbox leaves in a checkout.

A sandbox guards a path that does not exist by mounting something over it, so it first makes an
empty file or folder there: a placeholder. An agent that is cut off leaves those behind.

Before each launch, what its sandbox may make is written down as a claim. The claim's file is
locked for as long as the launch lives, and outlasts a crash. A snapshot leaves out what any claim
covers. A sweep removes what only dead claims cover, since a live sandbox needs its placeholders.
While a claim stands, the checkout's git ignores them, so that `git add -A` and `stash -u` work.
"""

import contextlib
import fnmatch
import itertools
import json
import os
import stat
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import trio

from creche.actors.home import Home
from creche.actors.locks import if_free
from creche.actors.system.git import exclusions

_MOST_FOLDERS = 2000  # That are searched at each end of a launch.


class Placeholders(NamedTuple):
    """Where a sandbox may make placeholders. A relative path starts from the task's folder."""

    paths: Sequence[str] = ()  # Of empty files or folders. It may make their parents too.
    # Of blank files that are also read-only, which tells them from work. A name may have wildcards.
    read_only: Sequence[str] = ()
    nested: Sequence[str] = ()  # Of empty folders, which it may make in any subfolder too.
    # Git is to ignore those of `read_only` that have no wildcard, and these, which are absolute.
    folders: Sequence[str] = ()
    top: str | None = None  # Of its checkout.
    repository: str | None = None  # Its git folder.


def blank(name: str) -> bytes:
    """The least that a file of this name can hold, and still be read by a project's tools."""
    return b"{}\n" if name.endswith((".json", ".jsonc")) else b""


def make_blank(path: Path) -> None:
    """Make a file's placeholder. Raises OSError if anything is there, even a broken link."""
    with path.open("xb") as file:
        os.fchmod(file.fileno(), 0o444)
        file.write(blank(path.name))


class _Claim(NamedTuple):
    """One launch's `Placeholders`, as they are stored. Only `nested` is still relative."""

    folder: str = ""
    paths: Sequence[str] = ()
    read_only: Sequence[str] = ()
    nested: Sequence[str] = ()
    kept: Sequence[str] = ()  # What was there before the launch, and is no other's placeholder.
    repository: str | None = None
    excluded: Sequence[str] = ()  # What it has that one's git ignore, from the checkout's top.

    def covers(self, path: str) -> bool:
        """Whether a path holds one of its placeholders, or is free and could at any moment."""
        is_named = path in self.paths
        is_nested = any(_is_nested(path, self.folder, name) for name in self.nested)
        is_matched = any(_matches(path, pattern) for pattern in self.read_only)
        if not (is_named or is_nested or is_matched) or path in self.kept:
            return False
        try:
            status = os.lstat(path)
        except OSError:
            return True
        if stat.S_ISDIR(status.st_mode):
            return is_named or is_nested
        if not stat.S_ISREG(status.st_mode):
            return False
        if is_matched and not status.st_mode & stat.S_IWUSR:
            return not status.st_size or _is_blank(path)
        return is_named and not status.st_size

    def candidates(self) -> set[str]:
        """What exists of its `paths`, and whatever else it covers."""
        others = [path for pattern in self.read_only for path in _listed(pattern)]
        if self.nested:
            others += [f"{sub}/{name}" for sub in _folders_in(self.folder) for name in self.nested]
        existing = filter(os.path.lexists, (*self.paths, *others))
        return {path for path in existing if path in self.paths or self.covers(path)}


class Claims:
    """The claims that a home has at one moment, whether their launches live or not."""

    def __init__(self, home: Home) -> None:
        self._by_file = dict(_stored(home))

    def __bool__(self) -> bool:
        return bool(self._by_file)

    def cover(self, path: str) -> bool:
        """Whether a real, absolute path is a placeholder's."""
        return any(claim.covers(path) for claim in self._by_file.values())

    def sweep(self, ended: Path | None = None) -> None:
        """Remove the claims of dead launches, with their placeholders. `ended` is the caller's."""
        for file in list(self._by_file):
            with contextlib.suppress(OSError), if_free(file) as is_dead:
                if is_dead or file == ended:
                    self._release(self._by_file.pop(file))

    def _release(self, claim: _Claim) -> None:
        for path in sorted(claim.candidates(), reverse=True):  # A folder follows what is in it.
            if claim.covers(path) and not self.cover(path):
                _remove(path)
        if claim.repository:
            exclusions.take_back(claim.repository, claim.excluded)


@contextlib.asynccontextmanager
async def claimed(home: Home, folder: str, placeholders: Placeholders) -> AsyncIterator[None]:
    """Claim these for the block, by whose end the sandbox must be gone, and then sweep."""
    if not any(placeholders):
        yield
        return
    claim = _claim_of(Path(folder), placeholders, others=Claims(home))
    while True:
        path = home.placeholders / uuid.uuid4().hex
        with if_free(path) as file:
            if not file:  # Another process's sweep took the new file for a dead launch's.
                continue
            file.write(json.dumps(claim).encode())  # Unlike msgspec, it takes any file's name.
            try:
                await trio.to_thread.run_sync(os.fsync, file.fileno())
                if claim.repository:
                    exclusions.lend(claim.repository, claim.excluded)
                yield
            finally:
                Claims(home).sweep(ended=path)
            return


def _claim_of(folder: Path, placeholders: Placeholders, others: Claims) -> _Claim:
    """A new launch's claim. It shares those of the others' placeholders that it would make too."""
    paths = [Path(os.path.realpath(folder / path)) for path in placeholders.paths]
    patterns = [folder / pattern for pattern in placeholders.read_only]
    claim = _Claim(
        folder=os.path.realpath(folder),
        paths=sorted({str(each) for path in paths for each in (path, *path.parents)}),
        read_only=[os.path.join(os.path.realpath(each.parent), each.name) for each in patterns],
        nested=placeholders.nested,
    )
    claim = claim._replace(kept=[path for path in claim.candidates() if not others.cover(path)])
    if placeholders.top is None:
        return claim
    top = os.path.join(os.path.realpath(placeholders.top), "")
    named = (*claim.read_only, *placeholders.folders)
    inside = (path for path in named if path.startswith(top) and "*" not in path)
    names = [path.removeprefix(top) for path in inside if claim.covers(path)]
    return claim._replace(repository=placeholders.repository, excluded=names)


def _is_blank(path: str) -> bool:
    with contextlib.suppress(OSError), open(path, "rb") as file:
        expected = blank(path)
        return file.read(len(expected) + 1) == expected
    return False


def _stored(home: Home) -> Iterator[tuple[Path, _Claim]]:
    for file in map(Path, _listed(f"{home.placeholders}/*")):
        try:
            claim = _Claim(*json.loads(file.read_bytes()))
        except (OSError, ValueError):  # Its launch has just ended, or never began.
            claim = _Claim()
        yield file, claim


def _listed(pattern: str) -> list[str]:
    folder, name = os.path.split(pattern)
    try:
        return [os.path.join(folder, found) for found in fnmatch.filter(os.listdir(folder), name)]
    except OSError:
        return []


def _matches(path: str, pattern: str) -> bool:
    folder, name = os.path.split(pattern)
    return os.path.dirname(path) == folder and fnmatch.fnmatch(os.path.basename(path), name)


def _is_nested(path: str, folder: str, name: str) -> bool:
    return path.startswith(f"{folder}/") and path.endswith(f"/{name}")


def _folders_in(top: str) -> list[str]:
    """A folder and its subfolders, nearest first, but for hidden ones and installed packages."""
    folders = [top]
    for folder in itertools.islice(folders, _MOST_FOLDERS):  # The list grows as it is read.
        with contextlib.suppress(OSError), os.scandir(folder) as entries:
            wanted = (e for e in entries if e.name[0] != "." and e.name != "node_modules")
            folders += [entry.path for entry in wanted if entry.is_dir(follow_symlinks=False)]
    return folders[:_MOST_FOLDERS]


def _remove(path: str) -> None:
    """Remove a file, or a folder if it is empty. A link on the way to it is not followed."""
    if os.path.realpath(path) == path:
        remove = os.rmdir if os.path.isdir(path) else os.unlink
        with contextlib.suppress(OSError):
            remove(path)
