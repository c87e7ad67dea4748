"""Decodes `codex exec --json`, and its session file, which knows more."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.protocol.journal.cost import Cost

_TOOLS = {"command_execution", "file_change", "mcp_tool_call", "collab_tool_call"}
_INCOMPLETE = re.compile(r"Incomplete response returned, reason: (\w+)")
_OVERRULED = re.compile(
    r"Configured value for `(approval_policy|permission_profile|sandbox_mode|default_permissions)`"
    r" is disallowed by requirements(?:.*Details:|;) (.*)"
)


class Overruled(Fact, frozen=True):
    """An organisation's requirements.toml replaces a setting of ours. Codex goes on regardless."""

    setting: str
    requirement: str


class NeverRan(Fact, frozen=True):
    """A tool call has ended without running, as it does when it lacks an approval."""

    action: str


class WaitBegan(Fact, frozen=True):
    """Its model has called a tool, and waits for it. Only the session file has every such call."""

    call_id: str


class WaitEnded(Fact, frozen=True):
    """Its model has a call's output. A command that the call started may go on."""

    call_id: str


class LimitResets(Fact, frozen=True):
    """When the last of a subscription's spent limits resets. None if none is spent."""

    at: float | None


class _Item(Struct, frozen=True):  # A message, a warning or a tool call.
    id: str = ""
    type: str = ""
    text: str = ""
    command: str = ""
    status: str = ""
    exit_code: int | None = None
    message: str = ""
    aggregated_output: str = ""
    changes: tuple[dict[str, Any], ...] = ()
    tool: str = ""
    arguments: Any = None
    prompt: str | None = None
    query: str = ""
    result: Any = None
    error: Any = None

    @property
    def label(self) -> str:
        return self.command or self.type

    @property
    def output(self) -> object:
        match self.result, self.error:
            case ({"content": output}, _) | (_, {"message": output}):
                return output
        return self.aggregated_output


class _Usage(Struct, frozen=True):  # The tokens that it reports.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None

    @property
    def cost(self) -> Cost:
        return Cost(
            usd=None,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cached_input_tokens,
        )


class _Error(Struct, frozen=True):  # Why a turn failed.
    message: str = ""


class CodexEvent(AgentEvent, frozen=True):
    """One line of the stream."""

    type: str
    thread_id: str = ""
    message: str = ""
    item: _Item = _Item()
    usage: _Usage = _Usage()
    error: _Error = _Error()

    def facts(self) -> Iterator[Fact]:
        match self.type:
            case "thread.started":
                yield facts.Opened(self.thread_id)
            case "item.started" if self.item.type in _TOOLS:
                yield from _tool_started(self.item)
            case "item.completed":
                yield from _item_completed(self.item)
            case "error":  # Not fatal: if Codex gives up, `turn.failed` follows.
                yield facts.ErrorMessage(self.message)
                if "url: ws" not in self.message:  # After WebSockets it tries HTTPS.
                    yield facts.Retry(self.message)
            case "turn.failed":
                yield facts.Finished()
                if incomplete := _INCOMPLETE.search(self.error.message):
                    yield facts.Stopped(incomplete[1])
                else:
                    yield facts.Failed(self.error.message)
            case "turn.completed":
                yield facts.Finished()
                yield facts.ConversationCost(self.usage.cost)


def _tool_started(item: _Item) -> Iterator[Fact]:
    yield facts.ToolRunning(item.id, item.label)
    match item.type:
        case "command_execution":
            yield facts.ToolCall(None, "shell", item.command)
        case "mcp_tool_call":
            yield facts.ToolCall(None, item.tool, item.arguments)
        case "collab_tool_call":
            yield facts.ToolCall(None, item.tool, item.prompt, is_delegation=True)


def _item_completed(item: _Item) -> Iterator[Fact]:
    match item.type:
        case "agent_message":
            yield facts.Said(item.text)
        case "error":
            yield facts.ErrorMessage(item.message)
            if overruled := _OVERRULED.match(item.message):
                yield Overruled(setting=overruled[1], requirement=overruled[2])
        case "web_search":
            yield facts.ToolCall(None, "web_search", item.query)
        case kind if kind in _TOOLS:
            yield from _tool_completed(item)
        case _:
            yield _result_of(item)


def _tool_completed(item: _Item) -> Iterator[Fact]:
    yield facts.Replied()
    for change in item.changes:
        yield facts.ToolCall(None, str(change.get("kind")), change)
    yield _result_of(item)
    if item.status == "declined" or (item.type == "command_execution" and item.exit_code is None):
        yield NeverRan(item.label)


def _result_of(item: _Item) -> facts.ToolResult:
    is_denied = item.status == "declined"
    is_failure = is_denied or item.status == "failed" or bool(item.exit_code)
    return facts.ToolResult(item.id, item.output, is_failure=is_failure, is_denied=is_denied)


class _Window(Struct, frozen=True):  # One of a subscription's limits.
    used_percent: float = 0
    resets_at: float | None = None


class _Limits(Struct, frozen=True):  # Usually of five hours, and of a week.
    primary: _Window | None = None
    secondary: _Window | None = None

    @property
    def resets_at(self) -> float | None:
        windows = filter(None, (self.primary, self.secondary))
        spent = (window for window in windows if window.used_percent >= 100)
        return max((window.resets_at for window in spent if window.resets_at), default=None)


class _Payload(Struct, frozen=True):  # The body of any record.
    type: str = ""
    call_id: str | None = None
    role: str | None = None
    model: str | None = None
    response_id: str = ""
    usage: _Usage = _Usage()
    rate_limits: _Limits | None = None


class CodexRecord(AgentEvent, frozen=True):
    """One line of the session file."""

    type: str
    payload: _Payload = _Payload()

    def facts(self) -> Iterator[Fact]:
        payload = self.payload
        if self.type == "response_item" and payload.role == "user":
            yield facts.PromptKept()
        if self.type == "response_item" and payload.call_id:
            is_output = payload.type.endswith("_output")
            yield WaitEnded(payload.call_id) if is_output else WaitBegan(payload.call_id)
        if self.type == "token_usage_record":
            yield facts.CallCost(payload.response_id, payload.usage.cost)
        if self.type in ("turn_context", "token_usage_record") and payload.model is not None:
            yield facts.ModelUsed(payload.model)
        elif payload.rate_limits:
            yield LimitResets(payload.rate_limits.resets_at)
