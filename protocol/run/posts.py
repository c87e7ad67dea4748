"""Where a post is validated: who may answer an effect, and which values will do."""

import contextlib
from functools import partial
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import shorten
from creche.protocol.base.values import Schema, mismatch, plain
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.failure import Failure
from creche.protocol.journal.tasks import Answer, ShellResult
from creche.protocol.run import messages as msg
from creche.protocol.run.json_in_text import sole_answer
from creche.protocol.run.pending import EffectState, how_to_answer
from creche.protocol.run.rules import cut_off, judged
from creche.protocol.run.sender import Sender
from creche.protocol.run.state import RunState


def require_right(message: msg.Settle, effect: EffectState, root: RunState) -> None:
    """Raises CrecheError unless the sender may answer or cancel `effect`."""
    if isinstance(message, msg.SettleByCancel):
        _require_right_to_cancel(message.sender, effect, root)
    else:
        _require_right_to_answer(message.sender, effect, root)


def _require_right_to_answer(sender: Sender, effect: EffectState, root: RunState) -> None:
    if effect.route == "queue":
        require_claim(effect, sender)
    else:
        _require_own_run(sender, effect, root)
    if effect.route == "external":
        raise CrecheError(
            f"Creche is doing {effect.id} itself, so it takes no answer. Wait, or cancel it.",
            "forbidden",
        )
    if (_is_for_person(effect.request) or effect.route == "person") and not sender.is_person:
        raise CrecheError(
            f"Only a person can answer {effect.id}. Ask them to run {how_to_answer(effect)} "
            "in a terminal of their own, or to use `creche ui`.",
            "forbidden",
        )


def _require_right_to_cancel(sender: Sender, effect: EffectState, root: RunState) -> None:
    if effect.route == "queue" and sender.session_id and not _drives(sender, root):
        raise CrecheError(f"You hold no claim on {effect.id}.", "forbidden")
    _require_own_run(sender, effect, root)
    # A process may catch a cancellation, so a model could use one to slip past a person.
    if (_is_for_person(effect.request) or effect.is_held) and not sender.is_person:
        remedy = "Pause or cancel the run instead."
        raise CrecheError(f"Only a person can answer or cancel {effect.id}. {remedy}", "forbidden")


def _require_own_run(sender: Sender, effect: EffectState, root: RunState) -> None:
    if sender.channel == "mcp" and not _drives(sender, root):
        raise CrecheError(
            f"{effect.id} belongs to another session. If the person wants it done here, "
            f"call run_resume with the runId {root.id}.",
            "forbidden",
        )


def _drives(sender: Sender, root: RunState) -> bool:
    return root.session_id is not None and root.session_id == sender.session_id


def require_claim(effect: EffectState, sender: Sender) -> None:
    """Raises CrecheError unless the sender holds the claim, or is a person outside any session."""
    holder = effect.claim.session_id if effect.claim else None
    if (sender.is_person and not sender.session_id) or (holder and holder == sender.session_id):
        return
    state = f"{holder} holds it" if holder else "claim it first"
    raise CrecheError(
        f"You hold no claim on {effect.id}, or yours has lapsed: {state}.", "forbidden"
    )


def posted(effect: EffectState, post: msg.SettleByPost) -> ev.Outcome:
    """The outcome that a post gives. Raises CrecheError if its value will not do."""
    sender = post.sender
    if (post.value is UNSET) == (post.error is None):
        raise CrecheError("Give either a `value` or an `error`.")
    if post.error is not None:
        failure = Failure("failed", shorten(post.error, 10_000))
        return ev.EffectFailed(effect.id, failure, sender.channel, sender.session_id)
    try:
        value = answer_to(effect.request, post.value)
        if post.type_error:
            raise ValueError(post.type_error)
    except ValueError as error:
        remedy = "The task is still open: post again."
        if isinstance(effect.request, fx.QuestionRequest) and sender.is_person:
            remedy = f"The question is still open: answer again, as with {how_to_answer(effect)}."
        raise CrecheError(f"That value does not fit {effect.id}: {error}. {remedy}") from None
    return ev.EffectResolved(effect.id, value, channel=sender.channel, session_id=sender.session_id)


