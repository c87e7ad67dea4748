"""Calls a step or a cleanup in a thread. A worker loads this, so it imports no event loop."""

import contextlib
import contextvars
import inspect
import threading
from collections import deque
from collections.abc import Callable, Coroutine
from typing import Any

from creche.actors.worker import loops
from creche.protocol.base.errors import OwnFailure, causes
from creche.protocol.base.record import Record
from creche.protocol.base.values import plain
from creche.protocol.process.steps import Step
from creche.protocol.process.tracebacks import describe

_MOST_THREADS = 512
_IDLE_S = 10


class Returned(Record, frozen=True, omit_defaults=True):
    """What came of calling a step or a cleanup: a value, or else an error."""

    value: Any = None
    error: str | None = None
    warnings: tuple[str, ...] = ()
    is_own_failure: bool = False  # The error is the machine's, as when git failed under a step.


Pending = Coroutine[Any, Any, Returned]  # A step for the caller's own trio, to be awaited.
UNREACHED = Returned(error="the process could not be replayed as far as this function")


class StepCall:
    """One call of a step or a cleanup, which gives its outcome to `on_done`.

    With `has_trio`, a step for trio gives it a coroutine instead, to await for the outcome.
    """

    def __init__(
        self,
        function: Callable[[], Any],
        on_done: Callable[[Any], None],
        has_trio: bool = False,
    ) -> None:
        self._function = function
        self._on_done = on_done
        self._has_trio = has_trio
        self.context = contextvars.copy_context()
        self._loop: loops.Loop | None = None
        self._is_abandoned = False
        self._cancel: Callable[[], object] = lambda: None

    def run(self) -> None:
        if not self._is_abandoned:
            self._on_done(self.context.run(self._outcome))

    def fail(self, error: str) -> None:
        self._on_done(Returned(error=error))

    def abandon(self) -> None:
        """Give it up. A coroutine is cancelled, but a plain function runs to its end."""
        self._is_abandoned = True
        with contextlib.suppress(RuntimeError):  # Its loop has closed.
            self._cancel()

    def _outcome(self) -> Returned | Pending:
        try:
            value = self._function()
            if inspect.iscoroutine(value):
                self._loop = loops.guess(value)
                if self._loop == "asyncio":
                    value = self._under_asyncio(value)
                elif self._has_trio:
                    return self._under_callers_trio(value)
                else:
                    value = self._under_trio(value)
            return self._returned(value)
        except BaseException as error:
            return self._raised(error)

    def _returned(self, value: object) -> Returned:
        if not isinstance(self._function, Step):
            return Returned()  # What a cleanup returns is of no interest.
        try:
            return Returned(plain(value), warnings=self._function.warnings())
        except ValueError as problem:
            return Returned(error=f"its result cannot be stored: {problem}")

    def _raised(self, error: BaseException) -> Returned:
        if isinstance(error, OwnFailure):
            return Returned(error=str(error), is_own_failure=True)
        try:
            message = describe(error)
            if self._loop and (advice := loops.advice(error, self._loop)):
                message += f". {advice}"
            return Returned(error=message)
        except BaseException:  # Whatever the exception does when it is read, the step must answer.
            return Returned(error=type(error).__name__)

    def _cancellable_by(self, cancel: Callable[[], object]) -> None:
        self._cancel = cancel
        if self._is_abandoned:
            cancel()

    def _under_asyncio(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        import asyncio

        with asyncio.Runner() as runner:
            loop = runner.get_loop()
            task = loop.create_task(coroutine)
            self._cancellable_by(lambda: loop.call_soon_threadsafe(task.cancel))
            return loop.run_until_complete(task)

    def _under_trio(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        import trio

        async def main() -> Any:
            with trio.CancelScope() as scope:
                token = trio.lowlevel.current_trio_token()
                self._cancellable_by(lambda: token.run_sync_soon(scope.cancel))
                return await coroutine

        return trio.run(main)

    async def _under_callers_trio(self, coroutine: Coroutine[Any, Any, Any]) -> Returned:
        import trio

        try:
            return self._returned(await coroutine)
        except BaseException as error:
            if any(isinstance(c, trio.Cancelled | KeyboardInterrupt) for c in causes(error)):
                raise  # These are the caller's.
            return self._raised(error)


class Threads:
    """The pool of threads in which steps and cleanups are called.

    One thread works through the waiting calls, and wakes another before each in case it blocks.
    So a burst of quick calls costs a few thread switches, not one each.
    """

    def __init__(self) -> None:
        self._calls: deque[StepCall] = deque()
        self._state = threading.Condition(threading.Lock())
        self._count = 0
        self._idle = 0
        self._is_one_coming = False

    def start(self, call: StepCall) -> None:
        with self._state:
            self._calls.append(call)
            self._wake_one()

    def _wake_one(self) -> None:
        """See that a thread is on its way to the waiting calls, if one can be had."""
        if not self._calls or self._is_one_coming:
            return
        if self._idle:
            self._is_one_coming = True
            self._state.notify()
        elif self._count < _MOST_THREADS:
            self._is_one_coming = True
            self._add_thread()

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._work, name="creche step", daemon=True).start()
            self._count += 1
        except RuntimeError:  # The machine allows no more, so the calls wait for those we have.
            self._is_one_coming = False
            while self._calls and not self._count:
                self._calls.popleft().fail("no thread could be started for it: see `ulimit -u`")

    def _work(self) -> None:
        is_new = True
        while call := self._next(is_new):
            call.run()
            is_new = False

    def _next(self, is_new: bool) -> StepCall | None:
        """Wait for a call. None tells a thread that has long been idle to end."""
        with self._state:
            if is_new:
                self._is_one_coming = False
            while not self._calls:
                self._idle += 1
                was_woken = self._state.wait(_IDLE_S)
                self._idle -= 1
                self._is_one_coming = False
                if not (was_woken or self._calls):
                    self._count -= 1
                    return None
            call = self._calls.popleft()
            self._wake_one()
            return call


THREADS = Threads()
