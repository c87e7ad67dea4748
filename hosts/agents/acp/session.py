"""The client's side of one Agent Client Protocol session. It touches no stream."""

import os
from collections.abc import Generator
from typing import Any, NamedTuple

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.acp import messages as acp
from creche.hosts.agents.base.failures import Fault
from creche.hosts.agents.base.reader import (
    MAX_LABEL_CHARS,
    MAX_LINE_BYTES,
    MAX_OPEN_TOOLS,
    Reader,
    decoded,
)
from creche.hosts.agents.registry import BUILT_IN, CONFIGURATION_NAMES
from creche.protocol.cost import Cost
from creche.protocol.values import shorten

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_READING = {"read", "search"}
_EDITING = {"edit", "delete", "move"}
_MAX_UNSENT = 1000
_MAX_PATH_CHARS = 4096


_Script = Generator[tuple[str, dict[str, Any]], acp.Result, None]


class _Call(NamedTuple):  # What is known so far of one tool call.
    title: str = "a tool"
    kind: str = ""
    is_inside: bool = False  # It names files, and `edit` may change them all.


class AcpSession(Reader[acp.Message]):
    """Opens a session and puts the job's prompt to it. With no prompt, it only opens one."""

    event_type = acp.Message

    def __init__(self, agent: str, job: AgentJob, report: AgentReport, cwd: str) -> None:
        super().__init__(agent, job, report)
        self.has_more_to_say = True
        self._cwd = cwd
        self._request_id = 0
        self._awaited = ""
        self._usd: float | None = None
        self._calls: dict[int, _Call] = {}
        self._notices: tuple[str, ...] = ()  # How the agent's own messages begin.
        self._notice = ""  # If that is the last thing said.
        self._script = self._converse()
        self._request(*next(self._script))

    def read(self, event: acp.Message) -> None:
        if self.has_heard_enough:
            return
        if event.method is not None:
            self._serve(event)
        elif event.id != self._request_id:
            return
        elif event.error:
            self._read_error(event.error)
        else:
            try:
                self._request(*self._script.send(decoded(event.result, acp.Result) or acp.Result()))
            except StopIteration:
                self.finished = True
                self._hang_up()

    def verdict(self) -> Fault | None:
        # Once the prompt is answered we end the agent ourselves, so its exit code says nothing.
        return self.fault if self.finished else super().verdict()

    def _converse(self) -> _Script:
        hello = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = yield "initialize", hello
        if agent.protocol_version != acp.PROTOCOL_VERSION:
            return self.give_up("unsupported", f"it speaks ACP {agent.protocol_version}, not 1")
        name = (agent.agent_info or acp.Identity()).name
        self._notices = next((d.acp_notices for d in BUILT_IN if d.acp_name == name), ())
        can_load = agent.agent_capabilities.load_session
        place = {"cwd": self._cwd, "mcpServers": []}
        if self.job.keeps_thread and not can_load:
            return self.give_up("unsupported", "it cannot load a session to continue a `thread`")
        if self.job.thread:
            session = yield "session/load", place | {"sessionId": self.conversation_id}
        else:
            session = yield "session/new", place
        here = {"sessionId": self.conversation_id or session.session_id}
        self.conversation_id = here["sessionId"] if can_load else ""
        yield from self._configure(session, here)
        if self.job.prompt and not self.fault:
            # Agents run a prompt that starts with a slash as one of their commands.
            text = "Task:\n" * self.job.prompt.lstrip().startswith("/") + self.job.prompt
            ending = yield "session/prompt", here | {"prompt": [{"type": "text", "text": text}]}
            self._read_ending(ending)
        return None

    def _configure(self, session: acp.Result, here: dict[str, str]) -> _Script:
        modes = session.modes or acp.Modes()
        can_ask = acp.Mode("default") in modes.available_modes
        if self.job.access != "full" and can_ask and modes.current_mode_id != "default":
            yield "session/set_mode", here | {"modeId": "default"}
        option = next((o for o in session.config_options or () if o.category == "model"), None)
        current = (
            option.current_value if option else (session.models or acp.Models()).current_model_id
        )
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

    def _read_ending(self, ending: acp.Result) -> None:
        usage = ending.usage or acp.Usage()
        cost = Cost(self._usd, usage.input_tokens, usage.output_tokens, usage.cached_read_tokens)
        self.count_job(cost)
        if self._notice.startswith("Error: "):
            self.fail(self._notice.removeprefix("Error: "))
        elif self.report.denied and not self.answer:
            refused = self.report.denied[-1]
            self.give_up("bad_answer", f"it stopped when refused `{refused}`. Raise `access`")
        elif ending.stop_reason != "end_turn":
            self.give_up("bad_answer", f"it stopped with `{ending.stop_reason}`. Narrow the task")

    def _read_error(self, error: acp.Error) -> None:
        message = f"{error.message} {error.data or ''}"
        if self._awaited.startswith("session/set_"):
            self.give_up("unsupported", message)
        elif error.code == _AUTHENTICATION_REQUIRED and self._awaited != "session/prompt":
            self.give_up("not_authenticated", message)
        else:
            self.fail(message, error.code)  # Some agents pass on the HTTP status as the code.
        self._hang_up()

    def _serve(self, message: acp.Message) -> None:
        params = decoded(message.params, acp.Params) or acp.Params()
        if message.id is None:
            # Loading a session replays its history, which is no part of this job.
            if message.method == "session/update" and self._awaited == "session/prompt":
                self._read_update(params.update)
        elif message.method == "session/request_permission":
            self._send(id=message.id, result={"outcome": self._decide(params)})
        else:
            self._send(id=message.id, error={"code": _METHOD_NOT_FOUND, "message": "Not found"})

    def _read_update(self, update: acp.Update) -> None:
        match update.session_update, update.content, update.cost:
            case "agent_message_chunk", {"text": str(text)}, _:
                self._notice = text if text.startswith(self._notices) else ""
                self.say_more("" if self._notice else text)
            case "usage_update", _, {"currency": "USD", "amount": float(usd) | int(usd)}:
                # The sum is for the whole session.
                earlier = (self.job.thread and self.job.thread.total.usd) or 0
                self._usd = usd - earlier if earlier <= usd < 2**53 else usd
                self.count_job(Cost(self._usd))
            case "tool_call" | "tool_call_update", _, _:
                call = self._track(update)
                if update.status in ("completed", "failed"):
                    self._calls.pop(hash(update.tool_call_id), None)
                    self.end_tool(update.tool_call_id)
                is_done = update.status == "completed"
                if is_done and call.kind in _EDITING and self.job.access == "read":
                    self.give_up("unsupported", f"it edited without asking ({call.title})")

    def _track(self, update: acp.Update) -> _Call:
        """A later message about a call carries only what has changed."""
        key = hash(update.tool_call_id)
        known = self._calls.get(key, _Call())
        paths = [location.path for location in update.locations or ()]
        call = _Call(
            shorten(update.title or known.title, MAX_LABEL_CHARS),
            shorten(update.kind or known.kind, MAX_LABEL_CHARS),
            all(map(self._may_edit, paths)) if paths else known.is_inside,
        )
        if key not in self._calls:
            self.say("")  # The answer is what follows the start of the last tool.
        if key in self._calls or len(self._calls) < MAX_OPEN_TOOLS:
            self._calls[key] = call
        self.start_tool(update.tool_call_id, call.title)
        return call

    def _decide(self, request: acp.Params) -> dict[str, str]:
        call = self._track(request.tool_call)
        is_allowed = self._allows(call)
        if not is_allowed:
            self.deny(call.title)
        # Never "always", which an agent may save for later sessions.
        wanted = "allow_once" if is_allowed else "reject_once"
        for choice in request.options:
            if choice.kind == wanted:
                return {"outcome": "selected", "optionId": choice.option_id}
        return {"outcome": "cancelled"}

    def _allows(self, call: _Call) -> bool:
        if self.job.access == "full" or call.kind in _READING:
            return True
        return self.job.access == "edit" and call.kind in _EDITING and call.is_inside

    def _may_edit(self, path: str) -> bool:
        if "\0" in path or len(path) > _MAX_PATH_CHARS:
            return False
        real = os.path.realpath(os.path.join(self._cwd, path))
        within = f"/{os.path.relpath(real, os.path.realpath(self._cwd)).lower()}/"
        return not any(f"/{name}/" in within for name in ("..", *CONFIGURATION_NAMES))

    def _request(self, method: str, params: dict[str, Any]) -> None:
        self._request_id += 1
        self._awaited = method
        self._send(id=self._request_id, method=method, params=params)

    def _send(self, **message: object) -> None:
        if len(self.unsent) < _MAX_UNSENT and sum(map(len, self.unsent)) < MAX_LINE_BYTES:
            self.unsent.append(msgspec.json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        else:
            self.give_up("crashed", "it keeps asking, and reads none of the answers")

    def _hang_up(self) -> None:
        self.has_more_to_say = False
        self.has_heard_enough = True
