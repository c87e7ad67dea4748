"""The view that answers a request, fitted to who asked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.session.hooks import Hooks
from creche.actors.session.queue import SharedQueue
from creche.actors.session.registry import Sessions
from creche.actors.store.actor import Journal
from creche.protocol.host import prompts, stop
from creche.protocol.host.sessions import Mark, Session, Unbind
from creche.protocol.journal.effects import SleepRequest, Task
from creche.protocol.journal.events import run_of
from creche.protocol.present.views import RunView, pending_effect, view_of
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import News
from creche.protocol.wire import Caller, TaskList, Tasks

_SETTLE_S = 5
_SLOWEST_TURN_S = 45  # As when a process is loaded. Some hosts give a tool a minute.
_NO_RUN = "This session has no run, and no shared work waits for it. Nothing more is needed."
_UNLIMITED_CHARS = 2**30  # A tool's result may be longer than the reason for a block.


@dataclass(frozen=True)
class Views:
    """The handlers that say what is next."""

    runs: RunRegistry
    published: Published
    journal: Journal
    sessions: Sessions
    hooks: Hooks
    queue: SharedQueue
    clock: Callable[[], float]

    async def now(self, run_id: str, caller: Caller) -> RunView:
        return await self.of_run(await self.runs.family(run_id), caller)

    async def after_change(self, run_id: str, caller: Caller) -> RunView:
        """What is next. It waits for the run's quick moves, and never for a dispatch."""
        run = await self.runs.state(run_id)
        root = await self.runs.state(run.root_id)
        if root.id in self.published.live:
            with trio.move_on_after(_SLOWEST_TURN_S):
                await self.published.until(root, lambda family: family.paused or not family.in_turn)
            with trio.move_on_after(_SETTLE_S):
                await self.published.until(root, _has_settled)
        return await self.now(root.id, caller)

    async def tasks(self, request: Tasks, own: Family | None) -> TaskList:
        caller = request.caller
        joined = self.sessions.get(caller.session_id).queues if caller.session_id else ()
        offers = await self.journal.call(self.journal.store.offers, request.queues or joined)
        mine = view_of(own, person=caller.is_person).pending_effects if own else ()
        return TaskList(mine, tuple(pending_effect(o.effect) for o in offers if o.open))

    async def next(self, family: Family | None, caller: Caller, wait_s: float) -> RunView:
        """The caller's next work, from its run or else its queues. It waits up to `wait_s`."""
        await trio.lowlevel.checkpoint()  # Or an embedding program that polls would stop every run.
        if family:
            return await self._next_in_run(family, caller, wait_s)
        return await self._next_in_queues(caller, wait_s)

    async def _next_in_run(self, family: Family, caller: Caller, wait_s: float) -> RunView:
        if not family.head.finished:
            with trio.move_on_after(wait_s):
                await self.published.until(
                    family.head, lambda latest: _has_work(latest) or not latest.busy(self.clock())
                )
        if caller.session_id and wait_s:
            self.sessions.presence(caller.session_id).count_wait()
        family = self.published.family(family.head)
        if family.head.finished:
            return await self.of_run(family, caller)
        return await self.after_change(family.head.id, caller)

    async def _next_in_queues(self, caller: Caller, wait_s: float) -> RunView:
        deadline = trio.current_time() + wait_s
        while True:
            offered = self.journal.next_offer()
            if view := await self.of_shared_work(caller):
                return view
            if not (caller.session_id and self.sessions.get(caller.session_id).queues):
                break
            with trio.move_on_at(deadline) as waiting:
                await offered.wait()
            if waiting.cancelled_caught:
                break
        return RunView(None, "waiting", instructions=f"{prompts.MARK} {_NO_RUN}")

    async def of_run(self, family: Family, caller: Caller) -> RunView:
        """The run's view. Its own session also gets instructions, or shared work if it is idle."""
        view = view_of(family, person=caller.is_person)
        if not (caller.session_id and caller.session_id == family.head.session_id):
            return replace(view, pending_effects=()) if caller.channel == "mcp" else view
        session = self.sessions.get(caller.session_id)
        presence = self.sessions.presence(session.id)
        now = self.clock()
        news = stop.unheard(session, family)
        if _has_work(family) or family.head.finished:
            presence.reset_waits()
        text = prompts.instructions(family, news, session.behaviour, now, presence.idle_waits)
        if view.pending_effects and not caller.is_person:
            await self.hooks.note_shown(family.host_work)
        if caller.channel == "mcp" and session.run_id == family.head.id:
            await self._note_told(session, family, news)
        is_idle = not (_has_work(family) or family.busy(now) or family.head.finished)
        if is_idle and (shared := await self.of_shared_work(caller)):
            return shared
        return replace(view, instructions=text)

    async def _note_told(self, session: Session, family: Family, news: Sequence[News]) -> None:
        """Records what a session's model has been told, so that no stop repeats it."""
        if family.head.finished:
            await self.sessions.change(session.id, Unbind(family.head.id))
            return
        topics = [item.effect_id for item in news]
        if not family.host_work:
            topics += [stop.asked_topic(question) for question in family.questions]
        await self.sessions.change(session.id, Mark(told=stop.tell(session, family, topics).told))

    async def of_shared_work(self, caller: Caller, may_take: bool = True) -> RunView | None:
        """The task that the caller has claimed from a queue, or claims now if it `may_take`."""
        if not caller.session_id:
            return None
        effect = await self.queue.work_for(caller.session_id, may_take)
        if not effect:
            return None
        await self.hooks.note_shown([effect])
        return self.of_claim(effect, caller.session_id)

    def of_claim(self, effect: EffectState, session_id: str) -> RunView:
        behaviour = replace(
            self.sessions.get(session_id).behaviour, max_reason_chars=_UNLIMITED_CHARS
        )
        return RunView(
            run_of(effect.id),
            "waiting",
            pending_effects=(pending_effect(effect),),
            instructions=prompts.shared_work(effect, behaviour),
        )


def _has_work(family: Family) -> bool:
    return bool(family.paused or family.host_work or family.questions)


def _has_settled(family: Family) -> bool:
    """Whether the run has made the moves that are worth waiting for, before a reply."""
    if family.paused or family.lacks_environment:
        return True
    if family.in_transit:
        return False
    is_slow = all(
        isinstance(e.request, Task | SleepRequest) or e.is_watching for e in family.external
    )
    return is_slow or bool(family.host_work)
