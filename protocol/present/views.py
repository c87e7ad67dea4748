"""Runs as callers see them."""

from typing import Any, Literal

from creche.protocol.base.added_fields import ABSENT, Added, added_fields
from creche.protocol.base.errors import Rejected
from creche.protocol.base.record import Record
from creche.protocol.base.values import Schema, as_text
from creche.protocol.journal.changes import Changes
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    Question,
    QuestionRequest,
    ShellRequest,
)
from creche.protocol.journal.events import RunEnding
from creche.protocol.present.waits import awaited_while_suspended, waiting_for
from creche.protocol.run import agent_prompts
from creche.protocol.run.family import Family, Status
from creche.protocol.run.pending import EffectState


# A task or a question, as whoever is to answer it sees it.
class PendingEffect(Record, frozen=True, omit_defaults=True):
    effect_id: str
    kind: str
    title: str
    prompt: str  # The task, the command or the question.
    schema: Schema | None = None
    command: str | list[str] | None = None
    cwd: str | None = None
    env: dict[str, str] = {}
    options: list[str] = []
    by: str | None = None
    queue: str | None = None
    claimed_by: str | None = None
    last_error: str | None = None
    changes: Changes | None = None  # That a question carries. The request `diff` gives the patch.
    asked_by: str | None = None  # The agent whose question it is,
    task: str | None = None  # and the title of the task that waits for the answer.
    required: bool | Literal["feedback"] | None = None  # As given to `ctx.breakpoint`.

    @property
    def is_question(self) -> bool:
        return self.kind in ("breakpoint", "question")


# Where a run stands, and what the caller can do for it.
@added_fields(in_preflight=False)
class RunView(Record, frozen=True):
    run_id: str | None  # None only for a session that has no run.
    status: Status
    output: Any = None
    error: str | None = None
    cost: Cost = Cost()
    pending_effects: tuple[PendingEffect, ...] = ()
    process: str = ""
    subprocess_support: str | None = None
    waiting_for: tuple[str, ...] = ()  # Why the run is not finished, and what to do about it.
    instructions: str | None = None  # For a host: the same, in words for its model.
    notice: str | None = None  # Which settings a start took, or what a reload or a fork kept.
    warnings: tuple[str, ...] = ()  # Whatever is less than a clean success.
    resumes_at: float | None = None  # When the first of its suspended dispatches goes on.
    in_preflight: Added[bool] = ABSENT  # If it has ended so, no agent was paid.


class RunSummary(Record, frozen=True):
    """A run's entry in a list."""

    run_id: str
    process: str
    status: Status
    workspace: str
    started_at: float
    updated_at: float
    cost: Cost = Cost()
    session_id: str | None = None
    parent_id: str | None = None
    warnings: int = 0  # How many there are.
    resumes_at: float | None = None  # When the first of its suspended dispatches goes on,
    waits_for: str | None = None  # and why that waits.
    goal: str = ""
    is_cost_partial: bool = False
    ending: Status | None = None  # What it will be, while it cleans up.
    is_declined: bool = False  # It has failed because a question was rejected.
    lacks_environment: bool = False


def pending_effect(effect: EffectState) -> PendingEffect:
    request = effect.request
    details: dict[str, Any]
    match request:
        case AgentRequest():
            details = {
                "prompt": agent_prompts.task_of(effect),
                "schema": request.schema,
                "cwd": request.cwd,
                "queue": request.queue,
            }
        case ShellRequest():
            details = {
                "prompt": request.line,
                "command": request.command,
                "cwd": request.cwd,
                "env": request.env,
                "queue": request.queue,
            }
        case BreakpointRequest():
            details = {
                "prompt": request.question,
                "options": request.options,
                "by": request.by,
                "changes": request.changes,
                "required": request.required,
                "queue": request.queue,
            }
        case QuestionRequest():
            details = {
                "prompt": request.question,
                "schema": request.schema,
                "by": request.by,
                "asked_by": request.asked_by,
                "task": request.task,
            }
        case _:
            raise AssertionError(f"nobody answers a {request.kind}")
    return PendingEffect(
        effect_id=effect.id,
        kind=request.kind,
        title=effect.title,
        claimed_by=effect.claim.session_id if effect.claim else None,
        last_error=effect.last_attempt.error.message if effect.last_attempt else None,
        **details,
    )


def view_of(family: Family, *, person: bool) -> RunView:
    """The run's view. `person` says whether the caller may answer what a model may not."""
    head = family.head
    ending = head.ending if head.finished else None
    return RunView(
        run_id=head.id,
        status=family.status,
        output=ending.output if ending else None,
        error=ending.error if ending else None,
        cost=family.cost,
        pending_effects=tuple(map(pending_effect, _open_to_caller(family, person))),
        process=head.process,
        subprocess_support=head.start.subprocess_support,
        waiting_for=tuple(waiting_for(family)),
        warnings=family.warnings,
        resumes_at=family.resumes_at,
        in_preflight=head.in_preflight,
    )


def summary_of(family: Family) -> RunSummary:
    head = family.head
    resumes_at = family.resumes_at
    return RunSummary(
        run_id=head.id,
        process=head.process,
        status=family.status,
        workspace=head.start.workspace,
        started_at=head.start.at,
        updated_at=head.updated_at,
        cost=family.cost,
        session_id=head.session_id,
        parent_id=head.start.ancestors[-1] if head.start.ancestors else None,
        warnings=family.warning_count,
        resumes_at=resumes_at,
        waits_for=awaited_while_suspended(family) if resumes_at else None,
        goal=head.goal,
        is_cost_partial=family.is_cost_partial,
        ending=head.ending.status if head.ending and not head.finished else None,
        is_declined=head.ending is not None and _is_declined(head.ending),
        lacks_environment=family.lacks_environment,
    )


def asker(question: PendingEffect) -> str:
    """Who asks and why, if it is an agent."""
    return f'{question.asked_by} asks, for "{question.task}":' if question.asked_by else ""


def terms_of_answer(effect: PendingEffect) -> list[str]:
    """The lines that say which answers will do."""
    lines = []
    if effect.options:
        lines.append(f"Options: {', '.join(effect.options)}")
    if effect.schema:
        lines.append(f"The answer must fit this JSON Schema: {as_text(effect.schema)}")
    return lines


def split_summary(output: Any) -> tuple[str | None, Any]:
    """The `summary` that a process's output has for a reader, if any, and the rest of it."""
    if isinstance(output, dict) and isinstance(summary := output.get("summary"), str):
        return summary, {name: value for name, value in output.items() if name != "summary"} or None
    return None, output


def _open_to_caller(family: Family, person: bool) -> list[EffectState]:
    if family.paused:
        return []
    effects = [e for e in family.non_routine if e.route == "host"]
    if person:
        others = (e for e in family.non_routine if e.route != "host")
        effects += [e for e in others if isinstance(e.request, Question)]
    return effects


def _is_declined(ending: RunEnding) -> bool:
    if ending.raised:
        return ending.raised[0].name == Rejected.__name__
    # Journals from before `raised` name the exception only at the start of the error.
    return ending.status == "failed" and (ending.error or "").startswith("Rejected: ")
