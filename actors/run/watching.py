"""Does `ctx.watch`: waits until a file or a folder has changed."""

import contextlib
import hashlib
import os
from pathlib import Path

import trio

_POLL_S = 1


async def watch(path: Path, since: str | None, settle_s: float) -> str:
    """The path's stamp: at once with no `since`, and otherwise once it has settled on another."""
    stamp = await _stamp_of(path)
    if since is None:
        return stamp
    while True:
        # An editor saves in several steps, and some save while the person is still typing.
        await trio.sleep(min(_POLL_S, settle_s) if stamp == since else settle_s)
        previous = stamp
        stamp = await _stamp_of(path)
        if stamp == previous and stamp != since:
            return stamp


async def _stamp_of(path: Path) -> str:
    return await trio.to_thread.run_sync(_hash_of_statuses, path, abandon_on_cancel=True)


def _hash_of_statuses(path: Path) -> str:
    """A hash that changes when the path, or a file directly in it, is written or removed."""
    files = [path]
    with contextlib.suppress(OSError):
        files = sorted(file for file in path.iterdir() if not file.name.startswith("."))
    stamp = hashlib.sha256()
    for file in files:
        with contextlib.suppress(OSError):
            status = file.stat()
            stamp.update(os.fsencode(f"{file.name} {status.st_size} {status.st_ctime_ns}\n"))
    return stamp.hexdigest()[:16]
