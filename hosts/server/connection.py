"""One connection's calls, each served in a task of its own."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
import trio
from trio_websocket import ConnectionClosed, WebSocketConnection

from creche.actors.api.router import Api
from creche.hosts.handshake import AccessPolicy
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, first_cause
from creche.protocol.base.limits import MAX_CALLS
from creche.protocol.base.values import encode

log = logging.getLogger(__name__)

_decode_call = msgspec.json.Decoder(wire.CallFrame).decode


@dataclass
class _OpenCall:
    """A call that is being served, and that its client may abandon."""

    scope: trio.CancelScope = field(default_factory=trio.CancelScope)
    is_sending: bool = False
    is_abandoned: bool = False

    def abandon(self) -> None:
        self.is_abandoned = True
        if not self.is_sending:
            self.scope.cancel()


class ServerConnection:
    """The daemon's end of one client's WebSocket."""

    def __init__(
        self,
        socket: WebSocketConnection,
        api: Api,
        policy: AccessPolicy,
        dashboard: Callable[[wire.ServeDashboard], Awaitable[str | None]],
        close_if_unused: Callable[[], Awaitable[None]],
    ) -> None:
        self._socket = socket
        self._api = api
        self._policy = policy
        self._dashboard = dashboard
        self._close_if_unused = close_if_unused
        self._open: dict[int, _OpenCall] = {}
        self._unsent = 0  # Answers that wait for a slow reader.

    async def serve(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                frame = await self._socket.get_message()
                try:
                    self._take(frame, nursery)
                except CrecheError as error:
                    await self._reply(_refusal(_id_in(frame), error))

    def _take(self, frame: str | bytes, nursery: trio.Nursery) -> None:
        """Begin the call in `frame`, or abandon the one that it names."""
        try:
            call = _decode_call(frame)
        except (ValueError, RecursionError) as error:
            problem = "it is nested too deeply" if isinstance(error, RecursionError) else error
            raise CrecheError(
                f"Creche {wire.RELEASE} cannot read that message: {problem}. "
                "`creche schema` describes the messages."
            ) from None
        if call.request is None:
            if call.id in self._open:
                self._open[call.id].abandon()
        elif call.id in self._open:
            raise CrecheError(f"Call {call.id} is still open. Give each call an id of its own.")
        elif len(self._open) + self._unsent >= MAX_CALLS:
            raise CrecheError(
                f"A connection may have {MAX_CALLS} calls open. Wait for some.", "unavailable"
            )
        else:
            self._open[call.id] = _OpenCall()
            nursery.start_soon(self._answer, call.id, call.request)

    async def _answer(self, call_id: int, request: Any) -> None:
        reply = None
        with self._open[call_id].scope:
            try:
                reply = wire.ReplyFrame(call_id, "result", await self._serve(call_id, request))
            except CrecheError as error:
                reply = _refusal(call_id, error)
            except ConnectionClosed:
                raise
            except Exception as error:
                log.exception("a %s request failed", type(request).__name__)
                cause = first_cause(error)
                fault = f"Creche failed on that request ({cause!r}). See its daemon.log."
                reply = _refusal(call_id, CrecheError(fault, "internal"))
        del self._open[call_id]
        self._unsent += 1
        if reply:
            await self._reply(reply)
        self._unsent -= 1

    async def _serve(self, call_id: int, request: Any) -> Any:
        if not self._policy.runs_code:
            _require_allowed_in_dashboard(request)
            # An environment or a session would steer code, too.
            request = msgspec.structs.replace(request, caller=wire.Caller("dashboard"))
        if isinstance(request, wire.ServeDashboard):
            if self._policy.token:
                raise CrecheError("Open the supervisor's own address in a browser.", "forbidden")
            return await self._dashboard(request)
        if isinstance(request, wire.Shutdown) and request.if_unused:
            await self._close_if_unused()
        if isinstance(request, wire.Subscription):
            return await self._api.stream(request, partial(self._emit, call_id))
        return await self._api.ask(request)

    async def _emit(self, call_id: int, value: object) -> None:
        """Send one item of a stream. An abandonment waits for this, so no frame is cut short."""
        call = self._open[call_id]
        call.is_sending = True
        await self._reply(wire.ReplyFrame(call_id, "item", value))
        call.is_sending = False
        if call.is_abandoned:
            call.scope.cancel()

    async def _reply(self, reply: wire.ReplyFrame) -> None:
        await self._socket.send_message(encode(reply).decode())


def _require_allowed_in_dashboard(request: Any) -> None:
    reloads = isinstance(request, wire.Resume) and (request.reload or request.keep_unchanged)
    if reloads or wire.Trait.DASHBOARD not in request.traits:
        raise CrecheError("The dashboard's token does not allow that. Use the CLI.", "forbidden")


def _refusal(call_id: int | None, error: CrecheError) -> wire.ReplyFrame:
    return wire.ReplyFrame(call_id, "error", error=wire.Problem(error.code, str(error)))


class _Numbered(msgspec.Struct):
    """The id of a frame that is otherwise unreadable."""

    id: int


def _id_in(frame: str | bytes) -> int | None:
    with contextlib.suppress(ValueError, RecursionError):
        return msgspec.json.decode(frame, type=_Numbered).id
    return None
