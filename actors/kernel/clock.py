"""Waiting for a moment by the wall clock."""

from collections.abc import Callable

import trio

Clock = Callable[[], float]  # Gives seconds since the Unix epoch.
_LONGEST_SLEEP_S = 30  # The event loop's clock stands still while a laptop sleeps.


async def sleep_until(moment: float, clock: Clock) -> None:
    while (left := moment - clock()) > 0:
        await trio.sleep(min(left, _LONGEST_SLEEP_S))
