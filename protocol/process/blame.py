"""Finds the effect that made a run fail, from its stored journal.

An ending usually names it. For one that does not, as none from release 0.1.0 does, it is guessed.
"""

from collections.abc import Sequence

from creche.protocol.journal import events as ev
from creche.protocol.journal.check_results import check_result, is_check
from creche.protocol.journal.effects import (
    ChangesRequest,
    CheckpointRequest,
    SlotRequest,
    StraysRequest,
    WatchRequest,
)
from creche.protocol.process.history import PastEffect

_QUOTED_CHARS = 200


def culprit_of(entries: Sequence[PastEffect], ending: ev.RunEnding) -> PastEffect | None:
    """The effect that made a run fail, if any seems to have."""
    settled = [entry for entry in entries if entry.outcome and not entry.was_withdrawn]
    if ending.caused_by:
        return next((e for e in settled if e.asked.effect_id == ending.caused_by), None)
    return _guess_culprit(settled, ending.error or "")


def blamed(entries: Sequence[PastEffect], ending: ev.RunEnding) -> set[str]:
    """The ids of the culprit, and of the effects that went wrong while it was open."""
    culprit = culprit_of(entries, ending)
    if culprit is None or culprit.outcome is None:
        return set()
    if not _went_wrong(culprit):  # Its result did not fit its type.
        return {culprit.asked.effect_id}
    began = culprit.asked.seq
    ended = culprit.outcome.seq
    alongside = (e for e in entries if e.outcome and e.asked.seq < ended and began < e.outcome.seq)
    return {e.asked.effect_id for e in alongside if _went_wrong(e) and not e.was_withdrawn}


def _guess_culprit(entries: Sequence[PastEffect], error: str) -> PastEffect | None:
    """The failure that an ending's `error` quotes, or else one that came last.

    Older journals need this, and so does a process that gathers failures and retells them.
    """
    entries = [entry for entry in entries if not _is_bookkeeping(entry)]
    if not entries:
        return None
    if "does not fit its type" in error:
        return entries[-1]
    for entry in reversed(entries):
        if _went_wrong(entry) and _is_quoted(entry, error):
            return entry
    return entries[-1] if _went_wrong(entries[-1]) else None


def _is_bookkeeping(entry: PastEffect) -> bool:
    """Whether it only looks at files, puts them back or takes a slot, as may follow a failure."""
    kinds = (CheckpointRequest, ChangesRequest, StraysRequest, SlotRequest, WatchRequest)
    return isinstance(entry.asked.request, kinds) or entry.worktree_action in ("patch", "restore")


def _went_wrong(entry: PastEffect) -> bool:
    """Whether it is a failure, a command that did not pass, a rejection, or failed some work."""
    outcome = entry.outcome
    if not isinstance(outcome, ev.EffectResolved) or entry.failed_work is not None:
        return True
    if is_check(entry.asked.request):
        return not check_result(outcome).ok
    value = outcome.value if isinstance(outcome.value, dict) else {}
    return bool(value.get("exitCode")) or value.get("approved") is False


def _is_quoted(entry: PastEffect, error: str) -> bool:
    if entry.failed_work and entry.failed_work[:_QUOTED_CHARS] in error:
        return True
    match outcome := entry.outcome:
        case ev.EffectFailed():
            return outcome.error.message[:_QUOTED_CHARS] in error
        case ev.EffectCancelled():
            return f"TaskCancelled: {outcome.reason}"[:_QUOTED_CHARS] in error
        case ev.EffectResolved(value={"approved": _}):
            return "Rejected: " in error
    return False
