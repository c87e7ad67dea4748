"""A process being executed: what a run asks of it, and how it is done in this interpreter."""

import contextlib
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import trio

from creche.actors.kernel.mailbox import Promise
from creche.actors.worker.threads import THREADS, UNREACHED, Pending, Returned, StepCall
from creche.protocol.context import Process
from creche.protocol.errors import Failure
from creche.protocol.events import EffectFailed, EffectResolved, Outcome, Source
from creche.protocol.history import History
from creche.protocol.pending import Effect
from creche.protocol.replay import LiveProcess, Turn
from creche.protocol.requests import code_digest, name_of


class ProcessLost(Exception):
    """The worker died. `killed` says that it was from outside, so no code is to blame."""

    def __init__(self, reason: str, killed: bool = False) -> None:
        super().__init__(reason)
        self.killed = killed


OnTurnEnd = Callable[[Turn | ProcessLost], None]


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

    async def call(self, key: str | int) -> Returned:
        """Call the step at a place, or the cleanup in a slot."""

    async def validate(self, place: str, value: object) -> str | None: ...

    def child(self, place: str) -> Process | None:
        """The function of a child run, if it lives in this interpreter."""

    def close(self) -> None: ...


def step_outcome(effect: Effect, returned: Returned) -> EffectResolved | EffectFailed:
    if returned.error:
        failure = Failure("failed", f"The step `{effect.title}` failed: {returned.error}")
        return EffectFailed(effect.id, failure)
    return EffectResolved(effect.id, returned.value, warnings=returned.warnings)


def source_of(function: Process) -> Source:
    file = getattr(getattr(function, "__code__", None), "co_filename", "embedded")
    return Source(file, name_of(function))


def name_child(child: Process | str) -> tuple[str, str]:
    return (child, "") if isinstance(child, str) else (name_of(child), code_digest(child))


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

    async def call(self, key: str | int) -> Returned:
        if not (self._live and (function := self._live.function(key))):
            return UNREACHED
        outcome = await _in_thread(function)
        return outcome if isinstance(outcome, Returned) else await outcome

    async def validate(self, place: str, value: object) -> str | None:
        return self._live.validate(place, value) if self._live else None

    def child(self, place: str) -> Process | None:
        return self._live.function(place) if self._live else None

    def close(self) -> None:
        if self._live:
            self._live.close()


class _Arrivals:
    """Wakes the tasks whose steps have ended, with one wake-up of the event loop for them all."""

    def __init__(self) -> None:
        self._token = trio.lowlevel.current_trio_token()
        self._ended: deque[tuple[Promise[Any], object]] = deque()
        self._is_scheduled = False

    def post(self, promise: Promise[Any], outcome: object) -> None:
        self._ended.append((promise, outcome))
        if not self._is_scheduled:
            self._is_scheduled = True
            with contextlib.suppress(trio.RunFinishedError):
                self._token.run_sync_soon(self._wake)

    def _wake(self) -> None:
        self._is_scheduled = False
        while self._ended:
            promise, outcome = self._ended.popleft()
            promise.keep(outcome)


_arrivals = trio.lowlevel.RunVar[_Arrivals | None]("arrivals", None)


async def _in_thread(function: Callable[[], Any]) -> Returned | Pending:
    if (arrivals := _arrivals.get()) is None:
        _arrivals.set(arrivals := _Arrivals())
    promise: Promise[Returned | Pending] = Promise()
    THREADS.start(call := StepCall(function, partial(arrivals.post, promise), has_trio=True))
    try:
        return await promise.wait()
    finally:
        call.abandon()
