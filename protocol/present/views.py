"""Runs as callers see them."""

import re
from typing import Any, Literal

from creche.protocol.base.record import Record
from creche.protocol.base.text import fitting, listed
from creche.protocol.base.values import Schema
from creche.protocol.journal.changes import Changes, totals
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    Question,
    QuestionRequest,
    ShellRequest,
    SleepRequest,
)
from creche.protocol.journal.events import run_of
from creche.protocol.run import suspension
from creche.protocol.run.family import Family, Status
from creche.protocol.run.pending import EffectState, how_to_answer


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
    notice: str | None = None  # What a reload or a fork kept.
    warnings: tuple[str, ...] = ()  # Whatever is less than a clean success.
    resumes_at: float | None = None  # When the first of its suspended dispatches goes on.


class RunSummary(Record, frozen=True):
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
                "prompt": suspension.task_of(effect),
                "schema": request.schema,
                "cwd": request.cwd,
            }
        case ShellRequest():
            details = {"prompt": request.line, "command": request.command, "cwd": request.cwd}
            details["env"] = request.env
        case BreakpointRequest():
            details = {"prompt": request.question, "options": request.options, "by": request.by}
            details |= {"changes": request.changes, "required": request.required}
        case QuestionRequest():
            details = {"prompt": request.question, "schema": request.schema, "by": request.by}
            details |= {"asked_by": request.asked_by, "task": request.task}
        case _:
            raise AssertionError(f"nobody answers a {request.kind}")
    return PendingEffect(
        effect.id,
        request.kind,
        effect.title,
        queue=None if isinstance(request, QuestionRequest) else request.queue,
        claimed_by=effect.claim.session_id if effect.claim else None,
        last_error=effect.last_attempt.error.message if effect.last_attempt else None,
        **details,
    )


def view_of(family: Family, *, person: bool) -> RunView:
    """`person` says whether the caller may answer what a model may not."""
    head = family.head
    questions = (e for e in family.effects if isinstance(e.request, Question))
    effects = [e for e in family.effects if e.route == "host"]
    effects += [e for e in questions if e.route != "host"] if person else []
    ending = head.ending if head.finished else None
    return RunView(
        head.id,
        family.status,
        ending.output if ending else None,
        ending.error if ending else None,
        family.cost,
        () if family.paused else tuple(map(pending_effect, effects)),
        head.process,
        head.start.subprocess_support,
        tuple(waiting_for(family)),
        warnings=family.warnings,
        resumes_at=family.resumes_at,
    )


def summary_of(family: Family) -> RunSummary:
    head, resumes_at = family.head, family.resumes_at
    suspended = family.suspended[0].suspended if resumes_at else None
    awaited = suspension.awaited(suspended) if suspended else None
    if awaited and family.lacks_environment:
        awaited = f"`creche resume {head.root_id}`, and for {awaited}"
    return RunSummary(
        head.id,
        head.process,
        family.status,
        head.start.workspace,
        head.start.at,
        head.updated_at,
        family.cost,
        head.session_id,
        head.start.ancestors[-1] if head.start.ancestors else None,
        family.warning_count,
        resumes_at,
        awaited,
        head.goal,
        family.is_cost_partial,
        head.ending.status if head.ending and not head.finished else None,
        bool(head.ending and _REJECTED.match(head.ending.error or "")),
        family.lacks_environment,
    )


_REJECTED = re.compile(r"Rejected\b")
_LISTED = 20
_NAMES_CHARS = 2000


def waiting_for(family: Family) -> list[str]:
    root_id = family.head.root_id
    if (run := family.paused) and run.paused:
        return [f"Paused: {run.paused.reason} To go on: `creche resume {root_id}`."]
    lines = []
    ending = family.head.ending
    if family.lacks_environment and ending and ending.status == "cancelled":
        return [
            "Its environment, which a restart has lost while it was being cancelled. "
            f"`creche cancel {root_id}` runs its cleanups, and ends it."
        ]
    if family.lacks_environment:
        lines.append(
            "Its environment, which is never stored. The session's next call brings it, or "
            f"`creche resume {root_id}`. A remote supervisor needs `--use-own-environment`."
        )
    effects = [e for e in family.effects if not e.child_run_id]
    for effect in effects[:_LISTED]:
        changes = effect.request.changes if isinstance(effect.request, BreakpointRequest) else None
        lines.append(f"{_awaited(effect)} {carried(effect.id, changes)}".rstrip())
    if len(effects) > _LISTED:
        lines.append(f"{len(effects) - _LISTED} more effects: see `creche show {root_id}`.")
    return lines


def carried(effect_id: str, changes: Changes | None, room: int = _NAMES_CHARS) -> str:
    """The change that a question carries. It names as many files as fit in `room` characters."""
    if not changes:
        return ""
    if not changes.files:
        return "No file changed."
    names = [f.path if f.status == "modified" else f"{f.path} ({f.status})" for f in changes.files]
    named = ", ".join(listed(names, fitting(names, room), f"`creche diff {effect_id} --stat`"))
    return f"{totals(changes.files)}: {named}. `creche diff {effect_id}` shows the whole change."


def asker(question: PendingEffect) -> str:
    """Who asks and why, if it is an agent."""
    return f'{question.asked_by} asks, for "{question.task}":' if question.asked_by else ""


def _awaited(effect: EffectState) -> str:
    what = f'"{effect.title}"'
    match effect.route, effect.request:
        case "queue", _ if effect.claim:
            return f"{effect.claim.session_id}, which has claimed {what} ({effect.id})."
        case "queue", _:
            return f"A member of the shared queue, to take {what} ({effect.id})."
        case _, QuestionRequest(asked_by=str(agent), task=task):
            return f'An answer to {what}, which {agent} asks for "{task}": {how_to_answer(effect)}.'
        case _, BreakpointRequest() | QuestionRequest():
            return f"An answer to {what}: {how_to_answer(effect)}."
        case _ if effect.is_attached:
            return (
                f"The person who has attached to {what}, to leave its terminal. If that has gone, "
                f"`creche attach {effect.id}` opens it again, and "
                f"`creche resume {run_of(effect.id)}` hands the task back."
            )
        case "host", _:
            return f"The host, to do {what} ({effect.id})."
        case _ if effect.suspended:
            sooner = f"`creche resume {run_of(effect.id)} --now` tries it at once"
            never = f"`creche cancel {effect.id}` gives it up"
            return f"{suspension.in_words(effect, effect.suspended)} {sooner}, and {never}."
        case _, SleepRequest():
            return f"The end of {effect.title}."
        case _, AgentRequest() | ShellRequest() if not effect.launched:
            verb = "go on" if effect.has_worked else "start"
            return f"{what}, which has yet to {verb} ({effect.id})."
        case _, AgentRequest() if effect.adapter:
            return f"{what}, which {effect.adapter} does in the background ({effect.id})."
        case _:
            return f"{what}, which runs in the background ({effect.id})."
