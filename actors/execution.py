"""A process being executed: what a run asks of it, and how it is done in this interpreter."""

import contextlib
import inspect
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from types import ModuleType
from typing import Any, Protocol

import trio

from creche.protocol.context import Namer, Process
from creche.protocol.driver import describe
from creche.protocol.events import Outcome, Source
from creche.protocol.history import History
from creche.protocol.record import Record
from creche.protocol.replay import LiveProcess, Turn
from creche.protocol.requests import code_digest, name_of
from creche.protocol.values import plain

_STEP_THREADS = 256


class Returned(Record, frozen=True):
    value: Any = None
    error: str | None = None


class ProcessLost(Exception):
    """The worker died. `killed` says that it was from outside, so no code is to blame."""

    def __init__(self, reason: str, killed: bool = False) -> None:
        super().__init__(reason)
        self.killed = killed


class Execution(Protocol):
    source: Source

    async def begin(self, history: History, adopt: bool) -> Turn:
        """Replay, or adopt edited code. Raises CrecheError if the process cannot be loaded."""

    async def deliver(self, outcomes: Sequence[tuple[str, Outcome]]) -> Turn: ...

    async def call(self, key: str | int) -> Returned:
        """Call the step at a place, or the cleanup in a slot."""

    def child(self, place: str) -> Process | None:
        """The function of a child run, if it lives in this interpreter."""

    def close(self) -> None: ...


def source_of(function: Process) -> Source:
    file = getattr(getattr(function, "__code__", None), "co_filename", "embedded")
    return Source(file, name_of(function))


def name_child(child: Process | str) -> tuple[str, str]:
    return (child, "") if isinstance(child, str) else (name_of(child), code_digest(child))


class LocalExecution:
    def __init__(self, source: Source, function: Process, namer: Namer = name_child) -> None:
        self.source = source
        self._function = function
        self._namer = namer
        self._live: LiveProcess | None = None
        self._threads = trio.CapacityLimiter(_STEP_THREADS)

    async def begin(self, history: History, adopt: bool) -> Turn:
        self._live = LiveProcess(self._function, history.start, self._namer)
        return self._live.adopt(history) if adopt else self._live.replay(history)

    async def deliver(self, outcomes: Sequence[tuple[str, Outcome]]) -> Turn:
        assert self._live
        return self._live.deliver(outcomes)

    async def call(self, key: str | int) -> Returned:
        if not (self._live and (function := self._live.function(key))):
            return Returned(error="the process could not be replayed as far as this function")
        try:
            value = await self._invoke(function)
        except (Exception, SystemExit) as error:
            return Returned(error=describe(error))
        try:
            return Returned(plain(value) if isinstance(key, str) else None)
        except ValueError as problem:
            return Returned(error=f"its result cannot be stored: {problem}")

    def child(self, place: str) -> Process | None:
        return self._live.function(place) if self._live else None

    def close(self) -> None:
        if self._live:
            self._live.close()

    async def _invoke(self, function: Callable[[], Any]) -> Any:
        in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True, limiter=self._threads)
        if inspect.iscoroutinefunction(function):
            value = function()
        else:
            [value] = await in_thread(lambda: [function()])  # Boxed, as trio refuses a coroutine.
        if not inspect.iscoroutine(value):
            return value
        return await (value if _is_for_trio(value) else _under_asyncio(value, in_thread))


def _is_for_trio(coroutine: Any) -> bool:
    """Nothing marks a coroutine's event loop, so go by what its module has imported."""
    names = coroutine.cr_frame.f_globals
    homes = {
        value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
        for value in names.values()
        if isinstance(value, ModuleType | type) or inspect.isfunction(value)
    }
    packages = {str(home).partition(".")[0] for home in (*homes, names.get("__name__"))}
    return "trio" in packages and "asyncio" not in coroutine.cr_code.co_names


async def _under_asyncio(coroutine: Coroutine[Any, Any, Any], in_thread: Callable[..., Any]) -> Any:
    import asyncio

    loop = asyncio.new_event_loop()
    task = loop.create_task(coroutine)

    def run() -> Any:
        with asyncio.Runner(loop_factory=lambda: loop):
            try:
                return loop.run_until_complete(task)
            except asyncio.CancelledError:
                raise RuntimeError("its asyncio task was cancelled") from None

    try:
        return await in_thread(run)
    finally:
        with contextlib.suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(task.cancel)
