"""One WebSocket to a supervisor, carrying many calls at once."""

import contextlib
import math
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from types import SimpleNamespace
from typing import Any, cast

import trio
import trio_websocket as ws

from creche.actors.kernel.mailbox import PendingCalls
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.calls import RawReply, cut_off, decoder, encoded
from creche.hosts.client.dial import Transport
from creche.hosts.handshake import GOING_AWAY, PATH, RELEASE_HEADER, STORE_HEADER
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_MESSAGE_BYTES
from creche.protocol.base.text import shorten

Emit = Callable[[Any], Awaitable[None]]
_HANDSHAKE_S = 30
_STREAM_BUFFER = 4


class VersionMismatch(CrecheError):
    """The supervisor is another version of Creche."""


class Socket:
    """One WebSocket, from its handshake to its close. `Connection` opens the next."""

    def __init__(self) -> None:
        self.release = ""  # These two are what the supervisor says in its handshake.
        self.store = ""
        self.closed = False
        self.shut_down = False  # It closed on purpose, and did not crash.
        self._calls = PendingCalls[trio.MemorySendChannel[RawReply]]()
        self._outbox, self._unsent = trio.open_memory_channel[str](math.inf)  # Two frames a call.

    async def serve(self, transport: Transport, task_status: trio.TaskStatus[None]) -> None:
        """Carry calls until the socket closes. Raises CrecheError if the supervisor refuses us."""
        try:
            async with nursery_until_exit() as nursery:
                websocket = await _handshake(nursery, transport)
                headers = dict(websocket.handshake_headers)
                self.release = headers.get(RELEASE_HEADER, b"").decode()
                self.store = headers.get(STORE_HEADER, b"").decode()
                task_status.started()
                nursery.start_soon(self._send, websocket)
                await self._receive(websocket)
        except ws.ConnectionRejected as rejection:
            raise _refusal(rejection) from None
        finally:
            self.closed = True
            for inbox in self._calls.values():
                inbox.close()
            await trio.aclose_forcefully(transport.stream)

    async def call(self, request: Any, emit: Emit | None) -> Any:
        """The reply to `request`. A subscription's items go to `emit`, and it gives None."""
        decode = decoder(request.reply_type)
        inbox, replies = trio.open_memory_channel[RawReply](_STREAM_BUFFER)
        with replies, self._calls.open(inbox) as call_id:
            self._outbox.send_nowait(encoded(wire.CallFrame(call_id, request)))
            if self.closed:
                inbox.close()
            try:
                async for reply in replies:
                    if reply.error:
                        raise CrecheError(reply.error.message, reply.error.code)
                    if reply.type == "result":
                        return None if emit else decode(reply.value)
                    if emit:
                        await emit(decode(reply.value))
            except BaseException as error:
                if not isinstance(error, CrecheError):  # The supervisor is still at it.
                    self._outbox.send_nowait(encoded(wire.CallFrame(call_id)))
                raise
        raise cut_off(self.shut_down)

    async def _send(self, websocket: ws.WebSocketConnection) -> None:
        with contextlib.suppress(ws.ConnectionClosed):
            async for frame in self._unsent:
                await websocket.send_message(frame)

    async def _receive(self, websocket: ws.WebSocketConnection) -> None:
        try:
            while True:
                reply = decoder(RawReply)(await websocket.get_message())
                if inbox := self._calls.get(reply.id):
                    with contextlib.suppress(trio.BrokenResourceError):
                        await inbox.send(reply)
        except ws.ConnectionClosed as closed:
            self.shut_down = bool(closed.reason and closed.reason.code == GOING_AWAY)


async def _handshake(nursery: trio.Nursery, transport: Transport) -> ws.WebSocketConnection:
    # The library would wait for ever on a peer that hangs up first, so its reader is watched.
    async def watched(reader: Callable[[], Awaitable[None]]) -> None:
        await reader()
        waiting.cancel()

    headers = []
    if transport.token:
        headers.append((b"Authorization", f"Bearer {transport.token}".encode()))
    watcher = SimpleNamespace(start_soon=lambda reader: nursery.start_soon(watched, reader))
    with trio.move_on_after(_HANDSHAKE_S) as waiting:
        return await ws.wrap_client_stream(
            cast(trio.Nursery, watcher),
            cast(trio.SocketStream, transport.stream),
            transport.host,
            PATH,
            extra_headers=headers,
            max_message_size=8 * MAX_MESSAGE_BYTES,
            receive_buffer_size=2**16,
        )
    raise CrecheError(f"Nothing at {transport.host} answers as Creche does.", "disconnected")


def _refusal(rejection: ws.ConnectionRejected) -> CrecheError:
    said = shorten((rejection.body or b"").decode(errors="replace"), 500)
    if rejection.status_code == HTTPStatus.UPGRADE_REQUIRED:
        return VersionMismatch(said, "conflict")
    return CrecheError(
        f"The supervisor refused the connection ({rejection.status_code}). {said}", "forbidden"
    )
