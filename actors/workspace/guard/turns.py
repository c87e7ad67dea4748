"""Lets the checks of one run go side by side, or one of them go alone."""

import contextlib
from collections.abc import AsyncIterator

import trio


class Turns:
    """A readers-writer lock. One that asks to be alone keeps later ones waiting."""

    def __init__(self) -> None:
        self._door = trio.Lock()
        self._running = 0
        self._quiet = trio.lowlevel.ParkingLot()

    @contextlib.asynccontextmanager
    async def beside_others(self) -> AsyncIterator[None]:
        async with self._door:
            self._running += 1
        try:
            yield
        finally:
            self._running -= 1
            self._quiet.unpark_all()

    @contextlib.asynccontextmanager
    async def alone(self, patience_s: float) -> AsyncIterator[None]:
        """Wait for the others to end, but only so long, since one of them may hang."""
        async with self._door:
            with trio.move_on_after(patience_s):
                while self._running:
                    await self._quiet.park()
            yield
