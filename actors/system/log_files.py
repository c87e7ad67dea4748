"""How a log lies on disk, so that it keeps both its ends and cannot fill the disk.

A log is written in parts. The first is `NAME.log`, and each later one is `NAME.parts/OFFSET`, named
for the bytes that came before it. Only the first and the latest two are kept:

    NAME.log    (left out)    NAME.parts/50331701    NAME.parts/67108930

An offset counts all that was ever written, so those in the journal and in readers' hands stay true.
"""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from creche.protocol.base.limits import LOG_PART_BYTES

NOTE = b"[creche] "  # Begins a line of Creche's own.
_TRIMMED_END_BYTES = 2**20


class LogWriter:
    """Appends to a log, which is made at the first write. Its methods raise OSError."""

    def __init__(self, log: Path) -> None:
        self._log = log
        self._file: int | None = None
        self._start = 0  # Of the part that is open,
        self._size = 0  # and its length.

    def append(self, data: bytes) -> None:
        """Add whole characters. A part ends with a line, unless that is as long as a part."""
        if self._file is None:
            self._open(_starts(self._log)[-1])
        if self._size >= LOG_PART_BYTES:
            line, newline, rest = data.partition(b"\n")
            if newline or self._size >= 2 * LOG_PART_BYTES:
                self._write(line + newline)
                self._open(self._start + self._size)
                for start in _starts(self._log)[1:-2]:
                    _path_of(self._log, start).unlink()
                data = rest
        self._write(data)

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def _open(self, start: int) -> None:
        self.close()
        path = _path_of(self._log, start)
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._start = start
        self._size = os.fstat(self._file).st_size

    def _write(self, data: bytes) -> None:
        assert self._file is not None
        self._size += os.write(self._file, data)


class LogPart(NamedTuple):
    """An open part of a log. `start` is where its `file` stands, and `end` where it ends."""

    file: BinaryIO
    start: int
    end: int
    is_last: bool


@contextlib.contextmanager
def part_at(log: Path, offset: int) -> Iterator[LogPart]:
    """The part that holds `offset`, or the next if that is left out. Raises OSError."""
    while True:
        starts = _starts(log)
        for start in starts:
            with contextlib.ExitStack() as opened:
                try:
                    file = opened.enter_context(_path_of(log, start).open("rb"))
                except FileNotFoundError:
                    if _starts(log) == starts:
                        raise
                    break  # The writer has just dropped it.
                end = start + os.fstat(file.fileno()).st_size
                is_last = start == starts[-1]
                if offset < end or is_last:
                    file.seek(max(0, offset - start))
                    yield LogPart(file, max(offset, start), end, is_last)
                    return


def size_of(log: Path) -> int:
    """How many bytes were ever written to a log."""
    start = _starts(log)[-1]
    try:
        return start + _path_of(log, start).stat().st_size
    except OSError:
        return start


def gap_in_words(length: int) -> str:
    return f"{length:,} bytes are left out here, since a log keeps only its beginning and its end."


def trim(file: Path) -> None:
    """Cut the middle out of a plain log that has outgrown a part. Raises OSError.

    It is for one that programs append to by themselves, so it is rewritten in place.
    """
    if file.stat().st_size <= LOG_PART_BYTES:
        return
    with file.open("r+b") as log:
        head_bytes = log.read(_TRIMMED_END_BYTES).rfind(b"\n") + 1
        log.seek(-_TRIMMED_END_BYTES, os.SEEK_END)
        tail = log.read().partition(b"\n")[2]
        gap = gap_in_words(log.tell() - head_bytes - len(tail))
        log.seek(head_bytes)
        log.write(NOTE + gap.encode() + b"\n" + tail)
        log.truncate()


def _starts(log: Path) -> list[int]:
    """The offsets of the parts that are kept, in order."""
    try:
        names = os.listdir(log.with_suffix(".parts"))
    except OSError:
        names = []
    return [0, *sorted(int(name) for name in names if name.isdecimal())]


def _path_of(log: Path, start: int) -> Path:
    return log.with_suffix(".parts") / str(start) if start else log
