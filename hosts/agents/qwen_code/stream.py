"""Talks to `qwen --input-format stream-json`, and reads its session file."""

import os
import re
from collections.abc import Container, Iterator
from typing import Any

from msgspec import Struct, field, json
from msgspec.structs import replace

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.base.dispatch.failures import CUT_OFF
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.dispatch.reader import Reader, call_label, status_in
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.confinement import may_edit, refusal
from creche.protocol.journal.cost import Cost
from creche.protocol.present.transcript import Entry, tool_call, tool_result

_READING = ("read_file", "grep_search", "glob", "list_directory", "zoom_image")
_EDITING = {"write_file": "file_path", "edit": "file_path", "notebook_edit": "notebook_path"}
_DENIAL = re.compile(r"permission was declined|denied by permission rules|not found in registry")
_API_ERROR = re.compile(r"\[API Error: (.*)\]", re.DOTALL)
_MAX_CONTINUATIONS = 3  # After these it passes an answer off as whole, cut off or not.
_MAX_UNSENT = 1000
_NOTE = "\n\n(A backslash was put before each at sign above. It is not part of the text.)"


class _Block(Struct, frozen=True):  # Part of a message.
    type: str = ""
    text: str = ""
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    is_error: bool = False
    content: Any = None


class _Tokens(Struct, frozen=True):  # Of one call, or of all.
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_input_tokens: int = 0


class _Message(Struct, frozen=True):  # From the model, or to it.
    model: str | None = None
    content: tuple[_Block, ...] = ()
    usage: _Tokens = _Tokens()

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content)


class _Control(Struct, frozen=True):  # A request of its own, or its response to one of ours.
    subtype: str = ""
    request_id: str = ""
    tool_name: str = ""
    tool_use_id: str = ""
    input: Any = None
    response: Any = None
    error: Any = None


class _Error(Struct, frozen=True):  # Why the job failed.
    message: str = ""


class _Event(Struct, frozen=True):  # One line of the stream.
    type: str
    subtype: str = ""
    session_id: str = ""
    parent_tool_use_id: str | None = None
    message: _Message = _Message()
    data: Any = None
    request_id: str = ""
    request: _Control = _Control()
    response: _Control = _Control()
    is_error: bool = False
    error: _Error = _Error()
    result: str = ""
    usage: _Tokens = _Tokens()


class _Call(Struct, frozen=True):  # What the session file tells of a model call.
    name: str = field(name="event.name", default="")
    at: str = field(name="event.timestamp", default="")
    response_id: str = ""
    input_token_count: int = 0
    output_token_count: int = 0
    cached_content_token_count: int = 0
    total_token_count: int = 0
    error_message: str = ""
    status_code: int | None = None


class _Payload(Struct, frozen=True, rename="camel"):  # Of a record.
    ui_event: _Call = _Call()


class _Record(Struct, frozen=True, rename="camel"):  # One line of the session file.
    type: str
    uuid: str = ""
    system_payload: _Payload = _Payload()


