"""Brings a process to where its journal left it, or as far as edited code allows."""

import inspect
import typing
from collections.abc import Callable, Container, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

import msgspec

from creche.protocol.base.errors import CrecheError, message_of
from creche.protocol.base.record import Record
from creche.protocol.base.text import did_you_mean, shorten
from creche.protocol.base.values import typed
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import fingerprint, identity, title_of
from creche.protocol.process.context import Context, Namer, Process, signature_of
from creche.protocol.process.driver import Command, Driver, RequestEffect, Stuck, describe
from creche.protocol.process.history import History, PastEffect


class Turn(Record, frozen=True):
    """What a process did until it had to wait again."""

    commands: list[Command]
    kept: frozenset[str] = frozenset()  # After an edit: the effects that still count.
    needs: int = 0  # A replay that has not ended: the `seq` of the outcome that it must be given.


class LiveProcess:
    """One process's coroutines, alive between effects."""

    def __init__(
        self,
        function: Process,
        start: ev.RunStarted,
        name_child: Namer,
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        """Raises CrecheError if the function or the inputs will not do.

        `on_progress` is called as a replay comes to each effect.
        """
        self._function = function
        self._on_progress = on_progress
        self._inputs = convert_inputs(function, start.inputs)
        self._driver = Driver()
        self._ctx = Context(self._driver, start, name_child)
        self._replaying: Iterator[Turn] = iter(())
        self._supplied: dict[int, ev.Outcome] = {}

    def replay(self, history: History) -> Turn:
        """Gives the commands that the journal lacks, or Stuck if the code has strayed from it.

        At an outcome that the history leaves out, it gives a turn that `needs` it instead.
        """
        self._replaying = self._replay(history)
        return next(self._replaying)

    def supply(self, outcomes: Iterable[ev.Outcome]) -> Turn:
        """Go on with the replay."""
        self._supplied = {outcome.seq: outcome for outcome in outcomes}
        return next(self._replaying)

    def _replay(self, history: History) -> Iterator[Turn]:
        self._begin(history)
        known, news = self._driver.journaled, list[Command]()
        for asked, outcome in ((entry.asked, entry.outcome) for entry in history.entries):
            if self._driver.stuck:
                break
            self._on_progress()
            opened = self._driver.open.get(asked.place)
            if opened is None or fingerprint(opened.ask.request) != asked.fingerprint:
                yield Turn([Stuck(_divergence(opened.ask if opened else None, asked))])
                return
            if outcome and outcome.seq in history.left_out:
                if outcome.seq not in self._supplied:
                    yield Turn([], needs=outcome.seq)
                outcome = self._supplied.pop(outcome.seq)
            if outcome:
                self._driver.deliver(asked.place, outcome)
                news += self._news(known)  # Now, since the requests may be large too.
        self._replaying, self._supplied = iter(()), {}  # So that the history is let go.
        yield Turn(news + self._news(known))

    def adopt(self, history: History) -> Turn:
        """Replay under edited code, keeping the effects asked for before the first change."""
        self._begin(history)
        kept: list[PastEffect] = []
        before_change: set[str] | None = None
        for entry in history.entries:
            self._on_progress()
            if self._fits(entry) and (before_change is None or entry.asked.place in before_change):
                kept.append(entry)
                if entry.outcome:
                    self._driver.deliver(entry.asked.place, entry.outcome)
            elif before_change is None:
                before_change = set(self._driver.open)
        news = self._news({entry.asked.place for entry in kept})
        return Turn(news, frozenset(entry.asked.effect_id for entry in kept))

    def deliver(self, outcomes: Iterable[tuple[str, ev.Outcome]]) -> Turn:
        for place, outcome in outcomes:
            self._driver.deliver(place, outcome)
        return Turn(self._driver.take_commands())

    def function(self, key: str | int) -> Callable[..., Any] | None:
        """The function of the step or child run at a place, or of the cleanup in a slot."""
        if isinstance(key, str):
            return self._driver.open[key].call if key in self._driver.open else None
        cleanups = self._ctx._cleanups
        cleanup = cleanups[key] if key < len(cleanups) else None
        return cleanup if callable(cleanup) else None

    def validate(self, place: str, value: object) -> str | None:
        """Why the task at a place could not take `value` as its answer."""
        convert = self.function(place)
        try:
            return _objection(convert, value) if convert else None
        except BaseException:
            # The type's own code hangs or exits, which is no fault of the value. The process meets
            # the same once the value is safe in the journal, and pauses with the file and line.
            return None

    def close(self) -> None:
        self._driver.close()

    def _begin(self, history: History) -> None:
        self._driver.journaled = {e.asked.place: e.asked.fingerprint for e in history.entries}
        self._driver.start(_call(self._function, self._inputs, self._ctx))

    def _fits(self, entry: PastEffect) -> bool:
        opened = self._driver.open.get(entry.asked.place)
        if opened is None or identity(opened.ask.request) != identity(entry.asked.request):
            return False
        return opened.withdrawn or not getattr(entry.outcome, "withdrawn", False)

    def _news(self, known: Container[str]) -> list[Command]:
        """The commands so far, less the requests at places that the journal has."""
        commands = self._driver.take_commands()
        return [c for c in commands if not (isinstance(c, RequestEffect) and c.place in known)]


def _objection(convert: Callable[[object], Any], value: object) -> str | None:
    try:
        convert(value)
    except Exception as error:
        return shorten(message_of(error), 500) or type(error).__name__
    return None


async def _call(function: Process, inputs: Any, ctx: Context) -> Any:
    return await function(inputs, ctx)


def input_type(function: Process) -> Any:
    """What a process's first parameter is annotated with. Raises CrecheError for a non-process."""
    name = getattr(function, "__name__", repr(function))
    try:
        signature = signature_of(function)
        signature.bind(None, None)
    except (TypeError, ValueError):
        signature = None
    if signature is None or not inspect.iscoroutinefunction(function):
        raise CrecheError(
            f"`{name}` is not a process. Define it as `async def {name}(inputs, ctx)`."
        )
    annotation = next(iter(signature.parameters.values())).annotation
    if annotation is inspect.Parameter.empty:
        return Any
    # Only this annotation is evaluated: the others may name types that were never imported.
    holder = SimpleNamespace(__annotations__={"inputs": annotation})
    try:
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, namespace, {}, include_extras=True)["inputs"]
    except Exception as error:
        problem = message_of(error)
        raise CrecheError(f"Cannot read the type of `{name}`'s inputs: {problem}.") from None


