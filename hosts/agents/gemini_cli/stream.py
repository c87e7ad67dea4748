"""Reads `gemini --output-format stream-json`."""

import re
from typing import Any

from msgspec import Struct

from creche.hosts.agents.base.reader import Reader, call_label
from creche.protocol.cost import Cost

_RETRY = re.compile(rb"Attempt \d+ failed[^\n]*")
_DENIALS = {"policy_violation", "tool_not_registered", "path_not_in_workspace"}


class _Tokens(Struct, frozen=True):  # A count of tokens.
    input_tokens: int = 0
    output_tokens: int = 0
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
    error: _Error = _Error()
    stats: _Stats = _Stats()


class GeminiReader(Reader[_Event]):
    """Reads `--output-format=stream-json`."""

    event_type = _Event
    _warning = ""

    def read(self, event: _Event) -> None:
        match event.type:
            case "init":
                self.conversation_id = event.session_id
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

    def overhear(self, stderr: bytes) -> None:
        super().overhear(stderr)
        for retry in _RETRY.findall(stderr):  # The stream is silent meanwhile.
            self.note_retry(retry.decode(errors="replace"))

    def _read_result(self, event: _Event) -> None:
        self.finished = True
        stats = event.stats
        self.count_job(Cost(None, stats.input_tokens, stats.output_tokens, stats.cached))
        if models := stats.models:
            # With `auto`, a small model is asked first which one should do the work.
            self.report.model = max(reversed(models), key=lambda name: models[name].input_tokens)
        if event.status != "success" or (self._warning and not self.answer):
            self.fail(event.error.message or self._warning or "it reported an error")
        elif not (self.answer or stats.input_tokens):
            self.give_up("unsupported", "it called no model, as when a prompt is too long for one")
