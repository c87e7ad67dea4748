"""The tools that a host's model sees: their names, words and arguments."""

from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, UnsetType

from creche.protocol.base.record import Record
from creche.protocol.journal.effects import QueueName

RunId = Annotated[str | None, Meta(description="This session's run, if left out.")]


class RunStart(Record, frozen=True):
    """Start a process, and bind this session to it. Replies with the first work."""

    process: Annotated[str, Meta(description="A process's name, or `file.py[:function]`.")]
    inputs: Any = None
    overlap: Annotated[bool, Meta(description="Hand out work while other agents still run.")] = (
        False
    )
    budget_usd: Annotated[float, Meta(gt=0)] | None = None
    budget_tokens: Annotated[int, Meta(gt=0)] | None = None


class RunNext(Record, frozen=True):
    """This session's present work, after waiting briefly for some."""

    round: int | None = None  # It only tells one call from the last: see `prompts.vary`.


class TaskPost(Record, frozen=True):
    """Report a task: its `value`, or an `error` if it failed. Replies with what is next."""

    effect_id: str
    value: Any | UnsetType = UNSET
    error: str | None = None


class TaskCancel(Record, frozen=True):
    """Give up a task, or hand claimed work back to its queue. Replies with what is next."""

    effect_id: str
    reason: str = ""


class ListTasks(Record, frozen=True):
    """List this session's open tasks, and the shared work in the queues."""


class TaskClaim(Record, frozen=True):
    """Take one item of shared work."""

    effect_id: str


class QueueJoin(Record, frozen=True):
    """Have this session take shared work from a queue, or with `leave`, stop taking it."""

    queue: QueueName
    leave: bool = False


class RunStatus(Record, frozen=True):
    """Where a run stands."""

    run_id: RunId = None
    part: Annotated[int, Meta(ge=1, description="Of a long reply.")] | None = None
    round: int | None = None


class RunPause(Record, frozen=True):
    """Pause a run, when the person wants to stop for now."""

    run_id: RunId = None
    reason: str = ""


class RunResume(Record, frozen=True):
    """Go on here with a paused run, or one from another session. Only if the person asks."""

    run_id: RunId = None


class RunCancel(Record, frozen=True):
    """End a run for good, and run its cleanups. Only if the person asks."""

    run_id: RunId = None
    reason: str = ""


class AgentAsk(Record, frozen=True):
    """Ask other coding agents a question. They can read the project, but not this conversation."""

    agents: list[str] | str
    prompt: str
    thread: Annotated[str | None, Meta(description="From an earlier reply, to follow up.")] = None


class ProcessContext(Record, frozen=True):
    """The brief for choosing or writing a process: what exists, the other agents, and the API."""


class ProcessCheck(Record, frozen=True):
    """Find a process's faults without running it."""

    process: str


TOOLS: dict[str, type[Record]] = {
    "run_start": RunStart,
    "run_next": RunNext,
    "task_post": TaskPost,
    "task_cancel": TaskCancel,
    "task_list": ListTasks,
    "task_claim": TaskClaim,
    "queue_join": QueueJoin,
    "run_status": RunStatus,
    "run_pause": RunPause,
    "run_resume": RunResume,
    "run_cancel": RunCancel,
    "agent_ask": AgentAsk,
    "process_context": ProcessContext,
    "process_check": ProcessCheck,
}
READ_ONLY = (ListTasks, RunStatus, ProcessContext, ProcessCheck)
# For the arguments whose types are wider than what a model should send.
_GIVEN_SCHEMAS = {
    "inputs": {
        "type": "object",
        "description": "The process's inputs.",
        "additionalProperties": True,
    },
    "agents": {"type": "array", "items": {"type": "string"}},
    "value": {"description": "The answer, in the shape that the task asks for."},
}


def input_schema(tool: type[Record]) -> dict[str, Any]:
    """A tool's schema, with no unions or references, which some models' APIs refuse."""
    whole = msgspec.json.schema(tool)["$defs"][tool.__name__]
    properties = {}
    for name, field in whole["properties"].items():
        kinds = [kind for kind in field.get("anyOf", [field]) if kind.get("type") != "null"]
        merged = field | kinds[0]
        flat = {key: value for key, value in merged.items() if key in ("type", "description")}
        properties[name] = _GIVEN_SCHEMAS.get(name, flat)
    return {"type": "object", "properties": properties, "required": whole["required"]}
