"""A process that is executed in a worker, as its run sees it."""

import copy
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from creche.actors.kernel.mailbox import Promise
from creche.actors.worker import frames
from creche.actors.worker.actor import NeverStarted, OnReply, Worker
from creche.actors.worker.execution import Abandon, OnCallEnd, OnTurnEnd, ProcessLost
from creche.protocol.base.errors import CrecheError, workspace_gone
from creche.protocol.journal.events import Outcome, Source
from creche.protocol.process.history import History
from creche.protocol.process.replay import Turn


class RemoteExecution:
    """An `Execution` that makes each request a call to its worker's actor."""

    def __init__(
        self, worker: Worker, number: int, source: Source, on_close: Callable[[], None]
    ) -> None:
        # The worker's copy of the bundle serves all its runs.
        self.source = replace(worker.source, path=source.path, function=source.function)
        self._worker = worker
        self._number = number
        self._on_close = on_close
        self._is_closed = False

    @property
    def is_lost(self) -> bool:
        return self._worker.lost is not None

    async def begin(self, history: History, adopt: bool) -> Turn:
        start = replace(history.start, source=self.source.bare)
        return _turn_in(await self._ask(frames.Begin(replace(history, start=start), adopt)))

    async def supply(self, outcomes: Sequence[Outcome]) -> Turn:
        return _turn_in(await self._ask(frames.Supply(outcomes)))

    def deliver(self, outcomes: Sequence[tuple[str, Outcome]], on_end: OnTurnEnd) -> None:
        def on_reply(reply: frames.FromWorker | ProcessLost) -> None:
            on_end(reply if isinstance(reply, ProcessLost) else _turn_in(reply))

        self._call(frames.Deliver(outcomes), on_reply)

    def invoke(self, key: str | int, on_end: OnCallEnd) -> Abandon:
        is_open = True  # Kept here, since `abandon` must answer before the actor has heard of it.

        def on_reply(reply: frames.FromWorker | ProcessLost) -> None:
            nonlocal is_open
            if not is_open:
                return
            is_open = False
            if isinstance(reply, ProcessLost):
                on_end(reply)
            else:  # An `Invoke` is refused for only one reason.
                on_end(reply.returned or workspace_gone(self._worker.context.cwd))

        def abandon() -> bool:
            nonlocal is_open
            if not is_open:
                return False
            is_open = False
            self._worker.abandon(self._number, call)
            return True

        call = self._call(frames.Invoke(key), on_reply)
        return abandon

    async def validate(self, place: str, value: object) -> str | None:
        reply = await self._ask(frames.ValidateOutput(place, value))
        assert reply.returned
        return reply.returned.error

    def child(self, place: str) -> None:
        return None

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._on_close()

    def _call(self, instruction: frames.Instruction, on_reply: OnReply) -> int:
        """Gives the call's number, or 0 if it has failed already."""
        if self._is_closed:
            on_reply(self._worker.lost or ProcessLost("it was closed", killed=True))
            return 0
        return self._worker.call(self._number, instruction, on_reply)

    async def _ask(self, instruction: frames.Instruction) -> frames.FromWorker:
        """Make a call and wait for its reply. Raises ProcessLost, or CrecheError for a refusal."""
        promise: Promise[frames.FromWorker | ProcessLost] = Promise()
        self._call(instruction, promise.keep)
        reply = await promise.wait()
        if isinstance(reply, NeverStarted):
            raise CrecheError(str(reply))
        if isinstance(reply, ProcessLost):
            raise copy.copy(reply)  # All the worker's calls end with the same one.
        if reply.refusal:
            raise CrecheError(self._worker.context.secrets.hide(reply.refusal))
        return reply


def _turn_in(reply: frames.FromWorker) -> Turn:
    assert reply.turn
    return reply.turn
