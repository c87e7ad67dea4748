"""Serves the files that a process reads from its bundle, at the paths that they had.

The paths stay real, so a process can still hand them to an agent or a command. A step sees the disk
as it is, since reading the world is what a step is for. A package's resources go with its code, so
they come from the bundle in a step too.
"""

import builtins
import contextlib
import functools
import glob
import io
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path, PosixPath
from typing import Any

from creche.protocol.journal.events import Source

# Of `importlib.resources` and `pkgutil`. Each imports the package that it is given.
RESOURCE_CALLS = {"files", "get_data", "read_text", "read_binary", "open_text", "open_binary"}


class Resource(PosixPath):
    """A path that a package gave out, or one that is made from it."""


def is_reading(mode: str) -> bool:
    """Whether a mode of `open` only reads."""
    return set(mode) <= set("rbt")


class _ThreadState(threading.local):
    is_replayed = False  # Whether the code that this thread is running would run in a replay.


class Overlay:
    """Puts a bundle before the disk. It changes `open` and `Path`, so only a worker makes one."""

    def __init__(self, source: Source, roots: Sequence[str]) -> None:
        self.from_disk: set[str] = set()  # The project's files that replayed code has read there.
        self._source = source
        self._roots = tuple(os.path.join(root, "") for root in roots)
        self._thread = _ThreadState()
        self._thread.is_replayed = True  # Turns run on this thread, and steps on others.
        self._open_on_disk = io.open
        builtins.open = io.open = self._open
        if source.data or source.listings:
            self._override("exists", self._is_held)
            self._override("is_file", self._is_held)
            self._override("iterdir", lambda folder: self._listing(folder, "*"))
            self._override("glob", self._listing)
            self._override("rglob", lambda folder, pattern: self._listing(folder, f"**/{pattern}"))

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """Serve a module's top level from the bundle, even if a step is the first to import it."""
        before = self._thread.is_replayed
        self._thread.is_replayed = True
        try:
            yield
        finally:
            self._thread.is_replayed = before

    def _open(self, file: Any, mode: str = "r", *options: Any, **named: Any) -> Any:
        if is_reading(mode) and (path := self._covered(file)):
            if path in self._source.data:
                return _opened(path, self._source.data[path], mode, *options, **named)
            is_projects = path.startswith(self._roots) and "/site-packages/" not in path
            if is_projects and path not in self._source.files:
                self.from_disk.add(path)
        return self._open_on_disk(file, mode, *options, **named)

    def _covered(self, file: object) -> str | None:
        """Its whole path, if the bundle comes before the disk for this caller."""
        if isinstance(file, Resource) or self._thread.is_replayed:
            with contextlib.suppress(TypeError, OSError):  # A descriptor, or a lost workspace.
                return os.path.abspath(os.fsdecode(file))  # type: ignore[arg-type]
        return None

    def _is_held(self, path: Path) -> bool:
        return self._covered(path) in self._source.data

    def _listing(self, folder: Path, pattern: str) -> Iterator[Path] | None:
        top = self._covered(folder)
        if top is None:
            return None
        found = self._source.listings.get(os.path.normpath(f"{glob.escape(top)}/{pattern}"))
        return (folder / os.path.relpath(path, top) for path in found) if found else None

    def _override(self, method: str, from_bundle: Callable[..., object]) -> None:
        """Have a method of `Path` ask the bundle first, unless it is given options."""
        on_disk = getattr(Path, method)

        @functools.wraps(on_disk)
        def answer(*arguments: Any, **options: Any) -> object:
            if not options and (found := from_bundle(*arguments)):
                return found
            return on_disk(*arguments, **options)

        setattr(Path, method, answer)


def _opened(
    path: str,
    content: bytes,
    mode: str,
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
    *_: object,
    **__: object,
) -> io.IOBase:
    """A file in memory. The parameters from `mode` on are those of `open`."""
    file = io.BytesIO(content)
    file.name = path
    if "b" in mode:
        return file
    # Neither the locale of a replay nor an editor's BOM may change the text.
    is_utf8 = (encoding or "locale").lower() in ("locale", "utf-8", "utf8", "utf_8")
    return io.TextIOWrapper(file, "utf-8-sig" if is_utf8 else encoding, errors, newline)
