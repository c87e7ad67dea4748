"""Steps a process's coroutines, so that the same outcomes in the same order give the same run.

A *strand* is one coroutine: the process, or a branch of `parallel` or `race`. Each thing that a
strand awaits has a *place*, such as "3.1.2": the second await of the first branch of the
process's third. Places depend on the code alone, never on which branch finished first.
"""

from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from creche.protocol.base.errors import effect_behind, message_of
from creche.protocol.base.limits import MAX_BRANCHES
from creche.protocol.base.record import Record
from creche.protocol.base.values import plain
from creche.protocol.journal.effects import Request, fingerprint
from creche.protocol.journal.events import CleanupRegistered, Outcome, RunEnding
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.process.tracebacks import (
    AWAITING_FOR_USERS,
    describe,
    file_and_line,
    raised_at,
    raised_in,
)

_FOREIGN_AWAITABLE = (
    "a process may await only what `ctx` gives it, and its own coroutines. "
    "Use `ctx.sleep` to wait, `ctx.parallel` to do things at once, and `ctx.step` for other I/O"
)
_TOO_WIDE = (
    f"a run may have at most {MAX_BRANCHES:,} branches at once. Give `ctx.parallel` a `limit`"
)


class _Command(Record, frozen=True, tag_field="type", tag=True):
    """Something that a process needs its run to do."""


class RequestEffect(_Command, frozen=True):
    """The process awaits a new effect."""

    place: str
    request: Request
    location: str


class WithdrawEffect(_Command, frozen=True):
    """The process no longer wants the effect at a place."""

    place: str


class WriteLog(_Command, frozen=True):
    """A line for the journal. Its number keeps a replay from adding it again."""

    number: int
    text: str
    is_warning: bool = False
    retry: str | None = None


class WriteVerdict(_Command, frozen=True):
    """A verdict for the journal. It is numbered among the lines of the log."""

    number: int
    verdict: Verdict


class MarkPreflight(_Command, frozen=True):
    """The start or the end of the preflight. It is numbered among the lines of the log."""

    number: int
    has_passed: bool


class Stuck(_Command, frozen=True):
    """The process cannot go on, though it has not failed."""

    reason: str


Command = (
    RequestEffect
    | WithdrawEffect
    | WriteLog
    | WriteVerdict
    | MarkPreflight
    | Stuck
    | CleanupRegistered
    | RunEnding
)


class Cancelled(BaseException):
    """Unwinds a branch that lost a race, or whose sibling failed."""


class Hung(BaseException):
    """Raised from outside into a process that takes too long between effects."""


@dataclass
class AwaitEffect:
    """Awaited to get an effect's outcome. `call` is a step, a child run, or a task's reader.

    A `refusal` is raised in place of asking, unless the journal shows that it was once let through.
    """

    request: Request
    call: Callable[..., Any] | None = None
    refusal: Exception | None = None

    def __await__(self) -> Generator["AwaitEffect", Outcome, Outcome]:
        return (yield self)


@dataclass
class AwaitBranches:
    """Awaited to run branches side by side."""

    branches: Sequence[Awaitable[Any]]
    limit: int | None = None
    race: bool = False

    @property
    def width(self) -> int:
        """How many branches it has at once."""
        return min(len(self.branches), self.limit or len(self.branches))

    def __await__(self) -> Generator["AwaitBranches", Any, Any]:
        return (yield self)


@dataclass(eq=False)
class _Strand:
    """One coroutine, and what it waits for."""

    coroutine: Coroutine[Any, Any, Any]
    prefix: str = ""  # How its places begin.
    group: "_Group | None" = None  # The one that it is a branch of,
    index: int = 0  # and its position there.
    awaits: int = 0  # How many it has made.
    waiting: "str | _Group | None" = None  # The place of its effect, or its own branches.
    cancelled: bool = False
    last_effect_id: str | None = None


@dataclass(eq=False)
class _Group:
    """The branches of one `parallel` or `race`."""

    owner: _Strand
    place: str
    awaited: AwaitBranches
    results: list[Any]
    started: int = 0
    live: dict[int, _Strand] = field(default_factory=dict)
    verdict: tuple[Any, BaseException | None] | None = None  # Set once the rest must go.


@dataclass
class OpenEffect:
    """An effect that was asked for, and whose outcome has not been delivered."""

    ask: RequestEffect
    call: Callable[..., Any] | None
    strand: _Strand

    @property
    def withdrawn(self) -> bool:
        return self.strand.cancelled