class QwenCodeReader(Reader[_Event]):
    """Gives it the prompt, and answers its requests for permission."""

    event_type = _Event
    is_polled = True  # While it retries, only its session file says so.
    output_limits: Container[int] = ()  # If the person has set one, it marks no answer as cut off.
    _continuations = 0
    _is_at_limit = False

    def __init__(self, agent: str, job: AgentJob, report: AgentReport, cwd: str) -> None:
        super().__init__(agent, job, report)
        self._cwd = cwd
        self.has_more_to_say = True
        self._ask("initialize")

    def read(self, event: _Event) -> None:
        match event:
            case _Event("control_response"):
                self._go_on(event.response)
            case _Event("control_request", request=_Control("can_use_tool") as request):
                answer: Json = {"subtype": "success", "request_id": event.request_id}
                answer["response"] = self._decide(request)
                self._send({"type": "control_response", "response": answer})
            case _Event(parent_tool_use_id=str()):
                pass  # A subagent's.
            case _Event("system", "init"):
                self.name_conversation(event.session_id)
            case _Event("system", "retry", data={"preserveText": True}):
                self._continuations += 1
            case _Event("system", "task_started"):  # A subagent or a monitor, which it waits for.
                self.background_tasks += 1
            case _Event("system", "task_notification"):
                self.background_tasks = max(self.background_tasks - 1, 0)
            case _Event("assistant") if not _API_ERROR.fullmatch(event.message.text):
                self._read_reply(event.message)
            case _Event("user"):
                for block in event.message.content:
                    is_denied = block.is_error and _DENIAL.search(str(block.content))
                    self.end_tool(block.tool_use_id, denied=bool(is_denied))
                self._continuations = 0
            case _Event("result"):
                self._read_result(event)

    def call_in(self, record: bytearray) -> tuple[str, Cost] | None:
        entry = decoded(record, _Record)
        if not entry or (call := entry.system_payload.ui_event).name != "qwen-code.api_response":
            return None
        read = call.input_token_count  # Some vendors count thinking only in the total.
        written = max(call.output_token_count, call.total_token_count - read)
        return entry.uuid, Cost(None, read, written, call.cached_content_token_count)

    def read_record(self, record: bytearray) -> None:
        super().read_record(record)
        match decoded(record, _Record):
            case _Record(system_payload=_Payload(_Call("qwen-code.api_error") as call)):
                if not self.finished:
                    self.note_retry(call.error_message, call.status_code)

    def _go_on(self, response: _Control) -> None:
        match response:
            case _Control("error"):
                self.give_up("unsupported", str(response.error))
            case _Control(request_id="initialize") if self.job.effort:
                self._ask("set_effort", effort=self.job.effort)
            case _Control(request_id="set_effort", response={"applied": False}):
                self.give_up("unsupported", "its settings for the model rule out an `effort`")
            case _Control(request_id="initialize" | "set_effort"):
                prompt = {"role": "user", "content": _as_plain_text(self.job.prompt)}
                self._send({"type": "user", "message": prompt})

    def _decide(self, request: _Control) -> Json:
        if self._allows(request.tool_name, request.input):
            return {"behavior": "allow"}
        self.deny(call_label(request.tool_name, request.input))
        return {"behavior": "deny", "message": refusal(self.job.access)}

    def _allows(self, tool: str, arguments: object) -> bool:
        if self.job.access == "full" or tool in _READING:
            return True
        path = arguments.get(_EDITING.get(tool)) if isinstance(arguments, dict) else None
        # It strips spaces and backslashes from a path, which makes it another.
        is_exact = isinstance(path, str) and path == path.strip() and "\\" not in path
        if self.job.access != "edit" or not is_exact:
            return False
        return os.path.isabs(str(path)) and may_edit(self._cwd, str(path))

    def _read_reply(self, message: _Message) -> None:
        self.note_progress()
        self._is_at_limit = message.usage.output_tokens in self.output_limits
        self.report.model = message.model or self.report.model
        if message.text:
            self.say(message.text)
        for block in message.content:
            if block.type == "tool_use":
                self.start_tool(block.id, call_label(block.name, block.input))

    def _read_result(self, event: _Event) -> None:
        self.finished, self.has_more_to_say, self.background_tasks = True, False, 0
        usage = event.usage
        total = Cost(None, usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens)
        if not self.tally.calls:  # The session file is not where it should be.
            self.tally.count_conversation(total)
        if event.is_error:
            problem = _API_ERROR.sub(r"\1", event.error.message) or event.subtype
            self.fail(problem, status_in(problem))
        elif self._is_at_limit or self._continuations >= _MAX_CONTINUATIONS:
            self.fault = self.fault or CUT_OFF
        else:
            self.say(event.result)

    def _ask(self, subtype: str, **fields: str) -> None:
        request = {"subtype": subtype, **fields}
        self._send({"type": "control_request", "request_id": subtype, "request": request})

    def _send(self, message: Json) -> None:
        if len(self.unsent) < _MAX_UNSENT:
            self.unsent.append(json.encode(message) + b"\n")
        else:
            self.give_up("crashed", "it keeps asking, and reads none of the answers")


def _as_plain_text(prompt: str) -> str:
    """It runs `/word`, inlines the file behind `@name`, and puts a space before any other `@`."""
    if prompt.lstrip().startswith("/"):
        prompt = f"Task:\n{prompt}"
    return prompt.replace("@", "\\@") + _NOTE if "@" in prompt else prompt


def is_kept_prompt(record: bytearray) -> bool:
    entry = decoded(record, _Record)
    return bool(entry and entry.type == "user")


def transcribe(line: bytes) -> list[Entry] | None:
    if not (event := decoded(line, _Event)):
        return None
    return [replace(e, is_subagent=bool(event.parent_tool_use_id)) for e in _entries(event)]


def _entries(event: _Event) -> Iterator[Entry]:
    for block in event.message.content:
        if block.type == "text" and event.type == "assistant":
            yield Entry("problem" if _API_ERROR.fullmatch(block.text) else "said", block.text)
        elif block.type == "tool_use":
            yield tool_call(block.name, block.input)
        elif block.type == "tool_result":
            yield tool_result(block.content, block.is_error)
