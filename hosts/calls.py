"""One connection's calls, each served in a task of its own."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import msgspec
import trio
from trio_websocket import ConnectionClosed, WebSocketConnection

from creche.actors.archive import Emit
from creche.hosts.admission import Door
from creche.protocol import wire
from creche.protocol.errors import CrecheError
from creche.protocol.limits import MAX_CALLS

log = logging.getLogger(__name__)

_decode_call = msgspec.json.Decoder(wire.Call).decode
_FOR_DASHBOARD = (
    wire.Runs
    | wire.Tree
    | wire.Show
    | wire.Tasks
    | wire.Subscription
    | wire.Post
    | wire.Pause
    | wire.Cancel
    | wire.CancelEffect
)


class Desk(Protocol):
    """A supervisor, alone or as one of several."""

    async def ask(self, request: wire.Question) -> Any: ...

    async def stream(self, request: wire.Subscription, emit: Emit) -> None: ...


class Calls:
    def __init__(
        self,
        socket: WebSocketConnection,
        desk: Desk,
        door: Door,
        dashboard: Callable[[wire.Dashboard], Awaitable[str | None]],
    ) -> None:
        self._socket = socket
        self._desk = desk
        self._door = door
        self._dashboard = dashboard
        self._open: dict[int, trio.CancelScope] = {}
        # No buffer, so a slow reader holds up its own calls and nothing else.
        self._outbox, self._unsent = trio.open_memory_channel[str](0)

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._send)
            while True:
                frame = await self._socket.get_message()
                try:
                    self._take(frame, nursery)
                except CrecheError as error:
                    await self._refuse(_id_in(frame), error)

    def _take(self, frame: str | bytes, nursery: trio.Nursery) -> None:
        try:
            call = _decode_call(frame)
        except (ValueError, RecursionError) as error:
            problem = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise CrecheError(
                f"Creche {wire.RELEASE} cannot read that message: {problem}. "
                "`creche schema` describes the messages."
            ) from None
        if call.request is None:
            self._open.get(call.id, trio.CancelScope()).cancel()
        elif call.id in self._open:
            raise CrecheError(f"Call {call.id} is still open. Give each call an id of its own.")
        elif len(self._open) >= MAX_CALLS:
            raise CrecheError(
                f"A connection may have {MAX_CALLS} calls open. Wait for some.", "unavailable"
            )
        else:
            self._open[call.id] = trio.CancelScope()
            nursery.start_soon(self._answer, call.id, call.request)

    async def _answer(self, call_id: int, request: Any) -> None:
        with self._open[call_id]:
            try:
                await self._reply(
                    wire.Reply(call_id, "result", await self._serve(call_id, request))
                )
            except CrecheError as error:
                await self._refuse(call_id, error)
            except Exception as error:
                log.exception("a %s request failed", type(request).__name__)
                fault = (
                    f"Creche failed on that request ({error!r}). Its daemon.log has the details."
                )
                await self._refuse(call_id, CrecheError(fault, "internal"))
        del self._open[call_id]

    async def _serve(self, call_id: int, request: Any) -> Any:
        resumes = isinstance(request, wire.Resume) and not (
            request.reload or request.keep_unchanged
        )
        if not (self._door.runs_code or resumes or isinstance(request, _FOR_DASHBOARD)):
            raise CrecheError(
                "The dashboard's token does not allow that. Use the CLI.", "forbidden"
            )
        if isinstance(request, wire.Dashboard):
            if self._door.token:
                raise CrecheError("Open the supervisor's own address in a browser.", "forbidden")
            return await self._dashboard(request)
        if isinstance(request, wire.Subscription):
            return await self._desk.stream(
                request, lambda v: self._reply(wire.Reply(call_id, "item", v))
            )
        return await self._desk.ask(request)

    async def _refuse(self, call_id: int | None, error: CrecheError) -> None:
        message = str(error).encode(errors="replace").decode()
        await self._reply(wire.Reply(call_id, "error", error=wire.Problem(error.code, message)))

    async def _reply(self, reply: wire.Reply) -> None:
        await self._outbox.send(msgspec.json.encode(reply).decode())

    async def _send(self) -> None:
        """The only writer, since a call that is abandoned must not cut a frame short."""
        with contextlib.suppress(ConnectionClosed):
            async for frame in self._unsent:
                await self._socket.send_message(frame)
        raise trio.BrokenResourceError


class _Numbered(msgspec.Struct):
    id: int


def _id_in(frame: str | bytes) -> int | None:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(frame, type=_Numbered).id
    return None
