"""A nursery for background tasks that should not change what its block raises."""

import contextlib
from collections.abc import AsyncIterator

import trio


@contextlib.asynccontextmanager
async def nursery_until_exit() -> AsyncIterator[trio.Nursery]:
    """A nursery whose tasks are cancelled when its block ends. A lone error is raised ungrouped."""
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
