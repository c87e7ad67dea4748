"""Reads `pi --mode json`."""

import re
from typing import Any

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader, call_label, status_in
from creche.hosts.agents.confinement import REFUSAL
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_DENIAL = re.compile(rf"{REFUSAL}|Tool \S+ not found")


class _Price(Record, frozen=True):  # In dollars.
    total: float = 0


class _Usage(Record, frozen=True):  # Of one call.
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: _Price = _Price()

    @property
    def spent(self) -> Cost:
        """It gives a cost of 0 for a model whose price it does not know."""
        read = self.input + self.cache_read + self.cache_write
        return Cost(self.cost.total or None, read, self.output, self.cache_read)


class _Block(Record, frozen=True):  # Part of a message.
    type: str = ""
    text: str = ""


class _Message(
    Record, frozen=True
):  # From the model, or to it. Also a tool's or a summary's result.
    role: str = ""
    content: tuple[_Block, ...] | str = ()
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str = ""
    error_message: str = ""
    thinking_level: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "".join(block.text for block in self.content if block.type == "text")


class _Event(Record, frozen=True):  # One line of the stream, or of the session file.
    type: str
    id: str = ""
    message: _Message = _Message()
    usage: _Usage | None = None
    tool_call_id: str = ""
    tool_name: str = ""
    args: Any = None
    result: _Message | None = None
    is_error: bool = False
    error_message: str = ""
    aborted: bool = False


class PiReader(Reader[_Event]):
    """Reads `--mode json`. It exits with 0 however its model has fared."""

    event_type = _Event
    _calls = 0

    def read(self, event: _Event) -> None:
        match event:
            case _Event("session"):
                self.name_conversation(event.id)
            case _Event("agent_start"):
                self.finished = False
            case _Event("message_end", message=message):
                self._count(message.usage)  # A tool that calls a model has some too.
                if message.role == "assistant":
                    self._read_reply(message)
            case _Event("compaction_end", result=_Message() as summary):
                self._count(summary.usage)
            case _Event("tool_execution_start"):
                self.start_tool(event.tool_call_id, call_label(event.tool_name, event.args))
            case _Event("tool_execution_end", result=result):
                is_denied = event.is_error and result and _DENIAL.match(result.text)
                self.end_tool(event.tool_call_id, denied=bool(is_denied))
            case _Event("agent_settled"):
                self.finished = True
                if event.aborted:
                    self.fault = self.fault or Fault("crashed", "its turn was aborted")

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        entry = decoded(record, _Event)
        usage = entry and (entry.usage or entry.message.usage)
        return (entry.id, usage.spent) if entry and usage else None

    def read_record(self, record: bytearray) -> None:
        """The stream has told of these calls already, under no id."""

    def _count(self, usage: _Usage | None) -> None:
        if usage:
            self._calls += 1
            self.tally.count_call(str(self._calls), usage.spent)

    def _read_reply(self, message: _Message) -> None:
        self.report.model = message.model or self.report.model
        if not self.has_heard_enough:
            self.fault = None  # It retries, and only its last reply counts.
        if message.stop_reason in ("error", "aborted"):
            problem = message.error_message or f"its model's reply ended with {message.stop_reason}"
            self.note_retry(problem, status_in(problem))
            self.fail(problem, status_in(problem))
            return
        self.note_progress()
        self.say(message.text)
        if message.stop_reason == "length":
            self.fault = self.fault or CUT_OFF
        if self.job.effort and message.thinking_level not in (None, self.job.effort):
            used = f"{message.model} ran at the effort `{message.thinking_level}`"
            self.warn(f"{used}, since it lacks `{self.job.effort}`.")


def is_kept_prompt(record: bytearray) -> bool:
    entry = decoded(record, _Event)
    return bool(entry and entry.message.role == "user")


def transcribe(line: bytes) -> list[Entry] | None:
    match event := decoded(line, _Event):
        case _Event("message_end", message=_Message("assistant") as message):
            return [Entry("said", message.text), Entry("problem", message.error_message)]
        case _Event("tool_execution_start"):
            return [tool_call(event.tool_name, event.args)]
        case _Event("tool_execution_end", result=_Message() as result):
            return [tool_result(result.text, event.is_error)]
    return [] if event else None
