"""A run's whole story, effect by effect, for `creche show` and the dashboard."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.present.descriptions import NOTE_CHARS, DescribedEvent, EffectStatus, describe
from creche.protocol.present.verdicts import (
    AGAINST,
    EffectRuling,
    is_news,
    line_of,
    reason_of,
    rulings_of,
    verdicts_in,
)
from creche.protocol.present.views import RunSummary, RunView
from creche.protocol.process.blame import culprit_of
from creche.protocol.process.history import history_of
from creche.protocol.run import attempts
from creche.protocol.run.attempts import Attempts

ACCEPTED_TESTS = "passed with changed tests, which were accepted"
_LOG_LINES = 100
_INPUTS_CHARS = 2000
_REASON_CHARS = 400
_TITLE_CHARS = 200


class Node(msgspec.Struct, rename="camel", omit_defaults=True):
    """An effect or a cleanup. A "dropped" effect belongs to code that was since reloaded."""

    effect_id: str | None
    kind: str
    title: str
    status: EffectStatus
    by: str  # An adapter's name, a member's, "host", "person", "queue" or "creche".
    started_at: float
    ended_at: float | None = None
    cost: Cost = Cost()
    result: str = ""  # Shortened. The journal has all of it.
    kept: bool = False
    child_run_id: str | None = None
    model: str | None = None
    launched_at: float | None = None  # Of its first dispatch or claim. Until then it was queued.
    seq: int = 0  # Of the event that holds the whole request,
    end_seq: int | None = None  # and of the one that holds the whole outcome.
    fallback_reason: str = ""  # Why the task's first choice of agent did not do it.
    action: str = ""  # The latest thing that a running agent has said or done.
    attempts: Attempts = ()  # Of an agent's task.
    is_cost_partial: bool = False
    resumes_at: float | None = None  # While it is suspended,
    waits_for: str = ""  # and why.
    landed: str = ""  # The title of the commit that it has added to a branch.
    outcome: str = ""  # How a command exited, or a breakpoint was answered, in a sentence.
    is_rejected: bool = False  # It has "failed" because a person or an agent said no.


class Spending(Record, frozen=True):
    """One agent's part in a run and its children."""

    cost: Cost = Cost()
    tasks: int = 0
    unpriced: int = 0  # The tasks whose dollars are unknown, or not known yet.

    def __add__(self, other: "Spending") -> "Spending":
        return Spending(
            self.cost + other.cost, self.tasks + other.tasks, self.unpriced + other.unpriced
        )


class RunTree(Record, frozen=True):
    """A run with all its effects, and the trees of its child runs."""

    run: RunView
    nodes: list[Node]
    children: dict[str, "RunTree"] = {}
    summary: RunSummary | None = None
    inputs: str = ""  # Shortened.
    budget: Budget = Budget()
    spending: dict[str, Spending] = {}  # By agent.
    log: list[ev.Logged] = []  # The latest lines.
    culprit: str | None = None  # The effect whose failure ended the run, if it is known.
    forked_from: dict[str, RunSummary | None] = {}  # Their costs are not in this run's.
    raised: tuple[ev.Raised, ...] = ()  # The exceptions that ended the run, if they are known.


def tree_of(
    run: RunView, summary: RunSummary, events: Sequence[ev.Event], children: dict[str, RunTree]
) -> RunTree:
    start = events[0]
    assert isinstance(start, ev.RunStarted)
    nodes = nodes_of(events)
    parts = list(spending_of(nodes))
    for child in children.values():
        # A fork also has the children that it has kept, which it did not pay for.
        if child.summary and child.summary.parent_id == start.run_id:
            parts += child.spending.items()
    spending: dict[str, Spending] = {}
    for agent, part in parts:
        spending[agent] = spending.get(agent, Spending()) + part
    ending = next((event for event in events if isinstance(event, ev.RunEnding)), None)
    return RunTree(
        run=run,
        nodes=nodes,
        children=children,
        summary=summary,
        inputs=_inputs(start),
        budget=start.budget,
        spending=spending,
        log=_latest_log(events, start.run_id),
        culprit=_culprit(events, ending) if ending else None,
        raised=ending.raised if ending else (),
    )


def nodes_of(events: Sequence[ev.Event]) -> list[Node]:
    """The effects and cleanups that `events` tell of, in the order of their beginning."""
    nodes: dict[str, Node] = {}
    requests: dict[str, ev.EffectRequested] = {}
    for event in events:
        if isinstance(event, ev.EffectRequested):
            requests[event.effect_id] = event
            nodes[event.effect_id] = _requested(event)
        elif isinstance(event, DescribedEvent):
            _advance(nodes[event.effect_id], event, requests[event.effect_id])
        elif isinstance(event, ev.CostRecorded):
            _charge(nodes[event.effect_id], event)
        elif isinstance(event, ev.RunReloaded):
            for key in nodes.keys() - event.kept:
                nodes[key].status = "dropped"
        elif isinstance(event, ev.CleanupStarted):
            # One that a crash cut off gives way to its repeat.
            nodes["cleanup"] = _cleanup_started(event)
        elif isinstance(event, ev.CleanupFinished):
            nodes[str(event.seq)] = _cleanup_finished(nodes.pop("cleanup"), event)
    for effect_id, ruling in rulings_of(verdicts_in(events)).items():
        if effect_id in nodes:
            _rule(nodes[effect_id], ruling)
    return [node for node in nodes.values() if node.kind not in ("slot", "watch")]


def spending_of(nodes: Sequence[Node]) -> Iterator[tuple[str, Spending]]:
    """Each agent's part in each task. One that fell back may have been charged by two."""
    for node in nodes:
        for by in dict.fromkeys(attempt.by for attempt in node.attempts):
            own = [attempt for attempt in node.attempts if attempt.by == by]
            cost = sum((attempt.cost for attempt in own), Cost())
            is_unpriced = any(attempt.is_unpriced for attempt in own)
            yield by, Spending(cost, tasks=1, unpriced=int(is_unpriced))


