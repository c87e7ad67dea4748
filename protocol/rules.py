"""Which events follow from what a process asks for, and from what others answer."""

import contextlib
import hashlib
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from creche.protocol import effects as fx
from creche.protocol import events as ev
from creche.protocol.cost import Budget, Cost
from creche.protocol.driver import Ask, Stuck
from creche.protocol.errors import CrecheError, Failure
from creche.protocol.history import History
from creche.protocol.replay import Turn
from creche.protocol.state import Effect, RunState
from creche.protocol.tasks import Answer, ShellResult
from creche.protocol.values import Schema, mismatch, plain, shorten
from creche.protocol.wire import Caller, CancelEffect, Post, Report

RUN_ID_LENGTH = 12


def requested(run: RunState, ask: Ask) -> list[ev.Event]:
    request = ask.request
    effect_id = f"{run.id}-{run.requested + 1}"
    route = fx.route_of(request, run.start.subprocess_support)
    child_id = None
    if isinstance(request, fx.SubprocessRequest):
        child_id = hashlib.sha256(effect_id.encode()).hexdigest()[:RUN_ID_LENGTH]
    events: list[ev.Event] = [
        ev.EffectRequested(
            effect_id,
            request.kind,
            fx.title_of(request),
            route == "external" and isinstance(request, fx.Task),
            route,
            ask.place,
            fx.fingerprint(request),
            request,
            ask.location,
            child_id,
        )
    ]
    if request == fx.WorktreeRequest("create"):
        events.append(ev.CleanupRegistered("remove a worktree", worktree=effect_id))
    if run.spares and (spares := run.spares.get(fx.identity(request))):
        events.append(replace(spares[0], effect_id=effect_id, kept_from=spares[0].effect_id))
    return events


def judged(effect: Effect, outcome: ev.Outcome, key: str | None = None) -> ev.Event:
    """What one attempt's outcome means for the effect, given its `check` and `retries`."""
    request = effect.request
    if isinstance(outcome, ev.EffectResolved):
        if not (isinstance(request, fx.ShellRequest) and request.check):
            return replace(outcome, cost=effect.cost) if effect.cost != Cost() else outcome
        if (result := msgspec.convert(outcome.value, ShellResult)).ok:
            return outcome
        said = shorten((result.stderr or result.stdout).strip(), 2000)
        message = f"`{effect.title}` exited with {result.exit_code}" + (said and f": {said}")
        failure = Failure("failed", message, partial=result.stdout)
        outcome = ev.EffectFailed(effect.id, failure, outcome.channel, outcome.session_id)
    if isinstance(outcome, ev.EffectFailed) and effect.may_retry and _may_pass(outcome.error):
        return ev.AttemptFailed(effect.id, outcome.error, key)
    return outcome


def _may_pass(failure: Failure) -> bool:
    return failure.kind != "budget" and failure.cause not in (
        "not_installed",
        "not_authenticated",
        "unsupported",
    )


def interrupted(run: RunState) -> list[ev.Event]:
    """The events that a run needs when it is found with dispatches that nobody is running."""
    cut_off = [e for e in run.pending.values() if e.launched and not run.ending]
    failure = Failure("interrupted", "Creche stopped while it was running")
    events: list[ev.Event] = [ev.AttemptFailed(effect.id, failure) for effect in cut_off]
    if spent := [f'"{effect.title}"' for effect in cut_off if not effect.may_retry]:
        events.append(
            ev.RunPaused(
                f"Creche stopped while {shorten(', '.join(spent), 300)} was running. It may have "
                "changed files or cost money, so it runs again only if you resume."
            )
        )
    return events


def timed_out(effect: Effect, seconds: float, partial: str = "") -> ev.EffectFailed:
    message = f'"{effect.title}" took more than {seconds:g} s. Raise its `timeout`, or split it.'
    return ev.EffectFailed(effect.id, Failure("timeout", message, "timed_out", partial))


def posted(effect: Effect, post: Post) -> ev.Outcome:
    """The outcome that a post gives. Raises CrecheError if the post will not do."""
    caller, request = post.caller, effect.request
    if effect.route == "external":
        raise CrecheError(
            f"Creche is doing {effect.id} itself, so it takes no answer. Wait, or cancel it.",
            "forbidden",
        )
    for_person = isinstance(request, fx.BreakpointRequest) and request.by == "person"
    if (for_person or effect.route == "person") and not caller.is_person:
        raise CrecheError(
            f"Only a person can answer {effect.id}. Ask them to run `creche approve {effect.id}` "
            f"or `creche reject {effect.id}` in a terminal of their own, or to use `creche ui`.",
            "forbidden",
        )
    if (post.value is UNSET) == (post.error is None):
        raise CrecheError("Give either a `value` or an `error`.")
    if post.error is not None:
        failure = Failure("failed", shorten(post.error, 10_000))
        return ev.EffectFailed(effect.id, failure, caller.channel, caller.session_id)
    try:
        value = answer_to(request, plain(post.value))
    except ValueError as error:
        raise ill_fitting(effect, str(error)) from None
    return ev.EffectResolved(effect.id, value, channel=caller.channel, session_id=caller.session_id)


