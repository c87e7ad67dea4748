"""Locks between processes. Each lasts until its file is closed, or its holder dies."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_POLL_S = 0.005


def open_private(path: Path) -> BinaryIO:
    """Open a file for reading and appending. A missing one is made, for this user alone."""
    return open(os.open(path, os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600), "r+b", buffering=0)


def try_lock(file: BinaryIO, shared: bool = False) -> bool:
    """Take the lock if it is free, and say whether it was."""
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def wait_for_lock(file: BinaryIO) -> None:
    import trio  # Most commands need a home, and no event loop.

    while not try_lock(file):  # A blocking call could not be cancelled.
        await trio.sleep(_POLL_S)


@contextlib.contextmanager
def if_free(path: Path) -> Iterator[BinaryIO | None]:
    """Hold the lock on a file that lasts only as long. It gives None if another holds it."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    while True:
        with open_private(path) as file:
            if not try_lock(file):
                yield None
                return
            if is_at(path, file):  # Otherwise its last holder has just removed it.
                try:
                    yield file
                finally:
                    path.unlink(missing_ok=True)
                return


def is_at(path: Path, file: BinaryIO) -> bool:
    """Whether `path` still names the open file. A lock on one that it does not keeps nobody out."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except (FileNotFoundError, NotADirectoryError):
        return False
