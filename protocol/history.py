"""The part of a journal that a process can see, which is all that a replay needs."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from creche.protocol import events as ev
from creche.protocol.effects import StepRequest, identity
from creche.protocol.record import Record

# Effects that leave something alive, which a result copied from elsewhere would not bring back.
_LASTING = ("worktree", "service", "stop")

Spares = dict[str, list[ev.EffectResolved]]


class Entry(Record, frozen=True, array_like=True):
    """An effect, with its outcome if it has one."""

    asked: ev.EffectRequested
    outcome: ev.Outcome | None = None


class History(Record, frozen=True):
    """How a run began, and the effects that it has asked for."""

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


def spares(entries: Iterable[Entry], unused: Spares) -> Spares:
    """The results that may serve a request elsewhere in edited code, in the order of asking."""
    found: Spares = {}
    for entry in sorted(entries, key=lambda entry: entry.asked.seq):
        request = entry.asked.request
        movable = request.kind not in _LASTING and not (
            isinstance(request, StepRequest) and request.opaque
        )
        if movable and isinstance(entry.outcome, ev.EffectResolved):
            found.setdefault(identity(request), []).append(entry.outcome)
    for key, rest in unused.items():
        if rest:
            found.setdefault(key, []).extend(rest)
    return found


def inheritance(history: History, ending: ev.RunEnding, run_id: str) -> list[ev.Event]:
    """A finished run's results, as the first events of its fork, less what made it fail."""
    entries = [e for e in history.entries if e.outcome and e.asked.kind not in _LASTING]
    blamed = _blamed(entries, ending.error or "") if ending.status == "failed" else set()
    entries = [e for e in entries if e.asked.effect_id not in blamed and not _is_over_budget(e)]
    by_age = sorted(entries, key=lambda entry: entry.asked.seq)
    ids = {entry.asked.effect_id: f"{run_id}-{n}" for n, entry in enumerate(by_age, 1)}
    events: list[ev.Event] = [replace(e.asked, effect_id=ids[e.asked.effect_id]) for e in by_age]
    for outcome in (entry.outcome for entry in entries if entry.outcome):
        if isinstance(outcome, ev.EffectResolved):
            outcome = replace(outcome, kept_from=outcome.effect_id)
        events.append(replace(outcome, effect_id=ids[outcome.effect_id]))
    return events


def predecessor(fork: Sequence[ev.Event], forked: Sequence[ev.Event], effect_id: str) -> str | None:
    """The child run that a fork's child takes up: the same request, with nothing new before it."""
    for event in fork:
        if isinstance(event, ev.EffectResolved) and not event.kept_from:
            break
        if isinstance(event, ev.EffectRequested) and event.effect_id == effect_id:
            same = (event.place, event.fingerprint)
            olds = (entry.asked for entry in history_of(forked).entries)
            return next((o.child_run_id for o in olds if (o.place, o.fingerprint) == same), None)
    return None


def _blamed(entries: Sequence[Entry], error: str) -> set[str]:
    """The outcome that the error quotes, or else the last, and what failed alongside it."""
    own = [entry for entry in entries if not getattr(entry.outcome, "withdrawn", False)]
    setbacks = [entry for entry in own if _is_setback(entry.outcome)]
    quoted = [entry for entry in setbacks if _words(entry.outcome)[:200] in error]
    if own and "does not fit its type" in error:
        return {own[-1].asked.effect_id}
    if not (culprits := quoted[-1:] or [entry for entry in own[-1:] if _is_setback(entry.outcome)]):
        return set()
    asked, outcome = culprits[0].asked, culprits[0].outcome
    assert outcome
    return {
        entry.asked.effect_id
        for entry in setbacks
        if entry.outcome and entry.asked.seq < outcome.seq and asked.seq < entry.outcome.seq
    }


def _is_setback(outcome: ev.Outcome | None) -> bool:
    """A failure, a command that did not pass, or a rejection."""
    if not isinstance(outcome, ev.EffectResolved):
        return True
    value = outcome.value if isinstance(outcome.value, dict) else {}
    return bool(value.get("exitCode")) or value.get("approved") is False


def _words(setback: ev.Outcome | None) -> str:
    """What a run's error holds if that setback was raised and not caught."""
    if isinstance(setback, ev.EffectFailed):
        return setback.error.message
    if isinstance(setback, ev.EffectCancelled):
        return f"TaskCancelled: {setback.reason}"
    return "Rejected: " if setback and "approved" in setback.value else "\0"


def _is_over_budget(entry: Entry) -> bool:
    return isinstance(entry.outcome, ev.EffectFailed) and entry.outcome.error.kind == "budget"
