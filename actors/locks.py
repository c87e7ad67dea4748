"""Locks between processes. Each lasts until its file is closed, or its holder dies."""

import fcntl
import os
from pathlib import Path
from typing import BinaryIO

import trio

_POLL_S = 0.02


def open_private(path: Path) -> BinaryIO:
    """For reading from the start, and appending. A missing file is made, for this user alone."""
    return open(os.open(path, os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600), "r+b", buffering=0)


def try_lock(file: BinaryIO, shared: bool = False) -> bool:
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


async def wait_for_lock(file: BinaryIO) -> None:
    while not try_lock(file):  # A blocking call could not be cancelled.
        await trio.sleep(_POLL_S)


def is_at(path: Path, file: BinaryIO) -> bool:
    """Whether `path` still names the open file. A lock on one that it does not keeps nobody out."""
    try:
        return os.path.samestat(path.stat(), os.fstat(file.fileno()))
    except (FileNotFoundError, NotADirectoryError):
        return False
