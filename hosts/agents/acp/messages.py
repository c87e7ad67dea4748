"""The part of the Agent Client Protocol that Creche reads."""

from typing import Any

import msgspec

from creche.protocol.base.record import Record
from creche.protocol.journal.cost import Cost

PROTOCOL_VERSION = 1


class Location(Record, frozen=True):  # A file that a tool call touches.
    path: str = ""


class SessionUpdate(Record, frozen=True):
    """A session update. A permission request describes its tool call in the same way."""

    session_update: str = ""
    message_id: str | None = None
    content: Any = None
    cost: Any = None
    tool_call_id: str = ""
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: tuple[Location, ...] | None = None

    @property
    def blocks(self) -> list[dict[str, Any]]:
        """A tool call's content: its output, and its diffs."""
        content = self.content if isinstance(self.content, list) else []
        return [block for block in content if isinstance(block, dict)]

    @property
    def paths(self) -> list[str]:
        """The files that a tool call touches. Some agents name them only in its diffs."""
        named = [location.path for location in self.locations or ()]
        diffs = (block for block in self.blocks if block.get("type") == "diff")
        return named + [diff["path"] for diff in diffs if isinstance(diff.get("path"), str)]


class PermissionOption(Record, frozen=True):  # One way to answer a permission request.
    option_id: str
    kind: str


class Params(Record, frozen=True):  # Of the agent's requests and notifications.
    session_id: str = ""
    update: SessionUpdate = SessionUpdate()
    tool_call: SessionUpdate = SessionUpdate()
    options: tuple[PermissionOption, ...] = ()


class SessionCapabilities(Record, frozen=True):  # An empty object says that it has one.
    resume: Any = None


class Capabilities(Record, frozen=True):  # What the agent can do.
    load_session: bool = False
    session_capabilities: SessionCapabilities | None = None

    @property
    def reopening(self) -> str | None:
        """The method that continues a session. Only loading one replays its history."""
        if isinstance((self.session_capabilities or SessionCapabilities()).resume, dict):
            return "session/resume"
        return "session/load" if self.load_session else None


class Identity(Record, frozen=True):  # What the agent calls itself.
    name: str = ""


class Value(Record, frozen=True):  # One that an option may take, or a group of them.
    value: Any = None
    options: tuple["Value", ...] = ()


class Option(Record, frozen=True):  # A setting of a session, such as its model.
    id: str
    category: str | None = None
    current_value: Any = None
    options: tuple[Value, ...] | None = None

    @property
    def values(self) -> list[str]:
        found = (one.value for entry in self.options or () for one in (entry, *entry.options))
        return [value for value in found if isinstance(value, str)]


class Models(Record, frozen=True):  # The older way to name a session's model.
    current_model_id: str | None = None


class Mode(Record, frozen=True):  # A level of permission.
    id: str


class Modes(Record, frozen=True):  # A session's mode, and the others on offer.
    current_mode_id: str = ""
    available_modes: tuple[Mode, ...] = ()


class Usage(Record, frozen=True):  # The tokens of one prompt.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_read_tokens: int | None = None
    cached_write_tokens: int | None = None
    thought_tokens: int | None = None
    total_tokens: int | None = None

    def cost(self, usd: float | None) -> Cost:
        """The prompt's cost.

        Some agents count cached and thought tokens apart, and some do not. The total tells which.
        """
        if self.input_tokens is None or self.output_tokens is None:
            return Cost(
                usd=usd,
                input_tokens=self.input_tokens,
                output_tokens=self.output_tokens,
                cached_tokens=self.cached_read_tokens,
            )
        cached = (self.cached_read_tokens or 0) + (self.cached_write_tokens or 0)
        readings = [
            Cost(
                usd=usd,
                input_tokens=self.input_tokens + more_input,
                output_tokens=self.output_tokens + more_output,
                cached_tokens=self.cached_read_tokens,
            )
            for more_input in (cached, 0)
            for more_output in (self.thought_tokens or 0, 0)
        ]
        return next((cost for cost in readings if cost.tokens == self.total_tokens), readings[0])


class Result(Record, frozen=True):
    """The fields that we use, of the results of all our requests."""

    protocol_version: int = PROTOCOL_VERSION
    agent_capabilities: Capabilities = Capabilities()
    agent_info: Identity | None = None
    session_id: str = ""
    config_options: tuple[Option, ...] | None = None
    models: Models | None = None
    modes: Modes | None = None
    stop_reason: str = ""
    usage: Usage | None = None
    outcome: Any = None
    meta: Any = msgspec.field(name="_meta", default=None)

    def option(self, category: str) -> Option | None:
        return next((o for o in self.config_options or () if o.category == category), None)

    @property
    def model(self) -> str | None:
        option = self.option("model")
        current = option.current_value if option else (self.models or Models()).current_model_id
        return current if isinstance(current, str) else None

    @property
    def mode(self) -> object:
        option = self.option("mode")
        return option.current_value if option else (self.modes or Modes()).current_mode_id

    @property
    def offered_modes(self) -> list[str]:
        if option := self.option("mode"):
            return option.values
        return [mode.id for mode in self.modes.available_modes] if self.modes else []

    @property
    def can_be_steered(self) -> bool:
        """Whether the agent takes a message in the middle of a prompt."""
        match self.meta:
            case {"steering": {"supported": True}}:
                return True
        return False


class Error(Record, frozen=True):  # A JSON-RPC error.
    code: int = 0
    message: str = ""
    data: Any = None
