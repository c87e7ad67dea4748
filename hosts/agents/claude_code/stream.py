"""Decodes `claude --print --output-format stream-json`, and its session file."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from msgspec import UNSET, Struct, field, json

from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.facts import AgentEvent, Fact
from creche.protocol.journal.cost import Cost

# A call of a tool that we withheld is not among its own denials.
_WITHHELD = re.compile(r"<tool_use_error>Error: No such tool available: ([\w-]+)")
_COMMAND = "local_bash"  # The type of a background task.
_GO_ON = "Output token limit hit."  # How it asks the model for the rest of an answer.

_Ending = Literal["answer", "error", "refusal", "no_valid_output", "out_of_turns"]


class BackgroundTasks(Fact, frozen=True):
    """How many of its tasks now run in the background. Each wakes it when it ends."""

    count: int
    subagents: int  # Those of them that are no commands. It holds its result back for these.


class SubscriptionLimit(Fact, frozen=True, rename="camel"):
    """Where a subscription stands."""

    status: str = ""
    resets_at: float | None = None
    rate_limit_type: str | None = None


class ApiError(Fact, frozen=True):
    """The API gave an error in place of a reply."""

    kind: str


class Echo(Fact, frozen=True):
    """It repeats a message of ours, as it takes that for its model."""

    text: str


class ClaudeCodeResult(Fact, frozen=True, kw_only=True):
    """How a turn ended. A background task may wake it for another, and the last result counts."""

    ending: _Ending
    problem: str  # Its words for any ending but an answer.
    status: int | None  # Of HTTP.
    text: str  # The last part of what the model said.
    structured_output: str | None  # As JSON.
    launch_cost: Cost
    conversation_cost: Cost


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
        return Cost(
            usd=None, input_tokens=read, output_tokens=self.output_tokens or 0, cached_tokens=cached
        )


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

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.blocks)


class _Task(Struct, frozen=True):  # One that runs in the background.
    task_type: str = _COMMAND


class _Denial(Struct, frozen=True):  # A tool call that was refused.
    tool_name: str = ""
    tool_input: Any = None


class ClaudeCodeEvent(AgentEvent, frozen=True):
    """One line of the stream."""

    type: str
    subtype: str = ""
    session_id: str = ""
    parent_tool_use_id: str | None = None  # Set in a subagent's events.
    message: _Message | str = ""
    tool_use_id: str | None = None
    tasks: tuple[_Task, ...] = ()
    rate_limit_info: SubscriptionLimit = SubscriptionLimit()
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

    def facts(self) -> Iterator[Fact]:
        match self.type, self.message:
            case "system", _:
                yield from self._system_facts()
            case "rate_limit_event", _:
                yield self.rate_limit_info
            case "assistant", message if self.error is not None:
                yield ApiError(self.error)
                if isinstance(message, _Message):
                    yield self._attributed(facts.ErrorMessage(message.text))
            case "assistant", _Message() as message:
                yield from self._assistant_facts(message)
            case "user", _Message() as message if self.is_replay:
                yield Echo(message.text)
            case "user", _Message() as message:
                yield from self._user_facts(message)
            case "result", _:
                for denial in self.permission_denials:
                    yield facts.Denied(facts.call_label(denial.tool_name, denial.tool_input))
                yield facts.Stopped(self.stop_reason or "end_turn")
                yield self._result()

    def _attributed(self, fact: Fact) -> Fact:
        """The fact, as a subagent's if this event is. Costs and denials count for the whole job."""
        return facts.BySubagent(fact) if self.parent_tool_use_id else fact

    def _system_facts(self) -> Iterator[Fact]:
        match self.subtype:
            case "init":
                yield facts.Opened(self.session_id)
            case "api_retry":
                reason = f"the API answered {self.error_status} ({self.error})"
                yield self._attributed(facts.ErrorMessage(f"It tries again: {reason}."))
                yield facts.Retry(reason, self.error_status)
            case "background_tasks_changed":
                subagents = sum(task.task_type != _COMMAND for task in self.tasks)
                yield BackgroundTasks(len(self.tasks), subagents)
            case "permission_denied" if self.tool_use_id is not None:
                yield facts.ToolResult(self.tool_use_id, is_denied=True)  # Its words follow.

    def _assistant_facts(self, message: _Message) -> Iterator[Fact]:
        yield facts.Replied()
        if message.usage:  # As the call began, so nearly without its output tokens.
            yield facts.CallCost(message.id, message.usage.cost)
        if message.model:
            yield self._attributed(facts.ModelUsed(message.model))
        if text := message.text:
            yield self._attributed(facts.Said(text, message.id or None))
        for block in message.blocks:
            if block.type == "tool_use":
                yield self._attributed(facts.ToolCall(block.id, block.name, block.input))

    def _user_facts(self, message: _Message) -> Iterator[Fact]:
        for block in message.blocks:
            if block.type == "tool_result":
                result = facts.ToolResult(block.tool_use_id, block.content, bool(block.is_error))
                yield self._attributed(result)
            if block.is_error and (withheld := _WITHHELD.match(str(block.content))):
                yield facts.Denied(withheld[1])
            if block.text.startswith(_GO_ON):
                yield self._attributed(facts.Continued())

    def _result(self) -> ClaudeCodeResult:
        is_structured = self.structured_output not in (UNSET, None)
        by_model = (tokens.cost for tokens in self.usage_by_model.values())
        return ClaudeCodeResult(
            ending=self._ending(),
            problem="; ".join(self.errors) or self.result or self.subtype,
            status=self.api_error_status,
            text=self.result or "",
            structured_output=json.encode(self.structured_output).decode()
            if is_structured
            else None,
            launch_cost=self.usage.cost,
            conversation_cost=sum(by_model, Cost(usd=self.total_cost_usd)),
        )

    def _ending(self) -> _Ending:
        match self.subtype, self.stop_reason:
            case "error_max_turns", _:
                return "out_of_turns"
            case "error_max_structured_output_retries", _:
                return "no_valid_output"
            case _, "refusal":
                return "refusal"
        return "error" if self.is_error else "answer"  # An API error has the subtype "success".


class ClaudeCodeRecord(AgentEvent, frozen=True):
    """One line of the session file."""

    type: str = ""
    attachment: Any = None

    def facts(self) -> Iterator[Fact]:
        # It also records a message as it is queued, and forgets that one if it is killed.
        match self.type, self.attachment:
            case ("user", _) | (_, {"type": "queued_command"}):
                yield facts.PromptKept()
