"""Reads `claude --print --output-format stream-json`."""

import re
from collections.abc import Iterator
from typing import Any

from msgspec import UNSET, Struct, field, json
from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader, call_label
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

# A call of a tool that we withheld is not among its own denials.
_WITHHELD = re.compile(r"<tool_use_error>Error: No such tool available: ([\w-]+)")
_GO_ON = "Output token limit hit."  # How it asks the model for the rest of an answer.
_STATUS_OF_ERROR = {"authentication_failed": 401, "billing_error": 402, "rate_limit": 429}
_LIMITS_ON_ALL_MODELS = ("five_hour", "seven_day")


class _Block(Struct, frozen=True):  # Part of a message.
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Any = None


class _Tokens(Struct, frozen=True):  # As the API counts them.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None

    @property
    def cost(self) -> Cost:
        cached = self.cache_read_input_tokens or 0
        read = (self.input_tokens or 0) + (self.cache_creation_input_tokens or 0) + cached
        return Cost(None, read, self.output_tokens or 0, cached)


class _ModelTokens(_Tokens, frozen=True, rename="camel"):  # The same, under other names.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class _Message(Struct, frozen=True):  # From the model, or to it. Each block comes as an event.
    id: str = ""
    model: str | None = None
    content: tuple[_Block, ...] | str = ()
    usage: _Tokens | None = None

    @property
    def blocks(self) -> tuple[_Block, ...]:
        return (_Block("text", self.content),) if isinstance(self.content, str) else self.content


class _Denial(Struct, frozen=True):  # A tool call that was refused.
    tool_name: str = ""
    tool_input: Any = None


class _Limit(Record, frozen=True):  # Where a subscription stands.
    status: str = ""
    resets_at: float | None = None
    rate_limit_type: str | None = None


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    subtype: str = ""
    session_id: str = ""
    parent_tool_use_id: str | None = None
    message: _Message | str = ""
    tool_use_id: str | None = None
    tasks: tuple[Any, ...] = ()
    rate_limit_info: _Limit = _Limit()
    error: str | None = None
    error_status: int | None = None
    is_error: bool = False
    api_error_status: int | None = None
    errors: tuple[str, ...] = ()
    result: str | None = None
    stop_reason: str | None = None
    structured_output: Any = UNSET
    total_cost_usd: float | None = None
    usage: _Tokens = _Tokens()
    usage_by_model: dict[str, _ModelTokens] = field(name="modelUsage", default_factory=dict)
    permission_denials: tuple[_Denial, ...] = ()
    is_replay: bool = field(name="isReplay", default=False)


