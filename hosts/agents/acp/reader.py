"""The client's side of one Agent Client Protocol session. It does no I/O."""

from functools import partial
from typing import Any, NamedTuple

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.hosts.agents.acp import messages as acp
from creche.hosts.agents.acp import stream
from creche.hosts.agents.acp.choices import (
    NotOffered,
    Script,
    choose,
    has_guarding_mode,
    has_own_sandbox,
)
from creche.hosts.agents.base.dispatch import facts
from creche.hosts.agents.base.dispatch.failures import Fault
from creche.hosts.agents.base.dispatch.prompts import without_command
from creche.hosts.agents.base.dispatch.reader import MAX_LABEL_CHARS, MAX_OPEN_TOOLS, Reader
from creche.hosts.agents.confinement import may_edit
from creche.hosts.agents.registry import BUILT_IN
from creche.protocol.base.text import shorten
from creche.protocol.journal.cost import Cost

_AUTHENTICATION_REQUIRED = -32000
_METHOD_NOT_FOUND = -32601
_READING = {"read", "search", "think"}
_EDITING = {"edit", "delete", "move"}
_HARMLESS = {"fetch", "switch_mode"}  # They are refused, but change no file.
_MAX_EXACT_FLOAT = 2**53


class _Call(NamedTuple):  # What is known so far of one tool call.
    title: str = "a tool"
    kind: str = ""
    is_inside: bool = False  # It names files, and `edit` may change them all.
    is_over: bool = False  # It has ended, or was refused.