class Driver:
    """Runs a process's strands in a fixed order, and collects their commands."""

    def __init__(self) -> None:
        self.open: dict[str, OpenEffect] = {}
        self.journaled: dict[str, str] = {}  # Fingerprints by place, of the history replayed.
        self._ready: deque[tuple[_Strand, Any, BaseException | None]] = deque()
        self._commands: list[Command] = []
        self._root: _Strand | None = None
        self._branches = 0  # The sum of the live groups' widths.
        self._fresh: set[str] = set()  # The places first asked for since the last outcome.
        self._has_refused = False  # Since the last outcome, too.
        self.stepping = False
        self.branch = ""  # How the places begin in the strand that is being stepped.
        self.last_effect_id: str | None = None  # The one that this strand awaited last.
        self.stuck = False

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._root = _Strand(coroutine)
        self._ready.append((self._root, None, None))
        self._run()

    def deliver(self, place: str, outcome: Outcome) -> None:
        if not self.stuck:
            strand = self.open.pop(place).strand
            strand.last_effect_id = outcome.effect_id
            self._wake(strand, outcome, None)
            self._run()

    @property
    def has_awaited(self) -> bool:
        return self._root is not None and self._root.awaits > 0

    def emit(self, command: Command) -> None:
        self._commands.append(command)

    def take_commands(self) -> list[Command]:
        """Those since the last call, less the requests that have been dropped meanwhile."""
        commands = self._commands
        self._commands = []
        return [c for c in commands if not isinstance(c, RequestEffect) or c.place in self.open]

    def close(self) -> None:
        if self._root:
            _close(self._root)

    def _wake(self, strand: _Strand, value: Any, error: BaseException | None) -> None:
        strand.waiting = None
        self._ready.append((strand, value, error))

    def _run(self) -> None:
        self.stepping = True
        self._fresh = set()
        self._has_refused = False
        try:
            while self._ready:
                self._step(*self._ready.popleft())
        except (Hung, SystemExit, KeyboardInterrupt, MemoryError) as error:
            self.stuck = True
            self.emit(Stuck(_why_stuck(error)))
        finally:
            self.stepping = False

    def _step(self, strand: _Strand, value: Any, error: BaseException | None) -> None:
        """Run a strand up to its next await, and act on what it awaits."""
        self.branch = strand.prefix
        self.last_effect_id = strand.last_effect_id
        if strand.cancelled:
            strand.cancelled = False
            error = Cancelled()
        try:
            trap = strand.coroutine.send(value) if error is None else strand.coroutine.throw(error)
        except StopIteration as stop:
            return self._end(strand, stop.value, None)
        except (Hung, SystemExit, KeyboardInterrupt, MemoryError):
            raise
        except BaseException as failure:
            return self._end(strand, None, failure)
        strand.awaits += 1
        place = f"{strand.prefix}{strand.awaits}"
        if isinstance(trap, AwaitEffect) and self._is_refused(trap, place):
            self._refuse(strand, trap.refusal)
        elif isinstance(trap, AwaitEffect):
            strand.waiting = place
            ask = RequestEffect(place, trap.request, _location(strand))
            self.open[place] = OpenEffect(ask, trap.call, strand)
            self.emit(ask)
            # A group that was allowed though too wide must leave a trace, for the next replay.
            if place not in self.journaled and self._branches <= MAX_BRANCHES:
                self._fresh.add(place)
        elif isinstance(trap, AwaitBranches) and self._is_too_wide(trap, place):
            discard(trap.branches)
            self._refuse(strand, ValueError(_TOO_WIDE))
        elif isinstance(trap, AwaitBranches):
            self._branches += trap.width
            strand.waiting = _Group(strand, place, trap, [None] * len(trap.branches))
            self._refill(strand.waiting)
        else:
            self._wake(strand, None, TypeError(_FOREIGN_AWAITABLE))
        return None

    def _refuse(self, strand: _Strand, refusal: Exception | None) -> None:
        self._has_refused = True
        self._wake(strand, None, refusal)

    def _is_refused(self, wait: AwaitEffect, place: str) -> bool:
        """Whether to raise its refusal. One that the journal has is allowed, so old runs replay."""
        return wait.refusal is not None and self.journaled.get(place) != fingerprint(wait.request)

    def _is_too_wide(self, awaited: AwaitBranches, place: str) -> bool:
        """Whether these would be too many branches. Those that the journal has are allowed too."""
        if self._branches + awaited.width <= MAX_BRANCHES:
            return False
        return not any(known.startswith(f"{place}.") for known in self.journaled)

    def _end(self, strand: _Strand, value: Any, error: BaseException | None) -> None:
        if (group := strand.group) is None:
            return self.emit(_ending(value, error))
        del group.live[strand.index]
        group.results[strand.index] = value
        if error is not None or group.awaited.race:
            self._decide(group, value, error)
        return self._refill(group)

    def _refill(self, group: _Group) -> None:
        """Start as many branches as there is room for. Once none is left, wake their owner."""
        branches = group.awaited.branches
        room = group.awaited.limit or len(branches)
        while not group.verdict and group.started < len(branches) and len(group.live) < room:
            index = group.started
            group.started += 1
            prefix = f"{group.place}.{index + 1}."
            group.live[index] = _Strand(_coroutine(branches[index]), prefix, group, index)
            self._wake(group.live[index], None, None)
        if not group.live:
            self._branches -= group.awaited.width
            discard(branches[group.started :])
            value, error = group.verdict or (group.results, None)
            self._wake(group.owner, value, error)

    def _decide(self, group: _Group, value: Any, error: BaseException | None) -> None:
        """The first failure, or a race's first result, ends the group and cancels the rest."""
        if group.verdict is None:
            group.verdict = (value, error)
            for strand in group.live.values():
                self._cancel(strand)

    def _cancel(self, strand: _Strand) -> None:
        """Have a strand unwind, but only once what it awaits has ended, so nothing runs on."""
        strand.cancelled = True
        if self._has_refused and isinstance(strand.waiting, str) and strand.waiting in self._fresh:
            # Nobody has heard of it yet. To journal and cancel thousands would delay the refusal.
            del self.open[strand.waiting]
            self._wake(strand, None, None)
        elif isinstance(strand.waiting, str):
            self.emit(WithdrawEffect(strand.waiting))
        elif strand.waiting:
            self._decide(strand.waiting, None, Cancelled())


