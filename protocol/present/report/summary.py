"""A run's report, from the journals of its family. It knows no process by name."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import asdict

from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.cost import Cost
from creche.protocol.present.report.exchanges import Exchange, exchanges_of
from creche.protocol.present.report.incidents import Incident, incidents_of, inherited_until
from creche.protocol.present.report.needs import Need, shortfalls, to_go_on, to_look_at
from creche.protocol.present.report.work import (
    Commit,
    RunVerdict,
    WorkEntry,
    commits_of,
    entries_of,
    judgements_of,
    work_of,
)
from creche.protocol.present.tree import Spending, nodes_of, spending_of
from creche.protocol.present.verdicts import rulings_of, verdicts_in
from creche.protocol.present.waits import waiting_for_others
from creche.protocol.run import state
from creche.protocol.run.family import Family, Status


class Circumstances(NamedTuple):
    """What a report needs to know that the journals do not say."""

    now: float
    files: tuple[FileChange, ...] | None = ()  # That changed in the workspace,
    files_unknown: str | None = None  # or why that is not known.
    forked_from: dict[str, Cost | None] = {}
    lacks_environment: bool = False
    stranded: str | None = None  # Whom the run waits for, if no supervisor has it.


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
    work: list[WorkEntry] = []
    verdicts: list[RunVerdict] = []  # Run by run, and in order.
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
    """The report on the first of `journals`. Every parent's comes before its children's."""
    runs = [state.fold(events) for events in journals]
    head = runs[0]
    live = Family.gather(head, {run.id: run for run in runs}.get).runs
    family = Family(live, has_environment=not known.lacks_environment)
    report = RunReport(
        run_id=head.id,
        process=head.process,
        status="waiting" if known.stranded else family.status,
        finished=head.finished,
        started_at=head.start.at,
        until=head.updated_at if head.finished else known.now,
        waiting_for=[] if known.stranded else waiting_for_others(family),
        warnings=[warning for run in live for warning in run.warned],
        files=known.files,
        files_unknown=known.files_unknown,
        cost=family.cost,
        forked_from=known.forked_from,
    )
    if head.ending:
        report.status = head.ending.status
        report.output = head.ending.output
        report.error = head.ending.error
    unwanted = set[str]()
    for run, events in zip(runs, journals, strict=True):
        _add_run(report, run, events, unwanted)
    report.incidents.sort(key=lambda incident: incident.at)
    report.needs += to_go_on(family, known.stranded)
    report.needs += to_look_at(head, report.warnings, _has_retries(journals[0]))
    if report.status == "completed":  # A run that is still at work may yet mend them.
        report.needs += shortfalls(report.work, judgements_of(report.verdicts, report.work))
    return report


def _add_run(
    report: RunReport, run: state.RunState, events: Sequence[ev.Event], unwanted: set[str]
) -> None:
    """Adds one run of the family to the report.

    `unwanted` gathers the ids of the effects that a reload dropped, and of their child runs.
    """
    entries = entries_of(events)
    inherited = inherited_until(events)
    nodes = nodes_of([*events, *run.accruing.values()])
    dropped = [node for node in nodes if node.status == "dropped" or run.id in unwanted]
    for node in dropped:
        unwanted.update(filter(None, [node.effect_id, node.child_run_id]))
    # A fork's journal also names the child runs that it has kept, which it did not pay for.
    is_own = report.run_id in (run.id, *run.start.ancestors)

    wanted = [node for node in nodes if node.effect_id not in unwanted]
    verdicts = verdicts_in(events)
    for work in work_of(wanted, entries, rulings_of(verdicts), run.start.workspace):
        if not is_own or entries[work.effect_id].asked.seq <= inherited:
            work = msgspec.structs.replace(work, kept=True, seconds=None, cost=Cost())
        report.work.append(work)
    made = {commit.id for commit in report.commits}
    report.commits += {c.id: c for c in commits_of(entries) if c.id not in made}.values()
    exchanges = exchanges_of(run.id, events, entries)
    report.exchanges += [exchange for exchange in exchanges if exchange.effect_id not in unwanted]
    if run.id not in unwanted:
        report.log += _log(events)
        report.verdicts += [RunVerdict(run_id=run.id, **asdict(verdict)) for verdict in verdicts]
    if not is_own:
        return

    if run.id != report.run_id:
        report.children.append(run.id)
    report.incidents += incidents_of(run.id, events, entries)
    report.dropped += sum(node.seq > inherited for node in dropped)
    for agent, part in spending_of(nodes):
        report.spending[agent] = report.spending.get(agent, Spending()) + part


def _log(events: Sequence[ev.Event]) -> list[str]:
    lines: list[str] = []
    for event in events:
        if isinstance(event, ev.RunReloaded):
            lines.clear()  # The new code says its own again.
        elif isinstance(event, ev.Logged) and not event.is_warning:
            lines.append(event.text)
    return lines


def _has_retries(events: Sequence[ev.Event]) -> bool:
    """Whether a warning marks some work for a fork to do again."""
    logged = (event for event in events if isinstance(event, ev.Logged))
    return any(event.is_warning and event.retry is not None for event in logged)
