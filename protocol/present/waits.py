"""What a run waits for: the kinds of wait, their words, and which need a person first.

Views, the status line, the report, a host's prompts, alerts and the dashboard all lay out a
`WaitReason`, in these words and in this order. Each chooses only which kinds it shows.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
from typing import Literal

from creche.protocol.base.record import Record
from creche.protocol.base.text import fitting, listed, moment
from creche.protocol.journal.changes import Changes, totals
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    Question,
    QuestionRequest,
    SleepRequest,
    Task,
    WatchRequest,
)
from creche.protocol.journal.events import DispatchSuspended, run_of
from creche.protocol.present.phrases import counted, sentences
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState, how_to_answer

WaitKind = Literal[
    "pause",  # For somebody to resume the run.
    "environment",  # For a caller to bring the environment that a restart has lost.
    "answer",  # To a question of the process, or of an agent.
    "hand-back",  # For the person who has attached to a task.
    "host",  # To do a task.
    "queue",  # For a member to take a task.
    "claim",  # For the member that has taken it.
    "suspension",  # For an agent that cannot work just now, as at a usage limit.
    "work",  # Of the supervisor's own: a dispatch, a step, a sleep and so on.
]
_NEEDS: tuple[WaitKind, ...] = ("pause", "environment", "answer", "hand-back")  # The first leads.
_SUSPENDED_FOR = {"rate_limited": "usage limit", "overloaded": "service", "stalled": "next try"}
_MOST_LINES = 20
_FILE_NAMES_CHARS = 2000


class WaitReason(Record, frozen=True, omit_defaults=True):
    """One thing that keeps a run from going on."""

    kind: WaitKind
    title: str  # Its effect's. A wait of the whole run has a few words of its own.
    awaited: str  # It completes "waits for".
    until: float | None = None
    detail: str = ""  # Why, or what is at stake.
    # These two never hold others' words.
    headline: str = ""  # What has happened, for a need that is no question.
    remedy: str = ""  # What a person can do.
    command: str = ""  # The one that ends a wait of the whole run.
    effect_id: str | None = None

    @property
    def phrase(self) -> str:
        """What is awaited, and until when."""
        return awaited_until(self.awaited, self.until)

    @property
    def explanation(self) -> str:
        """All but the remedy."""
        opening = "Paused:" if self.kind == "pause" else f"{self.phrase}."
        return sentences(opening, self.detail)

    @property
    def line(self) -> str:
        """The whole of it, as `waitingFor` has it."""
        return sentences(self.explanation, self.remedy)


def awaited_until(awaited: str, until: float | None) -> str:
    return awaited if until is None else f"{awaited}, until {moment(until)}"


def needs_of(family: Family) -> list[WaitReason]:
    """The waits that only a person can end, the most pressing first."""
    needs = [wait_of(effect) for effect in _effects_that_need_a_person(family)]
    if run_wait := _wait_of_run(family):
        needs.insert(0, run_wait)
    return needs


def waiting_for(family: Family) -> list[str]:
    """Why the run is not finished, a line for each wait. What needs a person comes first."""
    run_wait = _wait_of_run(family)
    if run_wait and (run_wait.kind == "pause" or _is_being_cancelled(family)):
        return [run_wait.line]  # Nothing else matters until that is over.
    effects = chain(_effects_that_need_a_person(family), _other_effects(family))
    lines = _lines(effects, family)
    return [run_wait.line, *lines] if run_wait else lines


def waiting_for_others(family: Family) -> list[str]:
    """The lines of `waiting_for` that need no person."""
    return [] if family.paused else _lines(_other_effects(family), family)


def is_at_a_standstill(family: Family) -> bool:
    """Whether only a person can move the run on. A pause does not count."""
    if family.in_transit or family.paused:
        return False
    effects = [effect for effect in family.effects if not effect.child_run_id]
    return bool(effects) and all(kind_of(e) == "answer" or e.id in family.held for e in effects)


def kind_of(effect: EffectState) -> WaitKind:
    if isinstance(effect.request, Question):
        return "answer"
    if effect.route == "queue":
        return "claim" if effect.claim else "queue"
    if effect.is_attached:
        return "hand-back"
    if effect.route == "host":
        return "host"
    return "suspension" if effect.is_suspended else "work"


def wait_of(effect: EffectState) -> WaitReason:
    kind = kind_of(effect)
    task = f'"{effect.title}"'
    detail = ""
    headline = ""
    remedy = ""
    match kind:
        case "suspension" if effect.suspended:
            return wait_of_suspension(effect.suspended, effect.title)
        case "answer":
            awaited = f"An answer to {task}{_origin_of_question(effect)}"
            remedy = f"Answer with {how_to_answer(effect)}."
            if isinstance(effect.request, BreakpointRequest):
                detail = change_in_words(effect.id, effect.request.changes)
        case "hand-back":
            headline = "A person has attached to a task"
            awaited = f"The person who has attached to {task}, to leave its terminal"
            remedy = (
                f"If the terminal has gone, `creche attach {effect.id}` opens it again, and "
                f"`creche resume {run_of(effect.id)}` hands the task back."
            )
        case "host":
            awaited = f"The host, to do {task} ({effect.id})"
        case "queue":
            awaited = f"A member of the shared queue, to take {task} ({effect.id})"
        case "claim" if effect.claim:
            awaited = f"{effect.claim.session_id}, which has claimed {task} ({effect.id})"
        case _:
            awaited = _awaited_work(effect)
    return WaitReason(
        kind=kind,
        title=effect.title,
        awaited=awaited,
        detail=detail,
        headline=headline,
        remedy=remedy,
        effect_id=effect.id,
    )


def wait_of_suspension(event: DispatchSuspended, title: str) -> WaitReason:
    what = _SUSPENDED_FOR.get(event.cause.cause or "", "return")
    then = f'Then "{title}" goes on ({event.effect_id}).'
    return WaitReason(
        kind="suspension",
        title=title,
        awaited=f"{event.adapter}'s {what}",
        until=event.resumes_at,
        detail=sentences(then, event.cause.message, event.others),
        remedy=(
            f"`creche resume {run_of(event.effect_id)} --now` tries it at once, "
            f"and `creche cancel {event.effect_id}` gives it up."
        ),
        effect_id=event.effect_id,
    )


def next_suspension(family: Family) -> WaitReason | None:
    """The wait of the suspended dispatch that goes on first."""
    for effect in family.suspended:
        if effect.suspended:
            return wait_of_suspension(effect.suspended, effect.title)
    return None


def awaited_while_suspended(family: Family) -> str | None:
    """What a run with a suspended dispatch waits for. It completes "waits for"."""
    if not (wait := next_suspension(family)):
        return None
    if family.lacks_environment:
        return f"`creche resume {family.head.root_id}`, and for {wait.awaited}"
    return wait.awaited


def reminders(family: Family) -> dict[WaitKind, str]:
    """The work that waits for a host or a queue, counted. Nobody may still be there to do it."""
    counts = Counter(map(kind_of, family.non_routine))
    found: dict[WaitKind, str] = {}
    if tasks := counts["host"]:
        found["host"] = (
            f"Its host's session has {counted(tasks, 'task')} to do. If that session has closed, "
            f"have a new one run `creche resume {family.head.root_id}`."
        )
    if offers := counts["queue"]:
        found["queue"] = f"Nobody has taken {offers:,} of its shared effects: `creche queue`."
    return found


def change_in_words(effect_id: str, changes: Changes | None, room: int = _FILE_NAMES_CHARS) -> str:
    """The change that a question carries. It names as many files as fit in `room` characters."""
    if not changes:
        return ""
    if not changes.files:
        return "No file changed."
    names = [f.path if f.status == "modified" else f"{f.path} ({f.status})" for f in changes.files]
    named = ", ".join(listed(names, fitting(names, room), f"`creche diff {effect_id} --stat`"))
    return f"{totals(changes.files)}: {named}. `creche diff {effect_id}` shows the whole change."


def _wait_of_run(family: Family) -> WaitReason | None:
    """What holds up the whole run, whatever its effects wait for."""
    resume = f"creche resume {family.head.root_id}"
    if (run := family.paused) and run.paused:
        return WaitReason(
            kind="pause",
            title="paused",
            awaited=f"`{resume}`",
            detail=run.paused.reason,
            headline="This run is paused",
            remedy=f"To go on: `{resume}`.",
            command=resume,
        )
    if not family.lacks_environment:
        return _wait_for_worktree(family.occupied[0]) if family.occupied else None
    if _is_being_cancelled(family):
        cancel = f"creche cancel {family.head.root_id}"
        return WaitReason(
            kind="environment",
            title=f"`{cancel}`",
            awaited="Its environment, which a restart has lost while it was being cancelled",
            headline="Creche restarted while this run was being cancelled",
            remedy=f"`{cancel}` runs its cleanups, and ends it.",
            command=cancel,
        )
    return WaitReason(
        kind="environment",
        title=f"`{resume}`",
        awaited="Its environment, which is never stored",
        headline="Creche restarted, and this run has lost its environment",
        remedy=(
            f"The session's next call brings it, or `{resume}`. "
            "A remote supervisor needs `--use-own-environment`."
        ),
        command=resume,
    )


def _wait_for_worktree(path: str) -> WaitReason:
    return WaitReason(
        kind="hand-back",
        title="the end of `creche attach`",
        awaited=f"The person who has attached in the worktree {path}, to leave its terminal",
        detail="Until then it is not removed or reset, and what they write there is kept.",
        headline="A person has attached in a worktree",
        remedy="Leave that terminal, and the run goes on.",
    )


def _is_being_cancelled(family: Family) -> bool:
    ending = family.head.ending
    return ending is not None and ending.status == "cancelled"


def _effects_that_need_a_person(family: Family) -> list[EffectState]:
    effects = [effect for effect in family.non_routine if kind_of(effect) in _NEEDS]
    return sorted(effects, key=lambda effect: _NEEDS.index(kind_of(effect)))


def _other_effects(family: Family) -> Iterator[EffectState]:
    """Those that need no person. A child run is left out, since its own effects stand for it."""
    needs = {effect.id for effect in _effects_that_need_a_person(family)}
    return (e for e in family.effects if not e.child_run_id and e.id not in needs)


def _lines(effects: Iterator[EffectState], family: Family) -> list[str]:
    lines = [wait_of(effect).line for effect in islice(effects, _MOST_LINES)]
    if more := len(list(effects)):
        lines.append(f"{more} more effects: see `creche show {family.head.root_id}`.")
    return lines


def _origin_of_question(effect: EffectState) -> str:
    request = effect.request
    if isinstance(request, QuestionRequest) and request.asked_by:
        return f', which {request.asked_by} asks for "{request.task}"'
    if effect.claim:
        return f", which {effect.claim.session_id} has claimed"
    return ", which is in the shared queue" if effect.route == "queue" else ""


def _awaited_work(effect: EffectState) -> str:
    if isinstance(effect.request, SleepRequest):
        return f"The end of {effect.title}"
    if effect.is_watching and isinstance(effect.request, WatchRequest):
        return f"A change of {effect.request.path}"
    if isinstance(effect.request, Task) and not effect.launched:
        progress = "has yet to go on" if effect.has_worked else "has yet to start"
    elif isinstance(effect.request, AgentRequest) and effect.adapter:
        progress = f"{effect.adapter} does in the background"
    else:
        progress = "runs in the background"
    return f'"{effect.title}", which {progress} ({effect.id})'
