"""A process being executed: what a run asks of it, and how it is done in this interpreter."""

import contextlib
import copy
import itertools
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import trio

from creche.actors.kernel.mailbox import Promise
from creche.actors.worker.threads import THREADS, UNREACHED, Pending, Returned, StepCall
from creche.protocol.base.errors import OwnFailure
from creche.protocol.journal.events import EffectFailed, EffectResolved, Outcome, Source
from creche.protocol.journal.failure import Failure
from creche.protocol.process.context import Process
from creche.protocol.process.history import History
from creche.protocol.process.replay import LiveProcess, Turn
from creche.protocol.process.requests import code_digest, name_of
from creche.protocol.run.pending import EffectState


class ProcessLost(Exception):
    """The worker died. `killed` says that it was from outside, so no code is to blame."""

    def __init__(self, reason: str, killed: bool = False) -> None:
        super().__init__(reason)
        self.killed = killed


OnTurnEnd = Callable[[Turn | ProcessLost], None]
Invoked = Returned | Pending | ProcessLost | OwnFailure  # `returned_from` makes sense of each.
OnCallEnd = Callable[[Invoked], None]
Abandon = Callable[[], bool]  # Gives up a call, which then never ends. False if it had ended.


class Execution(Protocol):
    """One process's coroutines, wherever they live."""

    source: Source

    @property
    def is_lost(self) -> bool:
        """Whether its worker has died."""

    async def begin(self, history: History, adopt: bool) -> Turn:
        """Replay, or adopt edited code. Raises CrecheError if the process cannot be loaded."""

    async def supply(self, outcomes: Sequence[Outcome]) -> Turn:
        """Go on with a replay whose last turn `needs` one of these."""

    def deliver(self, outcomes: Sequence[tuple[str, Outcome]], on_end: OnTurnEnd) -> None:
        """Begin a turn. There is one for every effect, so it does without a task to await it."""

    def invoke(self, key: str | int, on_end: OnCallEnd) -> Abandon:
        """Begin the step at a place, or the cleanup with a number. Likewise, it needs no task."""

    async def validate(self, place: str, value: object) -> str | None:
        """What the `output` type of the task at a place finds wrong with a value, if anything."""

    def child(self, place: str) -> Process | None:
        """The function of a child run, if it lives in this interpreter."""

    def close(self) -> None:
        """End its coroutines."""


async def call(execution: Execution, key: str | int) -> Returned:
    """`invoke`, for a caller that can wait. Raises ProcessLost or OwnFailure."""
    end: Promise[Invoked] = Promise()
    abandon = execution.invoke(key, end.keep)
    try:
        return await returned_from(await end.wait())
    finally:
        abandon()


async def returned_from(invoked: Invoked) -> Returned:
    """What a call returned, once it has. Raises ProcessLost or OwnFailure."""
    if isinstance(invoked, Exception):
        raise copy.copy(invoked)  # Many calls may end with the same one.
    returned = invoked if isinstance(invoked, Returned) else await invoked
    if returned.is_own_failure:
        raise OwnFailure(str(returned.error))
    return returned


def step_outcome(effect: EffectState, returned: Returned) -> EffectResolved | EffectFailed:
    if returned.error:
        failure = Failure("failed", f"The step `{effect.title}` failed: {returned.error}")
        return EffectFailed(effect.id, failure)
    return EffectResolved(effect.id, returned.value, warnings=returned.warnings)


def source_of(function: Process) -> Source:
    """The `Source` of an embedding program's function. It has no bundle."""
    code = getattr(function, "__code__", None)  # A `partial`, for one, has none.
    return Source(code.co_filename if code else "embedded", name_of(function))


def name_child(child: Process | str) -> tuple[str, str]:
    """The name of an embedded process's child, and the digest of its code."""
    if isinstance(child, str):
        return child, ""
    return name_of(child), code_digest(child)


class LocalExecution:
    """An embedding program's own function, which runs unguarded on the event loop."""

    is_lost = False

    def __init__(self, source: Source, function: Process) -> None:
        self.source = source
        self._function = function
        self._live: LiveProcess | None = None

    async def begin(self, history: History, adopt: bool) -> Turn:
        self._live = LiveProcess(self._function, history.start, name_child)
        return self._live.adopt(history) if adopt else self._live.replay(history)

    async def supply(self, outcomes: Sequence[Outcome]) -> Turn:
        assert self._live
        return self._live.supply(outcomes)

    def deliver(
        self, outcomes: Sequence[tuple[str, Outcome]], on_end: Callable[[Turn], None]
    ) -> None:
        assert self._live
        on_end(self._live.deliver(outcomes))

    def invoke(self, key: str | int, on_end: OnCallEnd) -> Abandon:
        function = self._live.function(key) if self._live else None
        if not function:
            on_end(UNREACHED)
            return lambda: False
        calls = _local_calls.get()
        if calls is None:
            calls = _LocalCalls()
            _local_calls.set(calls)
        return calls.start(function, on_end)

    async def validate(self, place: str, value: object) -> str | None:
        return self._live.validate(place, value) if self._live else None

    def child(self, place: str) -> Process | None:
        return self._live.function(place) if self._live else None

    def close(self) -> None:
        if self._live:
            self._live.close()


class _LocalCalls:
    """The steps that are in threads. Those that end together wake the event loop once."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._numbers = itertools.count()
        self._open: dict[int, tuple[StepCall, OnCallEnd]] = {}
        self._ended: deque[tuple[int, Invoked]] = deque()
        self._is_scheduled = False

    def start(self, function: Callable[[], Any], on_end: OnCallEnd) -> Abandon:
        number = next(self._numbers)
        call = StepCall(function, partial(self._on_done, number), has_trio=True)
        self._open[number] = call, on_end
        THREADS.start(call)
        return partial(self._abandon, number)

    def _abandon(self, number: int) -> bool:
        if number not in self._open:
            return False
        call, _ = self._open.pop(number)
        call.abandon()
        return True

    def _on_done(self, number: int, invoked: Invoked) -> None:
        """Called in the step's thread. The event loop does the rest."""
        self._ended.append((number, invoked))
        if not self._is_scheduled:
            self._is_scheduled = True
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._hand_over)

    def _hand_over(self) -> None:
        self._is_scheduled = False
        while self._ended:
            number, invoked = self._ended.popleft()
            if opened := self._open.pop(number, None):
                call, on_end = opened
                call.context.run(on_end, invoked)  # A step for trio goes on in that context.


_local_calls = trio.lowlevel.RunVar[_LocalCalls | None]("local calls", None)
