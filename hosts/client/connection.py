"""A client's connection. It reconnects by itself, and neither drops nor repeats anything."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.calls import keyed, may_repeat, outgoing
from creche.hosts.client.dial import dial_local, dial_remote
from creche.hosts.client.socket import Emit, Socket, VersionMismatch
from creche.hosts.handshake import store_mark
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.events import Event

_RECONNECT_S = 30


class Connection:
    """Sends requests to a supervisor, over one socket after another."""

    def __init__(
        self, nursery: trio.Nursery, home: Home, env: Mapping[str, str], start: bool
    ) -> None:
        self.url = env.get("CRECHE_URL")
        self._nursery = nursery
        self._home = home
        self._env = env
        self.may_start = start
        self._socket: Socket | None = None
        self._dialing = trio.Lock()
        self._remedy: str | None = None  # For a daemon of another release that had to stay.

    async def ask(self, request: wire.Question | wire.ServeDashboard) -> Any:
        request = keyed(request)
        return await self._call(lambda: request, None)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        if isinstance(request, wire.Diff):
            for chunk in await self._all_of(request):
                await emit(chunk)
            return

        async def passed_on(item: Any) -> None:
            nonlocal request
            if isinstance(request, wire.Events):
                request = replace(request, after=item[-1].seq)
            elif isinstance(request, wire.Logs):
                request = replace(request, offset=item.offset)
            elif isinstance(request, wire.Transcript):
                request = replace(request, offset=item.offset, after=item.after)
            await emit(item)

        await self._call(lambda: request, passed_on)

    async def _all_of(self, request: wire.Diff) -> list[wire.DiffChunk]:
        """A diff cannot be resumed, since its files may have changed. So each try begins anew."""
        chunks: list[wire.DiffChunk] = []

        def anew() -> wire.Diff:
            chunks.clear()
            return request

        async def keep(chunk: wire.DiffChunk) -> None:
            chunks.append(chunk)

        await self._call(anew, keep)
        return chunks

    async def connect(self, start: bool = True) -> Socket:
        """Where it may start a daemon, it also replaces an idle one of an earlier release."""
        start = start and self.may_start
        async with self._dialing:
            socket = await self._open(start)
            if start and not self.url and socket.release != wire.RELEASE:
                from creche.hosts.client.daemons import stop_if_outdated

                self._remedy = await stop_if_outdated(socket, self._home, self._env)
                socket.closed |= not self._remedy  # Its reader may not have heard yet.
                socket = await self._open(start)
            return socket

    async def _open(self, start: bool) -> Socket:
        if self._socket is None or self._socket.closed:
            if self.url:
                transport = await dial_remote(self.url, self._home, self._env)
            else:
                transport = await dial_local(self._home, self._env, start)
            await self._nursery.start((socket := Socket()).serve, transport)
            self._socket = socket
        return self._socket

    async def _call(self, current: Callable[[], Any], emit: Emit | None) -> Any:
        """A call that a shutdown cut off never brings the daemon back."""
        give_up_at, was_shut_down = 0.0, False
        while True:
            socket, request, began = None, current(), trio.current_time()
            try:
                socket = await self.connect(start=not was_shut_down)
                self._require_a_match(socket, request)
                return await socket.call(outgoing(request, bool(self.url)), emit)
            except CrecheError as error:
                was_shut_down |= bool(socket and socket.shut_down and not self.url)
                had_worked = socket and trio.current_time() - began > 1
                if had_worked or not give_up_at:
                    give_up_at = trio.current_time() + _RECONNECT_S
                never_reached = self._socket is None and bool(self.url or not self.may_start)
                if (
                    not (may_repeat(request, error) if socket else error.code == "disconnected")
                    or (was_shut_down and not emit)
                    or never_reached
                    or trio.current_time() > give_up_at
                ):
                    raise
            await trio.sleep(0.1)

    def _require_a_match(self, socket: Socket, request: Any) -> None:
        if self.url or isinstance(request, wire.Shutdown | wire.Inspect):
            return
        if (store := self._env.get("CRECHE_STORE")) and store_mark(store) != socket.store:
            raise CrecheError(
                "The daemon that is running uses another store than CRECHE_STORE names. "
                "Run `creche shutdown`, or unset the variable.",
                "conflict",
            )
        # An old daemon would start workers from the new code. But to refuse a hook would let its
        # session go, and the installed relay asks any daemon.
        if socket.release != wire.RELEASE and not isinstance(request, wire.Hook):
            remedy = self._remedy or "Run `creche shutdown`, and start this program again."
            problem = f"The daemon is Creche {socket.release}, and this is {wire.RELEASE}."
            raise VersionMismatch(f"{problem} {remedy}", "conflict")


@contextlib.asynccontextmanager
async def open_connection(
    home: Home, env: Mapping[str, str], start: bool = True
) -> AsyncIterator[Connection]:
    """It connects at its first call, which starts the local daemon unless `start` is false."""
    async with nursery_until_exit() as nursery:
        yield Connection(nursery, home, env, start)


async def first_page(
    stream: Callable[[wire.Events, Emit], Awaitable[None]], request: wire.Events
) -> list[Event]:
    """The next events, or none if the stream ends without any."""
    found: list[Event] = []

    async def take(page: list[Event]) -> None:
        found[:] = found or page
        enough.cancel()

    with trio.CancelScope() as enough:
        await stream(request, take)
    return found
