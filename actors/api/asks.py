"""Finds the conversations that an `ask` follows up on. They are in the journals of earlier ones."""

import re

from msgspec.structs import replace

from creche.actors.adapter.choice import adapter_named
from creche.actors.adapter.interface import AgentError, Agents
from creche.actors.run.registry import Runs
from creche.actors.store.actor import Journal
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.run.rules import RUN_ID_LENGTH
from creche.protocol.run.state import RunState

ASK = "<built-in>/ask.py"  # Not by its bare name, which a project's own process may hide.
_RUN_ID = re.compile(f"[0-9a-f]{{{RUN_ID_LENGTH}}}")


def full_name(agents: Agents, name: str) -> str:
    """The first word of an agent's name will do, as people say it."""
    match [known for known in agents.adapters if known.startswith(f"{name}-")]:
        case [known] if name not in agents.adapters:
            return known
    try:
        return adapter_named(agents, name).name
    except AgentError as error:
        raise CrecheError(str(error), "not_found") from None


async def with_history(start: ev.RunStarted, runs: Runs, journal: Journal) -> ev.RunStarted:
    """An `ask` that names no thread begins one, which goes by the run's id."""
    topic = start.inputs.get("thread") if isinstance(start.inputs, dict) else None
    if not (topic and isinstance(topic, str)):
        return replace(start, topic=start.run_id)
    if _RUN_ID.fullmatch(topic) and (named := await runs.find(topic)):
        topic = named.start.topic or topic
    last = await _latest(topic, start.workspace, runs, journal)
    if last is None and _RUN_ID.fullmatch(topic):
        remedy = "Ask in the folder where it began, or leave it out to begin a new one."
        raise CrecheError(f"There is no thread `{topic}` here. {remedy}", "not_found")
    if last and not last.finished:
        remedy = (
            f"Wait for it with `creche watch {last.id}`, or end it with `creche cancel {last.id}`."
        )
        raise CrecheError(f"The thread `{topic}` still has a question open. {remedy}", "conflict")
    threads = dict(last.start.threads) if last else {}
    for event in await journal.events(last.id) if last else ():
        if isinstance(event, ev.CostRecorded) and event.thread and event.has_task:
            threads[event.thread.adapter] = event.thread
    return replace(start, topic=topic, threads=threads)


async def _latest(topic: str, workspace: str, runs: Runs, journal: Journal) -> RunState | None:
    for summary in await journal.call(journal.store.summaries, workspace, (), 2**31 - 1):
        if summary.process == "ask" and summary.workspace == workspace:
            run = await runs.find(summary.run_id)
            if run and run.start.topic == topic:
                return run
    return None
