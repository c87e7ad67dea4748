"""The MCP server that a host starts. It turns tool calls into requests."""

import contextlib
import itertools
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import anyio
import mcp_types as mcp
import msgspec
import trio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from msgspec.structs import replace

from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.agents.identity import caller_from_mcp, is_dispatched
from creche.hosts.client.connection import Connection
from creche.hosts.mcp import asks, elicitation, streams, tools
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.base.values import encode
from creche.protocol.host import prompts
from creche.protocol.host.sessions import Signal
from creche.protocol.journal.cost import Budget
from creche.protocol.journal.parties import HostBehaviour
from creche.protocol.present.views import PendingEffect, RunView

Call = ServerRequestContext[Any, Any]
_PROGRESS_S = 2
_INSTRUCTIONS = (
    "Creche holds this session to a workflow. To begin one, call process_context and then "
    "run_start. Each reply says what to do next."
)


@dataclass
class McpServer:
    """Serves Creche's tools on stdio, to one host."""

    connection: Connection
    env: Mapping[str, str]
    cwd: str
    brief: Callable[[wire.Caller], Awaitable[str]]  # What `process_context` says.
    lint: Callable[[wire.Caller, str], Awaitable[str]]  # What `process_check` says of a process.
    _asked: set[str] = field(default_factory=set)  # Questions that were put to the person.
    _shown: set[str] = field(default_factory=set)  # Long ones that the model was told to show.

    def __post_init__(self) -> None:
        self._asks = asks.Asks(self.connection)

    async def serve(self, replay: Sequence[bytes] = ()) -> None:
        """Serve until the host leaves, beginning with the lines that the greeter has read."""
        server: Server[Any] = Server(
            "creche",
            version=wire.RELEASE,
            instructions=_INSTRUCTIONS,
            on_list_tools=self._list,
            on_call_tool=self._call,
        )
        stdin: Any = streams.ReplayingStdin(replay)
        stdout: Any = streams.FilteringStdout()
        async with stdio_server(anyio.wrap_file(stdin), stdout) as (reader, writer):
            await server.run(reader, writer, server.create_initialization_options())

    async def _list(self, call: Call, params: object) -> mcp.ListToolsResult:
        listed = [
            mcp.Tool(
                name=name,
                description=tool.__doc__,
                input_schema=tools.input_schema(tool),
                annotations=mcp.ToolAnnotations(read_only_hint=tool in tools.READ_ONLY),
            )
            for name, tool in tools.TOOLS.items()
        ]
        return mcp.ListToolsResult(tools=[] if is_dispatched(self.env) else listed)

    async def _call(
        self, call: Call, params: mcp.CallToolRequestParams
    ) -> mcp.CallToolResult | mcp.InputRequiredResult:
        client = call.session.client_params
        name = client.client_info.name if client else None
        caller = caller_from_mcp(name, call.meta, params.arguments, self.env, self.cwd)
        try:
            answer: Any
            if params.request_state:  # The call has been served, and comes back with an answer.
                run_id, _, effect_id = params.request_state.partition(" ")
                said = (params.input_responses or {}).get(effect_id)
                answer = await self._post_answer(said, effect_id, run_id, caller)
            else:
                answer = await self._serve(call, self._arguments(params), caller)
            if isinstance(answer, RunView) and params.name not in ("run_status", "run_pause"):
                answer = await self._ask_person(call, answer, caller)
        except CrecheError as error:
            return mcp.CallToolResult(content=[mcp.TextContent(text=str(error))], is_error=True)
        if isinstance(answer, mcp.InputRequiredResult):
            return answer
        text = answer if isinstance(answer, str) else encode(answer).decode()
        return mcp.CallToolResult(content=[mcp.TextContent(text=text)])

    def _arguments(self, params: mcp.CallToolRequestParams) -> Record:
        if is_dispatched(self.env):
            raise CrecheError("You are doing a task for a Creche run. Give your answer as usual.")
        if params.name not in tools.TOOLS:
            raise CrecheError(
                f"There is no tool {params.name}. Use one of: {', '.join(tools.TOOLS)}."
            )
        try:
            return msgspec.convert(params.arguments or {}, tools.TOOLS[params.name], strict=False)
        except msgspec.ValidationError as error:
            raise CrecheError(
                f"{params.name} has a bad argument: {error}. Call it again."
            ) from None

    async def _serve(self, call: Call, tool: Record, caller: wire.Caller) -> Any:
        if isinstance(tool, tools.ProcessContext | tools.ProcessCheck):
            known = await self._identify(caller)
            env = dict(self.env) if known.env is None else known.env
            known = replace(known, workspace=known.workspace or self.cwd, env=env)
            if isinstance(tool, tools.ProcessCheck):
                return await self.lint(known, tool.process)
            return await self.brief(known)
        if isinstance(tool, tools.AgentAsk):
            return await self._asks.ask(tool, caller, await self._behaviour(caller))
        if isinstance(tool, tools.RunNext):
            return await self._wait(call, caller)
        answer = await self.connection.ask(replace(_request(tool), caller=caller))
        if isinstance(tool, tools.RunStatus) and asks.is_ask(answer):
            return await self._asks.collect(answer, await self._behaviour(caller), tool.part or 1)
        if isinstance(tool, tools.RunStatus) and tool.part:
            text = encode(answer).decode()
            return asks.page(text, tool.part, answer.run_id, await self._behaviour(caller))
        return answer

    async def _wait(self, call: Call, caller: wire.Caller) -> RunView:
        known = await self._identify(caller)
        async with nursery_until_exit() as nursery:
            nursery.start_soon(self._show_progress, call, known)
            wait_s = (known.behaviour or HostBehaviour()).wait_s
            view: RunView = await self.connection.ask(wire.Next(wait_s=wait_s, caller=caller))
        return view

    async def _show_progress(self, call: Call, caller: wire.Caller) -> None:
        """Report the status line while a call waits, so that the person sees who does what."""
        if not (caller.session_id and caller.host and caller.behaviour):
            return
        status = wire.Hook(Signal("status", caller.session_id, "", caller.host, caller.behaviour))
        with contextlib.suppress(CrecheError):  # The wait itself reports that.
            for tick in itertools.count(1):
                await trio.sleep(_PROGRESS_S)
                line = (await self.connection.ask(status)).message
                await call.session.report_progress(tick, message=line)

    async def _identify(self, caller: wire.Caller) -> wire.Caller:
        """`caller`, with what its hooks have told the supervisor."""
        known: wire.Caller = await self.connection.ask(wire.Identify(caller=caller))
        return known

    async def _behaviour(self, caller: wire.Caller) -> HostBehaviour:
        known = await self._identify(caller)
        return known.behaviour or HostBehaviour()

    async def _ask_person(
        self, call: Call, view: RunView, caller: wire.Caller
    ) -> RunView | mcp.InputRequiredResult:
        """Put the run's questions in the host's dialog, which its model cannot see or answer."""
        while view.run_id and view.status == "waiting" and elicitation.is_possible(call):
            if not all(effect.is_question for effect in view.pending_effects):
                break
            whole = await self.connection.ask(
                wire.Show(view.run_id, caller=wire.Caller("elicitation"))
            )
            if not (question := self._first_unasked(whole)):
                break
            if not (elicitation.shows_whole(question) or question.effect_id in self._shown):
                self._shown.add(question.effect_id)
                show = prompts.show_first(question, caller.behaviour or HostBehaviour())
                return replace(view, instructions=show)
            self._asked.add(question.effect_id)
            said = await elicitation.put(call, question, f"{view.run_id} {question.effect_id}")
            if isinstance(said, mcp.InputRequiredResult):
                return said
            view = await self._post_answer(said, question.effect_id, view.run_id, caller)
        return view

    def _first_unasked(self, view: RunView) -> PendingEffect | None:
        for effect in view.pending_effects:
            if effect.by == "person" and not effect.queue and effect.effect_id not in self._asked:
                return effect
        return None

    async def _post_answer(
        self, said: object, effect_id: str, run_id: str, caller: wire.Caller
    ) -> RunView:
        """Post what the person said in the dialog, if it is an answer, and show the run."""
        notice = None
        answer = elicitation.answer_in(said) if effect_id in self._asked else None
        if answer is not None:
            try:
                await self.connection.ask(
                    wire.Post(effect_id, answer, caller=wire.Caller("elicitation"))
                )
            except CrecheError as error:  # It does not fit, or was answered elsewhere meanwhile.
                notice = f"The person's answer in the dialog was not taken. {error}"
        view: RunView = await self.connection.ask(wire.Show(run_id, caller=caller))
        return replace(view, notice=notice)


