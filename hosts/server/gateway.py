"""The daemon's front: takes connections, and hands each to the hook, a page or the protocol."""

import contextlib
import json
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from http import HTTPStatus
from pathlib import Path

import trio
from trio_websocket import ConnectionClosed, wrap_server_stream

from creche.actors.api.router import Api
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts import handshake
from creche.hosts.agents.registry import BUILT_IN
from creche.hosts.handshake import AccessPolicy, HttpError, RequestHead
from creche.hosts.hook import translate
from creche.hosts.server.connection import ServerConnection
from creche.hosts.server.hook_endpoint import serve_hook
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_CONNECTIONS, MAX_MESSAGE_BYTES
from creche.protocol.host.sessions import Signal, Verdict

log = logging.getLogger(__name__)

_HEAD_S = 10
_LINGER_S = 2  # For a passing client or a last alert to finish, before the daemon counts as used.
_CONTENT_TYPES = {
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
    """Serves and counts the connections of every listener."""

    def __init__(
        self,
        api: Api,
        pages: Path,
        dashboard: Callable[[wire.ServeDashboard], Awaitable[str | None]],
        store_url: str | None = None,
        may_exit: Callable[[], bool] = lambda: False,
    ) -> None:
        """`may_exit` says whether the daemon could go by itself now, if it had no client."""
        self.connections = 0
        self.last_active = trio.current_time()
        self._api = api
        self._pages = pages
        self._headers = handshake.daemon_headers(store_url)
        self._dashboard = dashboard
        self._may_exit = may_exit
        self._leaving = 0  # The connections that only wait to stop the daemon.
        self._is_closed = False

    async def serve(self, stream: trio.abc.Stream, policy: AccessPolicy) -> None:
        """Serve one connection. Nothing that goes wrong in it reaches another."""
        self.connections += 1
        try:
            if not self._is_closed:  # Its client then dials again, and starts the next daemon.
                await self._route(stream, policy)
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

    async def _close_if_unused(self) -> None:
        """Take no more connections. Raises CrecheError if there is work, or another client."""
        deadline = trio.current_time() + _LINGER_S
        self._leaving += 1
        try:
            while self.connections > self._leaving or not self._may_exit():
                if trio.current_time() > deadline:
                    raise CrecheError("The daemon is in use, so it stays.", "conflict")
                await trio.sleep(0.02)
            self._is_closed = True
        finally:
            self._leaving -= 1

    async def _route(self, stream: trio.abc.Stream, policy: AccessPolicy) -> None:
        received = b""
        head = None
        with trio.fail_after(_HEAD_S):
            try:
                while head is None:
                    if not (data := await stream.receive_some(handshake.MAX_HEAD_BYTES)):
                        return
                    received += data
                    head = RequestHead.parse(received)
                if self.connections > MAX_CONNECTIONS:
                    problem = f"The supervisor has its limit of {MAX_CONNECTIONS} connections."
                    raise HttpError(HTTPStatus.SERVICE_UNAVAILABLE, f"{problem} Try again later.")
                policy.admit(head)
                if not head.upgrades:
                    await stream.send_all(self._page(head.path))
                    return
            except HttpError as refusal:
                await stream.send_all(_response(refusal.status, str(refusal).encode()))
                return
        if head.path == handshake.HOOK_PATH:
            await serve_hook(stream, head, partial(translate.answer, ask=self._ask))
        else:
            await self._serve_websocket(_Replayed(stream, received), head, policy)

    async def _serve_websocket(
        self, stream: trio.abc.Stream, head: RequestHead, policy: AccessPolicy
    ) -> None:
        async with nursery_until_exit() as nursery:
            with trio.fail_after(_HEAD_S):
                request = await wrap_server_stream(
                    nursery, stream, max_message_size=MAX_MESSAGE_BYTES, receive_buffer_size=2**16
                )
                is_offered = handshake.SUBPROTOCOL in head.subprotocols
                socket = await request.accept(
                    subprotocol=handshake.SUBPROTOCOL if is_offered else None,
                    extra_headers=self._headers,
                )
            try:
                await ServerConnection(
                    socket, self._api, policy, self._dashboard, self._close_if_unused
                ).serve()
            except* trio.Cancelled:
                with trio.move_on_after(0.2, shield=True), contextlib.suppress(Exception):
                    await socket.aclose(handshake.GOING_AWAY, "Creche is shutting down")
                raise

    async def _ask(self, signal: Signal) -> Verdict:
        verdict: Verdict = await self._api.ask(wire.Hook(signal))
        return verdict

    def _page(self, path: str) -> bytes:
        files = {
            f"/{file.name}": file for file in self._pages.iterdir() if file.suffix in _CONTENT_TYPES
        }
        if path == "/agents.js":
            hues = [[agent.host.name, agent.hue] for agent in BUILT_IN if agent.hue is not None]
            script = f"export const HUES = new Map({json.dumps(hues)});"
            return _response(HTTPStatus.OK, script.encode(), _CONTENT_TYPES[".js"])
        if not (file := files.get("/index.html" if path == "/" else path)):
            raise HttpError(HTTPStatus.NOT_FOUND, "There is no such page.")
        return _response(HTTPStatus.OK, file.read_bytes(), _CONTENT_TYPES[file.suffix])


class _Replayed(trio.abc.Stream):
    """A stream that gives again the first bytes, which were read to route it."""

    def __init__(self, stream: trio.abc.Stream, received: bytes) -> None:
        self._stream = stream
        self._received = received

    async def receive_some(self, max_bytes: int | None = None) -> bytes | bytearray:
        received = self._received
        self._received = b""
        return received or await self._stream.receive_some(max_bytes)

    async def send_all(self, data: bytes | bytearray | memoryview) -> None:
        await self._stream.send_all(data)

    async def wait_send_all_might_not_block(self) -> None:
        await self._stream.wait_send_all_might_not_block()

    async def aclose(self) -> None:
        await self._stream.aclose()


def _response(status: HTTPStatus, body: bytes, kind: str = "text/plain") -> bytes:
    head = f"HTTP/1.1 {status.value} {status.phrase}\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Content-Type: {kind}; charset=utf-8\r\n{_PAGE_HEADERS}\r\n".encode() + body
