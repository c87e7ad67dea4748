"""The tries at an agent's task, each by one agent, and whether what they cost is known."""

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost

_PROBLEM_CHARS = 400


class Attempt(Record, frozen=True, omit_defaults=True):
    """One agent's try. It outlasts suspensions, and ends with a failure, fallback or the task."""

    by: str  # An adapter's name, a queue member's, or "host".
    seq: int  # Of the event that began it.
    started_at: float
    ended_at: float | None = None
    cost: Cost = Cost()
    problem: str = ""  # Why it did not do the task.
    has_gap: bool = False  # Some of its tokens have no price, or it was cut off.
    is_running: bool = False
    was_turned_away: bool = False  # Its agent was unavailable, and so may have charged nothing.

    @property
    def is_unpriced(self) -> bool:
        return (
            self.has_gap or self.is_running or (self.cost.usd is None and not self.was_turned_away)
        )


Attempts = tuple[Attempt, ...]


def after(attempts: Attempts, event: ev.Event) -> Attempts:
    """A task's attempts, once an event about it has happened."""
    last = attempts[-1] if attempts and attempts[-1].ended_at is None else None

    def changed(**fields: object) -> Attempts:
        return (*attempts[:-1], replace(last, **fields)) if last else attempts

    def ended(problem: str, *, was_turned_away: bool = False, is_cut_off: bool = False) -> Attempts:
        return changed(
            ended_at=event.at,
            problem=shorten(problem, _PROBLEM_CHARS),
            has_gap=bool(last and (last.has_gap or (is_cut_off and last.is_running))),
            is_running=False,
            was_turned_away=was_turned_away,
        )

    def begun(by: str) -> Attempts:
        return (Attempt(by, event.seq, event.at, is_running=True),)

    match event:
        case ev.EffectRequested(route="host"):
            return begun("host")
        case ev.DispatchStarted(adapter=str(by)) if last and last.by == by and not event.afresh:
            return changed(was_turned_away=False, is_running=True)
        case ev.DispatchStarted(adapter=str(by)):
            return ended(event.reason, was_turned_away=bool(event.reason)) + begun(by)
        case ev.DispatchSuspended():
            return changed(was_turned_away=True, is_running=False)
        case ev.DispatchYielded():
            return changed(is_running=False)
        case ev.EffectRerouted():
            return ended(event.reason, was_turned_away=True) + begun("host")
        case ev.EffectClaimed():
            return attempts + begun(event.session_id)
        case ev.ClaimReleased():
            return ended(event.reason)
        case ev.CostRecorded(cost=cost) if last:
            has_gap = last.has_gap or bool(cost.usd is None and cost.tokens)
            by = event.adapter or last.by  # A queue's worker says which agent it has used.
            return changed(by=by, cost=last.cost + cost, has_gap=has_gap)
        case ev.AttemptFailed(error=error):
            so_far = ended(
                error.message,
                was_turned_away=error.kind == "unavailable",
                is_cut_off=error.kind == "interrupted",
            )
            return so_far + begun("host") if last and last.by == "host" else so_far
        case ev.EffectFailed(error=error):
            return ended(
                error.message,
                was_turned_away=error.kind in ("unavailable", "budget"),
                is_cut_off=error.kind == "timeout",
            )
        case ev.EffectCancelled():
            was_turned_away = bool(last and last.was_turned_away)
            return ended(event.reason, was_turned_away=was_turned_away, is_cut_off=True)
        case ev.EffectResolved():
            return () if event.kept_from else ended("")
    return attempts
