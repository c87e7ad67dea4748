"""The requests by which a person has a word with a task's agent."""

import dataclasses
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.interface import AgentError, AgentJob
from creche.actors.api.commands import Commands
from creche.actors.home import Home
from creche.actors.locks import if_free
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.actors.system.log_files import size_of
from creche.actors.workspace.workspaces import Workspaces
from creche.actors.workspace.worktree.ledger import worktree_around
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, no_effect
from creche.protocol.base.values import plain
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest, BreakpointRequest, QuestionRequest
from creche.protocol.run import messages as msg
from creche.protocol.run import steering
from creche.protocol.run.family import Family
from creche.protocol.run.state import RunState

# The events that keep the key of the request that brought them.
_Keyed = ev.MessageSent | ev.MessagesDelivered | ev.AttemptFailed


@dataclass(frozen=True)
class Steering:
    """The handlers of `tell`, `answer`, `attach` and `detach`."""

    commands: Commands
    runs: RunRegistry
    published: Published
    environments: Environments
    journal: Journal
    dispatcher: Dispatcher
    workspaces: Workspaces
    home: Home

    async def tell(self, request: wire.Tell) -> str:
        """Send a message to a task's agent, and say in words when it will have it."""
        request.caller.sender.require_person(f"tell {request.effect_id} TEXT")
        await self._send(request)
        run = await self.runs.state(ev.run_of(request.effect_id))
        effect = run.pending.get(request.effect_id)
        if effect and (effect.route == "host" or effect.claim):
            return "The host gets it at its next call or stop, before its work counts."
        if effect and effect.open_question:
            answer = f"`creche answer {effect.open_question.id} TEXT`"
            return f"The agent gets the message with the answer to its question: {answer}."
        if effect and (effect.launched or effect.yielded) and not (run.paused or effect.is_held):
            return "The message is on its way to the agent."
        return "The agent gets the message when the task goes on."

    async def answer(self, request: wire.AnswerQuestion) -> None:
        task_id = ev.task_behind(request.effect_id)
        match (await self._events(task_id))[0].request:
            case QuestionRequest():
                post = wire.Post(request.effect_id, request.value, caller=request.caller)
                await self.commands.settle(post)
                await self._restore_environment(task_id, request.caller)
            case AgentRequest():
                request.caller.sender.require_person(f"answer {request.effect_id} TEXT")
                await self._send(request)
            case BreakpointRequest():
                commands = f"`creche approve {task_id}` or `creche reject {task_id}`"
                raise CrecheError(f"{task_id} takes a yes or a no: {commands}.")
            case other:
                raise CrecheError(f"{task_id} is a {other.kind}, and not a question.")

    async def attach(self, request: wire.Attach) -> wire.Attachment:
        """Stop a task's agent, hold the task, and say how to open its conversation."""
        request.caller.sender.require_person(f"attach {request.effect_id}")
        effect_id = request.effect_id
        run = await self.runs.state(ev.run_of(effect_id))
        attachment = await self._attachment(run, request)  # So that a refusal changes nothing.
        is_here = run.finished or self.runs.has(run.id)
        if self.journal.store.shared and not (is_here and self.home.log_of(effect_id).exists()):
            raise CrecheError(f"Another supervisor has {effect_id}. Attach there.", "conflict")
        if not (effect := run.pending.get(effect_id)):
            return attachment
        with if_free(Path(attachment.lock)) as is_free:
            if not (is_free or effect.launched):
                raise steering.open_elsewhere(effect_id)
        await self.runs.ask(run.id, msg.AttachTask(effect_id))

        def has_stopped(family: Family) -> bool:
            effect = family.head.pending.get(effect_id)
            return not (effect and effect.launched)

        try:
            stopped = await self.published.until(run, has_stopped)
            return await self._attachment(stopped.head, request)
        except CrecheError:
            await self.runs.ask(run.id, msg.DetachTask(effect_id, was_opened=False))
            raise

    async def detach(self, request: wire.Detach) -> None:
        request.caller.sender.require_person(f"resume {ev.run_of(request.effect_id)}")
        await self._events(request.effect_id)  # It refuses an effect that does not exist.
        detach = msg.DetachTask(request.effect_id, request.was_opened)
        await self.runs.ask(ev.run_of(request.effect_id), detach)
        await self._restore_environment(request.effect_id, request.caller)

    async def detach_deserted(self, family: Family) -> None:
        """Hand back each task whose terminal has gone."""
        for run in family.runs:
            for effect in run.pending.values():
                if effect.is_attached and not self._is_open(steering.conversation_of(run, effect)):
                    await self.runs.ask(run.id, msg.DetachTask(effect.id))

    def _is_open(self, thread: ev.Thread | None) -> bool:
        """Whether somebody holds a conversation's lock."""
        if not thread:
            return False
        with if_free(self.home.lock_of(thread)) as is_free:
            return not is_free

    async def _send(self, request: wire.Tell | wire.AnswerQuestion) -> None:
        effect_id = ev.task_behind(request.effect_id)
        try:
            plain(request.text if isinstance(request, wire.Tell) else request.value)
        except ValueError as error:
            raise CrecheError(f"That cannot be sent: {error}.") from None
        sender = request.caller.sender
        log_offset = size_of(self.home.log_of(effect_id))
        told: msg.TellAgent | msg.AnswerAgent
        if isinstance(request, wire.Tell):
            told = msg.TellAgent(effect_id, sender, request.key, log_offset, text=request.text)
        else:
            told = msg.AnswerAgent(
                effect_id,
                sender,
                request.key,
                log_offset,
                question_id=request.effect_id,
                value=request.value,
            )
        if await self.runs.ask(ev.run_of(effect_id), told):
            return await self._restore_environment(effect_id, request.caller)
        asked, later = await self._events(effect_id)
        keys = {event.key for event in later if isinstance(event, _Keyed)}
        if request.key and request.key in keys:
            return None  # It was sent, and only the reply was lost.
        problem = f'"{asked.title}" ({effect_id}) has ended, so nothing was sent.'
        if _last_thread(later):
            problem += f" `creche attach {effect_id}` opens its conversation."
        raise CrecheError(problem, "conflict")

    async def _restore_environment(self, effect_id: str, caller: wire.Caller) -> None:
        """Give the task's run the caller's environment, so that a word from them is enough."""
        run = await self.runs.state(ev.run_of(effect_id))
        self.environments.restore(await self.runs.state(run.root_id), caller)

    async def _events(self, effect_id: str) -> tuple[ev.EffectRequested, list[ev.Event]]:
        """An effect's request, and the later events about it."""
        match await self.journal.call(self.journal.store.events_about, effect_id):
            case [ev.EffectRequested() as asked, *later]:
                return asked, later
        raise no_effect(effect_id)

    async def _attachment(self, run: RunState, request: wire.Attach) -> wire.Attachment:
        """How to open a task's conversation. Raises CrecheError if there is none."""
        effect_id = request.effect_id
        asked, later = await self._events(effect_id)
        task = asked.request
        if not isinstance(task, AgentRequest):
            raise CrecheError(f"{effect_id} is a {task.kind}, and not an agent's task.")
        effect = run.pending.get(effect_id)
        thread = steering.conversation_of(run, effect) if effect else _last_thread(later)
        if not thread:
            raise CrecheError(_no_conversation(asked, later, is_pending=bool(effect)), "conflict")
        workspace = run.start.workspace
        cwd = os.path.normpath(os.path.join(workspace, task.cwd or ""))
        notice = None
        if not os.path.isdir(cwd):
            notice = f"The task's folder {cwd} has gone, which some agents need."
            cwd = workspace
        own = request.caller.env or {}  # The person opens it in their terminal, and not the run.
        contexts = self.dispatcher.contexts
        context = contexts.for_agent(contexts.at(workspace, own), thread.adapter)
        context = await self.workspaces.redirection(cwd, dataclasses.replace(context, cwd=cwd))
        model = task.model_for(thread.adapter, is_fallback=thread.adapter in task.fallback)
        job = AgentJob("", model=model, provider=task.provider, thread=thread)
        adapter = self.dispatcher.agents.adapters.get(thread.adapter)
        try:
            launch = adapter.interactive(job, context) if adapter else None
        except AgentError as error:
            raise CrecheError(str(error), "unavailable") from None
        if not launch:
            problem = f"Creche knows no terminal interface for {thread.adapter}."
            raise CrecheError(_with_tell(problem, effect_id) if effect else problem)
        env = {**dict.fromkeys(own), **context.env, **launch.env}
        worktree = worktree_around(self.home, cwd)
        return wire.Attachment(
            effect_id=effect_id,
            agent=thread.adapter,
            argv=tuple(launch.argv),
            cwd=cwd,
            env={name: value for name, value in env.items() if value != own.get(name)},
            lock=str(self.home.lock_of(thread)),
            is_held=bool(effect),
            notice=notice,
            worktree=str(worktree.path) if worktree else None,
        )


def _last_thread(events: Sequence[ev.Event]) -> ev.Thread | None:
    for event in reversed(events):
        if isinstance(event, ev.CostRecorded) and event.thread:
            return event.thread
    return None


def _no_conversation(asked: ev.EffectRequested, later: list[ev.Event], is_pending: bool) -> str:
    """Why a task has no conversation to open, in words."""
    effect_id = asked.effect_id
    match later:
        case [*_, ev.EffectResolved(kept_from=str(origin))]:
            return f"{effect_id} only keeps the result of {origin}. Attach to that."
    if asked.route != "external" or any(isinstance(event, ev.EffectRerouted) for event in later):
        why = "is not dispatched by this supervisor, so it has no conversation here"
    elif is_pending:
        why = "has no conversation yet, or its agent keeps none"
    else:
        why = "kept no conversation"
    problem = f"{effect_id} {why}."
    return _with_tell(problem, effect_id) if is_pending else problem


def _with_tell(problem: str, effect_id: str) -> str:
    return f"{problem} `creche tell {effect_id} TEXT` sends it a message."
