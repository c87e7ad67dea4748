"""An adapter's concurrency limit. Waiting runs take turns, so that none starves another."""

import contextlib
from collections import deque
from collections.abc import AsyncIterator

import trio


class Lane:
    def __init__(self, width: int) -> None:
        self._free = width
        self._waiting: dict[str, deque[trio.Event]] = {}  # By run, the next to be served first.

    @contextlib.asynccontextmanager
    async def turn(self, run_id: str) -> AsyncIterator[None]:
        granted = trio.Event()
        self._waiting.setdefault(run_id, deque()).append(granted)
        self._admit()
        try:
            await granted.wait()
            yield
        finally:
            if granted.is_set():
                self._free += 1
                self._admit()
            else:
                self._waiting[run_id].remove(granted)
                if not self._waiting[run_id]:
                    del self._waiting[run_id]

    def _admit(self) -> None:
        while self._free and self._waiting:
            queue = self._waiting.pop(run_id := next(iter(self._waiting)))
            self._free -= 1
            queue.popleft().set()
            if queue:
                self._waiting[run_id] = queue
