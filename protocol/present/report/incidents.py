"""What held a run up on its way: waits, retries, fallbacks, pauses and the like."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.present.descriptions import DescribedEvent, EventKind, describe
from creche.protocol.present.phrases import duration
from creche.protocol.process.history import PastEffect
from creche.protocol.run.state import journal_of

IncidentKind = Literal["wait", "cut-off", "retry", "fallback", "take-over", "pause", "reload"]
TEXT_CHARS = 4000
_INCIDENTS: dict[EventKind, IncidentKind] = {
    "wait": "wait",
    "cut-off": "cut-off",
    "retry": "retry",
    "release": "retry",
    "fallback": "fallback",
    "take-over": "take-over",
}
_ENDS_A_WAIT = ev.DispatchStarted | ev.DispatchSuspended | ev.EffectRerouted | ev.Outcome


class Incident(Record, frozen=True, omit_defaults=True):
    """Something that held a run up, or changed its course."""

    kind: IncidentKind
    at: float
    text: str
    effect_id: str | None = None
    title: str = ""  # Of its task.


def incidents_of(
    run_id: str, events: Sequence[ev.Event], entries: Mapping[str, PastEffect]
) -> Iterator[Incident]:
    """The run's own. Those that a fork has inherited are left out."""
    rest = journal_of(run_id)
    waited_s = _lengths_of_waits(events)
    inherited = inherited_until(events)
    for event in events:
        if event.seq <= inherited:
            continue
        if isinstance(event, ev.RunPaused):
            yield Incident("pause", event.at, shorten(event.reason, TEXT_CHARS, rest))
        elif isinstance(event, ev.RunReloaded):
            yield Incident("reload", event.at, "The run went on with edited code.")
        elif isinstance(event, DescribedEvent) and not isinstance(event, ev.Outcome):
            asked = entries[event.effect_id].asked
            description = describe(event, asked)
            text = shorten(description.text, TEXT_CHARS, rest)
            if description.wait and event.seq in waited_s:
                text = f"It waited {duration(waited_s[event.seq])} for {description.wait.awaited}."
            if kind := _INCIDENTS.get(description.kind):
                yield Incident(kind, event.at, text, event.effect_id, asked.title)


def inherited_until(events: Sequence[ev.Event]) -> int:
    """The last event that a fork was begun with, and 0 for any other run."""
    start = events[0]
    if not (isinstance(start, ev.RunStarted) and start.forked_from):
        return 0
    return next((event.seq for event in events if isinstance(event, ev.RunReloaded)), 0)


def _lengths_of_waits(events: Sequence[ev.Event]) -> dict[int, float]:
    """The seconds of each suspension that is over, by the number of the event that began it."""
    lengths: dict[int, float] = {}
    waiting: dict[str, ev.DispatchSuspended] = {}
    for event in events:
        if isinstance(event, _ENDS_A_WAIT) and (began := waiting.pop(event.effect_id, None)):
            lengths[began.seq] = event.at - began.at
        if isinstance(event, ev.DispatchSuspended):
            waiting[event.effect_id] = event
    return lengths
