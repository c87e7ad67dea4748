"""What each request is answered with, and whether it may be sent twice."""

from typing import Any, get_args

import msgspec

from creche.protocol import wire
from creche.protocol.events import Event
from creche.protocol.parties import Discovery
from creche.protocol.sessions import Verdict
from creche.protocol.tree import RunTree
from creche.protocol.views import RunSummary, RunView

_ANSWERS: dict[type, Any] = {
    wire.Tasks: wire.TaskList,
    wire.Take: wire.Assignment | None,
    wire.Renew: None,
    wire.Report: None,
    wire.Tree: RunTree,
    wire.Runs: list[RunSummary],
    wire.Prune: list[str],
    wire.Agents: Discovery,
    wire.Identify: wire.Caller,
    wire.Hook: Verdict,
    wire.Inspect: wire.SupervisorStatus,
    wire.Shutdown: None,
    wire.Dashboard: str | None,
    wire.Events: list[Event],
    wire.Changes: list[wire.Change],
    wire.Logs: wire.LogChunk,
}


def answer_type(request: object) -> Any:
    """Of its result, or of each item of its stream."""
    return _ANSWERS.get(type(request), RunView)


def wire_schema() -> dict[str, Any]:
    """A frame in either direction, and under `answers` the `value` that each request gets."""
    requests = get_args(wire.Question | wire.Subscription | wire.Dashboard)
    answers = [_ANSWERS.get(kind, RunView) for kind in requests]
    (call, reply, *values), definitions = msgspec.json.schema_components(
        [wire.Call, wire.Reply, *answers]
    )
    tags = [kind.__struct_config__.tag for kind in requests]
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"Creche wire protocol {wire.VERSION}",
        "anyOf": [call, reply],
        "answers": dict(zip(tags, values, strict=True)),
        "$defs": definitions,
    }


def may_repeat(request: object) -> bool:
    """A second Resume could be taken for permission to repeat a dispatch that the first began."""
    return not isinstance(request, wire.Start | wire.Fork | wire.Resume | wire.Shutdown)