class ClaudeCodeReader(Reader[_Event]):
    """Reads `--output-format=stream-json`."""

    event_type = _Event
    keeps_max_turns = True
    _message_id = ""
    _is_cut_off = False  # The next message is the rest of this one.
    _api_error = ""  # The kind of the latest.
    _limit = _Limit()

    _untaken: tuple[str, ...] = ()  # The messages that it has yet to echo.

    def begin(self) -> None:
        """Give it the prompt. Until its result, it takes messages between its tool calls."""
        # Otherwise a prompt that starts with `/clear` runs that command.
        self._write(" " * self.job.prompt.startswith("/") + self.job.prompt)
        self.has_more_to_say, self.report.send = True, self._send

    def read(self, event: _Event) -> None:
        match event:
            case _Event("system", "init"):  # Also when a background task wakes it after a result.
                self.finished, self.report.early_answer = False, ""
                self.name_conversation(event.session_id)
            case _Event("system", "api_retry", error_status=status):
                self.note_retry(f"the API answered {status} ({event.error})", status)
            case _Event("system", "background_tasks_changed"):
                self.background_tasks = len(event.tasks)
            case _Event("system", "permission_denied", tool_use_id=str(call_id)):
                self.end_tool(call_id, denied=True)
            case _Event("rate_limit_event"):
                self._limit = event.rate_limit_info
            case _Event("assistant", error=str(kind)):  # It only shows an error of the API.
                self._api_error = kind
            case _Event("assistant", message=_Message() as message):
                self._read_call(message)
                if event.parent_tool_use_id is None:  # Otherwise it is a subagent's.
                    self._read_text(message)
            case _Event("user", message=_Message() as message, is_replay=True):
                echo = "".join(block.text for block in message.blocks)
                while self._untaken and self._untaken[0] in echo:
                    self._untaken, self.messages_taken = self._untaken[1:], self.messages_taken + 1
            case _Event("user", message=_Message() as message):
                for block in message.blocks:
                    self._read_reply(block, is_to_subagent=bool(event.parent_tool_use_id))
            case _Event("result"):
                self._read_result(event)

    def _send(self, message: str) -> None:
        self._untaken += (message.partition("\n")[0],)
        self._write(message)

    def _write(self, text: str) -> None:
        turn = {"type": "user", "message": {"role": "user", "content": text}}
        self.unsent.append(json.encode(turn) + b"\n")
        self.wake()

    def _read_call(self, message: _Message) -> None:
        self.note_progress()
        self.finished, self._api_error = False, ""
        if message.usage:  # As the call began, so nearly without its output tokens.
            self.tally.count_call(message.id, message.usage.cost)

    def _read_text(self, message: _Message) -> None:
        # This is the model that answered, which after a fallback is not the one asked for.
        self.report.model = message.model or self.report.model
        if text := "".join(block.text for block in message.blocks):
            goes_on = self._is_cut_off or "" != message.id == self._message_id
            (self.say_more if goes_on else self.say)(text)
            self._message_id, self._is_cut_off = message.id, False
        for block in message.blocks:
            if block.type == "tool_use":
                self._is_cut_off = False
                self.start_tool(block.id, call_label(block.name, block.input))

    def _read_reply(self, block: _Block, is_to_subagent: bool) -> None:
        self.end_tool(block.tool_use_id)
        if block.is_error and (withheld := _WITHHELD.match(str(block.content))):
            self.deny(withheld[1])
        if block.text.startswith(_GO_ON) and not is_to_subagent:
            self._is_cut_off = True

    def _read_result(self, event: _Event) -> None:
        self.finished = True
        if not self._untaken:  # Otherwise it begins another turn, and can take more in that.
            self.has_more_to_say, self.report.send = False, None
        if not self.has_heard_enough:
            self.fault = None  # A background subagent brings a second result, and the last counts.
        self._count(event)
        for denial in event.permission_denials:
            self.deny(call_label(denial.tool_name, denial.tool_input))
        problem = "; ".join(event.errors) or event.result or event.subtype
        if event.subtype == "error_max_turns":
            self.run_out_of_turns()
        elif event.subtype == "error_max_structured_output_retries":
            self.give_up("bad_answer", f"{problem}. Simplify `output`, or explain it in the prompt")
        elif event.stop_reason == "max_tokens" or self._api_error == "max_output_tokens":
            self.fault = self.fault or CUT_OFF
        elif event.stop_reason == "refusal":
            self.fault = self.fault or Fault("bad_answer", f"the model refused: {problem}")
        elif event.is_error:  # The subtype of an API error is "success".
            self._fail(problem, event.api_error_status)
        elif event.structured_output not in (UNSET, None):
            self.say(json.encode(event.structured_output).decode())
        elif not (event.result and self.answer.rstrip().endswith(event.result.rstrip())):
            self.say(event.result or "")  # Otherwise it is the last part of what was said.
        if self.background_tasks and not self.fault:
            self.report.early_answer = self.answer

    def _fail(self, problem: str, status: int | None) -> None:
        self.fail(problem, _STATUS_OF_ERROR.get(self._api_error, status))
        if self._limit.status == "rejected" and status == 429 and self._limit.resets_at:
            is_for_all = self._limit.rate_limit_type in _LIMITS_ON_ALL_MODELS
            self.fault = Fault("rate_limited", problem, self._limit.resets_at, is_for_all)

    def _count(self, event: _Event) -> None:
        if (event.usage.cost.tokens or 0) > (self.tally.cost.tokens or 0):
            self.tally.count_launch(event.usage.cost)
        parts = (tokens.cost for tokens in event.usage_by_model.values())
        self.tally.count_conversation(sum(parts, Cost(event.total_cost_usd)))


def is_kept_prompt(record: bytearray) -> bool:
    """It also records a message as it is queued, and forgets that one if it is killed."""
    match decoded(record, dict):
        case {"type": "user"} | {"attachment": {"type": "queued_command"}}:
            return True
    return False


def transcribe(line: bytes) -> list[Entry] | None:
    if not (event := decoded(line, _Event)):
        return None
    return [replace(e, is_subagent=bool(event.parent_tool_use_id)) for e in _entries(event)]


def _entries(event: _Event) -> Iterator[Entry]:
    if event.subtype == "api_retry":
        yield Entry(
            "problem", f"It tries again: the API answered {event.error_status} ({event.error})."
        )
    for block in event.message.blocks if isinstance(event.message, _Message) else ():
        if block.type == "text" and event.type == "assistant":
            yield Entry("problem" if event.error else "said", block.text)
        elif block.type == "tool_use":
            yield tool_call(block.name, block.input)
        elif block.type == "tool_result":
            yield tool_result(block.content, bool(block.is_error))