def convert_inputs(function: Process, inputs: Any) -> Any:
    kind = input_type(function)
    if inputs is None and kind is type(None):
        return None
    inputs = {} if inputs is None else inputs
    try:
        info = msgspec.inspect.type_info(kind) if isinstance(inputs, dict) else None
        if (fields := getattr(info, "fields", None)) is not None:
            _refuse_unknown(inputs, [field.encode_name for field in fields])
        return typed(inputs, kind)
    except Exception as error:  # The type's own checks may raise anything.
        problem = (
            message_of(error) if isinstance(error, ValueError | TypeError) else describe(error)
        )
        raise CrecheError(
            f"The inputs do not fit the process: {problem.rstrip('.')}. "
            'Pass them as JSON, or with `-i name=text`, or `-i \'name:=["a", "b"]\'` for a list. '
            "`creche processes` lists them."
        ) from None


def _refuse_unknown(inputs: dict[str, Any], known: list[str]) -> None:
    for name in inputs:
        if name not in known:
            hint = did_you_mean(name, known).rstrip("?")
            raise ValueError(f"it has no input `{name}`.{hint or ' It takes ' + ', '.join(known)}")


def _divergence(now: RequestEffect | None, then: ev.EffectRequested) -> str:
    recorded = f'{then.kind} "{then.title}"'
    if now is None:
        change = f"{then.location} no longer asks for {recorded}, as it did in the journal"
    else:
        asked = f'{now.request.kind} "{title_of(now.request)}"'
        other = recorded if asked != recorded else "the same with other values"
        change = f"{now.location} now asks for {asked}, but step {then.place} was {other}"
    return (
        f"{change}. A process must ask for the same things on every replay: read clocks, files "
        "and random numbers through `ctx`. No recorded work is lost, and `--reload` goes on from "
        "the change."
    )
