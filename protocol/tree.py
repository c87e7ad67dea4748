"""A run's whole story, effect by effect, for `creche show` and the dashboard."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from creche.protocol import events as ev
from creche.protocol.cost import Cost
from creche.protocol.record import Record
from creche.protocol.values import as_text, shorten
from creche.protocol.views import RunView

NodeStatus = Literal["waiting", "running", "done", "failed", "cancelled", "dropped"]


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


class RunTree(Record, frozen=True):
    run: RunView
    nodes: list[Node]
    children: dict[str, "RunTree"] = {}


def nodes_of(events: Sequence[ev.Event]) -> list[Node]:
    nodes: dict[str, Node] = {}
    for event in events:
        match event:
            case ev.EffectRequested(effect_id=key):
                external = event.route == "external"
                status: NodeStatus = "waiting"
                if external and not event.external_dispatch:
                    status = "running"
                by = "creche" if external else event.route
                nodes[key] = Node(key, event.kind, event.title, status, by, event.at)
                nodes[key].child_run_id = event.child_run_id
            case ev.DispatchStarted(effect_id=key):
                nodes[key].status, nodes[key].by = "running", event.adapter or "creche"
            case ev.AttemptFailed(effect_id=key):
                nodes[key].status, nodes[key].result = "waiting", event.error.message
            case ev.EffectRerouted(effect_id=key):
                nodes[key].status, nodes[key].by = "waiting", "host"
            case ev.EffectClaimed(effect_id=key):
                nodes[key].status, nodes[key].by = "running", event.session_id
            case ev.ClaimReleased(effect_id=key):
                nodes[key].status, nodes[key].by = "waiting", "queue"
            case ev.CostRecorded(effect_id=key):
                nodes[key].cost += event.cost
            case ev.EffectResolved(effect_id=key):
                node = nodes[key]
                node.by, node.kept = event.adapter or node.by, bool(event.kept_from)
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
                nodes["cleanup"] = cleanup  # One that a crash cut off gives way to its repeat.
            case ev.CleanupFinished():
                cleanup = nodes[str(event.seq)] = nodes.pop("cleanup")
                _close(cleanup, event, "failed" if event.error else "done", event.error or "")
    return list(nodes.values())


def _verdict(kind: str, event: ev.EffectResolved) -> tuple[NodeStatus, str]:
    value = event.value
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


def _close(node: Node, event: ev.Event, status: NodeStatus, result: str) -> None:
    node.status, node.ended_at, node.result = status, event.at, shorten(result, 200)
