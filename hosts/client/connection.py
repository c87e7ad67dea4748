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

    async def ask(self, request: wire.OneShot | wire.ServeDashboard) -> Any:
        request = keyed(request)
        return await self._call(lambda: request, None)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        """Give each item to `emit`. After a reconnection, it goes on from the last one."""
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
        """A whole diff. Each try begins anew, since the files may have changed."""
        chunks: list[wire.DiffChunk] = []

        def anew() -> wire.Diff:
            chunks.clear()
            return request

        async def keep(chunk: wire.DiffChunk) -> None:
            chunks.append(chunk)

        await self._call(anew, keep)
        return chunks

    async def connect(self, start: bool = True) -> Socket:
        """An open socket. Where it may start a daemon, it replaces an idle and outdated one."""
        start = start and self.may_start
        async with self._dialing:
            socket = await self._open(start)
            if start and not self.url and socket.release != wire.RELEASE:
                from creche.hosts.client.daemons import stop_if_outdated

                self._remedy = await stop_if_outdated(socket, self._home, self._env)
                if self._remedy is None:
                    socket.closed = True  # Its reader may not have heard yet.
                socket = await self._open(start)
            return socket

    async def _open(self, start: bool) -> Socket:
        if self._socket is None or self._socket.closed:
            if self.url:
                transport = await dial_remote(self.url, self._home, self._env)
            else:
                transport = await dial_local(self._home, self._env, start)
            socket = Socket()
            await self._nursery.start(socket.serve, transport)
            self._socket = socket
        return self._socket

    async def _call(self, current: Callable[[], Any], emit: Emit | None) -> Any:
        """Send the request that `current` gives, and again after each failure that allows it.

        A call that a shutdown cut off never brings the daemon back.
        """
        give_up_at: float | None = None
        was_shut_down = False
        while True:
            socket = None
            request = current()
            began = trio.current_time()
            try:
                socket = await self.connect(start=not was_shut_down)
                self._require_a_match(socket, request)
                return await socket.call(outgoing(request, bool(self.url)), emit)
            except CrecheError as error:
                if socket and socket.shut_down and not self.url:
                    was_shut_down = True
                had_worked = socket and trio.current_time() - began > 1
                if had_worked or give_up_at is None:
                    give_up_at = trio.current_time() + _RECONNECT_S
                if was_shut_down and not emit:
                    raise  # Only a stream waits for the next daemon.
                if trio.current_time() > give_up_at or not self._may_retry(socket, request, error):
                    raise
            await trio.sleep(0.1)

    def _may_retry(self, socket: Socket | None, request: Any, error: CrecheError) -> bool:
        """Whether another try is safe and could help. With no `socket`, nothing was sent."""
        if socket:
            return may_repeat(request, error)
        has_ever_connected = self._socket is not None
        starts_daemon = self.may_start and not self.url
        return error.code == "disconnected" and (has_ever_connected or starts_daemon)

    def _require_a_match(self, socket: Socket, request: Any) -> None:
        """Refuse a local daemon that has another store, or is of another release."""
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
    """A connection that opens at its first call, and starts the local daemon if it may `start`."""
    async with nursery_until_exit() as nursery:
        yield Connection(nursery, home, env, start)


async def first_page(
    stream: Callable[[wire.Events, Emit], Awaitable[None]], request: wire.Events
) -> list[Event]:
    """The next events, or none if the stream ends without any."""
    found: list[Event] = []

    async def take(page: list[Event]) -> None:
        if not found:
            found.extend(page)
        enough.cancel()

    with trio.CancelScope() as enough:
        await stream(request, take)
    return found
