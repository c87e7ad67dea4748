"""Reads `claude --print --output-format stream-json`."""

import re
from typing import Any

from msgspec import UNSET, Struct, field, json

from creche.hosts.agents.base.reader import Reader, call_label
from creche.protocol.cost import Cost
from creche.protocol.record import Record

# A call of a tool that we withheld is not among its own denials.
_WITHHELD = re.compile(r"<tool_use_error>Error: No such tool available: ([\w-]+)")


class _Block(Struct, frozen=True):  # Part of a message.
    text: str = ""
    is_error: bool | None = None
    content: Any = None


class _Message(Struct, frozen=True):  # From the model, or to it.
    model: str | None = None
    content: tuple[_Block, ...] | str = ()


class _Usage(Record, frozen=True):  # One model's tokens.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0
    cache_creation_input_tokens: int = 0


class _Denial(Struct, frozen=True):  # A tool call that was refused.
    tool_name: str = ""
    tool_input: Any = None


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    subtype: str = ""
    session_id: str = ""
    parent_tool_use_id: str | None = None
    message: _Message | str = ""
    error: str | None = None
    error_status: int | None = None
    is_error: bool = False
    api_error_status: int | None = None
    errors: tuple[str, ...] = ()
    result: str | None = None
    structured_output: Any = UNSET
    total_cost_usd: float | None = None
    usage_by_model: dict[str, _Usage] = field(name="modelUsage", default_factory=dict)
    permission_denials: tuple[_Denial, ...] = ()


class ClaudeCodeReader(Reader[_Event]):
    """Reads `--output-format=stream-json`."""

    event_type = _Event

    def read(self, event: _Event) -> None:
        self.conversation_id = event.session_id or self.conversation_id
        match event:
            case _Event(type="system", subtype="api_retry", error_status=status):
                self.note_retry(f"the API answered {status} ({event.error})", status)
            # A subagent's message has a parent, and one that only shows an API error has `error`.
            case _Event("assistant", parent_tool_use_id=None, error=None, message=_Message() as m):
                self._read_message(m)
            case _Event("user", message=_Message(content=tuple(blocks))):
                for block in blocks:
                    if block.is_error and (withheld := _WITHHELD.match(str(block.content))):
                        self.deny(withheld[1])
            case _Event(type="result"):
                self._read_result(event)

    def _read_message(self, message: _Message) -> None:
        self.note_progress()
        # This is the model that answered, which after a fallback is not the one asked for.
        self.report.model = message.model or self.report.model
        content = message.content
        if text := content if isinstance(content, str) else "".join(b.text for b in content):
            self.say(text)

    def _read_result(self, event: _Event) -> None:
        self.finished = True
        if not self.has_heard_enough:
            self.fault = None  # A background subagent brings a second result, and the last counts.
        self.count_conversation(_cost(event))
        for denial in event.permission_denials:
            self.deny(call_label(denial.tool_name, denial.tool_input))
        problem = "; ".join(event.errors) or event.result or event.subtype
        if event.subtype == "error_max_turns":
            self.run_out_of_turns()
        elif event.subtype == "error_max_structured_output_retries":
            self.give_up("bad_answer", f"{problem}. Simplify `output`, or explain it in the prompt")
        elif event.is_error:  # The subtype of an API error is "success".
            self.fail(problem, event.api_error_status)
        elif event.structured_output not in (UNSET, None):
            self.say(json.encode(event.structured_output).decode())
        else:
            self.say(event.result or "")


def _cost(event: _Event) -> Cost:
    cost = Cost(usd=event.total_cost_usd)
    for usage in event.usage_by_model.values():
        cached = usage.cache_read_input_tokens
        read = usage.input_tokens + usage.cache_creation_input_tokens + cached
        cost += Cost(None, read, usage.output_tokens, cached)
    return cost
