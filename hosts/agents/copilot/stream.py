"""Reads `copilot --output-format json`, its session file, and its usage file."""

from typing import Any

from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault, cause_of
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader, call_label
from creche.protocol.base.errors import Cause
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_CAUSES: dict[str, Cause] = {
    "authentication": "not_authenticated",
    "authorization": "not_authenticated",
    "policy": "not_authenticated",  # The account may not use it, and another agent may do.
    "quota": "no_credit",
    "context_limit": "unsupported",
}
_LIMITS_ON_ALL_MODELS = ("user_weekly_rate_limited", "user_global_rate_limited")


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
        return Cost(None, self.input_tokens, self.output_tokens, self.cache_read_tokens)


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


class _Event(Record, frozen=True):  # One line of the stream, or of the session file.
    type: str
    id: str = ""
    data: _Data = _Data()
    agent_id: str | None = None
    session_id: str = ""


class _Metrics(Record, frozen=True):  # One model's entry in the usage file.
    usage: _Tokens = _Tokens()


class _Usage(Record, frozen=True):  # The usage file.
    model_metrics: dict[str, _Metrics] = {}


class CopilotReader(Reader[_Event]):
    """Reads `--output-format=json`."""

    event_type = _Event
    _response = (
        "",
        "",
    )  # The call and the phase of the latest message, which may be one of several.
    _beginning = ""  # Of an answer that met the output limit. It comes only as deltas.
    _is_streaming = False  # No message has yet repeated the latest deltas.
    _is_cut_off = False  # After two continuations, it passes such an answer off as whole.
    _error_code = ""

    def read(self, event: _Event) -> None:
        if event.agent_id:  # A subagent's.
            return
        data = event.data
        match event.type:
            case "model.call_start":
                self.background_tasks, self._is_streaming = 0, False
                self.report.early_answer = ""
            case "assistant.message_delta":
                if not self._is_streaming:
                    self.say(self._beginning)
                self.say_more(data.delta_content)
                self._is_streaming = True
            case "assistant.message":
                self._read_message(data)
            case "assistant.turn_end":
                self._beginning = self.answer if self._is_streaming else ""
            case "assistant.idle":  # It waits for its background commands, for ten minutes at most.
                self.background_tasks = 1
                self.report.early_answer = "" if self.fault or self._is_cut_off else self.answer
            case "tool.execution_start":
                self.start_tool(data.tool_call_id, call_label(data.tool_name, data.arguments))
            case "tool.execution_complete":
                is_withheld = data.error.message.startswith("Tool '")
                self.end_tool(data.tool_call_id, denied=data.error.code == "denied" or is_withheld)
            case "model.call_failure":
                self._error_code, self._is_streaming = data.error_code, False
                self.note_retry(f"{data.error_message} {data.error_code}", data.status_code)
            case "session.error":
                self._read_error(data)
            case "result":
                self.finished, self.background_tasks = True, 0
                self.name_conversation(event.session_id)

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        match decoded(record, _Event):
            case _Event("session.usage_record", call_id, data):
                return call_id, data.usage.cost
        return None

    def read_record(self, record: bytearray) -> None:
        super().read_record(record)
        match decoded(record, _Event):
            case _Event("session.usage_record", data=data, agent_id=None):
                self._is_cut_off = data.usage.finish_reason == "length"

    def verdict(self) -> Fault | None:
        return super().verdict() or (CUT_OFF if self._is_cut_off else None)

    def read_usage(self, file: bytes) -> None:
        """It writes this file as it exits."""
        models = (decoded(file, _Usage) or _Usage()).model_metrics.values()
        self.tally.count_conversation(sum((model.usage.cost for model in models), Cost()))
        self.update_report()

    def _read_message(self, data: _Data) -> None:
        self.report.model = data.model or self.report.model
        response = data.api_call_id, data.phase
        is_next_part = data.api_call_id and response == self._response
        self.say((self.answer if is_next_part else self._beginning) + data.content)
        self._response, self._is_streaming = response, False
        if not self.has_heard_enough:
            self.fault = None  # It has got past the error, as by switching to another model.

    def _read_error(self, data: _Data) -> None:
        status = 429 if data.error_type == "rate_limit" else data.status_code
        code = data.error_code or self._error_code
        cause = _CAUSES.get(data.error_type) or cause_of(f"{data.message} {code}", status)
        self.fault = self.fault or Fault(cause, data.message, None, code in _LIMITS_ON_ALL_MODELS)


def is_kept_prompt(record: bytearray) -> bool:
    event = decoded(record, _Event)
    return bool(event and event.type == "user.message")


def transcribe(line: bytes) -> list[Entry] | None:
    if not (event := decoded(line, _Event)):
        return None
    entry = _entry(event.type, event.data)
    return [replace(entry, is_subagent=bool(event.agent_id))] if entry else []


def _entry(kind: str, data: _Data) -> Entry | None:
    match kind, data.result, data.shell_execution:
        case "assistant.message", _, _:
            return Entry("said", data.content)
        case "tool.execution_start", _, _:
            return tool_call(data.tool_name, data.arguments)
        case "tool.execution_complete", {"content": output}, {"exitCode": code}:
            return tool_result(output, is_failure=bool(code))
        case "tool.execution_complete", {"content": output}, _:
            return tool_result(output, is_failure=not data.success)
        case "tool.execution_complete", _, _:
            return tool_result(data.error.message, is_failure=not data.success)
        case "session.error" | "model.call_failure", _, _:
            return Entry("problem", data.message or data.error_message)
    return None
