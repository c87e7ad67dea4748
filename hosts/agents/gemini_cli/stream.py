"""Reads `gemini --output-format stream-json`."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader, call_label
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_RETRY = re.compile(rb"Attempt \d+ failed[^\n]*")
_DENIALS = {"policy_violation", "tool_not_registered", "path_not_in_workspace"}
_LOGIN_FAILED = 41  # An exit code.


class _Tokens(Struct, frozen=True):  # A count of tokens.
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached: int = 0


class _Stats(_Tokens, frozen=True):  # The total, and each model's part.
    models: dict[str, _Tokens] = {}


class _Error(Struct, frozen=True):  # Why a tool call or the job failed.
    type: str = ""
    message: str = ""


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    session_id: str = ""
    model: str | None = None
    role: str = ""
    content: str = ""
    message: str = ""
    tool_id: str = ""
    tool_name: str = ""
    parameters: Any = None
    status: str = ""
    output: Any = None
    error: _Error = _Error()
    stats: _Stats = _Stats()


class _Used(Struct, frozen=True):  # The tokens of one call.
    input: int = 0
    output: int = 0
    total: int = 0
    cached: int = 0


class _Record(Struct, frozen=True):  # A message in the session file, written again as it changes.
    id: str
    type: str
    content: Any = None
    model: str | None = None
    tokens: _Used | None = None


class GeminiReader(Reader[_Event]):
    """Reads `--output-format=stream-json`, and the session file."""

    event_type = _Event
    _warning = ""
    _is_routed = False  # A small model is asked first which one should do the work.
    _kept = ""  # What the session file has of the answer.
    _kept_id = ""

    def read(self, event: _Event) -> None:
        match event.type:
            case "init":
                self.name_conversation(event.session_id)
                self._is_routed = (event.model or "").startswith("auto")
                self.report.model = event.model
            case "message" if event.role == "assistant":
                self.say_more(event.content)
            case "tool_use":
                self.start_tool(event.tool_id, call_label(event.tool_name, event.parameters))
            case "tool_result":
                self.end_tool(event.tool_id, denied=event.error.type in _DENIALS)
                self.say("")  # The answer is what follows the last tool.
            case "error" if event.message.startswith("Loop detected"):
                self.fail(event.message)  # It goes on to report success.
            case "error":
                self._warning = event.message
            case "result":
                self._read_result(event)

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        if self._is_routed and b"ContentStream" not in stderr:
            return  # The router does not stream, and the job goes on without it if it is busy.
        for retry in _RETRY.findall(stderr):  # The stream is silent meanwhile.
            self.note_retry(retry.decode(errors="replace"))

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        match decoded(record, _Record):
            case _Record(call_id, tokens=_Used() as used):
                return call_id, _cost(used.input, used.output, used.total, used.cached)
        return None

    def read_record(self, record: bytearray) -> None:
        super().read_record(record)
        match decoded(record, _Record):
            case _Record(type="user"):
                self._kept = ""
            case _Record(message_id, "gemini", str(text), model) if message_id != self._kept_id:
                self._kept, self._kept_id = (self._kept + text)[:MAX_VALUE_BYTES], message_id
                self.report.model = model or self.report.model

    def close(self) -> None:
        super().close()
        # When a reply breaks off it asks again, and streams both. It keeps only the whole one.
        said = self.answer.strip()
        if self.finished and self._kept not in ("", said) and said.endswith(self._kept):
            self.report.text = self._kept

    def verdict(self) -> Fault | None:
        fault = super().verdict()
        if fault and self.exit.code == _LOGIN_FAILED:
            return fault._replace(cause="not_authenticated")
        return fault

    def _read_result(self, event: _Event) -> None:
        self.finished = True
        stats = event.stats
        cost = _cost(stats.input_tokens, stats.output_tokens, stats.total_tokens, stats.cached)
        self.tally.count_launch(cost)
        if models := stats.models:
            self.report.model = max(reversed(models), key=lambda name: models[name].input_tokens)
        if event.status != "success" or (self._warning and not self.answer):
            problem = event.error.message or self._warning or "it reported an error"
            self.fail(problem.partition("\n\n\N{ELECTRIC LIGHT BULB}")[0])  # Its tip is untrue.
        elif not (self.answer or stats.input_tokens):
            self.give_up("unsupported", "it called no model, as when a prompt is too long for one")


def _cost(read: int, written: int, total: int, cached: int) -> Cost:
    """Thinking is billed as output, but counted only in the total."""
    return Cost(None, read, max(written, total - read), cached)


def transcribe(line: bytes) -> list[Entry] | None:
    """Its stream has the call that starts a subagent, and nothing of what that does."""
    match event := decoded(line, _Event):
        case _Event("message", role="assistant"):
            return [Entry("said", event.content, is_partial=True)]
        case _Event("tool_use"):
            call = tool_call(event.tool_name, event.parameters)
            return [replace(call, is_subagent=event.tool_name == "invoke_agent")]
        case _Event("tool_result"):
            return [tool_result(event.output or event.error.message, event.status != "success")]
        case _Event("error" | "result"):
            return [Entry("problem", event.error.message or event.message)]
    return [] if event else None
