"""The work in a run's journal, as a report tells it: tasks, checks, reviews and commits."""

import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.base.text import end_of_output, shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.check_results import check_result, is_check
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.tasks import CheckResult
from creche.protocol.journal.verdicts import Verdict
from creche.protocol.present.descriptions import NOTE_CHARS, EffectStatus
from creche.protocol.present.tree import ACCEPTED_TESTS, Node, commit_title
from creche.protocol.present.verdicts import EffectRuling, Story, stories_of
from creche.protocol.process.history import PastEffect, worktree_of
from creche.protocol.run.state import journal_of

_DETAIL_CHARS = 1000
_OUTPUT_CHARS = 600
_TAKING = ("apply", "commit", "land", "patch")  # The actions that take work from a worktree.
_ALWAYS_TOLD = ("agent", "shell", "subprocess", "check", "review")  # The rest is bookkeeping.


class WorkEntry(msgspec.Struct, rename="camel", omit_defaults=True):
    """A task, a child run, a "check" or a "review", or any other effect that failed."""

    effect_id: str
    kind: str
    title: str
    status: EffectStatus  # A check that did not pass has "failed", as has a review that objects.
    by: str
    result: str = ""  # Shortened.
    detail: str = ""  # Why it failed, or what a review found.
    model: str | None = None
    seconds: float | None = None  # From its first launch to its end, with any waits.
    cost: Cost = Cost()
    kept: bool = False  # The result is from before a fork or a reload.
    superseded: bool = False  # The same was done again later.
    set_aside: bool = False  # It was in a worktree that gave way to another.
    part_of: str | None = None  # The work whose verdicts name it, and give its status.
    # These are of a check or a review.
    author: str | None = None  # Who had last worked in its folder.
    stale: bool = False  # An agent was let edit that folder afterwards.

    @property
    def is_gate(self) -> bool:
        return self.kind in ("check", "review")

    @property
    def is_open_failure(self) -> bool:
        return self.status == "failed" and not (self.superseded or self.set_aside)


class RunVerdict(Verdict, frozen=True, kw_only=True):
    """A verdict, with the run in which its work has that name."""

    run_id: str


class Judgement(NamedTuple):
    """A piece of work, as its verdicts tell of it."""

    story: Story
    set_aside: bool  # Its worktree gave way to another.

    @property
    def needs_a_look(self) -> bool:
        return self.story.has_fallen_short and not self.set_aside


class Commit(Record, frozen=True):
    """One that a run has made in a worktree, or landed on a branch."""

    id: str
    action: Literal["commit", "land"]
    branch: str | None
    title: str
    files: tuple[FileChange, ...]  # Empty if they were not recorded.


class _WorktreeAction(NamedTuple):
    worktree: str | None  # The effect that made it.
    request: fx.WorktreeRequest
    outcome: ev.EffectResolved


def entries_of(events: Sequence[ev.Event]) -> dict[str, PastEffect]:
    """Every effect, by id. A history lacks what a reload dropped, or the run's end cancelled."""
    outcomes = {e.effect_id: e for e in events if isinstance(e, ev.Outcome)}
    requests = (event for event in events if isinstance(event, ev.EffectRequested))
    return {asked.effect_id: PastEffect(asked, outcomes.get(asked.effect_id)) for asked in requests}


def work_of(
    nodes: Sequence[Node],
    entries: Mapping[str, PastEffect],
    rulings: Mapping[str, EffectRuling],
    workspace: str,
) -> list[WorkEntry]:
    all_work = [
        _work(node, entries[node.effect_id], rulings.get(node.effect_id))
        for node in nodes
        if node.effect_id and node.kind != "breakpoint"
    ]
    _mark_superseded(all_work, entries)
    idle = {effect_id for effect_id, ruling in rulings.items() if ruling.is_idle}
    _mark_by_folder([w for w in all_work if w.effect_id not in idle], entries, workspace)
    return [work for work in all_work if _is_told(work, entries[work.effect_id].asked.request)]


