"""The daemon's front: takes connections, and hands each to the hook, a page or the protocol."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

import trio
from trio_websocket import ConnectionClosed, wrap_server_stream

from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.handshake import (
    HOOK_PATH,
    RELEASE_HEADER,
    STORE_HEADER,
    SUBPROTOCOL,
    Door,
    Head,
    TurnedAway,
    store_mark,
)
from creche.hosts.hook import translate
from creche.hosts.server.connection import Calls, Desk
from creche.hosts.server.hook_endpoint import serve_hook
from creche.protocol import wire
from creche.protocol.limits import MAX_CONNECTIONS, MAX_MESSAGE_BYTES
from creche.protocol.sessions import Signal, Verdict

log = logging.getLogger(__name__)

GOING_AWAY = 1001
_HEAD_BYTES, _HEAD_S = 16384, 10
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PAGE_HEADERS = (
    "Content-Security-Policy: default-src 'self'; frame-ancestors 'none'; base-uri 'none'\r\n"
    "X-Content-Type-Options: nosniff\r\nCache-Control: no-cache\r\nConnection: close\r\n"
)


class Gateway:
    def __init__(
        self,
        desk: Desk,
        pages: Path,
        dashboard: Callable[[wire.Dashboard], Awaitable[str | None]],
        store_url: str | None = None,
    ) -> None:
        self.connections = 0
        self.last_active = trio.current_time()
        self._desk = desk
        self._pages = pages
        self._about = [(RELEASE_HEADER, wire.RELEASE), (STORE_HEADER, store_mark(store_url))]
        self._dashboard = dashboard

    async def serve(self, stream: trio.abc.Stream, door: Door) -> None:
        """One connection. Nothing that goes wrong in it reaches another."""
        self.connections += 1
        try:
            await self._greet(stream, door)
        except* (
            ConnectionClosed,
            trio.BrokenResourceError,
            trio.ClosedResourceError,
            trio.TooSlowError,
        ):
            pass
        except* Exception:
            log.exception("a connection failed")
        finally:
            self.connections -= 1
            self.last_active = trio.current_time()
            await trio.aclose_forcefully(stream)

    async def _greet(self, stream: trio.abc.Stream, door: Door) -> None:
        heard = b""
        with trio.fail_after(_HEAD_S):
            while b"\r\n\r\n" not in heard and len(heard) < _HEAD_BYTES:
                if not (data := await stream.receive_some(_HEAD_BYTES)):
                    return
                heard += data
            try:
                if self.connections > MAX_CONNECTIONS:
                    problem = f"The supervisor has its limit of {MAX_CONNECTIONS} connections."
                    raise TurnedAway(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem} Try again later.")
                door.admit(head := Head.parse(heard.partition(b"\r\n\r\n")[0]))
                if not head.upgrades:
                    await stream.send_all(self._page(head.path))
                    return
            except TurnedAway as refusal:
                await stream.send_all(_response(refusal.status, str(refusal).encode()))
                return
        if head.path == HOOK_PATH:
            await serve_hook(stream, head, partial(translate.answer, ask=self._ask))
        else:
            await self._converse(_Rewound(stream, heard), head, door)

    async def _converse(self, stream: trio.abc.Stream, head: Head, door: Door) -> None:
        async with nursery_until_exit() as nursery:
            with trio.fail_after(_HEAD_S):
                request = await wrap_server_stream(
                    nursery, stream, max_message_size=MAX_MESSAGE_BYTES, receive_buffer_size=2**16
                )
                socket = await request.accept(
                    subprotocol=SUBPROTOCOL if SUBPROTOCOL in head.subprotocols else None,
                    extra_headers=[(name.encode(), value.encode()) for name, value in self._about],
                )
            try:
                await Calls(socket, self._desk, door, self._dashboard).serve()
            except* trio.Cancelled:
                # So that a client can tell a shutdown from a crash.
                with trio.move_on_after(0.2, shield=True), contextlib.suppress(Exception):
                    await socket.aclose(GOING_AWAY, "Creche is shutting down")
                raise

    async def _ask(self, signal: Signal) -> Verdict:
        verdict: Verdict = await self._desk.ask(wire.Hook(signal))
        return verdict

    def _page(self, path: str) -> bytes:
        files = {f"/{file.name}": file for file in self._pages.iterdir() if file.suffix in _TYPES}
        if not (file := files.get("/index.html" if path == "/" else path)):
            raise TurnedAway(HTTPStatus.NOT_FOUND, "There is no such page.")
        return _response(HTTPStatus.OK, file.read_bytes(), _TYPES[file.suffix])


class _Rewound(trio.abc.Stream):
    """A stream whose first bytes have been looked at."""

    def __init__(self, stream: trio.abc.Stream, heard: bytes) -> None:
        self._stream = stream
        self._heard = heard

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        heard, self._heard = self._heard, b""
        return heard or await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


def _response(status: HTTPStatus, body: bytes, kind: str = "text/plain") -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: {kind}; charset=utf-8\r\n{_PAGE_HEADERS}\r\n".encode() + body
