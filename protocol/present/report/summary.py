"""A run's report, from the journals of its family. It knows no process by name."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.base.text import listed, shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange, totals
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.effects import Question
from creche.protocol.present.phrases import counted, one_line
from creche.protocol.present.report.course import (
    Exchange,
    Incident,
    exchanges_of,
    incidents_of,
    inherited_until,
)
from creche.protocol.present.report.work import Commit, Work, commits_of, entries_of, work_of
from creche.protocol.present.tree import Spending, tree_of
from creche.protocol.present.views import (
    pending_effect,
    summary_of,
    view_of,
    waiting_for,
)
from creche.protocol.run import state
from creche.protocol.run.family import Family, Status
from creche.protocol.run.pending import EffectState, how_to_answer

_NAMED = 4
_LINE_CHARS = 96
_ANSWER = "Answer: "


class Circumstances(NamedTuple):
    """What a report needs to know that the journals do not say."""

    now: float
    files: tuple[FileChange, ...] | str = ()  # Of the workspace, or why they are not known.
    forked_from: dict[str, Cost | None] = {}
    lacks_environment: bool = False
    stranded: str = ""  # Whom the run waits for, if no supervisor has it.


class Need(Record, frozen=True, omit_defaults=True):
    """Something for a person to do. Only `detail` holds others' words."""

    text: str  # With the command to type.
    detail: str = ""
    effect_id: str | None = None

    @property
    def brief(self) -> str:
        """For a crowded screen: the `text` of a question is cut down to its command."""
        if self.text.startswith(_ANSWER):
            return self.text.removeprefix(_ANSWER).partition(".")[0]
        return self.text


class RunReport(msgspec.Struct, rename="camel"):
    """A run with its child runs."""

    run_id: str
    process: str
    status: Status  # Its ending's, as soon as that is fixed.
    finished: bool  # Its cleanups are over too.
    started_at: float
    until: float  # Its end, or else the time of this report.
    needs: list[Need] = []
    waiting_for: list[str] = []  # Besides those.
    output: Any = None
    error: str | None = None
    warnings: list[str] = []
    work: list[Work] = []
    files: tuple[FileChange, ...] | None = None  # That changed in the workspace,
    files_unknown: str | None = None  # or why that is not known.
    commits: list[Commit] = []
    exchanges: list[Exchange] = []
    incidents: list[Incident] = []
    log: list[str] = []
    dropped: int = 0  # Effects that edited code no longer asks for. Their cost counts.
    children: list[str] = []
    cost: Cost = Cost()
    spending: dict[str, Spending] = {}  # By agent.
    forked_from: dict[str, Cost | None] = {}  # Those runs' costs, which are not in `cost`.


def report_of(journals: Sequence[Sequence[ev.Event]], known: Circumstances) -> RunReport:
    """The run's own journal comes first, and every parent's before its children's."""
    head, *_ = runs = [state.fold(events) for events in journals]
    live = Family.gather(head, {run.id: run for run in runs}.get).runs
    family = Family(live, has_environment=not known.lacks_environment)
    status = "waiting" if known.stranded else family.status
    until = head.updated_at if head.finished else known.now
    report = RunReport(head.id, head.process, status, head.finished, head.start.at, until)
    report.cost, report.forked_from = family.cost, known.forked_from
    report.warnings = [warning for run in live for warning in run.warned]
    if ending := head.ending:
        report.status, report.output, report.error = ending.status, ending.output, ending.error
    if not (family.paused or known.stranded):
        report.waiting_for = _other_waits(family)
    if isinstance(known.files, str):
        report.files_unknown = known.files
    else:
        report.files = known.files
    unwanted = set[str | None]()
    for run, events in zip(runs, journals, strict=True):
        _add(report, run, events, unwanted)
    report.incidents.sort(key=lambda incident: incident.at)
    report.needs += _to_go_on(family, known.stranded)
    logged = (event for event in journals[0] if isinstance(event, ev.Logged))
    has_retries = any(event.is_warning and event.retry is not None for event in logged)
    report.needs += _to_look_at(report, head, has_retries)
    return report


