"""Reads `opencode run --format json`, and the events that plugin.js adds to it."""

from typing import Any

from msgspec import field
from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault, cause_of
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import MAX_OPEN_TOOLS, Reader, call_label
from creche.hosts.agents.confinement import REFUSAL
from creche.protocol.base.errors import Cause
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_CAUSES: dict[str, Cause] = {
    "ProviderAuthError": "not_authenticated",
    "ContextOverflowError": "unsupported",
    "ContentFilterError": "bad_answer",
    "MessageOutputLengthError": "bad_answer",
}
_DENIALS = (REFUSAL, "The user has specified a rule", "The user rejected permission")
_LONG_WAIT_MS = 60_000  # It would sleep until a limit resets, and hold its slot meanwhile.


class _Cache(Record, frozen=True):  # Input tokens that are counted apart.
    read: int = 0
    write: int = 0


class _Tokens(Record, frozen=True):  # Of one call.
    input: int = 0
    output: int = 0
    reasoning: int = 0
    cache: _Cache = _Cache()


class _Outcome(Record, frozen=True):  # What is known of a command's end.
    exit: Any = None


class _State(Record, frozen=True):  # Of a tool call.
    status: str = ""
    input: Any = None
    output: str = ""
    error: str = ""
    metadata: _Outcome = _Outcome()


class _Part(Record, frozen=True):  # Of a message: text, a tool call, or the end of a model call.
    id: str = ""
    text: str = ""
    tool: str = ""
    call_id: str = field(name="callID", default="")
    state: _State = _State()
    reason: str = ""
    tokens: _Tokens = _Tokens()
    cost: float = 0

    @property
    def spent(self) -> Cost:
        """It gives a cost of 0 for a model whose price it does not know."""
        tokens, cache = self.tokens, self.tokens.cache
        read = tokens.input + cache.read + cache.write
        return Cost(self.cost or None, read, tokens.output + tokens.reasoning, cache.read)

    @property
    def withheld(self) -> str | None:
        """It passes the call of a tool that the model lacks to one named `invalid`."""
        match self.tool, self.state.input:
            case "invalid", {"tool": str(name), "error": str(why)} if "unavailable tool" in why:
                return name
        return None


class _Details(Record, frozen=True):  # Of an error.
    message: str = ""
    status_code: int | None = None
    response_body: str = ""


class _Error(Record, frozen=True):  # Why a model call or the job failed.
    name: str = ""
    data: _Details = _Details()

    @property
    def fault(self) -> Fault:
        data = self.data
        cause = cause_of(f"{data.message} {data.response_body}", data.status_code)
        return Fault(_CAUSES.get(self.name, cause), data.message or self.name)


class _Event(Record, frozen=True):  # One line of the stream.
    type: str
    timestamp: float = 0  # In milliseconds since the Unix epoch.
    session_id: str = field(name="sessionID", default="")
    part: _Part = _Part()
    error: _Error = _Error()
    is_subagent: bool = False
    model: str | None = None
    efforts: tuple[str, ...] = ()
    next: float = 0  # When it will try again.


class OpenCodeReader(Reader[_Event]):
    """Reads `--format=json`."""

    event_type = _Event
    _early: tuple[Cost, ...] = ()
    _is_idle = False
    _has_recovered = False  # As from a prompt that was too long. It still exits with 1.

    @property
    def has_said_all(self) -> bool:
        return self._is_idle  # After an answer it may yet compact the conversation, and go on.

    def read(self, event: _Event) -> None:
        part = event.part
        self.name_conversation(event.session_id)
        if event.type in ("usage", "step_finish"):
            self._count(part, is_final=event.type == "step_finish")
        if event.is_subagent:
            return
        match event.type:
            case "begin":
                self._begin(event)
            case "step_start":
                self.finished = self._is_idle = False
                self.say("")
            case "text":
                self.say_more(part.text)
            case "tool_start":
                self.start_tool(part.call_id, _label(part))
            case "tool_use":
                self.start_tool(part.call_id, _label(part))  # A malformed call has no start.
                is_denied = bool(part.withheld) or part.state.error.startswith(_DENIALS)
                self.end_tool(part.call_id, denied=is_denied)
            case "step_finish":
                self._end_step(part.reason)
            case "retry":
                self._read_retry(event)
            case "error":
                self.finished, self.fault = True, self.fault or event.error.fault
            case "idle":
                self._is_idle = True

    def verdict(self) -> Fault | None:
        if self._has_recovered and self.finished and self.exit.code == 1:
            return self.fault
        return super().verdict()

    def _count(self, part: _Part, is_final: bool) -> None:
        """A call's tokens come early, and again with its dollars once its tools have ended."""
        early, spent = list(self._early), part.spent
        if is_final:
            self.tally.count_call(part.id, spent)
            twins = (n for n, cost in enumerate(early) if cost.tokens == spent.tokens)
            del early[(index := next(twins, 0)) : index + 1]
        elif len(early) < MAX_OPEN_TOOLS:
            early.append(spent)
        self._early = tuple(early)
        self.tally.count_launch(sum([*self.tally.calls.values(), *early], Cost()))

    def _begin(self, event: _Event) -> None:
        self.report.model = event.model
        if self.job.effort and self.job.effort not in event.efforts:
            others = f", only {', '.join(event.efforts)}" if event.efforts else ""
            self.give_up("unsupported", f"{event.model} has no effort `{self.job.effort}`{others}")

    def _end_step(self, reason: str) -> None:
        self.note_progress()
        self.finished = reason not in ("tool-calls", "unknown")
        if not self.has_heard_enough:
            self._has_recovered |= self.fault not in (None, CUT_OFF)
            self.fault = CUT_OFF if reason == "length" else None

    def _read_retry(self, event: _Event) -> None:
        fault, data = event.error.fault, event.error.data
        if fault.cause == "crashed":  # It retries only what may pass.
            fault = fault._replace(cause="overloaded")
        if event.next - event.timestamp > _LONG_WAIT_MS:
            self.fault = self.fault or fault._replace(resets_at=event.next / 1000)
        if self.fault or fault.cause == "no_credit":
            self.give_up(fault.cause, fault.detail)
        self.note_retry(data.message, data.status_code)


def _label(part: _Part) -> str:
    return part.withheld or call_label(part.tool, part.state.input)


def transcribe(line: bytes) -> list[Entry] | None:
    if not (event := decoded(line, _Event)):
        return None
    entry = _entry(event, event.part.state)
    return [replace(entry, is_subagent=event.is_subagent)] if entry else []


def _entry(event: _Event, state: _State) -> Entry | None:
    match event.type:
        case "text":
            return Entry("said", event.part.text)
        case "tool_start":
            withheld = event.part.withheld
            return tool_call(withheld) if withheld else tool_call(event.part.tool, state.input)
        case "tool_use":
            is_failure = state.status == "error" or event.part.tool == "invalid"
            return tool_result(state.error or state.output, is_failure or bool(state.metadata.exit))
        case "retry":
            return Entry("problem", f"It tries again: {event.error.fault.detail}")
        case "error":
            return Entry("problem", event.error.fault.detail)
    return None
