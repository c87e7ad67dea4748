"""Finds and kills the processes whose keeper was itself killed.

A pid may come to mean another process, so none is recorded. Instead each program starts with a
mark, a number that all its descendants inherit. A spawner takes its marks from a range that it
draws at random, and writes that range in its lock file before it starts anything. So whoever gets
that lock next knows that the spawner is gone, and which processes it left.
"""

import contextlib
import errno
import fcntl
import io
import itertools
import os
import secrets
import signal
from collections.abc import Container, Iterator
from pathlib import Path

import trio

from creche.actors.system import guardian

_FEWER = "or run fewer tasks at once"
_NO_FILES = f"too many files are open; raise `ulimit -n` and restart Creche, {_FEWER}"
_NO_MEMORY = f"the machine is out of memory; free some, {_FEWER}"
# What a machine may run out of for a while, with the cause and the remedy.
SHORTAGES: dict[int | None, str] = {
    errno.EMFILE: _NO_FILES,
    errno.ETOOMANYREFS: _NO_FILES,
    errno.ENFILE: f"the machine has too many open files; end other programs, {_FEWER}",
    errno.EAGAIN: f"too many processes are running; raise `ulimit -u` and restart Creche, {_FEWER}",
    errno.ENOMEM: _NO_MEMORY,
    errno.ENOBUFS: _NO_MEMORY,
}
_RANGE_SIZE = 2**32
_POLL_S = 0.02
_KEEPERS_EXTRA_S = 5  # What a keeper may need, beyond the grace period, to end its processes.


class LockHeld(OSError):
    """A spawner that still lives has the lock file."""


class Marks:
    """One spawner's range of marks, and the lock file that records it."""

    def __init__(self, lock_path: Path, grace_s: float) -> None:
        # The first mark is the guardian's and the keepers'. The last fits a signed 64-bit limit.
        self.of_keepers = 2**62 + secrets.randbelow(2**62 - _RANGE_SIZE)
        self._unused = itertools.count(self.of_keepers + 1)
        self._lock_path = lock_path
        self._grace_s = grace_s
        self._lock: io.FileIO | None = None
        self._users = 0
        self._to_kill: set[int] = set()
        self._searching = trio.Lock()

    def new(self) -> int:
        return next(self._unused)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """A block in which marked processes may exist. After the last, the record is erased."""
        self._users += 1
        try:
            yield
        finally:
            self._users -= 1
            if self._lock and not self._users:
                with contextlib.suppress(OSError), self._lock:
                    self._lock.truncate(0)
                self._lock = None

    async def take_over(self) -> None:
        """Get the lock, end what its last holder left, and record our range. It is done once."""
        if self._lock:
            return
        async with self._searching:
            self._lock = self._lock or await self._lock_and_record()

    async def kill(self, mark: int) -> None:
        """Kill every process that bears `mark`. Keepers that die together share one search."""
        self._to_kill.add(mark)
        async with self._searching:
            if mark in self._to_kill:
                marks = set(self._to_kill)
                await _kill_all(marks)
                self._to_kill -= marks

    async def _lock_and_record(self) -> io.FileIO:
        with contextlib.ExitStack() as on_failure:
            descriptor = os.open(self._lock_path, os.O_CREAT | os.O_RDWR, 0o600)
            lock = on_failure.enter_context(io.FileIO(descriptor, "r+"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise LockHeld(error.errno, error.strerror, str(self._lock_path)) from None
            # A copy of the file proves nothing: the spawner that locked the original may be alive.
            status = os.fstat(descriptor)
            identity = b"%d:%d" % (status.st_dev, status.st_ino)
            match lock.readall().split():
                case [written_in, first] if written_in == identity and first.isdigit():
                    await self._end_predecessor(int(first))
            lock.seek(0)
            lock.write(b"%s %d\n" % (identity, self.of_keepers))
            lock.truncate()
            on_failure.pop_all()
        return lock

    async def _end_predecessor(self, of_keepers: int) -> None:
        # Its keepers, if they live, are giving their programs the grace period.
        with trio.move_on_after(self._grace_s + _KEEPERS_EXTRA_S):
            while guardian.marked_with({of_keepers}):
                await trio.sleep(_POLL_S)
        await _kill_all(range(of_keepers, of_keepers + _RANGE_SIZE))


async def _kill_all(marks: Container[int]) -> None:
    """Kill what bears these marks. It uses no thread: the machine may have none to give."""
    while True:
        try:
            found = guardian.with_descendants(guardian.marked_with(marks))
            if not guardian.send(found, signal.SIGKILL):
                return
        except OSError as error:
            if error.errno not in SHORTAGES:
                raise
        await trio.sleep(_POLL_S)
