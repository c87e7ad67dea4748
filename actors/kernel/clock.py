"""The two kinds of time: that in which the machine has run, and the wall clock's.

Timeouts go by the first, so that nothing is blamed for an hour in which it could not run. A moment
that was named, such as the end of a usage limit, goes by the second.
"""

import math
import time
from collections.abc import Callable

import trio

Clock = Callable[[], float]  # Gives seconds since the Unix epoch.
_LONGEST_SLEEP_S = 30  # The event loop's clock stands still while a laptop sleeps.
_BEAT_S = 1  # An idle daemon wakes more often than this anyway, to look at its socket.
_LONGEST_GAP_S = 2 * _BEAT_S


class AwakeClock(trio.abc.Clock):
    """An event loop's clock that stands still while its program is frozen, as in a paused VM.

    While any deadline is set, the loop reads it at least once in each beat. So a longer gap between
    two readings is time in which nothing ran.
    """

    def __init__(self, read: Callable[[], float] = time.monotonic) -> None:
        self.thaws = trio.lowlevel.ParkingLot()  # Its tasks are woken after each freeze.
        self._read = read
        self._last = read()
        self._frozen_s = 0.0
        self._has_no_deadline = False  # So the loop may sleep for any time.

    def start_clock(self) -> None:
        self._last = self._read()

    def current_time(self) -> float:
        now = self._read()
        if now - self._last > _LONGEST_GAP_S and not self._has_no_deadline:
            self._frozen_s += now - self._last
            if self.thaws:
                trio.lowlevel.current_trio_token().run_sync_soon(self.thaws.unpark_all)
        self._last = now
        self._has_no_deadline = False
        return now - self._frozen_s

    def deadline_to_sleep_time(self, deadline: float) -> float:
        left_s = deadline - self.current_time()
        self._has_no_deadline = deadline == math.inf
        return left_s if self._has_no_deadline else min(left_s, _BEAT_S)


async def sleep_until(moment: float, clock: Clock) -> None:
    """Wait for a moment by the wall clock."""
    while (left := moment - clock()) > 0:
        with trio.move_on_after(min(left, _LONGEST_SLEEP_S)):
            await _next_thaw()


async def _next_thaw() -> None:
    clock = trio.lowlevel.current_clock()
    if isinstance(clock, AwakeClock):
        await clock.thaws.park()
    else:  # A program that embeds Creche in its own trio has chosen the clock.
        await trio.sleep_forever()