def ill_fitting(effect: Effect, problem: str) -> CrecheError:
    remedy = "The task is still open: post again."
    return CrecheError(f"That value does not fit {effect.id}: {problem}. {remedy}")


def over_budget(budget: Budget, cost: Cost) -> Failure | None:
    if not (spent := budget.spent_by(cost)):
        return None
    remedy = "`creche fork` can go on with a new one."
    return Failure("budget", f"The run's budget is spent ({spent}). {remedy}")


def require_right_to_cancel(effect: Effect, caller: Caller) -> None:
    """A process may catch a cancellation, so a model could use one to slip past a person."""
    is_for_person = (
        isinstance(effect.request, fx.BreakpointRequest) and effect.request.by == "person"
    )
    if is_for_person and not caller.is_person:
        raise CrecheError(
            f"Only a person can answer or cancel {effect.id}. Pause or cancel the run instead.",
            "forbidden",
        )


def against_reload(history: History, turn: Turn) -> str | None:
    """A slip in an edit must not cost the results that come after it."""
    loses = any(e.outcome and e.asked.effect_id not in turn.kept for e in history.entries)
    match turn.commands:
        case [*_, Stuck(reason=reason)]:
            return reason
        case [*_, ev.RunEnding(status="failed", error=error)] if loses:
            return error
    return None


def kept_in_words(history: History, kept: frozenset[str], spares: int) -> str:
    settled = [entry.asked for entry in history.entries if entry.outcome]
    dropped = [f'"{asked.title}"' for asked in settled if asked.effect_id not in kept]
    text = f"Kept {len(settled) - len(dropped)} of {len(settled)} results."
    if dropped:
        text += f" After the first change: {shorten(', '.join(dropped), 500)}."
    return text + (
        f" {spares} of those are reused if they are asked for unchanged." if spares else ""
    )


def reported(effect: Effect, report: Report) -> list[ev.Event]:
    """The events that a worker's report gives."""
    member = report.caller.session_id
    spent = ev.CostRecorded(effect.id, report.cost, report.adapter, report.model)
    outcome: ev.Outcome
    if report.error:
        outcome = ev.EffectFailed(effect.id, report.error, "worker", member)
    else:
        outcome = posted(effect, Post(effect.id, report.value, caller=report.caller))
        outcome = replace(
            outcome, adapter=report.adapter, model=report.model, seconds=report.seconds
        )
    return [outcome] if report.cost == Cost() else [spent, outcome]


def repeats(
    post: Post | Report | CancelEffect, asked: ev.EffectRequested, outcome: ev.Outcome
) -> bool:
    """Whether `post` says again what settled the effect, as after a lost reply."""
    if isinstance(post, CancelEffect):
        return isinstance(outcome, ev.EffectCancelled)
    if asked.route == "queue" and getattr(outcome, "session_id", None) != post.caller.session_id:
        return False
    if isinstance(post, Report):
        return getattr(outcome, "channel", None) == "worker"
    effect = Effect(asked.effect_id, asked.request, asked.title, asked.place, "host", 0)
    with contextlib.suppress(CrecheError):
        again = judged(effect, posted(effect, post))
        if isinstance(again, ev.EffectResolved) and isinstance(outcome, ev.EffectResolved):
            return bool(outcome.channel and again.value == outcome.value)
        if isinstance(again, ev.EffectFailed | ev.AttemptFailed):
            return isinstance(outcome, ev.EffectFailed) and again.error == outcome.error
    return False


def answer_to(request: fx.Request, value: Any) -> Any:
    """`value` as the journal keeps it. Raises ValueError, naming the field, if it does not fit."""
    match request:
        case fx.AgentRequest(schema=None):
            if not isinstance(value, str):
                raise ValueError("expected text, as a JSON string (at `$`)")
            return value
        case fx.AgentRequest(schema=dict() as schema):
            return fitted(value, schema)
        case fx.ShellRequest():
            return plain(msgspec.convert(_unquoted(value), ShellResult))
        case fx.BreakpointRequest(options=options):
            answer = msgspec.convert(_unquoted(value), Answer)
            if options and answer.option not in options and (answer.approved or answer.option):
                raise ValueError(f"`option` must be one of: {', '.join(options)}")
            return plain(answer)
    raise AssertionError(f"nobody answers a {request.kind}")


def fitted(value: Any, schema: Schema) -> Any:
    if (problem := mismatch(value, schema)) is None:
        return value
    if (inner := _unquoted(value)) is not value and (problem := mismatch(inner, schema)) is None:
        return inner
    raise ValueError(problem)


def _unquoted(value: Any) -> Any:
    """Models often send JSON as a string, in a code fence or after a sentence."""
    if not isinstance(value, str):
        return value
    fenced = [block.removeprefix("json") for block in value.split("```")[1::2]]
    bare = [value[value.find(a) : value.rfind(z) + 1] for a, z in ("{}", "[]")]
    for text in (value, *reversed(fenced), *bare):
        with contextlib.suppress(ValueError, RecursionError):
            return plain(msgspec.json.decode(text))
    return value
