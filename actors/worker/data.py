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
LeftOut = dict[Position, str]  # For each read in a file, what it lacks and why. Empty if nothing.


class Gathered(NamedTuple):
    source: Source
    left_out: dict[str, LeftOut]  # By the file of code.


def position(call: ast.Call) -> Position:
    return call.lineno, call.col_offset, call.end_lineno, call.end_col_offset


def gather(source: Source, roots: Sequence[str], find: Finder) -> Gathered:
    """Raises Unfit if the process itself reads more than a bundle holds."""
    may_read = any(map(_MAY_READ.search, source.files.values()))
    copier = _Copier(roots, MAX_VALUE_BYTES - sum(map(len, source.files.values())))
    left_out: dict[str, LeftOut] = defaultdict(dict)
    # What steps read comes last, since they can do with the disk if there is no room for it.
    for read in sorted(Reads(source.files, find) if may_read else (), key=lambda r: r.in_step):
        try:
            lacks = [copier.copy(read, pattern) for pattern in read.patterns]
            if read.is_known:
                left_out[read.file][position(read.call)] = next(filter(None, lacks), "")
        except Unfit:
            if not read.in_step:
                raise
    return Gathered(replace(source, data=copier.data, listings=copier.listings), left_out)


class _Copier:
    def __init__(self, roots: Sequence[str], room_bytes: int) -> None:
        self.data: dict[str, bytes] = {}
        self.listings: dict[str, list[str]] = {}
        self._roots = [Path(root).resolve() for root in roots]
        self._tops = [glob.escape(top) for top in roots[1:]]
        self._room_bytes = room_bytes

    def copy(self, read: Read, pattern: str) -> str:
        """Gives what is left out, and why."""
        if any(re.match(rf"{re.escape(top)}/\*+(/|$)", pattern) for top in self._tops):
            return f"`{pattern}` could be any file of the project"
        found = glob.iglob(pattern, recursive=True, include_hidden=read.is_listing)
        paths = sorted(itertools.islice(found, _MOST_FILES + 1))
        if len(paths) > _MOST_FILES:
            raise _too_much(read, f"`{pattern}` is more than {_MOST_FILES:,} files")
        paths = [path for path in paths if os.fsencode(path).decode(errors="replace") == path]
        if read.is_listing:
            self.listings[pattern] = paths
            lacks = []
        else:
            lacks = [self._copy_file(read, path) for path in paths if os.path.isfile(path)]
        is_found = paths if read.is_listing else lacks
        return next(filter(None, lacks), "") if is_found else f"there is no file `{pattern}`"

    def _copy_file(self, read: Read, path: str) -> str:
        if path in self.data:
            return ""
        real = Path(path).resolve()
        if not any(map(real.is_relative_to, self._roots)):
            return f"{path} is outside the project"
        reader = Path(read.file)
        if why := private.by_path(Path(path), reader) or private.by_path(real, reader.resolve()):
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
        return ""


def _too_much(read: Read, problem: str) -> Unfit:
    remedy = "Read it in a `ctx.step`, and return only what the process needs."
    return Unfit(read.file, read.call.lineno, f"{problem}. {remedy}")
