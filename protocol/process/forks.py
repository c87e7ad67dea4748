"""What a fork takes over from the run that it is forked from."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from creche.protocol.journal import events as ev
from creche.protocol.process.blame import blamed
from creche.protocol.process.history import History, PastEffect, history_of, worktree_of


def inheritance(
    history: History, ending: ev.RunEnding, run_id: str, worktrees: Collection[str] = ()
) -> list[ev.Event]:
    """A finished run's results, as the first events of its fork, less what made it fail.

    `worktrees` are those that can be laid out again as the run left them.
    """
    kept = _kept(history, ending, worktrees)
    by_age = sorted((entry.asked for entry in kept), key=lambda asked: asked.seq)
    new_ids = {asked.effect_id: f"{run_id}-{number}" for number, asked in enumerate(by_age, 1)}
    events: list[ev.Event] = [
        replace(asked, effect_id=new_ids[asked.effect_id]) for asked in by_age
    ]
    for entry in kept:
        outcome = entry.outcome
        assert outcome
        if isinstance(outcome, ev.EffectResolved):
            outcome = replace(outcome, kept_from=outcome.effect_id)
            if entry.worktree_action == "create":
                outcome = replace(outcome, worktree=worktree_of(entry))
                events.append(ev.removal_of(str(outcome.worktree)))
        events.append(replace(outcome, effect_id=new_ids[outcome.effect_id]))
    return events


def _kept(history: History, ending: ev.RunEnding, worktrees: Collection[str]) -> list[PastEffect]:
    """The settled effects that a fork does not do again, in the order of delivery."""
    usable = [
        entry
        for entry in history.entries
        if entry.outcome and (worktree_of(entry) in worktrees or not entry.asked.request.is_lasting)
    ]
    at_fault = blamed(usable, ending) if ending.status == "failed" else set()
    reverted = {worktree_of(e) for e in history.entries if e.worktree_action == "revert"}
    retried = tuple(history.retries)

    def is_done_again(entry: PastEffect) -> bool:
        return (
            entry.asked.effect_id in at_fault
            or _is_over_budget(entry)
            or entry.asked.place.startswith(retried)
            or (entry.worktree_action in ("apply", "revert") and worktree_of(entry) in reverted)
        )

    return [entry for entry in usable if not is_done_again(entry)]


def _is_over_budget(entry: PastEffect) -> bool:
    return isinstance(entry.outcome, ev.EffectFailed) and entry.outcome.error.kind == "budget"


def beside_retries(history: History) -> tuple[str, ...]:
    """How the places begin in each `parallel` that has a branch to do again.

    A fork starts its branches in another order, which must not cost the results of the others.
    """
    return tuple({f"{branch.rsplit('.', 2)[0]}." for branch in history.retries if branch})


def predecessors(
    fork: Sequence[ev.Event], forked: Sequence[ev.Event]
) -> tuple[dict[str, str | None], bool]:
    """The child runs that a fork's effects take up: the same request, with nothing new before it.

    They are by effect. It also gives whether a later effect may yet take one up.
    """
    earlier = {(e.asked.place, e.asked.fingerprint): e.asked for e in history_of(forked).entries}
    found: dict[str, str | None] = {}
    for event in fork:
        if isinstance(event, ev.EffectResolved) and not event.kept_from:
            return found, False
        if isinstance(event, ev.EffectRequested) and event.child_run_id:
            old = earlier.get((event.place, event.fingerprint))
            found[event.effect_id] = old.child_run_id if old else None
    return found, True