class AcpReader(Reader):
    """Opens a session and puts the job's prompt to it. With no prompt, it only opens one."""

    event_type = stream.AcpEvent

    def __init__(
        self,
        agent: str,
        job: AgentJob,
        report: AgentReport,
        cwd: str,
        *,
        is_sandboxed: bool = False,
    ) -> None:
        super().__init__(agent, job, report)
        self.has_more_to_say = True
        # If so, it is given no prompt inside ours: on some machines, sandboxes do not nest.
        self.has_own_sandbox = False
        self._is_sandboxed = is_sandboxed
        self._cwd = cwd
        self._request_id = 0
        self._awaited_method = ""
        self._messages_sent = 0
        self._usd: float | None = None
        self._has_warned = False  # Of a call that it did not ask about.
        self._calls: dict[int, _Call] = {}  # By the hash of an id, which may be any length.
        self._notices: tuple[str, ...] = ()  # How the agent's own messages begin.
        self._notice = ""  # If that is the last thing said.
        self._message_id: str | None = None
        self._script = self._converse()
        self._request(*next(self._script))

    def read(self, fact: facts.Fact) -> None:
        if self.has_heard_enough:
            return
        match fact:
            case stream.RpcResult(request_id, result) if request_id == self._request_id:
                self._go_on(result)
            case stream.RpcError(request_id, error) if request_id == self._request_id:
                self._read_error(error)
            case stream.RpcResult(request_id, acp.Result(outcome="injected")):
                if request_id == _steering_id(self.messages_taken + 1):
                    self.messages_taken += 1
            case stream.AsksPermission():
                self._send(id=fact.request_id, result={"outcome": self._decide(fact)})
            case stream.UnknownRequest(request_id):
                self._send(id=request_id, error={"code": _METHOD_NOT_FOUND, "message": "Not found"})
            case _ if self._awaited_method != "session/prompt":
                pass  # Loading a session replays its history, which is no part of this job.
            case facts.Said():
                self._read_chunk(fact)
            case stream.SessionDollars(usd):
                self._read_dollars(usd)
            case stream.ToolState():
                call = self._track(fact)
                if fact.has_ended:
                    self._end(fact.call_id, call)
                    self._review(call, has_succeeded=fact.has_succeeded)

    def verdict(self) -> Fault | None:
        # Once the prompt is answered we end the agent ourselves, so its exit code says nothing.
        return self.fault if self.finished else super().verdict()

    # Our requests, one at a time.

    def _converse(self) -> Script:
        hello = {"protocolVersion": acp.PROTOCOL_VERSION, "clientCapabilities": {}}
        agent = yield "initialize", hello
        if agent.protocol_version != acp.PROTOCOL_VERSION:
            self.give_up("unsupported", f"it speaks ACP {agent.protocol_version}, not 1")
            return
        self._notices = _notices_of(agent)
        reopening = agent.agent_capabilities.reopening
        if (self.job.keeps_thread or self.job.thread) and not reopening:
            self.give_up("unsupported", "it cannot load a session to continue a `thread`")
            return

        place = {"cwd": self._cwd, "mcpServers": []}
        if self.job.thread and reopening:
            session = yield reopening, place | {"sessionId": self.conversation_id}
        else:
            session = yield "session/new", place
        if self._is_sandboxed and has_own_sandbox(self.job.access, session):
            self.has_own_sandbox = True
            return
        session_id = self.conversation_id or session.session_id
        self.conversation_id = session_id if reopening else ""
        self.report.model = self.job.model or session.model
        yield from choose(self.job, session, session_id)
        if self.fault or not self.job.prompt:
            return

        is_held = self._is_sandboxed or has_guarding_mode(self.job.access, session)
        if self.job.access != "full" and not is_held:
            self.warn(
                f"nothing enforces `{self.job.access}` access on {self._agent}: none of its "
                "modes is known to, and Creche can refuse only what it asks about."
            )
        if agent.can_be_steered:
            self.report.send = partial(self._steer, session_id)
        ending = yield "session/prompt", _prompt(session_id, without_command(self.job.prompt))
        self._read_ending(ending)

    def _go_on(self, result: acp.Result) -> None:
        try:
            self._request(*self._script.send(result))
        except StopIteration:
            self.finished = True
            self._hang_up()
        except NotOffered as error:
            self.give_up("unsupported", str(error))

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
        if self._awaited_method.startswith("session/set_"):
            self.give_up("unsupported", message)
        elif error.code == _AUTHENTICATION_REQUIRED and self._awaited_method != "session/prompt":
            self.give_up("not_authenticated", message)
        else:
            self.fail(message, error.code)  # Some agents pass on the HTTP status as the code.
        self._hang_up()

    def _steer(self, session_id: str, message: str) -> None:
        self._messages_sent += 1
        self._send(
            id=_steering_id(self._messages_sent),
            method="_session/steering",
            params=_prompt(session_id, message),
        )
        self.wake()

    def _request(self, method: str, params: dict[str, Any]) -> None:
        self._request_id += 1
        self._awaited_method = method
        self._send(id=self._request_id, method=method, params=params)

    def _send(self, **message: object) -> None:
        self.send_line({"jsonrpc": "2.0", **message})

    def _hang_up(self) -> None:
        self.stop_sending()
        self.has_heard_enough = True

    # What it says and spends.

    def _read_chunk(self, chunk: facts.Said) -> None:
        self._notice = chunk.text if chunk.text.startswith(self._notices) else ""
        if self._notice or not chunk.text:
            return
        self.leave_tools_running()  # The next word of one has it awaited again.
        if chunk.message_id and chunk.message_id != self._message_id:
            self._message_id = chunk.message_id
            self.say("")
        self.say_more(chunk.text)

    def _read_dollars(self, total: float) -> None:
        earlier = (self.job.thread and self.job.thread.total.usd) or 0
        self._usd = total - earlier if earlier <= total < _MAX_EXACT_FLOAT else total
        self.tally.count_launch(Cost(usd=self._usd))

    # Its tool calls, which are held to the job's access.

    def _track(self, state: stream.ToolState) -> _Call:
        """Add `state` to what is known of its call, and give the whole."""
        key = hash(state.call_id)
        known = self._calls.get(key)
        if known is None or (known.is_over and not state.is_update):
            known = _Call()
            self.say("")  # The answer is what follows the start of the last tool.
        call = known._replace(
            title=shorten(state.title or known.title, MAX_LABEL_CHARS),
            kind=shorten(state.kind or known.kind, MAX_LABEL_CHARS),
        )
        if state.paths:
            call = call._replace(is_inside=all(may_edit(self._cwd, path) for path in state.paths))
        self._calls[key] = call
        if not call.is_over:
            self.start_tool(state.call_id, call.title)
        if len(self._calls) > MAX_OPEN_TOOLS:
            oldest = next(iter(self._calls))
            del self._calls[oldest]
        return call

    def _end(self, call_id: str, call: _Call) -> None:
        self._calls[hash(call_id)] = call._replace(is_over=True)
        self.end_tool(call_id)

    def _decide(self, request: stream.AsksPermission) -> dict[str, str]:
        """The outcome with which to answer a request for permission."""
        call = self._track(request.call)
        is_allowed = self._allows(call)
        if not is_allowed:
            self.deny(call.title)
            self._end(request.call.call_id, call)  # It may never say that the call failed.
        # Never "always", which an agent may save for later sessions.
        wanted = "allow_once" if is_allowed else "reject_once"
        for option in request.options:
            if option.kind == wanted:
                return {"outcome": "selected", "optionId": option.option_id}
        # The only other answer belongs to a cancelled turn.
        self._send(method="session/cancel", params={"sessionId": request.session_id})
        self.give_up("unsupported", f"it offers no `{wanted}` when it asks about `{call.title}`")
        return {"outcome": "cancelled"}

    def _review(self, call: _Call, *, has_succeeded: bool) -> None:
        """Fail the job or warn, if a call that has ended went beyond its access."""
        if self._is_sandboxed and self.job.access == "read":
            return  # At `edit` it could still have made a file of an agent's settings.
        # A command that failed may still have written, unless it was refused.
        has_run = has_succeeded or (call.kind == "execute" and not call.is_over)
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

    def _allows(self, call: _Call) -> bool:
        if self.job.access == "full" or call.kind in _READING:
            return True
        return self.job.access == "edit" and call.kind in _EDITING and call.is_inside


def _notices_of(agent: acp.Result) -> tuple[str, ...]:
    """How the messages begin that come from the agent itself, if it is one that we know."""
    name = agent.agent_info.name if agent.agent_info else ""
    return next((dialect.acp_notices for dialect in BUILT_IN if dialect.acp_name == name), ())


def _prompt(session_id: str, text: str) -> dict[str, Any]:
    return {"sessionId": session_id, "prompt": [{"type": "text", "text": text}]}


def _steering_id(number: int) -> str:
    return f"message {number}"
