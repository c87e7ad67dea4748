"""The part of a journal that a process can see, which is all that a replay needs."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import (
    ChangesRequest,
    CheckpointRequest,
    SleepRequest,
    SlotRequest,
    StepRequest,
    WorktreeRequest,
    identity,
)

ReusableResults = dict[str, list[ev.EffectResolved]]
_ANY_REQUEST = SleepRequest(0)


class PastEffect(Record, frozen=True, array_like=True):
    """An effect, with its outcome if it has one."""

    asked: ev.EffectRequested
    outcome: ev.Outcome | None = None


class History(Record, frozen=True):
    """How a run began, and the effects that it has asked for."""

    start: ev.RunStarted  # With the source that the run now follows.
    entries: list[PastEffect] = []  # The settled ones in the order of delivery, then the pending.
    retries: list[str] = []  # The branches that a fork does again, each by how its places begin.
    left_out: frozenset[int] = frozenset()  # The `seq` of each outcome that is only `in_outline`.


def in_outline(event: ev.Event) -> ev.Event:
    """Without the parts that may be large. A replay knows a request by its fingerprint."""
    match event:
        case ev.EffectRequested():
            return replace(event, request=_ANY_REQUEST)
        case ev.EffectResolved() | ev.EffectFailed():
            return ev.EffectResolved(event.effect_id, None, seq=event.seq)
        case ev.RunStarted() | ev.RunReloaded() | ev.RunEnding() | ev.EffectCancelled():
            return event
    return ev.Logged("", seq=event.seq)


def history_of(events: Sequence[ev.Event]) -> History:
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    pending: dict[str, PastEffect] = {}
    settled: dict[str, PastEffect] = {}
    retries: list[str] = []
    for event in events:
        if isinstance(event, ev.EffectRequested):
            pending[event.effect_id] = PastEffect(event)
        elif isinstance(event, ev.EffectResolved | ev.EffectFailed | ev.EffectCancelled):
            settled[event.effect_id] = PastEffect(pending.pop(event.effect_id).asked, event)
        elif isinstance(event, ev.Logged) and event.retry is not None:
            retries.append(event.retry)
        elif isinstance(event, ev.RunReloaded):
            retries.clear()
            start = replace(start, source=event.source)
            settled = {i: entry for i, entry in settled.items() if i in event.kept}
        elif isinstance(event, ev.RunEnding):
            break
    return History(start, [*settled.values(), *pending.values()], retries)


def reusable_results(entries: Iterable[PastEffect], unused: ReusableResults) -> ReusableResults:
    """The results that may serve a request elsewhere in edited code, in the order of asking."""
    found: ReusableResults = {}
    for entry in sorted(entries, key=lambda entry: entry.asked.seq):
        request = entry.asked.request
        is_opaque = isinstance(request, StepRequest) and request.opaque
        is_stale = isinstance(request, SlotRequest) or (
            isinstance(request, ChangesRequest) and not request.to
        )
        movable = not (request.is_lasting or is_opaque or is_stale)
        if movable and isinstance(entry.outcome, ev.EffectResolved):
            found.setdefault(identity(request), []).append(entry.outcome)
    for key, rest in unused.items():
        if rest:
            found.setdefault(key, []).extend(rest)
    return found


def inheritance(
    history: History, ending: ev.RunEnding, run_id: str, worktrees: Collection[str] = ()
) -> list[ev.Event]:
    """A finished run's results, as the first events of its fork, less what made it fail.

    `worktrees` are those that can be laid out again as the run left them.
    """
    reverted = {worktree_of(e) for e in history.entries if _action(e) == "revert"}
    entries = [
        entry
        for entry in history.entries
        if entry.outcome and (worktree_of(entry) in worktrees or not entry.asked.request.is_lasting)
    ]
    blamed = _blamed(entries, ending) if ending.status == "failed" else set()
    entries = [
        entry
        for entry in entries
        if not (entry.asked.effect_id in blamed or _is_over_budget(entry))
        and not entry.asked.place.startswith(tuple(history.retries))
        and not (worktree_of(entry) in reverted and _action(entry) in ("apply", "revert"))
    ]
    by_age = sorted(entries, key=lambda entry: entry.asked.seq)
    ids = {entry.asked.effect_id: f"{run_id}-{n}" for n, entry in enumerate(by_age, 1)}
    events: list[ev.Event] = [replace(e.asked, effect_id=ids[e.asked.effect_id]) for e in by_age]
    for entry, outcome in ((entry, entry.outcome) for entry in entries if entry.outcome):
        if isinstance(outcome, ev.EffectResolved):
            outcome = replace(outcome, kept_from=outcome.effect_id)
            if _action(entry) == "create":
                outcome = replace(outcome, worktree=worktree_of(entry))
                events.append(ev.removal_of(str(outcome.worktree)))
        events.append(replace(outcome, effect_id=ids[outcome.effect_id]))
    return events


def beside_retries(history: History) -> tuple[str, ...]:
    """How the places begin in each `parallel` that has a branch to do again.

    A fork starts its branches in another order, which must not cost the results of the others.
    """
    return tuple({f"{branch.rsplit('.', 2)[0]}." for branch in history.retries if branch})


def worktree_of(entry: PastEffect) -> str | None:
    """The worktree that an effect made or used, by the effect that first made it."""
    if not isinstance(request := entry.asked.request, WorktreeRequest):
        return None
    return request.worktree or getattr(entry.outcome, "worktree", None) or entry.asked.effect_id


def _action(entry: PastEffect) -> str | None:
    return entry.asked.request.action if isinstance(entry.asked.request, WorktreeRequest) else None


def predecessors(
    fork: Sequence[ev.Event], forked: Sequence[ev.Event]
) -> tuple[dict[str, str | None], bool]:
    """The child runs that a fork's effects take up: the same request, with nothing new before it.

    They are by effect. It also gives whether a later effect may yet take one up.
    """
    olds = {(e.asked.place, e.asked.fingerprint): e.asked for e in history_of(forked).entries}
    found: dict[str, str | None] = {}
    for event in fork:
        if isinstance(event, ev.EffectResolved) and not event.kept_from:
            return found, False
        if isinstance(event, ev.EffectRequested) and event.child_run_id:
            old = olds.get((event.place, event.fingerprint))
            found[event.effect_id] = old.child_run_id if old else None
    return found, True


def culprit_of(entries: Sequence[PastEffect], ending: ev.RunEnding) -> PastEffect | None:
    """The effect that made a run fail, if any seems to have."""
    own = [e for e in entries if e.outcome and not getattr(e.outcome, "withdrawn", False)]
    if ending.caused_by:
        return next((e for e in own if e.asked.effect_id == ending.caused_by), None)
    return _suspect(own, ending.error or "")


def _blamed(entries: Sequence[PastEffect], ending: ev.RunEnding) -> set[str]:
    """The effect that made a run fail, and the failures that were open alongside it."""
    own = [entry for entry in entries if not getattr(entry.outcome, "withdrawn", False)]
    culprit = culprit_of(own, ending)
    if culprit is None or culprit.outcome is None:
        return set()
    if not _went_wrong(culprit.outcome):  # Its result did not fit its type.
        return {culprit.asked.effect_id}
    began, ended = culprit.asked.seq, culprit.outcome.seq
    alongside = (e for e in own if e.outcome and e.asked.seq < ended and began < e.outcome.seq)
    return {entry.asked.effect_id for entry in alongside if _went_wrong(entry.outcome)}


def _suspect(entries: Sequence[PastEffect], error: str) -> PastEffect | None:
    """A guess, for an ending that names no effect: the failure that it quotes, or a final one.

    Older journals never name one. Nor does a process that gathers failures and retells them.
    """
    looks = (CheckpointRequest, ChangesRequest, SlotRequest)
    entries = [
        e for e in entries if not isinstance(e.asked.request, looks) and _action(e) != "patch"
    ]
    if entries and "does not fit its type" in error:
        return entries[-1]
    for entry in reversed(entries):
        if _went_wrong(entry.outcome) and _is_quoted(entry.outcome, error):
            return entry
    return entries[-1] if entries and _went_wrong(entries[-1].outcome) else None


def _went_wrong(outcome: ev.Outcome | None) -> bool:
    """A failure, a command that did not pass, or a rejection."""
    if not isinstance(outcome, ev.EffectResolved):
        return True
    value = outcome.value if isinstance(outcome.value, dict) else {}
    return bool(value.get("exitCode")) or value.get("approved") is False


def _is_quoted(outcome: ev.Outcome | None, error: str) -> bool:
    match outcome:
        case ev.EffectFailed():
            return outcome.error.message[:200] in error
        case ev.EffectCancelled():
            return f"TaskCancelled: {outcome.reason}"[:200] in error
        case ev.EffectResolved(value={"approved": _}):
            return "Rejected: " in error
    return False


def _is_over_budget(entry: PastEffect) -> bool:
    return isinstance(entry.outcome, ev.EffectFailed) and entry.outcome.error.kind == "budget"


Entry = PastEffect
