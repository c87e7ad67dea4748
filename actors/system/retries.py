"""Tries work again after a failure of the machine's that may pass."""

import itertools
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from creche.protocol.base.errors import PassingFailure

T = TypeVar("T")


async def with_retries(work: Callable[[], Awaitable[T]]) -> T:
    """Do work that costs nothing and is safe to repeat, as all is that a crash may cut off."""
    retries = itertools.count()
    while True:
        try:
            return await work()
        except PassingFailure as failure:
            await trio.sleep(failure.pause_before(next(retries)))
