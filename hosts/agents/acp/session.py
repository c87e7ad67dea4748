"""The client's side of one Agent Client Protocol session. It touches no stream."""

from functools import partial
from typing import Any, NamedTuple

import msgspec

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.acp import messages as acp
from creche.hosts.agents.acp.choices import NotOffered, Script, choose, has_guarding_mode
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.lines import MAX_LINE_BYTES, decoded
from creche.hosts.agents.base.dispatch.reader import MAX_LABEL_CHARS, MAX_OPEN_TOOLS, Reader
from creche.hosts.agents.confinement import may_edit
from creche.hosts.agents.registry import BUILT_IN
from creche.protocol.base.values import shorten
from creche.protocol.journal.cost import Cost

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_READING = {"read", "search", "think"}
_EDITING = {"edit", "delete", "move"}
_HARMLESS = {"fetch", "switch_mode"}  # They are refused, but change no file.
_ENDINGS = {"completed", "failed"}
_MAX_UNSENT = 1000


class _Call(NamedTuple):  # What is known so far of one tool call.
    title: str = "a tool"
    kind: str = ""
    is_inside: bool = False  # It names files, and `edit` may change them all.
    is_over: bool = False  # It has ended, or was refused.


class AcpSession(Reader[acp.Message]):
    """Opens a session and puts the job's prompt to it. With no prompt, it only opens one."""

    event_type = acp.Message

    def __init__(self, agent: str, job: AgentJob, report: AgentReport, cwd: str) -> None:
        super().__init__(agent, job, report)
        self.has_more_to_say = True
        self._cwd = cwd
        self._request_id = 0
        self._messages_sent = 0
        self._awaited = ""
        self._usd: float | None = None
        self._has_warned = False  # Of a call that it did not ask about.
        self._calls: dict[int, _Call] = {}
        self._notices: tuple[str, ...] = ()  # How the agent's own messages begin.
        self._notice = ""  # If that is the last thing said.
        self._message_id: str | None = None
        self._script = self._converse()
        self._request(*next(self._script))

    def read(self, event: acp.Message) -> None:
        if self.has_heard_enough:
            return
        if event.method is not None:
            self._serve(event)
        elif event.id == f"message {self.messages_taken + 1}":
            self.messages_taken += (
                decoded(event.result, acp.Result) or acp.Result()
            ).outcome == "injected"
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
            except NotOffered as error:
                self.give_up("unsupported", str(error))

    def verdict(self) -> Fault | None:
        # Once the prompt is answered we end the agent ourselves, so its exit code says nothing.
        return self.fault if self.finished else super().verdict()

    def _converse(self) -> Script:
        hello = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = yield "initialize", hello
        if agent.protocol_version != acp.PROTOCOL_VERSION:
            return self.give_up("unsupported", f"it speaks ACP {agent.protocol_version}, not 1")
        name = (agent.agent_info or acp.Identity()).name
        self._notices = next((d.acp_notices for d in BUILT_IN if d.acp_name == name), ())
        reopening = agent.agent_capabilities.reopening
        place = {"cwd": self._cwd, "mcpServers": []}
        if (self.job.keeps_thread or self.job.thread) and not reopening:
            return self.give_up("unsupported", "it cannot load a session to continue a `thread`")
        if self.job.thread and reopening:
            session = yield reopening, place | {"sessionId": self.conversation_id}
        else:
            session = yield "session/new", place
        here = {"sessionId": self.conversation_id or session.session_id}
        self.conversation_id = here["sessionId"] if reopening else ""
        self.report.model = self.job.model or session.model
        yield from choose(self.job, session, here)
        if self.job.prompt and not self.fault:
            if self.job.access != "full" and not has_guarding_mode(self.job.access, session):
                self.warn(
                    f"nothing enforces `{self.job.access}` access on {self._agent}: none of its "
                    "modes is known to, and Creche can refuse only what it asks about."
                )
            # Agents run a prompt that starts with a slash as one of their commands.
            text = "Task:\n" * self.job.prompt.lstrip().startswith("/") + self.job.prompt
            match agent.meta:
                case {"steering": {"supported": True}}:
                    self.report.send = partial(self._steer, here)
            ending = yield "session/prompt", here | {"prompt": [{"type": "text", "text": text}]}
            self._read_ending(ending)
        return None

    def _steer(self, here: dict[str, str], message: str) -> None:
        self._messages_sent += 1
        params = here | {"prompt": [{"type": "text", "text": message}]}
        self._send(id=f"message {self._messages_sent}", method="_session/steering", params=params)
        self.wake()

    def _read_ending(self, ending: acp.Result) -> None:
        # Some agents sum this over their prompts, but a launch has only one.
        self.tally.count_launch((ending.usage or acp.Usage()).cost(self._usd))
        if self._notice.startswith("Error: "):
            self.fail(self._notice.removeprefix("Error: "))
        elif self.report.denied and not self.answer:
            refused = self.report.denied[-1]
            self.give_up("bad_answer", f"it stopped when refused `{refused}`. Raise `access`")
        elif ending.stop_reason == "cancelled":
            self.give_up("crashed", "it cancelled its own turn")
        elif ending.stop_reason == "refusal":
            self.give_up("bad_answer", "its model refused the task. Reword it")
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
                self._read_chunk(text, update.message_id or self._message_id)
            case "usage_update", _, {"currency": "USD", "amount": float(usd) | int(usd)}:
                # The sum is for the whole session.
                earlier = (self.job.thread and self.job.thread.total.usd) or 0
                self._usd = usd - earlier if earlier <= usd < 2**53 else usd
                self.tally.count_launch(Cost(self._usd))
            case "tool_call" | "tool_call_update", _, _:
                call = self._track(update)
                if update.status in _ENDINGS:
                    self._end(update.tool_call_id, call)
                    self._review(call, is_done=update.status == "completed")

    def _review(self, call: _Call, is_done: bool) -> None:
        """Of a call that has ended. A command that failed may still have written."""
        has_run = is_done or (call.kind == "execute" and not call.is_over)
        if not has_run or self._allows(call) or call.kind in _HARMLESS:
            return
        if call.kind in _EDITING and self.job.access == "read":
            self.give_up("unsupported", f"it edited without asking ({call.title})")
        elif not self._has_warned:
            self._has_warned = True
            self.warn(
                f"{self._agent} ran `{call.title}` without permission, so it may have gone "
                f"beyond `{self.job.access}` access. `creche logs` has all that it ran."
            )

    def _read_chunk(self, text: str, message_id: str | None) -> None:
        self._notice = text if text.startswith(self._notices) else ""
        if text and not self._notice:
            if message_id != self._message_id:
                self.say("")
            self._message_id = message_id
            self.say_more(text)

    def _track(self, update: acp.Update) -> _Call:
        """A later message about a call carries only what has changed."""
        key = hash(update.tool_call_id)
        known = self._calls.get(key)
        is_late = update.session_update == "tool_call_update" or update.status in _ENDINGS
        if known is None or (known.is_over and not is_late):  # An id may be used again.
            known = _Call()
            self.say("")  # The answer is what follows the start of the last tool.
        paths = update.paths
        call = self._calls[key] = known._replace(
            title=shorten(update.title or known.title, MAX_LABEL_CHARS),
            kind=shorten(update.kind or known.kind, MAX_LABEL_CHARS),
            is_inside=all(may_edit(self._cwd, p) for p in paths) if paths else known.is_inside,
        )
        if not call.is_over:
            self.start_tool(update.tool_call_id, call.title)
        if len(self._calls) > MAX_OPEN_TOOLS:
            del self._calls[next(iter(self._calls))]
        return call

    def _end(self, call_id: str, call: _Call) -> None:
        self._calls[hash(call_id)] = call._replace(is_over=True)
        self.end_tool(call_id)

    def _decide(self, request: acp.Params) -> dict[str, str]:
        call = self._track(request.tool_call)
        is_allowed = self._allows(call)
        if not is_allowed:
            self.deny(call.title)
            self._end(
                request.tool_call.tool_call_id, call
            )  # It may never say that the call failed.
        # Never "always", which an agent may save for later sessions.
        wanted = "allow_once" if is_allowed else "reject_once"
        for choice in request.options:
            if choice.kind == wanted:
                return {"outcome": "selected", "optionId": choice.option_id}
        # The only other answer belongs to a cancelled turn.
        self._send(method="session/cancel", params={"sessionId": request.session_id})
        self.give_up("unsupported", f"it offers no `{wanted}` when it asks about `{call.title}`")
        return {"outcome": "cancelled"}

    def _allows(self, call: _Call) -> bool:
        if self.job.access == "full" or call.kind in _READING:
            return True
        return self.job.access == "edit" and call.kind in _EDITING and call.is_inside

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
        self.has_more_to_say, self.report.send = False, None
        self.has_heard_enough = True
