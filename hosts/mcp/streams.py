"""The standard streams as the SDK gets them, once the greeter has begun the conversation."""

import io
import os
import sys
from collections.abc import Sequence
from itertools import chain

import trio

from creche.hosts.mcp.greeter import REPLAYED


class ReplayingStdin(io.TextIOBase):
    """First the lines that the greeter has read, and then the rest."""

    def __init__(self, replay: Sequence[bytes]) -> None:
        self._lines = chain(replay, sys.stdin.buffer)

    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return next(self._lines, b"").decode(errors="replace")


class FilteringStdout:
    """Drops the answer to the replayed request. Whatever else is printed goes to stderr."""

    def __init__(self) -> None:
        self._host = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)

    async def write(self, line: str, /) -> None:
        if f'"id":"{REPLAYED}"' not in line[:100]:
            await trio.to_thread.run_sync(self._send, line.encode())

    async def flush(self) -> None:
        """`write` has done it, and so spared each answer a second thread."""

    def _send(self, data: bytes) -> None:
        self._host.write(data)
        self._host.flush()
