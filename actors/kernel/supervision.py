"""The one way in which tasks are started, restarted and stopped.

A nursery cancels every sibling when one task fails, and all of them at once when it closes. Here a
crash stays with the child that had it, and children stop in the reverse of their order.
"""

import contextlib
import logging
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

import trio

from creche.actors.kernel.nursery import nursery_until_exit
from creche.protocol.base.errors import first_cause

log = logging.getLogger(__name__)


class Restart(NamedTuple):
    """A crashed child starts again `after_s` later, at most `times` within any `within_s`."""

    times: float = 0
    within_s: float = math.inf
    after_s: float = 0


ALWAYS = Restart(times=math.inf, within_s=60, after_s=0.25)  # For what all runs depend on.


class Crash(NamedTuple):
    """What a child raised. `number` counts its recent crashes, and a final one has no restart."""

    error: BaseException
    number: int
    is_final: bool


class Exited(Exception):
    """A crash that is no bug of Creche's, such as a program's exit. It is not logged."""


@dataclass(slots=True)
class Child:
    """A supervised task. With no `on_crash`, its final crash is raised in its parent."""

    name: str
    serve: Callable[[], Awaitable[object]]
    restart: Restart = Restart()  # noqa: RUF009
    on_crash: Callable[[Crash], object] | None = None
    on_end: Callable[[], object] | None = None  # Called once, when it will not start again.


class Pool:
    """Children that come and go. Those that are left at its close are stopped together."""

    def __init__(self) -> None:
        self._children: dict[trio.CancelScope, Child] = {}
        self._nursery: trio.Nursery | None = None

    @property
    def is_empty(self) -> bool:
        return not self._children

    @contextlib.asynccontextmanager
    async def open(self) -> AsyncIterator["Pool"]:
        async with nursery_until_exit() as self._nursery:
            try:
                yield self
            finally:
                self._nursery = None
                for life in self._children:
                    life.cancel()

    def start(self, child: Child) -> trio.CancelScope:
        """Start a child, and give the scope that stops it. A closed pool starts nothing."""
        life = trio.CancelScope(shield=True)  # Only its pool says when it stops.
        if self._nursery:
            self._children[life] = child
            self._nursery.start_soon(self._keep_alive, child, life, name=child.name)
        elif child.on_end:
            child.on_end()
        return life

    async def _keep_alive(self, child: Child, life: trio.CancelScope) -> None:
        restart = child.restart
        crashes: list[float] = []  # When the recent ones were.
        try:
            with life:
                while error := await _crash_of(child):
                    now = trio.current_time()
                    crashes = [at for at in crashes if now - at < restart.within_s] + [now]
                    crash = Crash(error, len(crashes), is_final=len(crashes) > restart.times)
                    if child.on_crash:
                        child.on_crash(crash)
                    elif crash.is_final:
                        raise error
                    if crash.is_final:
                        return
                    await trio.sleep(restart.after_s)
        finally:
            del self._children[life]
            if child.on_end:
                child.on_end()


async def _crash_of(child: Child) -> BaseException | None:
    error = None
    try:
        await child.serve()
    except* Exception as errors:
        error = first_cause(errors)
        if not isinstance(error, Exited):
            log.exception("%s crashed", child.name)
    return error


@contextlib.asynccontextmanager
async def supervise(*children: Child | Pool) -> AsyncIterator[None]:
    """Start each in order. When the block ends, each has stopped before the one above it does."""
    async with contextlib.AsyncExitStack() as stack:
        for child in children:
            if isinstance(child, Pool):
                await stack.enter_async_context(child.open())
            else:
                pool = await stack.enter_async_context(Pool().open())
                pool.start(child)
        yield
