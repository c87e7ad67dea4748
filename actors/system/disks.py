"""Notices that a disk is full, so that nothing which fails for that is blamed.

A program's words alone prove nothing, since a test may print any. They only prompt a closer look.
"""

import contextlib
import math
import os
import re
import tempfile
import time
from collections.abc import Iterable
from dataclasses import replace

from creche.actors.system.contexts import ExecContext
from creche.actors.system.own_failures import NO_ROOM
from creche.protocol.base.errors import DiskFull

_FULL_BYTES = 2**20  # A disk refuses writes somewhat before its last block.
_FULL_FILES = 16
_LOW_BYTES = 2**30  # What a program may have taken, and have given back as it failed.
_PROBE_BYTES = 2**16
_LOOK_EVERY_S = 1
_WORDS = re.compile(rb"o space left on device|ENOSPC|EDQUOT|is[ck] quota exceeded|disk is full")


class DiskWatch:
    """Looks at the disks of some folders whenever a program prints, and once it has ended."""

    def __init__(self, folders: Iterable[str]) -> None:
        self._folders = list(dict.fromkeys(folders))
        self._full: str | None = None  # The first that was seen to be.
        self._has_complained = False
        self._looked_at = time.monotonic()

    @classmethod
    def around(cls, context: ExecContext, *more: str) -> "DiskWatch":
        """One for all the places where a program is likely to write."""
        env = context.env
        folders = (context.cwd, context.workspace, env.get("TMPDIR", "/tmp"), env.get("HOME"))
        return cls([*filter(None, folders), *more])

    def listening(self, context: ExecContext) -> ExecContext:
        """`context`, with its programs' output also given to this watch."""

        def log(output: bytes) -> None:
            self.hear(output)
            context.log(output)

        return replace(context, log=log)

    def hear(self, output: bytes) -> None:
        """Take a program's output. The disk may have room again by the time that it ends."""
        is_news = not self._has_complained and bool(_WORDS.search(output))
        self._has_complained |= is_news
        if is_news or time.monotonic() - self._looked_at >= _LOOK_EVERY_S:
            self._look()

    def require_room(self) -> None:
        """Raise DiskFull if one of the disks is full, or was seen to be."""
        self._look()
        if self._full:
            raise DiskFull(f"the disk of {self._full} had no room")

    def excuse_failure(self) -> None:
        """Like `require_room`, but a disk that is low will do if the program has complained."""
        self.require_room()
        for folder in self._folders:
            if self._has_complained and _free_bytes(folder) < _LOW_BYTES:
                raise DiskFull(f"the disk of {folder} had too little room")

    def _look(self) -> None:
        self._looked_at = time.monotonic()
        full = (folder for folder in self._folders if is_full(folder, self._has_complained))
        self._full = self._full or next(full, None)


def is_full(folder: str, may_write: bool) -> bool:
    """Whether a folder has no room. Only a write, to a file with no name, shows a user's quota."""
    if _free_bytes(folder) < _FULL_BYTES:
        return True
    if may_write:
        try:
            with tempfile.TemporaryFile(dir=folder) as probe:
                probe.write(os.urandom(_PROBE_BYTES))
        except OSError as error:
            return error.errno in NO_ROOM
    return False


def _free_bytes(folder: str) -> float:
    """What this user may still write there. It is infinite for a disk that does not say."""
    with contextlib.suppress(OSError):
        disk = os.statvfs(folder)
        if disk.f_blocks and not disk.f_flag & os.ST_RDONLY:
            if disk.f_favail < _FULL_FILES < disk.f_files:  # Some disks do not count their files.
                return 0
            return (disk.f_bavail if os.geteuid() else disk.f_bfree) * disk.f_frsize
    return math.inf
