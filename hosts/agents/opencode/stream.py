"""Decodes `opencode run --format json`, and the events that plugin.js adds to it."""

from collections.abc import Iterator
from typing import Any

from msgspec import field

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.hosts.agents.base.dispatch.failures import Fault, cause_of
from creche.hosts.agents.confinement import REFUSAL
from creche.protocol.base.errors import Cause
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost

_CAUSES: dict[str, Cause] = {
    "ProviderAuthError": "not_authenticated",
    "ContextOverflowError": "unsupported",
    "ContentFilterError": "bad_answer",
    "MessageOutputLengthError": "bad_answer",
}
_DENIALS = (REFUSAL, "The user has specified a rule", "The user rejected permission")


class ModelChosen(Fact, frozen=True):
    """The model that it is about to call, and the efforts that this model has."""

    model: str | None
    efforts: tuple[str, ...]


class EarlyCost(Fact, frozen=True):
    """A call's tokens, under no id. They come again with its dollars once its tools have ended."""

    cost: Cost


class ReplyBegan(Fact, frozen=True):
    """Its model begins a reply."""


class ReplyEnded(Fact, frozen=True, kw_only=True):
    """A reply is over, and so are its tools."""

    is_last: bool
    session_id: str  # Each subagent has its own.


class ToolUsed(Fact, frozen=True):
    """The reply that is under way in a session has used a tool."""

    session_id: str


class RetryPlanned(Fact, frozen=True, kw_only=True):
    """It will sleep, and then try a failed call again."""

    fault: Fault
    at: float  # In seconds since the Unix epoch.
    delay_s: float


class SessionFailed(Fact, frozen=True):
    """An error that ends the job, unless it finds a way round."""

    fault: Fault


class SessionIdle(Fact, frozen=True):
    """It has nothing more to do."""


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
    session_id: str = field(name="sessionID", default="")
    text: str = ""
    tool: str = ""
    call_id: str = field(name="callID", default="")
    state: _State = _State()
    reason: str = ""
    tokens: _Tokens = _Tokens()
    cost: float = 0  # Also 0 for a model whose price it does not know.

    @property
    def spent(self) -> Cost:
        tokens = self.tokens
        read = tokens.input + tokens.cache.read + tokens.cache.write
        return Cost(
            usd=self.cost or None,
            input_tokens=read,
            output_tokens=tokens.output + tokens.reasoning,
            cached_tokens=tokens.cache.read,
        )

    @property
    def withheld(self) -> str | None:
        """The tool that the model called but lacks. Such a call goes to a tool named `invalid`."""
        match self.tool, self.state.input:
            case "invalid", {"tool": str(name), "error": str(why)} if "unavailable tool" in why:
                return name
        return None

    @property
    def call(self) -> facts.ToolCall:
        if withheld := self.withheld:
            return facts.ToolCall(self.call_id, withheld)
        return facts.ToolCall(self.call_id, self.tool, self.state.input)

    @property
    def result(self) -> facts.ToolResult:
        state = self.state
        return facts.ToolResult(
            self.call_id,
            state.error or state.output,
            is_failure=state.status == "error"
            or self.tool == "invalid"
            or bool(state.metadata.exit),
            is_denied=bool(self.withheld) or state.error.startswith(_DENIALS),
        )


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


class OpenCodeEvent(AgentEvent, frozen=True, rename="camel"):
    """One line of the stream."""

    type: str
    timestamp: float = 0  # In milliseconds since the Unix epoch.
    session_id: str = field(name="sessionID", default="")
    part: _Part = _Part()
    error: _Error = _Error()
    is_subagent: bool = False
    model: str | None = None
    efforts: tuple[str, ...] = ()
    next: float = 0  # When it will try again, in the same unit.

    def facts(self) -> Iterator[Fact]:
        yield facts.Opened(self.session_id)
        if self.type == "usage":
            yield EarlyCost(self.part.spent)
        elif self.type == "step_finish":
            yield facts.CallCost(self.part.id, self.part.spent)
        # A subagent's calls are paid for, but the rest of its work is its own.
        for fact in self._work():
            yield facts.BySubagent(fact) if self.is_subagent else fact

    def _work(self) -> Iterator[Fact]:
        part = self.part
        match self.type:
            case "begin":
                yield ModelChosen(self.model, self.efforts)
            case "step_start":
                yield ReplyBegan()
            case "text":
                yield facts.Said(part.text)
            case "tool_start":
                yield part.call
            case "tool_use":
                yield facts.ToolRunning(
                    part.call_id, part.call.label
                )  # A malformed call has no start.
                yield part.result
                yield ToolUsed(part.session_id)
            case "step_finish":
                yield facts.Replied()
                is_last = part.reason not in ("tool-calls", "unknown")
                yield ReplyEnded(is_last=is_last, session_id=part.session_id)
                if is_last:
                    yield facts.Stopped(part.reason)
            case "retry":
                fault = self.error.fault
                yield facts.ErrorMessage(f"It tries again: {fault.detail}")
                delay_ms = self.next - self.timestamp
                yield RetryPlanned(fault=fault, at=self.next / 1000, delay_s=delay_ms / 1000)
                yield facts.Retry(self.error.data.message, self.error.data.status_code)
            case "error":
                fault = self.error.fault
                yield facts.ErrorMessage(fault.detail)
                yield facts.Finished()
                yield SessionFailed(fault)
            case "idle":
                yield SessionIdle()
