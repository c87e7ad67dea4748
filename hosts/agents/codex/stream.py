"""Reads `codex exec --json`."""

import re

from msgspec import Struct

from creche.hosts.agents.base.reader import Reader
from creche.protocol.cost import Cost

_TOOLS = {"command_execution", "file_change", "mcp_tool_call", "collab_tool_call"}
_REFUSED_PATCH = re.compile(rb"patch rejected: [^\n;]*")


class _Item(Struct, frozen=True):  # A message or a tool call.
    id: str = ""
    type: str = ""
    text: str = ""
    command: str = ""
    status: str = ""


class _Usage(Struct, frozen=True):  # The tokens that it reports.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None


class _Error(Struct, frozen=True):  # Why a turn failed.
    message: str = ""


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    thread_id: str = ""
    message: str = ""
    item: _Item = _Item()
    usage: _Usage = _Usage()
    error: _Error = _Error()


class CodexReader(Reader[_Event]):
    """Reads `codex exec --json`."""

    event_type = _Event

    def read(self, event: _Event) -> None:
        item, usage = event.item, event.usage
        match event.type:
            case "thread.started":
                self.conversation_id = event.thread_id
            case "item.started" if item.type in _TOOLS:
                self.start_tool(item.id, item.command or item.type)
            case "item.completed" if item.type in _TOOLS:
                self.end_tool(item.id, denied=item.status == "declined")
            case "item.completed" if item.type == "agent_message":
                self.say(item.text)
            case "error":  # Not fatal: if Codex gives up, `turn.failed` follows.
                self.note_retry(event.message)
            case "turn.failed":
                self.fail(event.error.message)
            case "turn.completed":
                self.finished = True
                self.count_conversation(
                    Cost(None, usage.input_tokens, usage.output_tokens, usage.cached_input_tokens)
                )

    def overhear(self, stderr: bytes) -> None:
        super().overhear(stderr)
        for refusal in _REFUSED_PATCH.findall(stderr):  # It leaves no event.
            self.deny(refusal.decode(errors="replace"))
