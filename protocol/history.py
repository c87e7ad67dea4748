"""The part of a journal that a process can see, which is all that a replay needs."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from creche.protocol import events as ev
from creche.protocol.effects import StepRequest, identity
from creche.protocol.record import Record

# Effects that leave something alive, which a result copied from elsewhere would not bring back.
_LASTING = ("worktree", "service", "stop")


class Entry(Record, frozen=True, array_like=True):
    asked: ev.EffectRequested
    outcome: ev.Outcome | None = None


class History(Record, frozen=True):
    start: ev.RunStarted  # With the source that the run now follows.
    entries: list[Entry] = []  # The settled ones in the order of delivery, then the pending.


def history_of(events: Sequence[ev.Event]) -> History:
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    pending: dict[str, Entry] = {}
    settled: dict[str, Entry] = {}
    for event in events:
        if isinstance(event, ev.EffectRequested):
            pending[event.effect_id] = Entry(event)
        elif isinstance(event, ev.EffectResolved | ev.EffectFailed | ev.EffectCancelled):
            settled[event.effect_id] = Entry(pending.pop(event.effect_id).asked, event)
        elif isinstance(event, ev.RunReloaded):
            start = replace(start, source=event.source)
            settled = {i: entry for i, entry in settled.items() if i in event.kept}
        elif isinstance(event, ev.RunEnding):
            break
    return History(start, [*settled.values(), *pending.values()])


def spares(entries: Iterable[Entry]) -> dict[str, list[ev.EffectResolved]]:
    """The results that may serve a request elsewhere in edited code, in the order of asking."""
    found: dict[str, list[ev.EffectResolved]] = {}
    for entry in sorted(entries, key=lambda entry: entry.asked.seq):
        request = entry.asked.request
        movable = request.kind not in _LASTING and not (
            isinstance(request, StepRequest) and request.opaque
        )
        if movable and isinstance(entry.outcome, ev.EffectResolved):
            found.setdefault(identity(request), []).append(entry.outcome)
    return found


def inheritance(history: History, failed: bool, run_id: str) -> list[ev.Event]:
    """A finished run's results, as the first events of its fork, less what made it fail."""
    entries = [e for e in history.entries if e.outcome and e.asked.kind not in _LASTING]
    own = [e for e in entries if not getattr(e.outcome, "withdrawn", False)]
    if failed and own and _is_setback(own[-1].outcome):
        entries.remove(own[-1])
    by_age = sorted(entries, key=lambda entry: entry.asked.seq)
    ids = {entry.asked.effect_id: f"{run_id}-{n}" for n, entry in enumerate(by_age, 1)}
    events: list[ev.Event] = [replace(e.asked, effect_id=ids[e.asked.effect_id]) for e in by_age]
    for outcome in (entry.outcome for entry in entries if entry.outcome):
        if isinstance(outcome, ev.EffectResolved):
            outcome = replace(outcome, kept_from=outcome.effect_id)
        events.append(replace(outcome, effect_id=ids[outcome.effect_id]))
    return events


def _is_setback(outcome: ev.Outcome | None) -> bool:
    """A failure, a command that did not pass, or a rejection."""
    if not isinstance(outcome, ev.EffectResolved):
        return True
    value = outcome.value if isinstance(outcome.value, dict) else {}
    return bool(value.get("exitCode")) or value.get("approved") is False
