"""Reads `copilot --output-format json`, and the usage file that it writes as it exits."""

from typing import Any

from creche.hosts.agents.base.reader import Reader, call_label, decoded
from creche.protocol.cost import Cost
from creche.protocol.record import Record

_STATUS_OF_ERROR = {"authentication": 401, "authorization": 403, "rate_limit": 429, "quota": 429}


class _Error(Record, frozen=True):  # Why a tool call failed.
    code: str = ""
    message: str = ""


class _Data(Record, frozen=True):  # The body of any event.
    content: str = ""
    model: str | None = None
    message: str = ""
    error_type: str = ""
    error_message: str = ""
    status_code: int | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    arguments: Any = None
    error: _Error = _Error()


class _Event(Record, frozen=True):  # One line of the stream.
    type: str
    data: _Data = _Data()
    agent_id: str | None = None
    session_id: str = ""


class _Tokens(Record, frozen=True):  # One model's tokens.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0


class _Metrics(Record, frozen=True):  # One model's entry in the usage file.
    usage: _Tokens = _Tokens()


class _Usage(Record, frozen=True):  # The usage file.
    model_metrics: dict[str, _Metrics] = {}


class CopilotReader(Reader[_Event]):
    """Reads `--output-format=json`, and the usage file."""

    event_type = _Event

    def read(self, event: _Event) -> None:
        if event.agent_id:  # A subagent's.
            return
        data = event.data
        match event.type:
            case "assistant.message":
                self.report.model = data.model or self.report.model
                self.say(data.content)
            case "tool.execution_start":
                self.start_tool(data.tool_call_id, call_label(data.tool_name, data.arguments))
            case "tool.execution_complete":
                is_withheld = data.error.message.startswith("Tool '")
                self.end_tool(data.tool_call_id, denied=data.error.code == "denied" or is_withheld)
            case "model.call_failure":
                self.note_retry(data.error_message, data.status_code)
            case "session.error":
                self.fail(data.message, _STATUS_OF_ERROR.get(data.error_type, data.status_code))
            case "result":
                self.finished = True
                self.conversation_id = event.session_id or self.conversation_id

    def read_usage(self, file: bytes) -> None:
        total = Cost()
        for metrics in (decoded(file, _Usage) or _Usage()).model_metrics.values():
            usage = metrics.usage
            total += Cost(None, usage.input_tokens, usage.output_tokens, usage.cache_read_tokens)
        self.count_conversation(total)