def _is_told(work: WorkEntry, request: fx.Request) -> bool:
    return work.status == "failed" or (work.kind in _ALWAYS_TOLD and not _is_tool(request))


def _is_tool(request: fx.Request) -> bool:
    """Whether a command ran as a check only for its sandbox, as a formatter does."""
    guard = request.guard if isinstance(request, fx.ShellRequest) else None
    return guard is not None and bool(guard.dry_run or (guard.protect == [] and not guard.retry))


def judgements_of(verdicts: Sequence[RunVerdict], all_work: Sequence[WorkEntry]) -> list[Judgement]:
    """A family's pieces of work. Two runs may use one name."""
    by_run: dict[str, list[RunVerdict]] = {}
    for verdict in verdicts:
        by_run.setdefault(verdict.run_id, []).append(verdict)
    set_aside = {work.effect_id for work in all_work if work.set_aside}
    return [
        Judgement(story, any(verdict.effect_id in set_aside for verdict in story.verdicts))
        for own in by_run.values()
        for story in stories_of(own)
    ]


def commits_of(entries: Mapping[str, PastEffect]) -> Iterator[Commit]:
    """The commits, in the order of making. One that a reload has dropped is still on its branch."""
    actions = list(_worktree_actions(entries))
    branches = {a.worktree: a.request.branch for a in actions if a.request.action == "create"}
    for worktree, request, outcome in sorted(actions, key=lambda action: action.outcome.seq):
        if request.action in ("commit", "land") and outcome.value:
            yield Commit(
                id=outcome.value,
                action="land" if request.action == "land" else "commit",
                branch=request.branch or branches.get(worktree),
                title=commit_title(request),
                files=outcome.files,
            )


def _work(node: Node, entry: PastEffect, ruling: EffectRuling | None) -> WorkEntry:
    request = entry.asked.request
    work = WorkEntry(
        effect_id=entry.asked.effect_id,
        kind="check" if is_check(request) else node.kind,
        title=node.title,
        status=node.status,
        by=node.by,
        result=shorten(node.result, NOTE_CHARS),
        model=node.model,
        cost=node.cost,
        kept=node.kept,
    )
    if node.ended_at and not node.kept:
        work.seconds = node.ended_at - (node.launched_at or node.started_at)
    match node.kind, entry.outcome:
        case _, ev.EffectFailed(error=error):
            work.detail = error.message
        case "shell", ev.EffectResolved() as outcome if node.status == "failed":
            work.detail = f"{node.result}\n{_end_of_command(outcome)}".strip()
        case "shell", ev.EffectResolved() as outcome if is_check(request):
            work.result = _pass(check_result(outcome))
        case "agent", ev.EffectResolved(value={"approved": bool(approved), **rest}) if not ruling:
            work.kind = "review"
            work.status = "done" if approved else "failed"
            work.result = "approved" if approved else "not approved"
            found = rest.get("findings", rest) or []
            work.detail = "\n".join(map(as_text, found if isinstance(found, list) else [found]))
    if ruling:
        _rule(work, ruling)
    work.detail = shorten(work.detail, _DETAIL_CHARS, journal_of(ev.run_of(work.effect_id)))
    return work


def _rule(work: WorkEntry, ruling: EffectRuling) -> None:
    """Fills in what the verdicts say of a task. Its node has had its status from them."""
    verdict = ruling.verdict
    work.part_of = verdict.work
    work.superseded = ruling.is_superseded
    if verdict.gate == "review" and work.kind == "agent":
        work.kind = "review"
        work.result = "approved" if work.status == "done" else "not approved"
        work.detail = verdict.text or "\n".join(verdict.notes)
    elif work.status == "done" and ruling.has_accepted_tests:
        work.result = ACCEPTED_TESTS
    if work.is_gate:
        work.author = ruling.author


def _pass(result: CheckResult) -> str:
    """A check's pass, with all that it has let through."""
    reservations = {
        "unguarded": not result.guarded,
        "with old failures": result.tests.failed_before,
        "with flaky tests": result.tests.flaky,
    }
    return ", ".join(["passed", *(words for words, holds in reservations.items() if holds)])