def commit_title(request: WorktreeRequest) -> str:
    return shorten((request.message or "").strip().partition("\n")[0], _TITLE_CHARS)


def abridged(event: ev.Event) -> ev.Event:
    """The event without the middle of each long text in a result: the same tree, in less memory."""
    if isinstance(event, ev.EffectResolved):
        return msgspec.structs.replace(event, value=_ends_of(event.value))
    return event


def _ends_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _ends_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_ends_of(item) for item in value]
    if isinstance(value, str) and len(value) > 2 * NOTE_CHARS:
        return value[:NOTE_CHARS] + value[-NOTE_CHARS:]
    return value


def _culprit(events: Sequence[ev.Event], ending: ev.RunEnding) -> str | None:
    if ending.status != "failed":
        return None
    entry = culprit_of(history_of(events).entries, ending)
    return entry.asked.effect_id if entry else None


def _inputs(start: ev.RunStarted) -> str:
    text = "" if start.inputs in (None, {}) else as_text(start.inputs)
    return shorten(text, _INPUTS_CHARS, f"`creche events {start.run_id} --json`")


def _latest_log(events: Sequence[ev.Event], run_id: str) -> list[ev.Logged]:
    log = list(_log_of(events))
    if not (earlier := log[:-_LOG_LINES]):
        return log
    text = f"[Earlier lines, {len(earlier):,} in all, are in `creche events {run_id}`.]"
    return [ev.Logged(text, seq=earlier[-1].seq, at=earlier[-1].at), *log[-_LOG_LINES:]]


def _log_of(events: Sequence[ev.Event]) -> Iterator[ev.Logged]:
    for event in events:
        if isinstance(event, ev.Logged):
            yield event
        elif isinstance(event, ev.Judged) and is_news(event.verdict):
            yield ev.Logged(line_of(event.verdict), seq=event.seq, at=event.at)


def _requested(event: ev.EffectRequested) -> Node:
    is_ours = event.route == "external"
    node = Node(
        effect_id=event.effect_id,
        kind=event.kind,
        title=event.title,
        status="running" if is_ours and not event.external_dispatch else "waiting",
        by="creche" if is_ours else event.route,
        started_at=event.at,
        child_run_id=event.child_run_id,
        seq=event.seq,
    )
    _follow_attempts(node, event)
    return node


def _advance(node: Node, event: DescribedEvent, asked: ev.EffectRequested) -> None:
    description = describe(event, asked)
    if description.kind == "fallback":
        node.fallback_reason = shorten(description.quote, _REASON_CHARS)
    elif description.kind == "start" and description.by != node.by:
        node.fallback_reason = ""  # The first choice has it again.
    is_handed_on = description.kind == "fallback" or description.by not in (None, node.by)
    if is_handed_on and not isinstance(event, ev.Outcome):
        node.model = None  # It was the earlier agent's.
    node.status = description.status or node.status
    node.by = description.by or node.by
    if description.note is not None:
        node.result = description.note
    if description.status == "running" and not node.launched_at:
        node.launched_at = event.at
    if description.wait:
        node.resumes_at = description.wait.until
        node.waits_for = description.wait.awaited
    elif node.status != "waiting":
        node.resumes_at = None
        node.waits_for = ""
    if isinstance(event, ev.Outcome):
        node.ended_at = event.at
        node.end_seq = event.seq
    if isinstance(event, ev.EffectResolved):
        node.kept = bool(event.kept_from)
        node.model = event.model or node.model
        node.is_rejected = description.kind == "rejection"
        if node.kind in ("shell", "breakpoint"):
            node.outcome = description.text
        if event.files and isinstance(asked.request, WorktreeRequest):
            node.landed = commit_title(asked.request)
    _follow_attempts(node, event)


def _rule(node: Node, ruling: EffectRuling) -> None:
    """Gives a task the status that the verdicts have given it."""
    verdict = ruling.verdict
    is_against = verdict.outcome in AGAINST
    if node.kind == "agent" and node.status == "done":
        node.status = "failed" if is_against else "done"
        node.is_rejected = is_against
        if verdict.gate != "author":  # Its answer may say otherwise.
            node.result = ": ".join(filter(None, [verdict.outcome, reason_of(verdict)]))
    elif node.kind == "shell" and node.status == "done" and is_against:
        node.result = reason_of(verdict)
        node.status = "failed"
    elif node.kind == "shell" and not is_against and ruling.has_accepted_tests:
        node.result = ACCEPTED_TESTS
        node.outcome = f"It {ACCEPTED_TESTS}."
        node.status = "done"


def _charge(node: Node, event: ev.CostRecorded) -> None:
    node.cost += event.cost
    node.model = event.model or node.model
    node.is_cost_partial |= event.is_partial
    _follow_attempts(node, event)


def _follow_attempts(node: Node, event: ev.Event) -> None:
    if node.kind == "agent":
        node.attempts = attempts.after(node.attempts, event)
        node.is_cost_partial = any(attempt.is_unpriced for attempt in node.attempts)


def _cleanup_started(event: ev.CleanupStarted) -> Node:
    return Node(
        effect_id=None,
        kind="cleanup",
        title=event.title,
        status="running",
        by="creche",
        started_at=event.at,
        seq=event.seq,
    )


def _cleanup_finished(node: Node, event: ev.CleanupFinished) -> Node:
    return msgspec.structs.replace(
        node,
        status="failed" if event.error else "done",
        result=shorten(event.error or "", NOTE_CHARS),
        ended_at=event.at,
        end_seq=event.seq,
    )
