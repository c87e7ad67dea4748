"""Decodes `qwen --output-format stream-json`, what replies.cjs adds, and its session file."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.hosts.agents.base.dispatch.failures import status_in
from creche.protocol.journal.cost import Cost

_DENIAL = re.compile(r"permission was declined|denied by permission rules|not found in registry")
_API_ERROR = re.compile(r"\[API Error: (.*)\]", re.DOTALL)


class ControlAccepted(Fact, frozen=True):
    """It has accepted a request of ours."""

    request_id: str
    is_applied: bool  # Its settings may rule out what it accepts.


class ControlRefused(Fact, frozen=True):
    """It has refused a request of ours."""

    reason: str


class AsksToUseTool(Fact, frozen=True):
    """It waits for our permission for a tool call."""

    request_id: str
    tool: str
    arguments: object


class BackgroundTaskStarted(Fact, frozen=True):
    """It has started a subagent or a monitor, which it will wait for."""


class BackgroundTaskEnded(Fact, frozen=True):
    """One of those has ended."""


class StoppedUncounted(facts.Stopped, frozen=True):
    """The end of a reply that came with no count of tokens, as one does that it has made up."""


class FinalAnswer(Fact, frozen=True):
    """What it gives as the result of a job that did not fail."""

    text: str


class _Block(Struct, frozen=True):  # Part of a message.
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool = False
    content: Any = None


class _Tokens(Struct, frozen=True):  # Of one call, or of all.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0

    @property
    def cost(self) -> Cost:
        return Cost(
            usd=None,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cache_read_input_tokens,
        )


class _Message(Struct, frozen=True):  # From the model, or to it. Its blocks are of one type.
    model: str | None = None
    content: tuple[_Block, ...] = ()


class _Control(Struct, frozen=True):  # A request of its own, or its response to one of ours.
    subtype: str = ""
    request_id: str = ""
    tool_name: str = ""
    input: Any = None
    response: Any = None
    error: Any = None


class _Error(Struct, frozen=True):  # Why the job failed.
    message: str = ""


class QwenCodeEvent(AgentEvent, frozen=True):
    """One line of the stream."""

    type: str
    subtype: str = ""
    session_id: str = ""
    parent_tool_use_id: str | None = None  # Set in a subagent's events.
    message: _Message = _Message()
    data: Any = None
    request_id: str = ""
    request: _Control = _Control()
    response: _Control = _Control()
    is_error: bool = False
    error: _Error = _Error()
    result: str = ""
    reason: str = ""
    has_usage: bool = False
    usage: _Tokens = _Tokens()

    def facts(self) -> Iterator[Fact]:
        if self.type == "control_response":
            yield _response_fact(self.response)
        elif self.type == "control_request" and self.request.subtype == "can_use_tool":
            yield AsksToUseTool(self.request_id, self.request.tool_name, self.request.input)
        elif self.parent_tool_use_id:
            yield from map(facts.BySubagent, self._work())
        else:
            yield from self._work()

    def _work(self) -> Iterator[Fact]:
        match self.type, self.subtype, self.data:
            case "system", "init", _:
                yield facts.Opened(self.session_id)
            case "reply_end", _, _:
                yield (facts.Stopped if self.has_usage else StoppedUncounted)(self.reason)
            case "system", "task_started", _:
                yield BackgroundTaskStarted()
            case "system", "task_notification", _:
                yield BackgroundTaskEnded()
            case "assistant", _, _:
                yield from _assistant_facts(self.message)
            case "user", _, _:
                yield from _user_facts(self.message)
            case "result", _, _:
                yield facts.Finished()
                yield facts.ConversationCost(self.usage.cost)
                if self.is_error:
                    reason = _API_ERROR.sub(r"\1", self.error.message) or self.subtype
                    yield facts.Failed(reason, status_in(reason))
                else:
                    yield FinalAnswer(self.result)


def _response_fact(control: _Control) -> Fact:
    match control:
        case _Control("error"):
            return ControlRefused(str(control.error))
        case _Control(response={"applied": False}):
            return ControlAccepted(control.request_id, is_applied=False)
    return ControlAccepted(control.request_id, is_applied=True)


def _assistant_facts(message: _Message) -> Iterator[Fact]:
    text = "".join(block.text for block in message.content)
    if _API_ERROR.fullmatch(text):
        yield facts.ErrorMessage(text)
        return
    yield facts.Replied()
    if message.model:
        yield facts.ModelUsed(message.model)
    if text:
        yield facts.Said(text)
    for block in message.content:
        if block.type == "tool_use":
            yield facts.ToolCall(block.id, block.name, block.input)


def _user_facts(message: _Message) -> Iterator[Fact]:
    for block in message.content:
        if block.type == "tool_result":
            yield facts.ToolResult(
                block.tool_use_id,
                block.content,
                is_failure=block.is_error,
                is_denied=block.is_error and bool(_DENIAL.search(str(block.content))),
            )


class _Call(Struct, frozen=True):  # What the session file tells of a model call.
    name: str = field(name="event.name", default="")
    input_token_count: int = 0
    output_token_count: int = 0
    cached_content_token_count: int = 0
    total_token_count: int = 0
    error_message: str = ""
    status_code: int | None = None

    @property
    def cost(self) -> Cost:
        read = self.input_token_count
        # Some vendors count thinking only in the total.
        written = max(self.output_token_count, self.total_token_count - read)
        return Cost(
            usd=None,
            input_tokens=read,
            output_tokens=written,
            cached_tokens=self.cached_content_token_count,
        )


class _Payload(Struct, frozen=True, rename="camel"):  # Of a record.
    ui_event: _Call = _Call()


class QwenCodeRecord(AgentEvent, frozen=True, rename="camel"):
    """One line of the session file."""

    type: str
    uuid: str = ""
    system_payload: _Payload = _Payload()

    def facts(self) -> Iterator[Fact]:
        if self.type == "user":
            yield facts.PromptKept()
        call = self.system_payload.ui_event
        match call.name:
            case "qwen-code.api_response":
                yield facts.CallCost(self.uuid, call.cost)
            case "qwen-code.api_error":
                yield facts.Retry(call.error_message, call.status_code)
