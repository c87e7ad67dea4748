"""The client's side of one Agent Client Protocol session. It touches no stream."""

import os
from collections.abc import Generator
from typing import Any

import msgspec

from creche.actors.adapters import AgentJob, AgentReport
from creche.hosts.agents.failures import Fault
from creche.hosts.agents.program import CONFIGURATION_NAMES
from creche.hosts.agents.reader import Reader, decoded
from creche.protocol.cost import Cost
from creche.protocol.record import Record

_PROTOCOL_VERSION = 1
_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_READING = {"read", "search", "think"}
_EDITING = {"edit", "delete", "move"}
_MAX_UNSENT = 1000


class _Location(Record, frozen=True):
    path: str = ""


class _Update(Record, frozen=True):
    """A session update. A permission request describes its tool call in the same way."""

    session_update: str = ""
    content: Any = None
    cost: Any = None
    tool_call_id: str = ""
    title: str | None = None
    kind: str | None = None
    status: str | None = None
    locations: tuple[_Location, ...] | None = None


class _Choice(Record, frozen=True):
    option_id: str
    kind: str


class _Params(Record, frozen=True):
    update: _Update = _Update()
    tool_call: _Update = _Update()
    options: tuple[_Choice, ...] = ()


class _Capabilities(Record, frozen=True):
    load_session: bool = False


class _Option(Record, frozen=True):
    id: str
    category: str | None = None
    current_value: Any = None


class _Models(Record, frozen=True):
    current_model_id: str | None = None


class _Mode(Record, frozen=True):
    id: str


class _Modes(Record, frozen=True):
    current_mode_id: str = ""
    available_modes: tuple[_Mode, ...] = ()


class _Usage(Record, frozen=True):
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_read_tokens: int | None = None


class _Result(Record, frozen=True):
    """The fields that we use, of the results of all our requests."""

    protocol_version: int = _PROTOCOL_VERSION
    agent_capabilities: _Capabilities = _Capabilities()
    session_id: str = ""
    config_options: tuple[_Option, ...] | None = None
    models: _Models | None = None
    modes: _Modes | None = None
    stop_reason: str = ""
    usage: _Usage | None = None


class _Error(Record, frozen=True):
    code: int = 0
    message: str = ""
    data: Any = None


class _Message(Record, frozen=True):
    id: int | str | None = None
    method: str | None = None
    params: msgspec.Raw = msgspec.Raw(b"{}")
    result: msgspec.Raw = msgspec.Raw(b"{}")
    error: _Error | None = None


_Script = Generator[tuple[str, dict[str, Any]], _Result, None]


