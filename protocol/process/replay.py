"""Brings a process to where its journal left it, or as far as edited code allows."""

from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any

from creche.protocol.base.errors import message_of
from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import fingerprint, identity, title_of
from creche.protocol.process.context import Context, Namer, Process
from creche.protocol.process.driver import Command, Driver, RequestEffect, Stuck
from creche.protocol.process.history import History, PastEffect
from creche.protocol.process.inputs import convert_inputs
from creche.protocol.process.signatures import input_type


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
        kind = input_type(function)
        self._inputs = convert_inputs(kind, start.inputs, start.source.name, start.defaults)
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
        known = self._driver.journaled
        commands: list[Command] = []
        for entry in history.entries:
            asked = entry.asked
            outcome = entry.outcome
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
                commands += self._new_commands(known)  # Now, since the requests may be large too.
        self._replaying = iter(())  # So that the history is let go.
        self._supplied = {}
        yield Turn(commands + self._new_commands(known))

    def adopt(self, history: History) -> Turn:
        """Replay under edited code, keeping the effects asked for before the first change."""
        self._begin(history)
        kept: list[PastEffect] = []
        before_change: set[str] | None = None  # The places that were open at the first change.
        for entry in history.entries:
            self._on_progress()
            if self._fits(entry) and (before_change is None or entry.asked.place in before_change):
                kept.append(entry)
                if entry.outcome:
                    self._driver.deliver(entry.asked.place, entry.outcome)
            elif before_change is None:
                before_change = set(self._driver.open)
        commands = self._new_commands({entry.asked.place for entry in kept})
        return Turn(commands, frozenset(entry.asked.effect_id for entry in kept))

    def deliver(self, outcomes: Iterable[tuple[str, ev.Outcome]]) -> Turn:
        for place, outcome in outcomes:
            self._driver.deliver(place, outcome)
        return Turn(self._driver.take_commands())

    def function(self, key: str | int) -> Callable[..., Any] | None:
        """The function of the step or child run at a place, or of the cleanup at a position."""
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
        """Whether the edited code asks for the same, and wants it no more than the old did."""
        opened = self._driver.open.get(entry.asked.place)
        if opened is None or identity(opened.ask.request) != identity(entry.asked.request):
            return False
        return opened.withdrawn or not entry.was_withdrawn

    def _new_commands(self, known: Container[str]) -> list[Command]:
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
