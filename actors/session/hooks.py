"""What the supervisor does when a host's hook calls."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import trio

from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.session.presence import Presence
from creche.actors.session.queue import SharedQueue
from creche.actors.session.registry import Sessions
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import listed, shorten
from creche.protocol.host import prompts, stop
from creche.protocol.host.sessions import (
    Alert,
    Change,
    Join,
    Mark,
    Signal,
    Streak,
    Unbind,
    Verdict,
    changes,
)
from creche.protocol.journal.effects import BreakpointRequest
from creche.protocol.journal.events import run_of
from creche.protocol.present.status_line import status_line
from creche.protocol.run import agent_prompts
from creche.protocol.run import messages as msg
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.wire import Caller


@dataclass(frozen=True)
class Hooks:
    """Holds sessions to their runs."""

    runs: RunRegistry
    published: Published
    environments: Environments
    sessions: Sessions
    queue: SharedQueue
    alert: Callable[[Alert], None]
    clock: Callable[[], float]

    async def run_of(self, session_id: str) -> Family | None:
        """The session's run, unless it has since gone to another session or been deleted."""
        run_id = self.sessions.get(session_id).run_id
        if not run_id:
            return None
        try:
            family = await self.runs.family(run_id)
            if family.head.session_id == session_id:
                return family
        except CrecheError as error:
            if error.code != "not_found":
                raise
        await self.sessions.change(session_id, Unbind(run_id))
        return None

    async def greet(self, caller: Caller) -> Family | None:
        """Note that the caller's session is at work and has an environment. Gives its run."""
        if not caller.session_id or caller.channel == "worker":
            return None
        if not (family := await self.run_of(caller.session_id)):
            return None
        self.environments.note_session_call(family.head, caller)
        at_work = Mark(interrupted=False, let_go=False, ended=False)
        await self.sessions.change(caller.session_id, at_work)
        return self.published.family(family.head)

    async def note_shown(self, tasks: Iterable[EffectState], text: str | None = None) -> None:
        """Journal that the host has got its tasks' messages: all, or those that `text` holds."""
        for effect in tasks:
            if not effect.unheard():
                continue
            is_shown = text is None or agent_prompts.in_words(effect)[-1] in text
            # Another supervisor's run turns the post back instead.
            if is_shown and self.runs.has(run_id := run_of(effect.id)):
                await self.runs.ask(run_id, msg.Delivered(effect.id, len(effect.messages)))

    async def answer(self, signal: Signal) -> Verdict:
        """Do what one call of a hook asks for, and give the hook its answer."""
        presence = self.sessions.note(signal)
        family = await self.run_of(signal.session_id)
        if signal.moment == "status":
            return Verdict(message=status_line(family, self.clock()) if family else None)
        if family and presence.env is not None and not family.has_environment:
            self.environments.restore(family.head, Caller(env=dict(presence.env)))
            family = self.published.family(family.head)
        session = self.sessions.get(signal.session_id)
        match signal.moment:
            case "stop":
                presence.forget_missed_wake()
                return await self._stop(signal, presence)
            case "wake" if session.engaged:
                return Verdict(await presence.wait_for_wake(signal.wait_s))
            case "prompt" | "interrupt" if prompts.MARK not in signal.text:
                await self.sessions.change(session.id, Mark(interrupted=bool(family), ended=False))
                if family and signal.moment == "prompt" and _awaits_an_answer(family):
                    return Verdict(context=prompts.reminder(family, signal.behaviour))
            case "session-start" if family and not family.head.finished:
                await self.sessions.change(session.id, Mark(ended=False))
                reminder = prompts.reminder(family, signal.behaviour)
                message = None if signal.text == "compact" else prompts.status(family)
                return Verdict(message=message, context=reminder)
            case "session-start":
                return self._tell_of_abandoned_runs(signal)
            case "session-end":
                await self._end(signal, presence, family)
            case "failure" if family and not family.head.finished:
                await self.sessions.change(session.id, Mark(let_go=True))
                why = f", and its host's turn failed ({shorten(signal.text, 300)})"
                self.alert(Alert(family.head.id, prompts.set_aside(family, why), session))
        return Verdict()

    async def _stop(self, signal: Signal, presence: Presence) -> Verdict:
        """Hold a stop until there is work or a reason to allow it. The run comes before queues."""
        deadline = trio.current_time() + signal.wait_s
        while family := await self.run_of(signal.session_id):
            change = self.published.next_change(family.head.id)
            session = self.sessions.get(signal.session_id)
            may_hold = trio.current_time() < deadline
            now = self.clock()
            decision = stop.decide(
                session, presence.streak, family, signal, now=now, may_hold=may_hold
            )
            if decision is None:
                with trio.move_on_at(deadline):
                    await change.wait()
            elif decision.pause:
                await self.runs.ask_family(family, msg.PauseRun(decision.pause))
            else:
                streak = presence.streak
                presence.record_stop(decision.streak)
                if family.host_work or not family.busy(now):
                    presence.reset_waits()
                await self.sessions.change(session.id, *changes(session, decision.session))
                await self.note_shown(family.host_work, decision.verdict.reason or "")
                if decision.verdict.reason or session.interrupted or family.paused:
                    return decision.verdict
                if not signal.behaviour.shows_messages and decision.verdict.message:
                    self.alert(Alert(family.head.id, decision.verdict.message, session))
                return await self._shared_work(signal, presence, streak) or decision.verdict
        return await self._shared_work(signal, presence, presence.streak) or Verdict()

    async def _shared_work(
        self, signal: Signal, presence: Presence, streak: Streak
    ) -> Verdict | None:
        """Block with work from a queue, if there is any. `streak` is as it was before this stop."""
        effect = await self.queue.work_for(signal.session_id, signal.behaviour.supports_block)
        if not effect:
            return None
        is_question = isinstance(effect.request, BreakpointRequest)
        if is_question and streak.progress == stop.asked_topic(effect):
            # It has asked its person, and must stop to hear the answer.
            presence.record_stop(streak)
            return Verdict(message=f'Creche: this session holds the question "{effect.title}".')
        session = self.sessions.get(signal.session_id)
        decision = stop.decide_shared(session, streak, effect, signal)
        presence.record_stop(decision.streak)
        await self.sessions.change(session.id, *changes(session, decision.session))
        await self.note_shown([effect], decision.verdict.reason or "")
        if not decision.verdict.reason:
            await self.queue.release(signal.session_id, "its session stopped without it")
        return decision.verdict

    async def _end(self, signal: Signal, presence: Presence, family: Family | None) -> None:
        """Free what an ended session held, and tell the person of a run that it leaves behind."""
        presence.dismiss_wake_hook()
        await self.queue.release(signal.session_id, "its session ended")
        session = self.sessions.get(signal.session_id)
        leave: list[Change] = [Join(None, leave=True), Mark(claims=False)]
        if not family or family.head.finished:
            await self.sessions.change(session.id, *leave, Unbind(session.run_id))
            return
        gone = Mark(ended=True, let_go=True, interrupted=True)
        await self.sessions.change(session.id, *leave, gone)
        if not session.let_go and signal.text != "clear":
            run = family.head
            self.alert(Alert(run.id, prompts.left_behind(run.id, run.process)))

    def _tell_of_abandoned_runs(self, signal: Signal) -> Verdict:
        """Tell a new session of this folder's runs whose own sessions have ended."""
        workspace = os.path.realpath(signal.workspace)
        runs = []
        for session in self.sessions.engaged():
            may_be_cleared = signal.text == "clear" and session.host == signal.host.name
            if not (session.run_id and (session.ended or may_be_cleared)):
                continue
            run = self.published.live.get(session.run_id)
            if run and run.start.belongs_to(workspace) and run.session_id == session.id:
                runs.append(run)
        if not runs:
            return Verdict()
        lines = [prompts.left_behind(run.id, run.process) for run in reversed(runs)]
        text = "\n".join(listed(lines, 3, "`creche runs`"))
        tool = f"{signal.behaviour.tool_prefix}run_resume"
        how = f"Only if the person asks, call {tool} with its runId."
        return Verdict(message=text, context=f"{prompts.MARK} {text}\n{how}")


def _awaits_an_answer(family: Family) -> bool:
    return any(effect.route == "host" for effect in family.questions)