def _request(tool: Record) -> wire.OneShot:
    match tool:
        case tools.RunStart():
            budget = Budget(tool.budget_usd, tool.budget_tokens)
            return wire.Start(
                tool.process, _as_object(tool.inputs), overlap=tool.overlap, budget=budget
            )
        case tools.TaskPost(value=None, error=str()):  # Some models fill in every argument.
            return wire.Post(tool.effect_id, error=tool.error)
        case tools.TaskPost():
            return wire.Post(tool.effect_id, tool.value, tool.error or None)
        case tools.TaskCancel():
            return wire.CancelEffect(tool.effect_id, tool.reason)
        case tools.ListTasks():
            return wire.Tasks()
        case tools.TaskClaim():
            return wire.Claim(tool.effect_id)
        case tools.QueueJoin():
            return wire.JoinQueue(tool.queue, tool.leave)
        case tools.RunStatus():
            return wire.Show(tool.run_id or None)
        case tools.RunPause():
            return wire.Pause(tool.run_id or None, tool.reason)
        case tools.RunResume():
            return wire.Resume(tool.run_id or None)
        case tools.RunCancel():
            return wire.Cancel(tool.run_id or None, tool.reason)
    raise AssertionError(f"{tool} has no request")


def _as_object(inputs: Any) -> Any:
    """The inputs, decoded if they are a string of JSON, as models often send them."""
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(inputs, str):
            return msgspec.json.decode(inputs, type=dict)
    return inputs
