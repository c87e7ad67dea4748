"""The part of a journal that a process can see, which is all that a replay needs."""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import (
    ChangesRequest,
    SleepRequest,
    SlotRequest,
    StepRequest,
    WorktreeRequest,
    identity,
)
from creche.protocol.journal.verdicts import Verdict

ReusableResults = dict[str, list[ev.EffectResolved]]  # By `identity`, the oldest first.
_ANY_REQUEST = SleepRequest(0)


class PastEffect(Record, frozen=True, array_like=True):
    """An effect, with its outcome if it has one."""

    asked: ev.EffectRequested
    outcome: ev.Outcome | None = None
    failed_work: str | None = None  # If some work failed on it, the words of that verdict.

    @property
    def was_withdrawn(self) -> bool:
        """Whether the run itself called it off, as with the loser of a race."""
        return isinstance(self.outcome, ev.EffectCancelled) and self.outcome.withdrawn

    @property
    def worktree_action(self) -> str | None:
        request = self.asked.request
        return request.action if isinstance(request, WorktreeRequest) else None


class History(Record, frozen=True):
    """How a run began, and the effects that it has asked for."""

    start: ev.RunStarted  # With the source that the run now follows.
    entries: list[PastEffect] = []  # The settled ones in the order of delivery, then the pending.
    retries: list[str] = []  # The branches that a fork does again, each by how its places begin.
    left_out: frozenset[int] = frozenset()  # The `seq` of each outcome that is only `in_outline`.


def in_outline(event: ev.Event) -> ev.Event:
    """An event without the parts that may be large. A replay knows a request by fingerprint."""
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
    verdicts: list[Verdict] = []
    for event in events:
        if isinstance(event, ev.EffectRequested):
            pending[event.effect_id] = PastEffect(event)
        elif isinstance(event, ev.EffectResolved | ev.EffectFailed | ev.EffectCancelled):
            settled[event.effect_id] = PastEffect(pending.pop(event.effect_id).asked, event)
        elif isinstance(event, ev.Logged) and event.retry is not None:
            retries.append(event.retry)
        elif isinstance(event, ev.Judged):
            verdicts.append(event.verdict)
        elif isinstance(event, ev.RunReloaded):
            retries.clear()
            verdicts.clear()
            start = replace(start, source=event.source)
            settled = {i: entry for i, entry in settled.items() if i in event.kept}
        elif isinstance(event, ev.RunEnding):
            break
    for effect_id, words in _failures(verdicts):
        if effect_id in settled:
            settled[effect_id] = replace(settled[effect_id], failed_work=words)
    return History(start, [*settled.values(), *pending.values()], retries)


def _failures(verdicts: Iterable[Verdict]) -> Iterator[tuple[str, str]]:
    """Each effect that some work failed on, as `cannot` or as the last objection, and why."""
    latest: dict[str, Verdict] = {}  # By work.
    for verdict in verdicts:
        before = latest.get(verdict.work)
        latest[verdict.work] = verdict
        if verdict.outcome != "failed" or before is None:
            continue
        if before.effect_id and before.outcome in ("cannot", "not-done", "objected"):
            yield before.effect_id, verdict.text


def reusable_results(entries: Iterable[PastEffect], unused: ReusableResults) -> ReusableResults:
    """The results that may serve a request elsewhere in edited code, in the order of asking."""
    found: ReusableResults = {}
    for entry in sorted(entries, key=lambda entry: entry.asked.seq):
        request = entry.asked.request
        is_opaque = isinstance(request, StepRequest) and request.opaque
        is_stale = isinstance(request, SlotRequest) or (
            isinstance(request, ChangesRequest) and not request.to
        )
        is_movable = not (request.is_lasting or is_opaque or is_stale)
        if is_movable and isinstance(entry.outcome, ev.EffectResolved):
            found.setdefault(identity(request), []).append(entry.outcome)
    for key, rest in unused.items():
        if rest:
            found.setdefault(key, []).extend(rest)
    return found


def worktree_of(entry: PastEffect) -> str | None:
    """The worktree that an effect made or used, by the effect that first made it."""
    request = entry.asked.request
    if not isinstance(request, WorktreeRequest):
        return None
    inherited = entry.outcome.worktree if isinstance(entry.outcome, ev.EffectResolved) else None
    return request.worktree or inherited or entry.asked.effect_id