def _end_of_command(outcome: ev.EffectResolved) -> str:
    if outcome.channel:  # Its result was posted, so it has no log.
        rest = journal_of(ev.run_of(outcome.effect_id))
    else:
        rest = f"`creche logs {outcome.kept_from or outcome.effect_id}`"
    value = outcome.value
    return end_of_output(value.get("stdout", ""), value.get("stderr", ""), _OUTPUT_CHARS, rest)


def _mark_superseded(all_work: Sequence[WorkEntry], entries: Mapping[str, PastEffect]) -> None:
    """Marks each gate or failure that no verdict names, if the same was done again later."""
    standing: dict[Hashable, list[WorkEntry]] = {}
    for work in all_work:
        if work.status not in ("done", "failed"):
            continue
        asked = entries[work.effect_id].asked
        subject = _subject(work, asked)
        earlier = standing.get(subject, [])
        for other in earlier:
            # With no verdicts, a title may be all that tells whose work a gate has judged.
            is_same = other.title == work.title or work.part_of is not None
            place = entries[other.effect_id].asked.place
            other.superseded = is_same and not _side_by_side(asked.place, place)
        standing[subject] = [other for other in earlier if not other.superseded]
        if not work.part_of and (work.is_gate or work.status == "failed"):
            standing[subject].append(work)


def _subject(work: WorkEntry, asked: ev.EffectRequested) -> Hashable:
    """What is equal for two tries at the same thing."""
    match asked.request:
        case fx.ShellRequest() as shell:
            return work.kind, shell.line, shell.cwd, frozenset(shell.env.items())
        case fx.AgentRequest() as agent if work.kind == "review":  # Its prompt has a new diff.
            return agent.cwd, agent.adapter, as_text(agent.model)
    return asked.fingerprint


def _side_by_side(place: str, other: str) -> bool:
    """Whether two places are in different branches of one `parallel` or `race`.

    The parts of a place are a step and a branch of it, in turn.
    """
    pairs = zip(place.split("."), other.split("."), strict=False)
    first_difference = next((n for n, (a, b) in enumerate(pairs) if a != b), 0)
    return first_difference % 2 == 1


def _mark_by_folder(
    all_work: Sequence[WorkEntry], entries: Mapping[str, PastEffect], workspace: str
) -> None:
    """Fills in `set_aside`, `author` and `stale`, which follow from each task's folder."""
    set_aside = _set_aside(entries)
    authors: dict[str, str] = {}
    gates: dict[str, list[WorkEntry]] = {}
    for work in all_work:
        request = entries[work.effect_id].asked.request
        if not isinstance(request, fx.Task):
            continue
        folder = os.path.normpath(os.path.join(workspace, request.cwd or ""))
        may_edit = isinstance(request, fx.AgentRequest) and request.access != "read"
        work.set_aside = folder in set_aside
        if work.is_gate:
            work.author = work.author or authors.get(folder)
            gates.setdefault(folder, []).append(work)
        elif may_edit and work.by not in ("creche", "queue"):
            authors[folder] = work.by
            for gate in gates.pop(folder, []):
                gate.stale = True


def _set_aside(entries: Mapping[str, PastEffect]) -> set[str]:
    """The folders of the worktrees that nothing was taken from, if another's work was applied."""
    actions = list(_worktree_actions(entries))
    if not any(action.request.action == "apply" for action in actions):
        return set()
    used = {a.worktree for a in actions if a.request.action in _TAKING or a.request.branch}
    made = (action for action in actions if action.request.action == "create")
    return {os.path.normpath(a.outcome.value) for a in made if a.worktree not in used}


def _worktree_actions(entries: Mapping[str, PastEffect]) -> Iterator[_WorktreeAction]:
    for entry in entries.values():
        request = entry.asked.request
        if isinstance(request, fx.WorktreeRequest) and isinstance(entry.outcome, ev.EffectResolved):
            yield _WorktreeAction(worktree_of(entry), request, entry.outcome)
