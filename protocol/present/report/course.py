"""What a run met on its way, as a report tells it: what held it up, and what was asked and said."""

from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.present.phrases import duration
from creche.protocol.process.history import PastEffect
from creche.protocol.run import suspension
from creche.protocol.run.state import journal_of

_TEXT_CHARS = 4000
_ENDS_A_WAIT = ev.DispatchStarted | ev.DispatchSuspended | ev.EffectRerouted | ev.Outcome
_WHO = {"mcp": "an agent", "agent-shell": "an agent", "worker": "a worker", "api": "a program"}
IncidentKind = Literal["wait", "cut-off", "retry", "fallback", "take-over", "pause", "reload"]


class Incident(Record, frozen=True, omit_defaults=True):
    kind: IncidentKind
    at: float
    text: str
    effect_id: str | None = None
    title: str = ""  # Of its task.


class Exchange(Record, frozen=True, omit_defaults=True):
    """A question. With no `question`, the `answer` is a message that an agent had not asked for."""

    effect_id: str
    question: str
    task: str = ""  # The title of the task whose agent asked, or was told.
    answer: str | None = None
    answered_by: str = ""  # Known only by the way in which the answer came.


def incidents_of(events: Sequence[ev.Event], entries: dict[str, PastEffect]) -> Iterator[Incident]:
    latest: dict[str, float] = {}
    ends: dict[int, float | None] = {}  # When each wait was over, by its event.
    for event in reversed(events):
        if isinstance(event, _ENDS_A_WAIT):
            ends[event.seq], latest[event.effect_id] = latest.get(event.effect_id), event.at
    inherited = inherited_until(events)
    for event in events:
        if event.seq > inherited and (found := _incident(event, ends.get(event.seq))):
            effect_id = getattr(event, "effect_id", None)
            title = entries[effect_id].asked.title if effect_id else ""
            yield Incident(found[0], event.at, _short(found[1], events), effect_id, title)


def inherited_until(events: Sequence[ev.Event]) -> int:
    """The last event that a fork was begun with, and 0 for any other run."""
    if not getattr(events[0], "forked_from", None):
        return 0
    return next((event.seq for event in events if isinstance(event, ev.RunReloaded)), 0)


def exchanges_of(events: Sequence[ev.Event], entries: dict[str, PastEffect]) -> list[Exchange]:
    said: list[Exchange] = []
    asking: dict[str, int] = {}  # Where each effect's latest question is in `said`.

    def ask(effect_id: str, question: str, task: str = "") -> None:
        asking[effect_id] = len(said)
        said.append(Exchange(effect_id, _short(question, events), task))

    def answer(effect_id: str, text: str, channel: ev.Channel | None) -> None:
        n, who = asking[effect_id], _WHO.get(channel or "", "a person" if channel else "")
        said[n] = replace(said[n], answer=_short(text, events), answered_by=who)

    def tell(effect_id: str, text: str) -> None:
        said.append(Exchange(effect_id, "", entries[effect_id].asked.title, _short(text, events)))

    for event in events:
        match event:
            case ev.EffectRequested(request=fx.BreakpointRequest() | fx.QuestionRequest() as asked):
                ask(event.effect_id, asked.question)
            case ev.DispatchYielded(effect_id=key, question=str(question)):
                ask(key, question, entries[key].asked.title)
            case ev.MessageSent(is_answer=True):
                answer(event.effect_id, event.text, event.channel)
            case ev.MessageSent():
                tell(event.effect_id, event.text)
            case ev.EffectResolved(effect_id=key) if entries[key].asked.kind == "breakpoint":
                verdict = "approved" if event.value["approved"] else "rejected"
                words = filter(None, [verdict, event.value["option"], event.value["feedback"]])
                answer(key, ": ".join(words), event.channel)
            case ev.EffectResolved(effect_id=key) if entries[key].asked.kind == "question":
                answer(key, as_text(event.value), event.channel)
            case ev.EffectResolved(effect_id=key, kept_from=str()) if event.told:
                if event.kept_from not in entries:  # The events that had them are another run's.
                    tell(key, "\n\n".join(event.told))
    return said


def _incident(event: ev.Event, over_at: float | None) -> tuple[IncidentKind, str] | None:
    match event:
        case ev.DispatchSuspended() if over_at is None:
            until = suspension.moment(event.resumes_at)
            return "wait", f"waits for {suspension.awaited(event)}, until {until}"
        case ev.DispatchSuspended() if over_at:
            return "wait", f"waited {duration(over_at - event.at)} for {suspension.awaited(event)}"
        case ev.AttemptFailed(error=error):
            return "cut-off" if error.kind == "interrupted" else "retry", error.message
        case ev.ClaimReleased():
            return "retry", f"{event.session_id} lost its claim: {event.reason}"
        case ev.DispatchStarted() if event.reason:
            return "fallback", f"it went to {event.adapter}. {event.reason}"
        case ev.EffectRerouted():
            return "fallback", f"it went to the host. {event.reason}"
        case ev.TaskAttached():
            return "take-over", "a person attached to its conversation"
        case ev.RunPaused():
            return "pause", event.reason
        case ev.RunReloaded():
            return "reload", "the run went on with edited code"
    return None


def _short(text: str, events: Sequence[ev.Event]) -> str:
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    return shorten(text, _TEXT_CHARS, journal_of(start.run_id))
