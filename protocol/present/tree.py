"""A run's whole story, effect by effect, for `creche show` and the dashboard."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.base.values import as_text
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes, named
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.journal.tasks import CheckResult
from creche.protocol.present.views import RunSummary, RunView
from creche.protocol.process.blame import culprit_of
from creche.protocol.process.history import history_of
from creche.protocol.run import attempts, suspension
from creche.protocol.run.attempts import Attempts

NodeStatus = Literal["waiting", "running", "done", "failed", "cancelled", "dropped"]
_LOG_LINES = 100
_INPUTS_CHARS = 2000
_REASON_CHARS = 400
_RESULT_CHARS = 200


class Node(msgspec.Struct, rename="camel", omit_defaults=True):
    """An effect or a cleanup. A "dropped" effect belongs to code that was since reloaded."""

    effect_id: str | None
    kind: str
    title: str
    status: NodeStatus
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


def abridged(event: ev.Event) -> ev.Event:
    """Without the middle of each long text in a result. Its tree is the same, in less memory."""
    if isinstance(event, ev.EffectResolved):
        return msgspec.structs.replace(event, value=_ends_of(event.value))
    return event


def _ends_of(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _ends_of(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_ends_of(item) for item in value]
    if isinstance(value, str) and len(value) > 2 * _RESULT_CHARS:
        return value[:_RESULT_CHARS] + value[-_RESULT_CHARS:]
    return value


def tree_of(
    run: RunView, summary: RunSummary, events: Sequence[ev.Event], children: dict[str, RunTree]
) -> RunTree:
    start, nodes = events[0], nodes_of(events)
    assert isinstance(start, ev.RunStarted)
    spending: dict[str, Spending] = {}
    # A fork also has the children that it has kept, which it did not pay for.
    own = (c for c in children.values() if c.summary and c.summary.parent_id == start.run_id)
    for agent, part in (*_spending(nodes), *(part for c in own for part in c.spending.items())):
        spending[agent] = spending.get(agent, Spending()) + part
    log = _latest([event for event in events if isinstance(event, ev.Logged)], start.run_id)
    facts = (_inputs(start), start.budget, spending, log, _culprit(events))
    return RunTree(run, nodes, children, summary, *facts)


def _culprit(events: Sequence[ev.Event]) -> str | None:
    ending = next((e for e in events if isinstance(e, ev.RunEnding) and e.status == "failed"), None)
    entry = ending and culprit_of(history_of(events).entries, ending)
    return entry.asked.effect_id if entry else None


def _inputs(start: ev.RunStarted) -> str:
    text = "" if start.inputs in (None, {}) else as_text(start.inputs)
    return shorten(text, _INPUTS_CHARS, f"`creche events {start.run_id} --json`")


def _latest(log: list[ev.Logged], run_id: str) -> list[ev.Logged]:
    if not (earlier := log[:-_LOG_LINES]):
        return log
    text = f"[Earlier lines, {len(earlier):,} in all, are in `creche events {run_id}`.]"
    return [ev.Logged(text, seq=earlier[-1].seq, at=earlier[-1].at), *log[-_LOG_LINES:]]


def _spending(nodes: list[Node]) -> Iterator[tuple[str, Spending]]:
    """A task that fell back on another agent may have been charged by both."""
    for node in nodes:
        for by in dict.fromkeys(attempt.by for attempt in node.attempts):
            own = [attempt for attempt in node.attempts if attempt.by == by]
            cost = sum((attempt.cost for attempt in own), Cost())
            yield by, Spending(cost, 1, int(any(attempt.is_unpriced for attempt in own)))


def nodes_of(events: Sequence[ev.Event]) -> list[Node]:
    nodes: dict[str, Node] = {}
    messages: dict[str, str] = {}
    for event in events:
        match event:
            case ev.EffectRequested(effect_id=key):
                external = event.route == "external"
                status: NodeStatus = "waiting"
                if external and not event.external_dispatch:
                    status = "running"
                by = "creche" if external else event.route
                nodes[key] = Node(key, event.kind, event.title, status, by, event.at)
                nodes[key].child_run_id, nodes[key].seq = event.child_run_id, event.seq
                if isinstance(event.request, WorktreeRequest):
                    messages[key] = event.request.message or ""
            case ev.DispatchStarted(effect_id=key):
                if event.reason or event.adapter != nodes[key].by:
                    nodes[key].fallback_reason = shorten(event.reason, _REASON_CHARS)
                _launch(nodes[key], event, event.adapter or "creche")
            case ev.AttemptFailed(effect_id=key):
                nodes[key].status, nodes[key].result = "waiting", event.error.message
            case ev.DispatchSuspended(effect_id=key):
                wait = f"{suspension.awaited(event)}, until {suspension.moment(event.resumes_at)}"
                nodes[key].status, nodes[key].result = "waiting", f"It waits for {wait}."
            case ev.DispatchYielded(effect_id=key, question=str(question)):
                nodes[key].status, nodes[key].result = (
                    "waiting",
                    shorten(f"It asks: {question}", 200),
                )
            case ev.DispatchYielded(effect_id=key):
                nodes[key].status = "waiting"
            case ev.TaskAttached(effect_id=key):
                nodes[key].result = "A person has attached to it."
            case ev.TaskDetached(effect_id=key) | ev.MessageSent(effect_id=key, is_answer=True):
                nodes[key].result = ""
            case ev.EffectRerouted(effect_id=key):
                nodes[key].status, nodes[key].by = "waiting", "host"
                nodes[key].fallback_reason = shorten(event.reason, _REASON_CHARS)
            case ev.EffectClaimed(effect_id=key):
                _launch(nodes[key], event, event.session_id)
            case ev.ClaimReleased(effect_id=key):
                nodes[key].status, nodes[key].by = "waiting", "queue"
            case ev.CostRecorded(effect_id=key):
                nodes[key].cost += event.cost
                nodes[key].model = event.model or nodes[key].model
                nodes[key].is_cost_partial |= event.is_partial
            case ev.EffectResolved(effect_id=key):
                node = nodes[key]
                node.by, node.kept = event.adapter or node.by, bool(event.kept_from)
                node.model = event.model or node.model
                if event.files:
                    node.landed = shorten(messages[key].strip().partition("\n")[0], 200)
                _close(node, event, *_verdict(node.kind, event))
            case ev.EffectFailed(effect_id=key):
                _close(nodes[key], event, "failed", event.error.message)
            case ev.EffectCancelled(effect_id=key):
                _close(nodes[key], event, "cancelled", event.reason)
            case ev.RunReloaded():
                for key in nodes.keys() - event.kept:
                    nodes[key].status = "dropped"
            case ev.CleanupStarted():
                cleanup = Node(None, "cleanup", event.title, "running", "creche", event.at)
                cleanup.seq = event.seq
                nodes["cleanup"] = cleanup  # One that a crash cut off gives way to its repeat.
            case ev.CleanupFinished():
                cleanup = nodes[str(event.seq)] = nodes.pop("cleanup")
                _close(cleanup, event, "failed" if event.error else "done", event.error or "")
        if (task := nodes.get(getattr(event, "effect_id", ""))) and task.kind == "agent":
            _follow_task(task, event)
    return [node for node in nodes.values() if node.kind != "slot"]


def _follow_task(node: Node, event: ev.Event) -> None:
    node.attempts = attempts.after(node.attempts, event)
    node.is_cost_partial = any(attempt.is_unpriced for attempt in node.attempts)
    if isinstance(event, ev.DispatchSuspended):
        node.resumes_at, node.waits_for = event.resumes_at, suspension.awaited(event)
    elif node.status != "waiting":
        node.resumes_at, node.waits_for = None, ""


def _verdict(kind: str, event: ev.EffectResolved) -> tuple[NodeStatus, str]:
    value = event.value
    if kind == "checkpoint":
        return "done", "files recorded" if value else "none, outside git"
    if kind == "worktree" and isinstance(value, list):  # From `update`.
        return "done", f"conflicts in {named(value[1])}" if value[1] else ""
    if kind == "changes":
        return "done", msgspec.convert(value, Changes).summary
    if kind == "shell" and value.get("weakened"):
        paths = ", ".join(msgspec.convert(value, CheckResult).protected)
        return "failed", f"weakened: it passes only with protected files changed: {paths}"
    if kind == "shell":
        return "failed" if value["exitCode"] else "done", f"exit {value['exitCode']}"
    if kind == "breakpoint":
        words = [
            "approved" if value["approved"] else "rejected",
            value["option"],
            value["feedback"],
        ]
        return "done" if value["approved"] else "failed", ": ".join(filter(None, words))
    return "done", "" if value is None else as_text(value)


def _launch(node: Node, event: ev.Event, by: str) -> None:
    node.result = ""
    node.status, node.by, node.launched_at = "running", by, node.launched_at or event.at


def _close(node: Node, event: ev.Event, status: NodeStatus, result: str) -> None:
    node.status, node.ended_at, node.result = status, event.at, shorten(result, _RESULT_CHARS)
    node.end_seq = event.seq