def reported(effect: EffectState, report: msg.SettleByReport) -> list[ev.Event]:
    """The events of a worker's report. It cannot post again, so an ill-typed answer fails."""
    failure = report.error
    spent = ev.CostRecorded(effect.id, report.cost, report.adapter, report.model)
    events: list[ev.Event] = [] if report.cost == Cost() else [spent]
    if failure and failure.kind == "interrupted":
        return events + cut_off([effect], failure.message)
    if report.type_error and not failure:
        failure = Failure(
            "failed", f"The answer does not fit `output`: {report.type_error}.", "bad_answer"
        )
    outcome: ev.Outcome
    if failure:
        outcome = ev.EffectFailed(effect.id, failure, "worker", report.sender.session_id)
    else:
        outcome = replace(
            posted(effect, msg.SettleByPost(effect.id, report.sender, value=report.value)),
            adapter=report.adapter,
            model=report.model,
            seconds=report.seconds,
            warnings=report.warnings,
            denied=report.denied,
        )
    return [*events, outcome]


def repeats(post: msg.Settle, asked: ev.EffectRequested, outcome: ev.Outcome) -> bool:
    """Whether `post` says again what settled the effect, as after a lost reply."""
    if isinstance(post, msg.SettleByCancel):
        return isinstance(outcome, ev.EffectCancelled)
    if isinstance(outcome, ev.EffectCancelled):
        return False
    if asked.route == "queue" and outcome.session_id != post.sender.session_id:
        return False
    if isinstance(post, msg.SettleByReport):
        return outcome.channel == "worker"
    if asked.route == "external" and not outcome.channel:
        return False
    if _is_for_person(asked.request) and not post.sender.is_person:
        return False
    effect = EffectState(
        asked.effect_id, asked.request, asked.title, asked.place, route="host", since=0
    )
    with contextlib.suppress(CrecheError):
        again = judged(effect, posted(effect, post))
        if isinstance(again, ev.EffectResolved) and isinstance(outcome, ev.EffectResolved):
            return bool(outcome.channel and again.value == outcome.value)
        if isinstance(again, ev.EffectFailed | ev.AttemptFailed):
            return isinstance(outcome, ev.EffectFailed) and again.error == outcome.error
    return False


def _is_for_person(request: fx.Request) -> bool:
    return isinstance(request, fx.Question) and request.by == "person"


def answer_to(request: fx.Request, value: Any) -> Any:
    """`value` as the journal keeps it. Raises ValueError, naming the field, if it does not fit."""
    value = plain(value)
    match request:
        case fx.AgentRequest(schema=None) | fx.QuestionRequest(schema=None):
            if not isinstance(value, str):
                raise ValueError("expected text, as a JSON string (at `$`)")
            return value
        case fx.AgentRequest(schema=dict() as schema) | fx.QuestionRequest(schema=dict() as schema):
            return fitted(value, schema)
        case fx.ShellRequest():
            return plain(sole_answer(value, partial(msgspec.convert, type=ShellResult)))
        case fx.BreakpointRequest(options=options):
            answer = sole_answer(value, partial(msgspec.convert, type=Answer))
            if options and answer.option not in options and (answer.approved or answer.option):
                raise ValueError(f"`option` must be one of: {', '.join(options)}")
            return plain(answer)
    raise AssertionError(f"nobody answers a {request.kind}")


def fitted(value: Any, schema: Schema) -> Any:
    """`value`, or the JSON in its text, if that fits the schema. Raises ValueError if not."""

    def read(candidate: Any) -> Any:
        if problem := mismatch(candidate, schema):
            raise ValueError(problem)
        return candidate

    if isinstance(value, str) and mismatch(value, schema) is None:
        return value
    return sole_answer(value, read)
