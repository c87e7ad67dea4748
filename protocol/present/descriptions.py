"""What each event means for its effect, in words and as a change of state.

The tree, a transcript, a report and a followed run all lay out a `Description`. They differ only
in which kinds they show.
"""

from typing import Any, Literal, NamedTuple, assert_never

import msgspec

from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes, named
from creche.protocol.journal.check_results import check_result, is_check
from creche.protocol.journal.commits import HookResult
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.present.checks import gist_of
from creche.protocol.present.phrases import sentences
from creche.protocol.present.waits import WaitReason, wait_of_suspension
from creche.protocol.run.pending import Transition

DescribedEvent = Transition | ev.Outcome
EventKind = Literal[
    "start",
    "fallback",  # Another agent than the first choice gets the task, or the host does.
    "claim",
    "release",  # Of a claim.
    "wait",
    "question",  # An agent's.
    "stop",  # The agent was stopped, for a person's sake.
    "end-of-turn",  # It stopped by itself, and a message waits for it.
    "message",
    "answer",
    "delivery",  # Of messages, to the agent's model.
    "take-over",
    "hand-back",
    "retry",  # An attempt failed.
    "cut-off",  # An attempt was interrupted.
    "result",
    "rejection",  # Of a breakpoint.
    "failure",
    "cancellation",
]
# A "dropped" effect belongs to code that was since reloaded.
EffectStatus = Literal["waiting", "running", "done", "failed", "cancelled", "dropped"]
NOTE_CHARS = 200


class Description(NamedTuple):
    """One event. Its `status`, `by` and `note` are None where the event leaves them as they are."""

    kind: EventKind
    text: str  # What happened, in whole sentences.
    quote: str = ""  # The message, question, reason or result in it, by itself and uncut.
    status: EffectStatus | None = None
    by: str | None = None  # An adapter's name, a member's, "host", "queue" or "creche".
    note: str | None = None  # What stands beside the effect's title.
    wait: WaitReason | None = None

    @property
    def is_failure(self) -> bool:
        return self.status == "failed" or self.kind in ("retry", "cut-off")


def describe(event: DescribedEvent, asked: ev.EffectRequested) -> Description:
    """What `event` means for the effect that `asked` began."""
    match event:
        case ev.EffectResolved() if is_check(asked.request):
            return _describe_check(event)
        case ev.EffectResolved():
            return _describe_result(event, asked)
        case ev.EffectFailed():
            error = event.error.message
            return _outcome("failure", "failed", f"It failed: {error}", error)
        case ev.EffectCancelled(reason=reason):
            return _outcome("cancellation", "cancelled", f"It was cancelled: {reason}", reason)
        case ev.DispatchStarted(reason=reason):
            by = event.adapter or "creche"
            if reason:
                text = fell_back(by, reason)
                return Description("fallback", text, reason, status="running", by=by, note="")
            return Description("start", "It has started.", status="running", by=by, note="")
        case ev.EffectRerouted(reason=reason):
            text = fell_back("host", reason)
            return Description("fallback", text, reason, status="waiting", by="host")
        case ev.EffectClaimed(session_id=member):
            text = f"{member} took it, and has its output."
            return Description("claim", text, status="running", by=member, note="")
        case ev.ClaimReleased(session_id=member, reason=reason):
            text = f"{member} lost its claim: {reason}"
            return Description("release", text, reason, status="waiting", by="queue")
        case ev.DispatchSuspended():
            wait = wait_of_suspension(event, asked.title)
            text = f"It waits for {wait.phrase}."
            return Description("wait", text, status="waiting", note=text, wait=wait)
        case ev.DispatchYielded():
            return _describe_yield(event)
        case ev.MessageSent(text=words):
            shown = shorten(words, NOTE_CHARS)
            if event.is_answer:
                return Description("answer", f"The answer: {shown}", words, note="")
            return Description("message", f"A message: {shown}", words)
        case ev.MessagesDelivered():
            return Description("delivery", f"{event.adapter or 'The host'} has got it.")
        case ev.TaskAttached():
            text = "A person has attached to it."
            return Description("take-over", text, note=text)
        case ev.TaskDetached():
            return Description("hand-back", "They handed it back.", note="")
        case ev.AttemptFailed():
            error = event.error.message
            kind: EventKind = "cut-off" if event.error.kind == "interrupted" else "retry"
            text = f"The attempt ended: {error}"
            return Description(kind, text, error, status="waiting", note=error)
        case _:
            assert_never(event)


def fell_back(by: str, reason: str) -> str:
    """Says that a task went to `by`, and why not to its first choice."""
    return sentences(f"It fell back on {'the host' if by == 'host' else by}.", reason)


def _describe_yield(event: ev.DispatchYielded) -> Description:
    if event.question is not None:
        text = "It waits for the person's answer."
        note = shorten(f"It asks: {event.question}", NOTE_CHARS)
        return Description("question", text, event.question, status="waiting", note=note)
    if event.was_stopped:
        text = "It was stopped, for the person to have a word."
        return Description("stop", text, status="waiting")
    return Description("end-of-turn", "It has ended its turn.", status="waiting")


def _describe_result(event: ev.EffectResolved, asked: ev.EffectRequested) -> Description:
    value = event.value
    match asked.kind:
        case "shell":
            return _describe_exit(event)
        case "breakpoint":
            return _describe_decision(event)
        case "checkpoint":
            result = "files recorded" if value else "none, outside git"
        case "changes":
            result = msgspec.convert(value, Changes).summary
        case "strays":
            result = named([stray["path"] for stray in value]) or "none"
        case "worktree" if isinstance(asked.request, WorktreeRequest):
            result = _worktree_result(asked.request, value)
        case _:
            result = "" if value is None else as_text(value)
    return _outcome("result", "done", "It is done.", result, event.adapter)


def _worktree_result(request: WorktreeRequest, value: Any) -> str:
    match request.action:
        case _ if value is None:
            return ""
        case "update":
            _since, conflicts = value
            return f"conflicts in {named(conflicts)}" if conflicts else ""
        case "conventions":
            return ""
        case "hooks":
            return msgspec.convert(value, HookResult).objection
        case _:
            return as_text(value)


def _describe_exit(event: ev.EffectResolved) -> Description:
    code = event.value["exitCode"]
    text = f"It exited with {code}."
    return _outcome("result", "failed" if code else "done", text, f"exit {code}", event.adapter)


def _describe_check(event: ev.EffectResolved) -> Description:
    result = check_result(event)
    gist = gist_of(result)
    if result.ok:
        return _outcome("result", "done", f"It passed ({gist}).", gist)
    return _outcome("result", "failed", f"It did not pass ({gist}).", gist)


def _describe_decision(event: ev.EffectResolved) -> Description:
    option = event.value["option"]
    decision = "approved" if event.value["approved"] else "rejected"
    result = ": ".join(filter(None, [decision, option, event.value["feedback"]]))
    if decision == "rejected":
        return _outcome("rejection", "failed", "It was rejected.", result)
    text = f'"{option}" was chosen.' if option else "It was approved."
    return _outcome("result", "done", text, result)


def _outcome(
    kind: EventKind, status: EffectStatus, text: str, result: str, by: str | None = None
) -> Description:
    return Description(kind, text, result, status=status, by=by, note=shorten(result, NOTE_CHARS))
