"""Decodes `copilot --output-format json`, its session file, and its usage file."""

from collections.abc import Iterator
from typing import Any

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost


class CallStarted(Fact, frozen=True):
    """It calls its model."""


class CallFailed(Fact, frozen=True):
    """A call of its model has failed. An error that ends the session may leave out the code."""

    code: str


class TextDelta(Fact, frozen=True):
    """The next piece of a message. The whole follows, unless it meets the output limit."""

    text: str


class TurnEnded(Fact, frozen=True):
    """It is done with a reply of its model, and with that reply's tools."""


class AwaitsCommands(Fact, frozen=True):
    """It has answered, and waits for its background commands, for ten minutes at most."""


class SessionError(Fact, frozen=True, kw_only=True):
    """An error that ends the job, unless it finds a way round."""

    kind: str
    code: str
    message: str
    status: int | None


class _Error(Record, frozen=True):  # Why a tool call failed.
    code: str = ""
    message: str = ""


class _Tokens(Record, frozen=True):  # Of one call, or of one model.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    finish_reason: str = ""

    @property
    def cost(self) -> Cost:
        return Cost(
            usd=None,
            input_tokens=self.input_tokens,
            output_tokens=self.output_tokens,
            cached_tokens=self.cache_read_tokens,
        )


class _Data(Record, frozen=True):  # The body of any event.
    content: str = ""
    delta_content: str = ""
    api_call_id: str = ""
    phase: str = ""
    usage: _Tokens = _Tokens()
    model: str | None = None
    message: str = ""
    error_type: str = ""
    error_code: str = ""
    error_message: str = ""
    status_code: int | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: Any = None
    error: _Error = _Error()
    success: bool = True
    result: Any = None
    shell_execution: Any = None


class CopilotEvent(AgentEvent, frozen=True, rename="camel"):
    """One line of the stream."""

    type: str
    data: _Data = _Data()
    agent_id: str | None = None  # Set in a subagent's events.
    session_id: str = ""

    @property
    def is_command_output(self) -> bool:
        return self.type in ("tool.shell_output", "tool.execution_partial_result")

    def facts(self) -> Iterator[Fact]:
        return map(facts.BySubagent, self._facts()) if self.agent_id else self._facts()

    def _facts(self) -> Iterator[Fact]:
        data = self.data
        match self.type:
            case "model.call_start":
                yield CallStarted()
            case "assistant.message_delta":
                yield TextDelta(data.delta_content)
            case "assistant.message":
                if data.model:
                    yield facts.ModelUsed(data.model)
                message_id = f"{data.api_call_id} {data.phase}" if data.api_call_id else None
                yield facts.Said(data.content, message_id)
            case "assistant.turn_end":
                yield TurnEnded()
            case "assistant.idle":
                yield AwaitsCommands()
            case "tool.execution_start":
                yield facts.ToolCall(data.tool_call_id, data.tool_name, data.arguments)
            case "tool.execution_complete":
                yield _tool_result(data)
            case "model.call_failure":
                yield facts.ErrorMessage(data.message or data.error_message)
                yield CallFailed(data.error_code)
                yield facts.Retry(f"{data.error_message} {data.error_code}", data.status_code)
            case "session.error":
                yield facts.ErrorMessage(data.message or data.error_message)
                yield SessionError(
                    kind=data.error_type,
                    code=data.error_code,
                    message=data.message,
                    status=429 if data.error_type == "rate_limit" else data.status_code,
                )
            case "result":
                yield facts.Finished()
                yield facts.Opened(self.session_id)


def _tool_result(data: _Data) -> facts.ToolResult:
    is_failure = not data.success
    match data.result, data.shell_execution:
        case {"content": output}, {"exitCode": code}:
            is_failure = bool(code)
        case {"content": output}, _:
            pass
        case _:
            output = data.error.message
    is_withheld = data.error.message.startswith("Tool '")
    is_denied = is_withheld or data.error.code == "denied"
    return facts.ToolResult(data.tool_call_id, output, is_failure=is_failure, is_denied=is_denied)


class CopilotRecord(AgentEvent, frozen=True, rename="camel"):
    """One line of the session file."""

    type: str
    id: str = ""
    data: _Data = _Data()
    agent_id: str | None = None

    def facts(self) -> Iterator[Fact]:
        match self.type:
            case "user.message":
                yield facts.PromptKept()
            case "session.usage_record":
                yield facts.CallCost(self.id, self.data.usage.cost)
                reason = self.data.usage.finish_reason  # The stream does not have it.
                if reason and self.agent_id is None:
                    yield facts.Stopped(reason)


class _Metrics(Record, frozen=True):  # One model's entry in the usage file.
    usage: _Tokens = _Tokens()


class _UsageFile(Record, frozen=True):  # It writes this as it exits.
    model_metrics: dict[str, _Metrics] = {}


def total_in(usage_file: bytes) -> Cost:
    """What the whole conversation has cost, by the contents of a usage file."""
    usage = decoded(usage_file, _UsageFile) or _UsageFile()
    return sum((model.usage.cost for model in usage.model_metrics.values()), Cost())
