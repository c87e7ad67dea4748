"""What a report asks of its reader: first what keeps the run from going on, then what to read."""

from collections.abc import Iterator, Sequence
from typing import Literal

from creche.protocol.base.record import Record
from creche.protocol.base.text import listed, shorten
from creche.protocol.journal.changes import totals
from creche.protocol.present.phrases import counted, one_line
from creche.protocol.present.report.work import Judgement, WorkEntry
from creche.protocol.present.views import asker, pending_effect, terms_of_answer
from creche.protocol.present.waits import WaitKind, WaitReason, needs_of, reminders
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState

NeedKind = Literal[
    WaitKind, "supervisor", "failed", "cancelled", "warnings", "unaccepted", "failures"
]
_MOST_NAMED = 4
_LINE_CHARS = 96


class Need(Record, frozen=True, omit_defaults=True):
    """Something for a person to do. Only `detail` holds others' words."""

    kind: NeedKind
    text: str  # With the command to type.
    detail: str = ""
    effect_id: str | None = None


def to_go_on(family: Family, stranded: str | None) -> Iterator[Need]:
    """What an unfinished run needs. `stranded` says whom it waits for, if no supervisor has it."""
    resume = f"`creche resume {family.head.root_id}`"
    waits = needs_of(family)
    if stranded:
        text = f"No supervisor has it. It waits for this one, and then for {resume}:"
        yield Need("supervisor", text, stranded)
        waits = [wait for wait in waits if wait.effect_id]  # That stands for any of the whole run.
    effects = {effect.id: effect for effect in family.non_routine}
    for wait in waits:
        yield _to_end(wait, effects)
    for kind, text in reminders(family).items():
        yield Need(kind, text)


def to_look_at(run: RunState, warnings: Sequence[str], has_retries: bool) -> Iterator[Need]:
    """What went wrong. `has_retries` says that a fork would do some of the work again."""
    if run.start.ancestors:
        remedy = f"`creche report {run.root_id}` says what its parent made of that."
    else:
        remedy = f"To keep its results and do the rest: `creche fork {run.id}`."
    status = run.ending.status if run.ending else None
    error = (run.ending.error if run.ending else None) or ""
    if status == "failed":
        yield Need("failed", f"It failed. {remedy}", error)
    if status == "cancelled":
        yield Need("cancelled", f"It was cancelled before its work was done. {remedy}", error)
    if warnings:
        text = f"Read {counted(len(warnings), 'warning')}."
        if has_retries and status == "completed":
            text += f" {remedy}"
        yield Need("warnings", text, _first_few(warnings))


def shortfalls(work: Sequence[WorkEntry], judgements: Sequence[Judgement]) -> Iterator[Need]:
    """What has not passed in a run that completed. A process may return whatever its gates said."""
    stories = [judgement.story for judgement in judgements if judgement.needs_a_look]
    if stories:
        count = counted(len(stories), "piece of work was", "pieces of work were")
        lines = [f"{story.name} ({story.standing}): {story.title}" for story in stories]
        yield Need("unaccepted", f"It finished, but {count} not accepted.", _first_few(lines))
    covered = {verdict.effect_id for story in stories for verdict in story.verdicts}
    failures = [item for item in work if item.is_open_failure and item.effect_id not in covered]
    if failures:
        count = counted(len(failures), "check or task", "checks or tasks")
        text = f"It finished, but {count} failed and never passed later."
        yield Need("failures", text, _first_few([f"{w.title}: {w.result}" for w in failures]))


def _to_end(wait: WaitReason, effects: dict[str, EffectState]) -> Need:
    """A wait as a need. What is awaited may name a task, so it cannot be in the need's `text`."""
    if wait.kind == "answer" and wait.effect_id:
        return _to_answer(wait, effects[wait.effect_id])
    detail = wait.title if wait.effect_id else wait.detail
    return Need(wait.kind, f"{wait.headline}. {wait.remedy}", detail, wait.effect_id)


def _to_answer(wait: WaitReason, effect: EffectState) -> Need:
    question = pending_effect(effect)
    text = wait.remedy
    if question.changes:
        text += f" `creche diff {effect.id}` shows its {totals(question.changes.files)}."
    lines = [asker(question), question.prompt, *terms_of_answer(question)]
    return Need(wait.kind, text, "\n".join(filter(None, lines)), effect.id)


def _first_few(texts: Sequence[str]) -> str:
    lines = [shorten(one_line(text), _LINE_CHARS) for text in texts]
    return "\n".join(listed(lines, _MOST_NAMED, "below"))
