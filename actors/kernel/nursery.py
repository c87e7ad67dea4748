"""A nursery for background tasks that should not change what its block raises."""

import contextlib
from collections.abc import AsyncIterator

import trio


@contextlib.asynccontextmanager
async def nursery_until_exit() -> AsyncIterator[trio.Nursery]:
    """Its tasks are cancelled when the block ends, and a lone error is not put in a group."""
    lone: BaseException | None = None
    try:
        async with trio.open_nursery() as nursery:
            yield nursery
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        lone = group.exceptions[0]
    if lone:
        raise lone
