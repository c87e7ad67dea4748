"""The built-in `ask`, in the supervisor: the request that starts it, and its threads.

A thread is the runs of `ask` in one folder that have the same `topic`. Each begins with the
conversations that the one before it left, which are in that one's journal.
"""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

import msgspec
import trio
from msgspec.structs import replace

from creche._runtime.effective_inputs import defaults_now, with_project_defaults
from creche._runtime.library import LIBRARY
from creche.actors.adapter.choice import Candidate, adapter_named
from creche.actors.adapter.interface import AgentError, Agents
from creche.actors.api.library import Archive, StartRun
from creche.actors.project_settings import settings_file
from creche.actors.worker.references import BUILT_IN
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.journal.defaults import Defaults
from creche.protocol.present.views import RunView
from creche.protocol.process.context import Process
from creche.protocol.run.rules import RUN_ID_LENGTH
from creche.protocol.run.state import RunState

_ASK = "<built-in>/ask.py"  # Not by its bare name, which a project's own process may hide.
_AWAITED_S = 60  # After that, whoever asked may have turned to something else.
_RUN_ID = re.compile(f"[0-9a-f]{{{RUN_ID_LENGTH}}}")


class _AgentInputs(msgspec.Struct, frozen=True):
    """The inputs by which built-in processes choose their agents."""

    agent: str | None = None
    agents: tuple[str, ...] = ()
    model: str | dict[str, str] | None = None  # Of those.
    reviewer: str | None = None
    judge: str | None = None

    def model_for(self, agent: str) -> str | None:
        return self.model.get(agent) if isinstance(self.model, dict) else self.model


@dataclass(frozen=True)
class BuiltIns:
    """The supervisor's `Library`. Of its processes, only `ask` needs more than its file."""

    agents: Agents
    folder: Path = LIBRARY

    async def prepare(
        self, start: ev.RunStarted, function: Process | None, archive: Archive
    ) -> ev.RunStarted:
        if settings_file(start.workspace):
            start = await trio.to_thread.run_sync(with_project_defaults, start, function)
        if start.source.path != _ASK:
            return start
        return await _in_its_thread(replace(start, awaited_s=_AWAITED_S), archive)

    async def defaults_now(self, start: ev.RunStarted) -> Defaults | None:
        return await trio.to_thread.run_sync(defaults_now, start)

    def agents_named(self, start: ev.RunStarted) -> list[Candidate]:
        inputs = _AgentInputs()
        if start.source.path.startswith(BUILT_IN) and isinstance(start.inputs, dict):
            given = {name: value for name, value in start.inputs.items() if value is not None}
            with contextlib.suppress(msgspec.ValidationError):  # The process says what is wrong.
                inputs = msgspec.convert(given, _AgentInputs)
        authors = filter(None, [start.adapter, inputs.agent, *inputs.agents])
        critics = filter(None, [inputs.reviewer, inputs.judge])
        named = [Candidate(name, inputs.model_for(name)) for name in authors]
        return named + [Candidate(name, None) for name in critics]

    async def serve(self, request: wire.Ask, start: StartRun, archive: Archive) -> RunView:
        """Start an `ask`. Its view has a notice if an agent is new to the thread."""
        names = list(dict.fromkeys(self._full_name(name) for name in request.agents))
        self._require_question(request.prompt)
        inputs = {"agents": names, "prompt": request.prompt, "thread": request.thread or None}
        view = await start(wire.Start(_ASK, inputs, hostless=True, caller=request.caller))
        notice = None
        if request.thread and view.run_id and (run := await archive.find(view.run_id)):
            new = [name for name in names if name not in run.start.threads]
            if new:
                notice = f"The thread `{request.thread}` is new to {', '.join(new)}."
        return replace(view, notice=notice)

    def _full_name(self, name: str) -> str:
        """The name of the agent that is meant. Its first word will do, as people say it."""
        adapters = self.agents.adapters
        longer = [known for known in adapters if known.startswith(f"{name}-")]
        if len(longer) == 1 and name not in adapters:
            return longer[0]
        try:
            return adapter_named(self.agents, name).name
        except AgentError as error:
            raise CrecheError(str(error), "not_found") from None

    def _require_question(self, prompt: str) -> None:
        if not prompt.strip():
            raise CrecheError("The question is empty.")
        word = prompt.partition("\n\n")[0]  # What was piped in comes after that.
        if any(word in (name, name.partition("-")[0]) for name in self.agents.adapters):
            raise CrecheError(f"`{word}` is an agent, and no question. Put one after it.")


async def _in_its_thread(start: ev.RunStarted, archive: Archive) -> ev.RunStarted:
    """`start`, with its topic and its conversations. With no `thread`, its topic is its own id."""
    topic = start.inputs.get("thread") if isinstance(start.inputs, dict) else None
    if not (topic and isinstance(topic, str)):
        return replace(start, topic=start.run_id)
    if _RUN_ID.fullmatch(topic) and (named := await archive.find(topic)):
        topic = named.start.topic or topic
    last = await _latest(topic, start.workspace, archive)
    if last is None:
        if _RUN_ID.fullmatch(topic):
            remedy = "Ask in the folder where it began, or leave it out to begin a new one."
            raise CrecheError(f"There is no thread `{topic}` here. {remedy}", "not_found")
        return replace(start, topic=topic)
    if not last.finished:
        remedy = (
            f"Wait for it with `creche watch {last.id}`, or end it with `creche cancel {last.id}`."
        )
        raise CrecheError(f"The thread `{topic}` still has a question open. {remedy}", "conflict")
    threads = dict(last.start.threads)
    for event in await archive.events(last.id):
        if isinstance(event, ev.CostRecorded) and event.thread and event.has_task:
            threads[event.thread.adapter] = event.thread
    return replace(start, topic=topic, threads=threads)


async def _latest(topic: str, workspace: str, archive: Archive) -> RunState | None:
    for summary in await archive.started_in(workspace):
        if summary.process == "ask":
            run = await archive.find(summary.run_id)
            if run and run.start.topic == topic:
                return run
    return None