class AcpSession(Reader[_Message]):
    """Opens a session and puts the job's prompt to it. With no prompt, it only opens one."""

    event_type = _Message

    def __init__(self, agent: str, job: AgentJob, report: AgentReport, cwd: str) -> None:
        super().__init__(agent, job, report)
        self.has_more_to_say = True
        self._cwd = cwd
        self._request_id = 0
        self._awaited = ""
        self._usd: float | None = None
        self._calls: dict[str, _Update] = {}
        self._script = self._converse()
        self._request(*next(self._script))

    def read(self, event: _Message) -> None:
        if event.method is not None:
            self._serve(event)
        elif event.id != self._request_id or not self.has_more_to_say:
            return
        elif event.error:
            self._read_error(event.error)
        else:
            try:
                self._request(*self._script.send(decoded(event.result, _Result) or _Result()))
            except StopIteration:
                self.finished = True
                self._hang_up()

    def verdict(self) -> Fault | None:
        # Once the prompt is answered we end the agent ourselves, so its exit code says nothing.
        return self.fault if self.finished else super().verdict()

    def _converse(self) -> _Script:
        hello = {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = yield "initialize", hello
        if agent.protocol_version != _PROTOCOL_VERSION:
            return self.give_up("unsupported", f"it speaks ACP {agent.protocol_version}, not 1")
        can_load = agent.agent_capabilities.load_session
        place = {"cwd": self._cwd, "mcpServers": []}
        if not self.job.thread:
            session = yield "session/new", place
        elif can_load:
            session = yield "session/load", place | {"sessionId": self.conversation_id}
        else:
            return self.give_up("unsupported", "it cannot load a session to continue a `thread`")
        here = {"sessionId": self.conversation_id or session.session_id}
        self.conversation_id = here["sessionId"] if can_load else ""
        yield from self._configure(session, here)
        if self.job.prompt and not self.fault:
            # Agents run a prompt that starts with a slash as one of their commands.
            text = "Task:\n" * self.job.prompt.lstrip().startswith("/") + self.job.prompt
            ending = yield "session/prompt", here | {"prompt": [{"type": "text", "text": text}]}
            self._read_ending(ending)
        return None

    def _configure(self, session: _Result, here: dict[str, str]) -> _Script:
        modes = session.modes or _Modes()
        can_ask = _Mode("default") in modes.available_modes
        if self.job.access != "full" and can_ask and modes.current_mode_id != "default":
            yield "session/set_mode", here | {"modeId": "default"}
        option = next((o for o in session.config_options or () if o.category == "model"), None)
        current = option.current_value if option else (session.models or _Models()).current_model_id
        self.report.model = self.job.model or (current if isinstance(current, str) else None)
        if not self.job.model:
            return
        if option:
            choice = {"configId": option.id, "value": self.job.model}
            yield "session/set_config_option", here | choice
        elif session.models:
            yield "session/set_model", here | {"modelId": self.job.model}
        else:
            self.give_up("unsupported", "it offers no choice of `model` over ACP")

    def _read_ending(self, ending: _Result) -> None:
        usage = ending.usage or _Usage()
        cost = Cost(self._usd, usage.input_tokens, usage.output_tokens, usage.cached_read_tokens)
        self.count_job(cost)
        if ending.stop_reason != "end_turn":
            self.give_up("bad_answer", f"it stopped with `{ending.stop_reason}`. Narrow the task")

    def _read_error(self, error: _Error) -> None:
        message = f"{error.message} {error.data or ''}"
        if self._awaited.startswith("session/set_"):
            self.give_up("unsupported", message)
        elif error.code == _AUTHENTICATION_REQUIRED and self._awaited != "session/prompt":
            self.give_up("not_authenticated", message)
        else:
            self.fail(message, error.code)  # Some agents pass on the HTTP status as the code.
        self._hang_up()

    def _serve(self, message: _Message) -> None:
        params = decoded(message.params, _Params) or _Params()
        if message.id is None:
            # Loading a session replays its history, which is no part of this job.
            if message.method == "session/update" and self._awaited == "session/prompt":
                self._read_update(params.update)
        elif message.method == "session/request_permission":
            self._send(id=message.id, result={"outcome": self._decide(params)})
        else:
            self._send(id=message.id, error={"code": _METHOD_NOT_FOUND, "message": "Not found"})

    def _read_update(self, update: _Update) -> None:
        match update.session_update, update.content, update.cost:
            case "agent_message_chunk", {"text": str(text)}, _:
                self.say_more(text)
            case "usage_update", _, {"currency": "USD", "amount": float(usd) | int(usd)}:
                self._usd = usd
            case "tool_call" | "tool_call_update", _, _:
                call = self._track(update)
                if update.status in ("completed", "failed"):
                    self._end_call(call)
                is_done = update.status == "completed"
                if is_done and call.kind in _EDITING and self.job.access == "read":
                    self.give_up("unsupported", f"it edited without asking ({call.title})")

    def _track(self, update: _Update) -> _Update:
        """A later message about a call carries only what has changed."""
        known = self._calls.get(update.tool_call_id, _Update())
        call = _Update(
            tool_call_id=update.tool_call_id,
            title=update.title or known.title,
            kind=update.kind or known.kind,
            locations=update.locations or known.locations,
        )
        if len(self._calls) < _MAX_UNSENT:
            self._calls[call.tool_call_id] = call
        self.start_tool(call.tool_call_id, call.title or call.kind or "a tool")
        self.say("")  # The answer is what follows the last tool.
        return call

    def _decide(self, request: _Params) -> dict[str, str]:
        call = self._track(request.tool_call)
        is_allowed = self._allows(call)
        if not is_allowed:
            self.deny(call.title or call.kind or "a tool")
        # Never "always", which an agent may save for later sessions.
        wanted = "allow_once" if is_allowed else "reject_once"
        for choice in request.options:
            if choice.kind == wanted:
                return {"outcome": "selected", "optionId": choice.option_id}
        return {"outcome": "cancelled"}

    def _allows(self, call: _Update) -> bool:
        if self.job.access == "full" or call.kind in _READING:
            return True
        if self.job.access == "read" or call.kind not in _EDITING or not call.locations:
            return False
        return all(self._may_edit(location.path) for location in call.locations)

    def _may_edit(self, path: str) -> bool:
        if "\0" in path:
            return False
        real = os.path.realpath(os.path.join(self._cwd, path))
        within = f"/{os.path.relpath(real, os.path.realpath(self._cwd)).lower()}/"
        return not any(f"/{name}/" in within for name in ("..", *CONFIGURATION_NAMES))

    def _end_call(self, call: _Update) -> None:
        self._calls.pop(call.tool_call_id, None)
        self.end_tool(call.tool_call_id)

    def _request(self, method: str, params: dict[str, Any]) -> None:
        self._request_id += 1
        self._awaited = method
        self._send(id=self._request_id, method=method, params=params)

    def _send(self, **message: object) -> None:
        if len(self.unsent) < _MAX_UNSENT:
            self.unsent.append(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        else:
            self.give_up("crashed", "it keeps asking, and reads none of the answers")

    def _hang_up(self) -> None:
        self._awaited = ""
        self.has_more_to_say = False
        self.has_heard_enough = True
