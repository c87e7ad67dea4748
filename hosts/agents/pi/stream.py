"""Decodes `pi --mode json`, and its session file."""

import re
from collections.abc import Iterator
from typing import Any

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.hosts.agents.base.dispatch.failures import status_in
from creche.hosts.agents.confinement import REFUSAL
from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost

_DENIAL = re.compile(rf"{REFUSAL}|Tool \S+ not found")
_STOPPED = re.compile(
    r"(?:Provider finish_reason|Provider stopped with|Response incomplete): (\w+)"
)


class WorkBegan(Fact, frozen=True):
    """It sets to work, at first and again for each retry."""


class WorkAborted(Fact, frozen=True):
    """Something has stopped it before its end."""


class NextCallCost(Fact, frozen=True):
    """What one more call of a model cost. The stream gives a call no id."""

    cost: Cost


class BrokenReply(facts.Said, frozen=True):
    """What the model had said when its call failed. It is shown, but is no answer."""


class EffortUsed(Fact, frozen=True):
    """The effort at which a model ran, which is the nearest that it has to the one asked for."""

    model: str | None
    effort: str


class _Price(Record, frozen=True):  # In dollars. It is 0 for a model whose price it does not know.
    total: float = 0


class _Usage(Record, frozen=True):  # Of one call.
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    cost: _Price = _Price()

    @property
    def spent(self) -> Cost:
        read = self.input + self.cache_read + self.cache_write
        return Cost(
            usd=self.cost.total or None,
            input_tokens=read,
            output_tokens=self.output,
            cached_tokens=self.cache_read,
        )


class _Block(Record, frozen=True):  # Part of a message.
    type: str = ""
    text: str = ""


class _Message(Record, frozen=True):  # From the model or to it, or a tool's or a summary's result.
    role: str = ""
    content: tuple[_Block, ...] | str = ()
    model: str | None = None
    usage: _Usage | None = None
    stop_reason: str = ""
    raw_stop_reason: str = ""
    error_message: str = ""
    thinking_level: str | None = None

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "".join(block.text for block in self.content if block.type == "text")

    @property
    def providers_reason(self) -> str | None:
        """Why its provider ended a reply, where pi takes that for an error."""
        if self.raw_stop_reason == "refusal":  # The message is then the provider's own.
            return self.raw_stop_reason
        found = _STOPPED.match(self.error_message)
        return found[1] if found else None


class PiEvent(AgentEvent, frozen=True, rename="camel"):
    """One line of the stream."""

    type: str
    id: str = ""
    message: _Message = _Message()
    tool_call_id: str = ""
    tool_name: str = ""
    args: Any = None
    result: _Message | None = None
    is_error: bool = False
    aborted: bool = False

    def facts(self) -> Iterator[Fact]:
        match self.type:
            case "session":
                yield facts.Opened(self.id)
            case "agent_start":
                yield WorkBegan()
            case "message_end":
                if self.message.usage:  # A tool that calls a model has some too.
                    yield NextCallCost(self.message.usage.spent)
                if self.message.role == "assistant":
                    yield from _reply_facts(self.message)
            case "compaction_end" if self.result and self.result.usage:
                yield NextCallCost(self.result.usage.spent)
            case "tool_execution_start":
                yield facts.ToolCall(self.tool_call_id, self.tool_name, self.args)
            case "tool_execution_end":
                output = self.result.text if self.result else ""
                yield facts.ToolResult(
                    self.tool_call_id,
                    output,
                    is_failure=self.is_error,
                    is_denied=self.is_error and bool(_DENIAL.match(output)),
                )
            case "agent_settled":
                yield facts.Finished()
                if self.aborted:
                    yield WorkAborted()


def _reply_facts(reply: _Message) -> Iterator[Fact]:
    if reply.model:
        yield facts.ModelUsed(reply.model)
    if stopped := reply.providers_reason:
        yield BrokenReply(reply.text)
        yield facts.Stopped(stopped)
    elif reply.stop_reason in ("error", "aborted"):
        yield BrokenReply(reply.text)
        # It does not say whether it will try again, so this stands until another reply comes.
        reason = reply.error_message or f"its model's reply ended with {reply.stop_reason}"
        yield facts.Retry(reason, status_in(reason))
        yield facts.Failed(reason, status_in(reason))
    else:
        yield facts.Replied()
        yield facts.Said(reply.text)
        yield facts.Stopped("length" if reply.stop_reason == "length" else "stop")
        if reply.thinking_level is not None:
            yield EffortUsed(reply.model, reply.thinking_level)
    if reply.error_message:
        yield facts.ErrorMessage(reply.error_message)


class PiRecord(AgentEvent, frozen=True, rename="camel"):
    """One line of the session file."""

    type: str
    id: str = ""
    message: _Message = _Message()
    usage: _Usage | None = None

    def facts(self) -> Iterator[Fact]:
        if self.message.role == "user":
            yield facts.PromptKept()
        if usage := self.usage or self.message.usage:
            yield facts.CallCost(self.id, usage.spent)
