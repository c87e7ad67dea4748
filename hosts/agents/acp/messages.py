"""The part of the Agent Client Protocol that Creche reads."""

from typing import Any

import msgspec

from creche.protocol.record import Record

PROTOCOL_VERSION = 1


class Location(Record, frozen=True):  # A file that a tool call touches.
    path: str = ""


class Update(Record, frozen=True):
    """A session update. A permission request describes its tool call in the same way."""

    session_update: str = ""
    content: Any = None
    cost: Any = None
    tool_call_id: str = ""
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: tuple[Location, ...] | None = None


class Choice(Record, frozen=True):  # One way to answer a permission request.
    option_id: str
    kind: str


class Params(Record, frozen=True):  # Of the agent's requests and notifications.
    update: Update = Update()
    tool_call: Update = Update()
    options: tuple[Choice, ...] = ()


class Capabilities(Record, frozen=True):  # What the agent can do.
    load_session: bool = False


class Identity(Record, frozen=True):  # What the agent calls itself.
    name: str = ""


class Option(Record, frozen=True):  # A setting of a session, such as its model.
    id: str
    category: str | None = None
    current_value: Any = None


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


class Error(Record, frozen=True):  # A JSON-RPC error.
    code: int = 0
    message: str = ""
    data: Any = None


class Message(Record, frozen=True):  # A JSON-RPC request, notification or response.
    id: int | str | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: msgspec.Raw = msgspec.Raw(b"{}")
    error: Error | None = None
