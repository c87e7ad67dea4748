"""The rules for one effect: how it is requested, retried, timed out and cut off."""

import hashlib
import math
from collections.abc import Sequence

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from creche.protocol.base.errors import Cause
from creche.protocol.base.text import end_of_output, listed
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.failure import Failure
from creche.protocol.journal.tasks import ShellResult
from creche.protocol.process.driver import RequestEffect, Stuck
from creche.protocol.process.history import History
from creche.protocol.process.replay import Turn
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState, journal_of

RUN_ID_LENGTH = 12
_LASTING_CAUSES = ("not_installed", "not_authenticated", "no_credit", "unsupported")


def requested(run: RunState, ask: RequestEffect) -> list[ev.Event]:
    """The events that open an effect. A reusable result settles it at once."""
    request = ask.request
    effect_id = f"{run.id}-{run.requested + 1}"
    route = fx.route_of(request, run.start.subprocess_support)
    child_id = None
    if isinstance(request, fx.SubprocessRequest):
        child_id = hashlib.sha256(effect_id.encode()).hexdigest()[:RUN_ID_LENGTH]
    events: list[ev.Event] = [
        ev.EffectRequested(
            effect_id=effect_id,
            kind=request.kind,
            title=fx.title_of(request),
            external_dispatch=route == "external" and isinstance(request, fx.Task),
            route=route,
            place=ask.place,
            fingerprint=fx.fingerprint(request),
            request=request,
            location=ask.location,
            child_run_id=child_id,
        )
    ]
    if isinstance(request, fx.WorktreeRequest) and request.action == "create":
        events.append(ev.removal_of(effect_id))
    if run.reusable and (reusable := run.reusable.get(fx.identity(request))):
        events.append(replace(reusable[0], effect_id=effect_id, kept_from=reusable[0].effect_id))
    return events


def judged(effect: EffectState, outcome: ev.Outcome, key: str | None = None) -> ev.Event:
    """What one attempt's outcome means for the effect, given its `check` and `retries`."""
    request = effect.request
    if isinstance(outcome, ev.EffectResolved):
        if not (isinstance(request, fx.ShellRequest) and request.check):
            return replace(outcome, cost=effect.cost) if effect.cost != Cost() else outcome
        outcome = _by_exit_code(effect, outcome)
    if isinstance(outcome, ev.EffectFailed) and effect.may_retry and _may_pass(outcome.error):
        return ev.AttemptFailed(effect.id, outcome.error, key)
    return outcome


def _by_exit_code(effect: EffectState, done: ev.EffectResolved) -> ev.Outcome:
    """A command's outcome, which is a failure unless it exited with 0."""
    result = msgspec.convert(done.value, ShellResult)
    if result.ok:
        return done
    rest = f"`creche logs {effect.id}`"
    if done.channel:  # Somebody else ran it, so there is no log here.
        rest = "the output of whoever ran it"
    message = f"`{effect.title}` exited with {result.exit_code}"
    if said := end_of_output(result.stdout, result.stderr, 2000, rest):
        message += f": {said}"
    failure = Failure("failed", message, partial=result.stdout)
    return ev.EffectFailed(effect.id, failure, done.channel, done.session_id)


def _may_pass(failure: Failure) -> bool:
    """Whether another attempt could go better."""
    return failure.kind != "budget" and failure.cause not in _LASTING_CAUSES


def cut_off(effects: Sequence[EffectState], why: str, cause: Cause | None = None) -> list[ev.Event]:
    """The events for tasks that were running and have no outcome. `why` is a clause."""
    failure = Failure("interrupted", f"it was cut off: {why}", cause)
    events: list[ev.Event] = [ev.AttemptFailed(effect.id, failure) for effect in effects]
    held = [effect for effect in effects if cause == "disk_full" or not effect.may_retry]
    if titles := [f'"{effect.title}"' for effect in held]:
        named = ", ".join(listed(titles, 5, f"`creche show {ev.run_of(effects[0].id)}`"))
        events.append(
            ev.RunPaused(
                f"{named} was cut off: {why}. It may have changed "
                "files or cost money, so it goes on only if you resume."
            )
        )
    return events


def resolved(effect: EffectState, found: object, kept: object) -> ev.EffectResolved:
    """A result of `kept`, which is what was `found` less any secrets. It warns if they differ."""
    hidden = "a secret was replaced by [hidden] in its result."
    return ev.EffectResolved(effect.id, kept, warnings=() if kept == found else (hidden,))


def child_cost(effect: EffectState, child: RunState) -> list[ev.Event]:
    recorded = ev.CostRecorded(effect.id, child.cost, is_partial=child.is_cost_partial)
    return [recorded] if child.cost != Cost() or child.is_cost_partial else []


def child_outcome(effect: EffectState, child: RunState) -> ev.Outcome:
    """The outcome that a finished child run gives its parent."""
    assert child.ending
    if child.ending.status == "completed":
        return ev.EffectResolved(effect.id, child.ending.output, warnings=child.warnings)
    if child.ending.status == "cancelled":
        return ev.EffectCancelled(effect.id, child.ending.error or "", warnings=child.warnings)
    message = f"The child run {child.id} ({child.process}) failed: {child.ending.error}"
    return ev.EffectFailed(effect.id, Failure("failed", message), warnings=child.warnings)


def time_limit(request: fx.Task, usual_s: float) -> float:
    if request.timeout is UNSET:
        return usual_s
    return request.timeout or math.inf


def timed_out(effect: EffectState, seconds: float, partial: str = "") -> ev.EffectFailed:
    message = f'"{effect.title}" took more than {seconds:g} s. Raise its `timeout`, or split it.'
    return ev.EffectFailed(effect.id, Failure("timeout", message, "timed_out", partial))


def over_budget(budget: Budget, cost: Cost) -> Failure | None:
    if not (spent := budget.spent_by(cost)):
        return None
    remedy = "`creche fork` can go on with a new one."
    return Failure("budget", f"The run's budget is spent ({spent}). {remedy}")


def against_reload(history: History, turn: Turn) -> str | None:
    """Why to refuse edited code, if at all. A slip must not cost the results that follow it."""
    loses_results = any(e.outcome and e.asked.effect_id not in turn.kept for e in history.entries)
    match turn.commands:
        case [*_, Stuck(reason=reason)]:
            return reason
        case [*_, ev.RunEnding(status="failed", error=error)] if loses_results:
            return error
    return None


def kept_in_words(history: History, kept: frozenset[str], reusable: int) -> str:
    settled = [entry.asked for entry in history.entries if entry.outcome]
    dropped = [f'"{asked.title}"' for asked in settled if asked.effect_id not in kept]
    text = f"Kept {len(settled) - len(dropped)} of {len(settled)} results."
    if dropped:
        named = ", ".join(listed(dropped, 10, journal_of(history.start.run_id)))
        text += f" After the first change: {named}."
    if reusable:
        text += f" {reusable} of those are reused if they are asked for unchanged."
    return text
