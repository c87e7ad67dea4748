"""Reads `codex exec --json`."""

import re
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from creche.hosts.agents.base.dispatch.failures import CUT_OFF, Fault
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import MAX_LABEL_CHARS, Reader
from creche.protocol.base.values import shorten
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_TOOLS = {"command_execution", "file_change", "mcp_tool_call", "collab_tool_call"}
_REFUSAL = re.compile(rb"patch rejected: [^\n;]*|`[^\n`]{1,500}` rejected: policy forbids")
# An organisation's requirements.toml replaces what we ask for, and Codex goes on regardless.
_OVERRULED = re.compile(
    r"Configured value for `(approval_policy|permission_profile|sandbox_mode|default_permissions)`"
    r" is disallowed by requirements(?:.*Details:|;) (.*)"
)


class _Item(Struct, frozen=True):  # A message, a warning or a tool call.
    id: str = ""
    type: str = ""
    text: str = ""
    command: str = ""
    status: str = ""
    exit_code: int | None = None
    message: str = ""
    aggregated_output: str = ""
    changes: tuple[dict[str, Any], ...] = ()
    tool: str = ""
    arguments: Any = None
    prompt: str | None = None
    query: str = ""
    result: Any = None
    error: Any = None


class _Usage(Struct, frozen=True):  # The tokens that it reports.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_input_tokens: int | None = None

    @property
    def cost(self) -> Cost:
        return Cost(None, self.input_tokens, self.output_tokens, self.cached_input_tokens)


class _Error(Struct, frozen=True):  # Why a turn failed.
    message: str = ""


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    thread_id: str = ""
    message: str = ""
    item: _Item = _Item()
    usage: _Usage = _Usage()
    error: _Error = _Error()


class _Window(Struct, frozen=True):  # One of a subscription's limits.
    used_percent: float = 0
    resets_at: float | None = None


class _Limits(Struct, frozen=True):  # Usually of five hours, and of a week.
    primary: _Window | None = None
    secondary: _Window | None = None


class _Payload(Struct, frozen=True):  # The body of any record.
    model: str | None = None
    response_id: str = ""
    usage: _Usage = _Usage()
    rate_limits: _Limits | None = None


class _Record(Struct, frozen=True):  # One line of the session file.
    type: str
    payload: _Payload = _Payload()


class CodexReader(Reader[_Event]):
    """Reads `codex exec --json`, and the session file, which knows more."""

    event_type = _Event
    _resets_at: float | None = None
    _requirement = ""  # One that makes it ask for approvals, which nobody is there to give.

    def read(self, event: _Event) -> None:
        item = event.item
        match event.type:
            case "thread.started":
                self.name_conversation(event.thread_id)
            case "item.started" if item.type in _TOOLS:
                self.start_tool(item.id, item.command or item.type)
            case "item.completed":
                self._read_item(item)
            # Not fatal: if Codex gives up, `turn.failed` follows. After WebSockets it tries HTTPS.
            case "error" if "url: ws" not in event.message:
                self.note_retry(event.message)
            case "turn.failed":
                self.finished = True
                if "max_output_tokens" in event.error.message:
                    self.fault = self.fault or CUT_OFF
                self.fail(event.error.message)
            case "turn.completed":
                self.finished = True
                if not self.tally.calls:
                    self.tally.count_conversation(event.usage.cost)

    def hear_stderr(self, stderr: bytes) -> None:
        super().hear_stderr(stderr)
        for refusal in _REFUSAL.findall(stderr):  # It leaves no event.
            self.deny(refusal.decode(errors="replace"))

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        match decoded(record, _Record):
            case _Record("token_usage_record", payload):
                return payload.response_id, payload.usage.cost
        return None

    def read_record(self, record: bytearray) -> None:
        super().read_record(record)
        match decoded(record, _Record):
            case _Record("turn_context" | "token_usage_record", _Payload(model=str(model))):
                self.report.model = model
            case _Record(payload=_Payload(rate_limits=_Limits(primary, secondary))):
                spent = (w for w in (primary, secondary) if w and w.used_percent >= 100)
                self._resets_at = max((w.resets_at for w in spent if w.resets_at), default=None)

    def verdict(self) -> Fault | None:
        fault = super().verdict()
        if fault and fault.cause == "rate_limited" and "usage limit" in fault.detail:
            return fault._replace(resets_at=self._resets_at)  # Its sentence gives only the minute.
        return fault

    def _read_item(self, item: _Item) -> None:
        if item.type == "agent_message":
            self.say(item.text)
        elif item.type in _TOOLS:
            self.note_progress()
            self.end_tool(item.id, denied=item.status == "declined")
            never_ran = item.type == "command_execution" and item.exit_code is None
            if self._requirement and (item.status == "declined" or never_ran):
                action = shorten(item.command or item.type, MAX_LABEL_CHARS)
                self.give_up("unsupported", f"`{action}` needs an approval: {self._requirement}")
        elif overruled := _OVERRULED.match(item.message):
            if overruled[1] == "approval_policy":
                self._requirement = overruled[2]
            else:
                problem = f"your organisation forbids `{self.job.access}` access: {overruled[2]}"
                self.give_up("unsupported", problem)


def is_kept_prompt(record: bytearray) -> bool:
    match decoded(record, dict):
        case {"type": "response_item", "payload": {"role": "user"}}:
            return True
    return False


def transcribe(line: bytes) -> list[Entry] | None:
    """Its stream has the calls that start and await a subagent, and nothing of what that does."""
    match event := decoded(line, _Event):
        case _Event("error"):
            return [Entry("problem", event.message)]
        case _Event("item.started", item=_Item(type="command_execution") as item):
            return [tool_call("shell", item.command)]
        case _Event("item.started", item=_Item(type="mcp_tool_call") as item):
            return [tool_call(item.tool, item.arguments)]
        case _Event("item.started", item=_Item(type="collab_tool_call") as item):
            return [replace(tool_call(item.tool, item.prompt), is_subagent=True)]
        case _Event("item.completed"):
            return _completed(event.item)
    return [] if event else None


def _completed(item: _Item) -> list[Entry]:
    has_failed = item.status in ("failed", "declined") or bool(item.exit_code)
    match item.type, item.result, item.error:
        case "agent_message", _, _:
            return [Entry("said", item.text)]
        case "error", _, _:
            return [Entry("problem", item.message)]
        case "web_search", _, _:
            return [tool_call("web_search", item.query)]
        case "file_change", _, _:
            edits = [tool_call(str(change.get("kind")), change) for change in item.changes]
            return [*edits, tool_result("", has_failed)]
        case (_, {"content": output}, _) | (_, _, {"message": output}):
            return [tool_result(output, has_failed)]
    return [tool_result(item.aggregated_output, has_failed)]
