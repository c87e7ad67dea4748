"""Decodes `gemini --output-format stream-json`, what replies.cjs adds, and its session file."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, field

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.protocol.journal.cost import Cost

_DENIALS = {"policy_violation", "tool_not_registered", "path_not_in_workspace"}


class ModelRouted(Fact, frozen=True):
    """A small model is asked first which one should do the work."""


class Complaint(Fact, frozen=True):
    """An error after which it goes on. It is why the job failed, if no answer follows."""

    message: str


class GeminiResult(Fact, frozen=True, kw_only=True):
    """How the launch ended, by its own account."""

    is_success: bool
    error: str
    cost: Cost


class ReplyStarted(Fact, frozen=True):
    """What follows is a new reply of the model. It may replace one that broke off."""


class _Tokens(Struct, frozen=True):  # A count of tokens.
    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    cached: int = 0


class _Stats(_Tokens, frozen=True):  # The total, and each model's part.
    models: dict[str, _Tokens] = {}

    @property
    def cost(self) -> Cost:
        return _cost(self.input_tokens, self.output_tokens, self.total_tokens, self.cached)


class _Error(Struct, frozen=True):  # Why a tool call or the job failed.
    type: str = ""
    message: str = ""


class GeminiEvent(AgentEvent, frozen=True):
    """One line of the stream."""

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
    reason: str = ""

    def facts(self) -> Iterator[Fact]:
        match self.type:
            case "init":
                yield facts.Opened(self.session_id)
                if self.model:
                    yield facts.ModelUsed(self.model)
                    if self.model.startswith("auto"):
                        yield ModelRouted()
            case "message" if self.role == "assistant":
                yield facts.Said(self.content, is_chunk=True)
            case "reply_start":
                yield ReplyStarted()
            case "reply_end":
                yield facts.Stopped(self.reason)
            case "tool_use":
                yield facts.ToolCall(
                    self.tool_id,
                    self.tool_name,
                    self.parameters,
                    is_delegation=self.tool_name == "invoke_agent",
                )
            case "tool_result":
                yield facts.ToolResult(
                    self.tool_id,
                    self.output or self.error.message,
                    is_failure=self.status != "success",
                    is_denied=self.error.type in _DENIALS,
                )
            case "error":
                yield facts.ErrorMessage(self.error.message or self.message)
                if self.message.startswith("Loop detected"):
                    yield facts.Failed(self.message)  # It goes on to report success.
                else:
                    yield Complaint(self.message)
            case "result":
                yield facts.ErrorMessage(self.error.message or self.message)
                yield facts.Finished()
                if models := self.stats.models:
                    busiest = max(reversed(models), key=lambda name: models[name].input_tokens)
                    yield facts.ModelUsed(busiest)
                yield GeminiResult(
                    is_success=self.status == "success",
                    error=self.error.message,
                    cost=self.stats.cost,
                )


class _CallTokens(Struct, frozen=True):  # As the session file counts them.
    input: int = 0
    output: int = 0
    total: int = 0
    cached: int = 0

    @property
    def cost(self) -> Cost:
        return _cost(self.input, self.output, self.total, self.cached)


class GeminiRecord(AgentEvent, frozen=True):
    """One line of the session file. A message is written again as it changes."""

    id: str = ""
    type: str = ""
    rewind_to: str | None = field(name="$rewindTo", default=None)
    model: str | None = None
    tokens: _CallTokens | None = None

    def facts(self) -> Iterator[Fact]:
        if self.tokens:
            yield facts.CallCost(self.id, self.tokens.cost)
        if self.rewind_to:
            yield facts.PromptErased()
        elif self.type == "user":
            yield facts.PromptKept()
        elif self.type == "gemini" and self.model:
            yield facts.ModelUsed(self.model)


def _cost(read: int, written: int, total: int, cached: int) -> Cost:
    # Thinking is billed as output, but counted only in the total.
    return Cost(
        usd=None, input_tokens=read, output_tokens=max(written, total - read), cached_tokens=cached
    )
