"""The facts into which every agent's output is decoded.

    a line of JSON ──> AgentEvent ──> facts ──┬──> a Reader, which keeps the launch's report
                                              └──> `transcribe`, for `creche logs`

An agent's `stream.py` alone knows the shape of its JSON. It gives the facts below where they fit,
and defines others for what only that agent does. Decoding keeps no state, so that a transcript
can begin at any line of a log. What depends on earlier lines is the job of the agent's `reader.py`.
"""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.lines import decoded
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_TARGET_ARGUMENTS = ("command", "file_path", "filePath", "path")


class Fact(Struct, frozen=True):
    """One thing that a line of an agent's output tells."""


class AgentEvent(Struct, frozen=True):
    """One line of an agent's stream or of its session file, in that agent's own form."""

    def facts(self) -> Iterator[Fact]:
        """What the line tells, in order."""
        raise NotImplementedError

    @property
    def is_command_output(self) -> bool:
        """Whether it only passes on what a command prints, which goes on if the agent hangs."""
        return False


# What a transcript shows.


class Said(Fact, frozen=True):
    """Text from the model. The last message is the answer."""

    text: str
    message_id: str | None = None  # The parts of one message share it, where the agent gives one.
    is_chunk: bool = False  # It goes on from the chunk before it, even within a word.

    def is_part_of(self, message_id: str | None) -> bool:
        return message_id is not None and message_id == self.message_id


class ToolCall(Fact, frozen=True):
    """The model calls a tool."""

    call_id: str | None  # None if this is not what opens the call: see `ToolRunning`.
    name: str
    arguments: object = None
    is_delegation: bool = False  # It starts or awaits a subagent, whose work the stream leaves out.

    @property
    def label(self) -> str:
        return call_label(self.name, self.arguments)


class ToolResult(Fact, frozen=True):
    """A tool call has ended."""

    call_id: str
    output: object = None  # Text, or blocks of it.
    is_failure: bool = False
    is_denied: bool = False


class ErrorMessage(Fact, frozen=True):
    """The words of an error or a warning. What it means for the job is another fact."""

    text: str


class BySubagent(Fact, frozen=True):
    """What a subagent said or did. It is shown, but is no part of the answer."""

    fact: Fact


# What only a report needs.


class Opened(Fact, frozen=True):
    """The agent names its conversation."""

    conversation_id: str


class PromptKept(Fact, frozen=True):
    """A line of the session file is a prompt, which stays there even if it gets no reply."""


class PromptErased(Fact, frozen=True):
    """A line of the session file takes back the latest prompt, with all that followed it."""


class Replied(Fact, frozen=True):
    """The model has answered a call, so the service is working."""


class ModelUsed(Fact, frozen=True):
    """The model that does the work, which after a fallback is not the one asked for."""

    model: str


class ToolRunning(Fact, frozen=True):
    """A tool call is open. It is for a call that a transcript shows later, or by another name."""

    call_id: str
    label: str


class Denied(Fact, frozen=True):
    """The agent was refused an action."""

    action: str


class CallCost(Fact, frozen=True):
    """What one call of the model cost. A later figure for the call replaces it."""

    call_id: str
    cost: Cost


class ConversationCost(Fact, frozen=True):
    """What all launches of the conversation cost. Figures for each call are better, if any come."""

    total: Cost


class Retry(Fact, frozen=True):
    """A call of the model has failed, and the agent may try it again."""

    reason: str
    status: int | None = None  # Of HTTP.


class Continued(Fact, frozen=True):
    """A reply met the model's output limit, and the agent asks for the rest."""


class Stopped(Fact, frozen=True):
    """Why a reply has ended. The last reply's reason tells whether the answer is whole."""

    reason: str  # In the provider's word, or the agent's.


class Failed(Fact, frozen=True):
    """The agent reports that the job has failed, and will exit by itself."""

    reason: str
    status: int | None = None  # Of HTTP.


class Finished(Fact, frozen=True):
    """The agent says that its work is over, whether well or badly."""


def transcribe(line: bytes, event_type: type[AgentEvent]) -> list[Entry] | None:
    """What a line adds to a transcript, or None if it is not an `event_type`."""
    event = decoded(line, event_type)
    if event is None:
        return None
    entries = (_entry(fact) for fact in event.facts())
    return [entry for entry in entries if entry]


def _entry(fact: Fact) -> Entry | None:
    match fact:
        case Said():
            return Entry("said", fact.text, is_partial=fact.is_chunk)
        case ToolCall():
            return replace(tool_call(fact.name, fact.arguments), is_subagent=fact.is_delegation)
        case ToolResult():
            return tool_result(fact.output, fact.is_failure)
        case ErrorMessage():
            return Entry("problem", fact.text)
        case BySubagent(inner) if entry := _entry(inner):
            return replace(entry, is_subagent=True)
    return None


def call_label(tool: str, arguments: object) -> str:
    """A tool's name, with the command or path that it was given."""
    given = arguments if isinstance(arguments, dict) else {}
    target = next((given[name] for name in _TARGET_ARGUMENTS if given.get(name)), None)
    return f"{tool}: {target}" if isinstance(target, str) else tool