def branches_around(place: str) -> Iterator[str]:
    """Each way in which a place begins: for "3.1.2", they are "", "3." and "3.1."."""
    branch = ""
    for part in place.split("."):
        yield branch
        branch += f"{part}."


def discard(awaitables: Sequence[object]) -> None:
    """Close coroutines that will never be awaited, or Python would warn of them."""
    for awaitable in awaitables:
        if isinstance(awaitable, Coroutine):
            awaitable.close()


def _why_stuck(error: BaseException) -> str:
    where = raised_at(error) or "the process"
    if isinstance(error, Hung):
        return f"{where} ran for {error} without reaching an effect. Move slow work to `ctx.step`."
    if isinstance(error, MemoryError):
        return f"{where} ran out of memory."
    return f"{where} called exit. Return a value, or raise an exception to fail the run."


def _ending(value: Any, error: BaseException | None) -> RunEnding:
    if isinstance(error, RuntimeError) and "no running event loop" in message_of(error):
        error = RuntimeError(_FOREIGN_AWAITABLE).with_traceback(error.__traceback__)
    if error is not None:
        return RunEnding(
            "failed", error=describe(error), caused_by=effect_behind(error), raised=raised_in(error)
        )
    try:
        return RunEnding("completed", plain(value))
    except ValueError as problem:
        return RunEnding("failed", error=f"The process's result cannot be stored: {problem}.")


def _location(strand: _Strand | None) -> str:
    """The file and line at which the user's code awaits, in a strand or else in its owner."""
    while strand:
        innermost = None  # Of the user's coroutines. Only its frame is made, which is slow.
        coroutine: Any = strand.coroutine
        while code := getattr(coroutine, "cr_code", None):
            if not code.co_filename.startswith(AWAITING_FOR_USERS):
                innermost = coroutine
            coroutine = coroutine.cr_await
        if innermost:
            return file_and_line(innermost.cr_code.co_filename, innermost.cr_frame.f_lineno)
        strand = strand.group.owner if strand.group else None
    return ""


def _coroutine(awaitable: Awaitable[Any]) -> Coroutine[Any, Any, Any]:
    async def wrapped() -> Any:
        return await awaitable

    return awaitable if isinstance(awaitable, Coroutine) else wrapped()


def _close(strand: _Strand) -> None:
    if isinstance(group := strand.waiting, _Group):
        for branch in group.live.values():
            _close(branch)
        discard(group.awaited.branches[group.started :])
    try:
        strand.coroutine.close()
    except BaseException:
        return  # The run is over here, so a `finally` that awaits or fails changes nothing.