def _add(
    report: RunReport, run: state.RunState, events: Sequence[ev.Event], unwanted: set[str | None]
) -> None:
    """`unwanted` gathers the ids of the effects that a reload dropped, and of their child runs."""
    alone, entries, inherited = Family((run,)), entries_of(events), inherited_until(events)
    charged = [*events, *run.accruing.values()]
    tree = tree_of(view_of(alone, person=True), summary_of(alone), charged, {})
    dropped = [node for node in tree.nodes if node.status == "dropped" or run.id in unwanted]
    unwanted.update(filter(None, (i for n in dropped for i in (n.effect_id, n.child_run_id))))
    # A fork's journal also names the child runs that it has kept, which it did not pay for.
    is_own = report.run_id in (run.id, *run.start.ancestors)
    nodes = [node for node in tree.nodes if node.effect_id not in unwanted]
    for work in work_of(nodes, entries, run.start.workspace):
        if not is_own or entries[work.effect_id].asked.seq <= inherited:
            work.kept, work.seconds, work.cost = True, None, Cost()
        report.work.append(work)
    made = {commit.id for commit in report.commits}
    report.commits += {c.id: c for c in commits_of(entries) if c.id not in made}.values()
    report.exchanges += (e for e in exchanges_of(events, entries) if e.effect_id not in unwanted)
    report.log += [] if run.id in unwanted else _log(events)
    if is_own:
        report.children += [run.id] * (run.id != report.run_id)
        report.incidents += incidents_of(events, entries)
        report.dropped += sum(node.seq > inherited for node in dropped)
        for agent, part in tree.spending.items():
            report.spending[agent] = report.spending.get(agent, Spending()) + part


def _log(events: Sequence[ev.Event]) -> list[str]:
    lines: list[str] = []
    for event in events:
        if isinstance(event, ev.RunReloaded):
            lines.clear()  # The new code says its own again.
        elif isinstance(event, ev.Logged) and not event.is_warning:
            lines.append(event.text)
    return lines


def _other_waits(family: Family) -> list[str]:
    needs = {how_to_answer(effect) for effect in family.questions}
    needs.add(f"`creche resume {family.head.root_id}`")
    return [line for line in waiting_for(family) if not any(need in line for need in needs)]


def _to_go_on(family: Family, stranded: str) -> Iterator[Need]:
    resume = f"`creche resume {family.head.root_id}`"
    if stranded:
        yield Need(f"No supervisor has it. It waits for this one, and then for {resume}:", stranded)
    elif (run := family.paused) and run.paused:
        yield Need(f"It is paused. To go on: {resume}.", run.paused.reason)
    elif family.lacks_environment:
        yield Need(f"It has lost its environment, as in a restart. To go on: {resume}.")
    for effect in family.effects:
        if isinstance(effect.request, Question):
            yield _to_answer(effect)
        elif effect.is_attached:
            text = f"A person has attached to a task. If they have left, {resume} hands it back."
            yield Need(text, effect.title, effect.id)
    # A journal does not say whether anybody is still there to do these.
    if tasks := family.host_work:
        yield Need(
            f"Its host's session has {counted(len(tasks), 'task')} to do. "
            f"If that session has closed, have a new one run {resume}."
        )
    if offered := [e for e in family.effects if e.route == "queue" and not e.claim]:
        yield Need(f"Nobody has taken {len(offered):,} of its shared effects: `creche queue`.")


def _to_answer(effect: EffectState) -> Need:
    question = pending_effect(effect)
    text, lines = f"{_ANSWER}{how_to_answer(effect)}.", [question.prompt]
    if question.asked_by:  # The task comes last, since a crowded screen shows only the beginning.
        lines = [f"{question.asked_by} asks:", question.prompt, f"Its task: {question.task}"]
    if question.options:
        text += " Choose with `--option`."
        lines.append(f"Options: {', '.join(question.options)}")
    if question.schema:
        lines.append(f"The value must fit: {as_text(question.schema)}")
    if question.changes:
        text += f" `creche diff {effect.id}` shows its {totals(question.changes.files)}."
    return Need(text, "\n".join(filter(None, lines)), effect.id)


def _to_look_at(report: RunReport, run: state.RunState, has_retries: bool) -> Iterator[Need]:
    remedy = f"To keep its results and do the rest: `creche fork {run.id}`."
    if run.start.ancestors:
        remedy = f"`creche report {run.root_id}` says what its parent made of that."
    if report.status == "failed":
        yield Need(f"It failed. {remedy}", report.error or "")
    if report.status == "cancelled":
        yield Need(f"It was cancelled before its work was done. {remedy}", report.error or "")
    if report.warnings:
        again = f" {remedy}" * (has_retries and report.status == "completed")
        text = f"Read {counted(len(report.warnings), 'warning')}.{again}"
        yield Need(text, _first(report.warnings))
    # A process may return whatever its checks said. One that is still at work may yet mend them.
    if report.status == "completed" and (failed := [w for w in report.work if w.is_open_failure]):
        text = f"It completed, but with {counted(len(failed), 'failure')} that nothing made good."
        yield Need(text, _first([f"{work.title}: {work.result}" for work in failed]))


def _first(texts: Sequence[str]) -> str:
    lines = [shorten(one_line(text), _LINE_CHARS) for text in texts]
    return "\n".join(listed(lines, _NAMED, "below"))
