"""`agent_ask`: a question to other agents, whose answers reach the host whole and paid for once."""

import codecs
import math
from dataclasses import dataclass, field

import trio

from creche.hosts.client.connection import Connection
from creche.hosts.mcp.tools import AgentAsk
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.prompts import MARK, vary
from creche.protocol.journal.parties import HostBehaviour
from creche.protocol.present.views import RunView

WAIT_S = 50  # Some hosts give a tool a minute.
_FRESH_S = 3 * WAIT_S
_FRAME_BYTES = 300  # For the words around a part.


@dataclass
class Asks:
    """One server's questions. `run_status` collects what a call of `agent_ask` did not wait for."""

    connection: Connection
    _unanswered: dict[wire.Ask, RunView] = field(default_factory=dict)
    _awaited_at: dict[str | None, float] = field(default_factory=dict)  # By run.
    _starting: trio.Lock = field(default_factory=trio.Lock)

    async def ask(self, tool: AgentAsk, caller: wire.Caller, behaviour: HostBehaviour) -> str:
        agents = tool.agents
        if isinstance(agents, str):
            agents = agents.replace(",", " ").split()
        if not agents:
            raise CrecheError("Name an agent in `agents`. process_context lists them.")
        question = wire.Ask(tuple(agents), tool.prompt, tool.thread or None)
        # The host may give up on the call at any moment, and then its model makes it again.
        with trio.CancelScope(shield=True):
            async with self._starting:
                if not await self._is_under_way(question):
                    request = wire.Ask(
                        question.agents, question.prompt, question.thread, caller=caller
                    )
                    self._unanswered[question] = await self.connection.ask(request)
        return await self.collect(self._unanswered[question], behaviour)

    async def _is_under_way(self, question: wire.Ask) -> bool:
        """Whether an earlier run will answer this question.

        One that has ended, and that nobody has waited for lately, may be about files that changed.
        """
        if not (earlier := self._unanswered.get(question)):
            return False
        if trio.current_time() - self._awaited_at.get(earlier.run_id, math.inf) < _FRESH_S:
            return True
        view: RunView = await self.connection.ask(wire.Show(earlier.run_id))
        return view.status in ("running", "waiting")

    async def collect(self, view: RunView, behaviour: HostBehaviour, part: int = 1) -> str:
        """Wait a while for the answers, and give one `part` of them, or say how to go on."""
        notice = view.notice
        run_id = view.run_id
        self._awaited_at[run_id] = trio.current_time()
        view = await self.connection.ask(wire.Next(run_id, WAIT_S, caller=wire.Caller("mcp")))
        status = f'{behaviour.tool_prefix}run_status with the runId "{run_id}"'
        if view.status == "paused":
            resume = f'{behaviour.tool_prefix}run_resume with the runId "{run_id}"'
            return f"{MARK} {view.waiting_for[0]} Or call {resume}, and then {status}."
        if view.status in ("running", "waiting"):
            return (
                f"{MARK} The answer is not ready yet. Do not ask again, and do not end your turn: "
                f"call {status}, which waits for it.{vary(behaviour, trio.current_time())}"
            )
        self._unanswered = {
            ask: run for ask, run in self._unanswered.items() if run.run_id != run_id
        }
        if view.status != "completed":
            raise CrecheError(" ".join(view.warnings) or f"No agent answered. {view.error}")
        answers = [f"## {name}\n\n{text}" for name, text in view.output["answers"].items()]
        tool = f"{behaviour.tool_prefix}agent_ask"
        last = f'{MARK} To follow up, call {tool} with the thread "{run_id}".'
        warnings = (f"{MARK} {text}" for text in (notice, *view.warnings) if text)
        return page("\n\n".join([*answers, *warnings, last]), part, str(run_id), behaviour)


def is_ask(view: RunView) -> bool:
    """Whether this is a run of the built-in `ask`, and not of a process of that name."""
    has_other_output = view.status == "completed" and not (
        isinstance(view.output, dict) and view.output.keys() == {"answers", "failed"}
    )
    is_hostless = view.subprocess_support == "agent-platform"
    return view.process == "ask" and is_hostless and not has_other_output


def page(text: str, number: int, run_id: str, behaviour: HostBehaviour) -> str:
    """One part of a text. A host cuts a reply that is too long, or hides it in a file."""
    parts = _split(text, behaviour.max_reason_chars - _FRAME_BYTES)
    if number > len(parts):
        raise CrecheError(f"There is no part {number}: the last is {len(parts)}.")
    if number == len(parts):
        return parts[-1]
    more = f'{behaviour.tool_prefix}run_status with the runId "{run_id}" and part {number + 1}'
    return f"{parts[number - 1]}\n\n{MARK} That was part {number} of {len(parts)}. Call {more}."


def _split(text: str, max_bytes: int) -> list[str]:
    """Parts of at most `max_bytes`. Each ends between words, if its second half has any."""
    data = text.encode()
    parts = []
    while data:
        end = max_bytes
        if len(data) > max_bytes:
            last_space = max(data.rfind(space, end // 2, end) for space in (b"\n", b" "))
            if last_space >= 0:
                end = last_space + 1
        part, used = codecs.utf_8_decode(data[:end], None, False)  # It leaves a cut character.
        parts.append(part)
        data = data[used:]
    return parts
