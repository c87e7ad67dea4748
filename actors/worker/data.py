"""Copies the files that a process reads beside itself into its bundle."""

import ast
import glob
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from creche.actors.worker import private
from creche.actors.worker.reads import Finder, Read, Reads
from creche.actors.worker.unfit import Unfit
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.journal.events import Source

_MOST_FILES = 2000
_MAY_READ = re.compile(r"__file__|\bresources\b|\bpkgutil\b")
Position = tuple[int | None, ...]
LeftOut = dict[Position, str | None]  # For each read in a file, what the bundle lacks and why.


class Gathered(NamedTuple):
    """A bundle with its data files, and what had to be left out of it."""

    source: Source
    left_out: dict[str, LeftOut]  # By the file of code.


def position(call: ast.Call) -> Position:
    """Identifies a call across two parses of its file."""
    return call.lineno, call.col_offset, call.end_lineno, call.end_col_offset


def gather(source: Source, roots: Sequence[str], find: Finder) -> Gathered:
    """Add to a bundle what its code reads. Raises Unfit if the process itself reads too much."""
    may_read = any(_MAY_READ.search(text) for text in source.files.values())
    reads = list(Reads(source.files, find)) if may_read else []
    # What steps read comes last, since they can do with the disk if there is no room for it.
    reads.sort(key=lambda read: read.in_step)
    code_bytes = sum(len(text) for text in source.files.values())
    copier = _Copier(roots, room_bytes=MAX_VALUE_BYTES - code_bytes)
    left_out: dict[str, LeftOut] = defaultdict(dict)
    for read in reads:
        try:
            lack = _first([copier.copy(read, pattern) for pattern in read.patterns])
        except Unfit:
            if read.in_step:
                continue
            raise
        if read.is_known:
            left_out[read.file][position(read.call)] = lack
    return Gathered(replace(source, data=copier.data, listings=copier.listings), left_out)


class _Copier:
    """Collects files and listings, for as long as there is room."""

    def __init__(self, roots: Sequence[str], room_bytes: int) -> None:
        self.data: dict[str, bytes] = {}
        self.listings: dict[str, list[str]] = {}
        self._roots = [Path(root).resolve() for root in roots]
        self._project_tops = [glob.escape(top) for top in roots[1:]]
        self._room_bytes = room_bytes

    def copy(self, read: Read, pattern: str) -> str | None:
        """Copy what a pattern matches. Gives the first thing that is left out, and why."""
        if any(re.match(rf"{re.escape(top)}/\*+(/|$)", pattern) for top in self._project_tops):
            return f"`{pattern}` could be any file of the project"
        matches = glob.iglob(pattern, recursive=True, include_hidden=read.is_listing)
        paths = sorted(itertools.islice(matches, _MOST_FILES + 1))
        if len(paths) > _MOST_FILES:
            raise _too_much(read, f"`{pattern}` is more than {_MOST_FILES:,} files")
        paths = [path for path in paths if _is_utf8(path)]
        if read.is_listing:
            self.listings[pattern] = paths
        else:
            paths = [path for path in paths if os.path.isfile(path)]
        if not paths:
            return f"there is no file `{pattern}`"
        if read.is_listing:
            return None
        return _first([self._copy_file(read, path) for path in paths])

    def _copy_file(self, read: Read, path: str) -> str | None:
        if path in self.data:
            return None
        real = Path(path).resolve()
        if not any(real.is_relative_to(root) for root in self._roots):
            return f"{path} is outside the project"
        reader = Path(read.file)
        why = private.by_path(Path(path), reader) or private.by_path(real, reader.resolve())
        if why:
            return f"{path} {why}"
        try:
            with real.open("rb") as file:
                content = file.read(max(self._room_bytes, 0) + 1)
        except OSError as error:
            return f"{path} cannot be read ({error.strerror})"
        if len(content) > self._room_bytes:
            raise _too_much(read, f"with {path}, the bundle exceeds {MAX_VALUE_BYTES:,} bytes")
        if private.holds_a_secret(real, content):
            return f"{path} seems to hold a secret"
        self.data[path] = content
        self._room_bytes -= len(content)
        return None


def _first(lacks: list[str | None]) -> str | None:
    return next(filter(None, lacks), None)


def _is_utf8(path: str) -> bool:
    """Whether JSON can hold a path."""
    return os.fsencode(path).decode(errors="replace") == path


def _too_much(read: Read, problem: str) -> Unfit:
    remedy = "Read it in a `ctx.step`, and return only what the process needs."
    return Unfit(read.file, read.call.lineno, f"{problem}. {remedy}")
