"""Opens a supervisor, or a connection to one, for trio, asyncio and plain programs alike."""

import contextlib
import inspect
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import trio
from msgspec.structs import replace

from creche._runtime.handles import Channel, RunHandle, Supervisor
from creche.actors.home import Home
from creche.actors.kernel.clock import AwakeClock
from creche.actors.settings import Settings
from creche.hosts.client.connection import first_page, open_connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.events import Event
from creche.protocol.process.context import Process

if TYPE_CHECKING:
    from anyio.from_thread import BlockingPortal

Opener = Callable[[], AbstractAsyncContextManager[Channel]]


def open_supervisor(home: str | os.PathLike[str] | None = None) -> "Opening":
    """A supervisor inside this program, with no daemon. It holds the home's lock.

    Use it with `async with` under trio or asyncio. With plain `with`, its methods block.
    """
    return Opening(partial(_embedded, Home.find(home, os.environ)))


def open_unconfigured(home: Path) -> "Opening":
    """A supervisor with the default settings. It keeps to `home`, whatever CRECHE_STORE says."""
    return Opening(partial(_embedded, Home(home), Settings()))


def connect(home: str | os.PathLike[str] | None = None) -> "Opening":
    """The same interface to the daemon, which is started if need be, or to CRECHE_URL."""
    return Opening(partial(_connected, Home.find(home, os.environ)))


class Opening:
    """Gives a `Supervisor` to `async with`, or one whose methods block to plain `with`."""

    def __init__(self, opener: Opener) -> None:
        self._opener = opener

    async def __aenter__(self) -> Supervisor:
        if trio.lowlevel.in_trio_task():
            self._open = self._opener()
        else:
            self._open = _from_asyncio(self._opener)
        return Supervisor(await self._open.__aenter__())

    async def __aexit__(self, *raised: Any) -> bool | None:
        return await self._open.__aexit__(*raised)

    def __enter__(self) -> Any:
        self._thread = contextlib.ExitStack()
        portal, channel = self._thread.enter_context(_in_thread(self._opener))
        return _Blocking(Supervisor(channel), portal)

    def __exit__(self, *raised: object) -> None:
        self._thread.close()


@dataclass(frozen=True)
class _Direct:
    """A `Channel` for the event loop that the supervisor or the connection runs on."""

    ask: Callable[..., Awaitable[Any]]
    stream: Callable[..., Awaitable[None]]

    async def page(self, run_id: str, after: int) -> list[Event]:
        return await first_page(self.stream, wire.Events(run_id, after, follow=True))


@contextlib.asynccontextmanager
async def _embedded(home: Home, settings: Settings | None = None) -> AsyncIterator[Any]:
    from creche._runtime.assembly import assemble, settings_of
    from creche.actors.home import locked

    settings = settings or settings_of(home)
    settings = replace(settings, notify=settings.notify or [])  # The desktop is not a library's.
    with locked(home):
        async with assemble(home, settings) as root:
            yield _Direct(root.api.ask, root.api.stream)


@contextlib.asynccontextmanager
async def _connected(home: Home) -> AsyncIterator[Any]:
    from creche.hosts.agents.identity import caller_from_shell

    is_person = caller_from_shell(os.environ, "/").is_person
    channel = "api" if is_person else "agent-shell"

    async def ask(request: wire.OneShot, function: Process | None = None) -> Any:
        if function and isinstance(request, wire.Start):
            request = replace(request, process=_reference(function))
        caller = replace(request.caller, channel=channel)
        return await connection.ask(replace(request, caller=caller))

    async with open_connection(home, os.environ) as connection:
        await connection.connect()
        yield _Direct(ask, connection.stream)


def _reference(function: Process) -> str:
    """The `file.py:name` by which a daemon can load a function."""
    file = inspect.getsourcefile(function)
    if not (file and os.path.isfile(file) and function.__qualname__.isidentifier()):
        raise CrecheError(
            "A daemon loads a process from its file, so define it at the top level of one. "
            "`open_supervisor` runs any function."
        )
    return f"{os.path.abspath(file)}:{function.__qualname__}"


@contextlib.contextmanager
def _in_thread(opener: Opener) -> Iterator[tuple["BlockingPortal", Channel]]:
    """Open a channel under a trio of its own, in another thread."""
    from anyio.from_thread import start_blocking_portal

    with start_blocking_portal("trio", {"clock": AwakeClock()}) as portal:
        try:
            with portal.wrap_async_context_manager(opener()) as channel:
                yield portal, channel
        finally:
            # Calls that are still waiting have nothing to wait for.
            portal.call(partial(portal.stop, cancel_remaining=True))


@contextlib.asynccontextmanager
async def _from_asyncio(opener: Opener) -> AsyncIterator[Any]:
    """A channel whose methods asyncio can await."""
    import asyncio

    def across(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        return lambda *arguments: asyncio.wrap_future(portal.start_task_soon(method, *arguments))

    thread = contextlib.ExitStack()
    try:
        portal, channel = await asyncio.to_thread(thread.enter_context, _in_thread(opener))
        yield SimpleNamespace(ask=across(channel.ask), page=across(channel.page))
    finally:
        await asyncio.to_thread(thread.close)


class _Blocking:
    """A Supervisor or a RunHandle whose methods wait for their results."""

    def __init__(self, target: Supervisor | RunHandle, portal: "BlockingPortal") -> None:
        self._target = target
        self._portal = portal

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if inspect.isasyncgenfunction(member):
            return partial(self._iterate, member)
        return partial(self._call, member) if callable(member) else member

    def _call(self, method: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        value = self._portal.call(partial(method, *arguments, **options))
        return _Blocking(value, self._portal) if isinstance(value, RunHandle) else value

    def _iterate(
        self, method: Callable[..., Any], /, *arguments: Any, **options: Any
    ) -> Iterator[Any]:
        items = method(*arguments, **options)

        async def take() -> Any:
            return await anext(items, None)

        while item := self._portal.call(take):
            yield item
