"""What the supervisor does when a host's hook calls."""

import os
from collections.abc import Callable
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.kernel.old_mailbox import Promise
from creche.actors.run import messages as orders
from creche.actors.run.facilities import Facilities
from creche.actors.run.registry import Runs
from creche.actors.session.queue import SharedWork
from creche.actors.session.registry import Seat, Sessions
from creche.protocol import prompts, stop
from creche.protocol.effects import BreakpointRequest
from creche.protocol.errors import CrecheError
from creche.protocol.family import Family
from creche.protocol.sessions import Alert, Signal, Streak, Verdict
from creche.protocol.values import shorten


@dataclass(frozen=True)
class Hooks:
    facilities: Facilities
    runs: Runs
    sessions: Sessions
    shared: SharedWork
    alert: Callable[[Alert], None]

    async def run_of(self, session_id: str) -> Family | None:
        """The session's run, unless it has since gone to another session or been deleted."""
        if not (run_id := self.sessions.get(session_id).run_id):
            return None
        try:
            if (family := await self.runs.family(run_id)).head.session_id == session_id:
                return family
        except CrecheError as error:
            if error.code != "not_found":
                raise
        if (session := self.sessions.get(session_id)).run_id == run_id:
            await self.sessions.put(session.released())
        return None

    async def answer(self, signal: Signal) -> Verdict:
        seat = self.sessions.hear(signal)
        family = await self.run_of(signal.session_id)
        if family and seat.env is not None and not family.has_environment:
            self.runs.supply(family.head, seat.env)
            family = self.facilities.board.family(family.head)
        session = self.sessions.get(signal.session_id)
        match signal.moment:
            case "stop":
                seat.missed_wake = None
                return await self._stop(signal, seat)
            case "wake" if session.engaged:
                return await self._wait_to_wake(signal, seat)
            case "prompt" | "interrupt" if prompts.MARK not in signal.text:
                await self.sessions.put(replace(session, interrupted=bool(family), ended=False))
                if family and signal.moment == "prompt" and _awaits_an_answer(family):
                    return Verdict(context=prompts.reminder(family, signal.manners))
            case "session-start" if family and not family.head.finished:
                await self.sessions.put(replace(session, ended=False))
                reminder = prompts.reminder(family, signal.manners)
                message = None if signal.text == "compact" else prompts.status(family)
                return Verdict(message=message, context=reminder)
            case "session-start":
                return self._left_behind(signal)
            case "session-end":
                await self._end(signal, seat, family)
            case "failure" if family and not family.head.finished:
                await self.sessions.put(replace(session, let_go=True))
                why = f", and its host's turn failed ({shorten(signal.text, 200)})"
                self.alert(Alert(family.head.id, prompts.set_aside(family, why), session))
        return Verdict()

    async def _stop(self, signal: Signal, seat: Seat) -> Verdict:
        board = self.facilities.board
        deadline = trio.current_time() + signal.wait_s
        while family := await self.run_of(signal.session_id):
            change, session = (
                board.next_change(family.head.id),
                self.sessions.get(signal.session_id),
            )
            may_hold, now = trio.current_time() < deadline, self.facilities.clock()
            decision = stop.decide(session, seat.streak, family, signal, now, may_hold)
            if decision is None:
                with trio.move_on_at(deadline):
                    await change.wait()
            elif decision.pause:
                await self.runs.tell_family(family, orders.Halt(decision.pause))
            else:
                streak, seat.streak = seat.streak, decision.streak
                await self.sessions.put(decision.session)
                if decision.verdict.reason or session.interrupted or family.paused:
                    return decision.verdict
                if not signal.manners.shows_messages and decision.verdict.message:
                    self.alert(Alert(family.head.id, decision.verdict.message, session))
                return await self._shared_work(signal, seat, streak) or decision.verdict
        return await self._shared_work(signal, seat, seat.streak) or Verdict()

    async def _shared_work(self, signal: Signal, seat: Seat, streak: Streak) -> Verdict | None:
        if not (
            effect := await self.shared.work_for(signal.session_id, signal.manners.supports_block)
        ):
            return None
        if (
            isinstance(effect.request, BreakpointRequest)
            and streak.progress == f"asked {effect.id}"
        ):
            seat.streak = streak  # It has asked its person, and must stop to hear the answer.
            return Verdict(message=f'Creche: this session holds the question "{effect.title}".')
        decision = stop.decide_shared(self.sessions.get(signal.session_id), streak, effect, signal)
        seat.streak = decision.streak
        await self.sessions.put(decision.session)
        if not decision.verdict.reason:
            await self.shared.release(signal.session_id, "its session stopped without it")
        return decision.verdict

    async def _wait_to_wake(self, signal: Signal, seat: Seat) -> Verdict:
        if seat.waker:
            seat.waker.keep(None)
        reason, seat.missed_wake = seat.missed_wake, None
        waker = seat.waker = Promise()
        try:
            with trio.move_on_after(signal.wait_s):
                reason = reason or await waker.wait()
        finally:
            if seat.waker is waker:
                seat.waker = None
        return Verdict(reason)

    async def _end(self, signal: Signal, seat: Seat, family: Family | None) -> None:
        if seat.waker:
            seat.waker.keep(None)
        await self.shared.release(signal.session_id, "its session ended")
        session = replace(self.sessions.get(signal.session_id), queues=(), claims=False)
        if not family or family.head.finished:
            return await self.sessions.put(session.released())
        await self.sessions.put(replace(session, ended=True, let_go=True, interrupted=True))
        if not session.let_go and signal.text != "clear":
            self.alert(
                Alert(family.head.id, prompts.left_behind(family.head.id, family.head.process))
            )
        return None

    def _left_behind(self, signal: Signal) -> Verdict:
        """Only of runs whose session has ended: a neighbour's is none of this one's business."""
        board, workspace = self.facilities.board, os.path.realpath(signal.workspace)
        runs = [
            run
            for session in self.sessions.engaged()
            if session.ended or (signal.text == "clear" and session.host == signal.host.name)
            if (run := board.live.get(session.run_id or ""))
            if run.start.workspace == workspace and run.session_id == session.id
        ]
        if not runs:
            return Verdict()
        text = "\n".join(prompts.left_behind(run.id, run.process) for run in runs[-3:])
        how = (
            f"Only if the person asks, call {signal.manners.tool_prefix}run_resume with its runId."
        )
        return Verdict(message=text, context=f"{prompts.MARK} {text}\n{how}")


def _awaits_an_answer(family: Family) -> bool:
    return any(effect.route == "host" for effect in family.questions)
