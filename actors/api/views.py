"""The view that answers a request, fitted to who asked."""

from collections.abc import Callable
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.run.published import Published
from creche.actors.run.registry import Runs
from creche.actors.session.hooks import Hooks
from creche.actors.session.queue import SharedQueue
from creche.actors.session.registry import Sessions
from creche.actors.store.actor import Journal
from creche.protocol.host import prompts, stop
from creche.protocol.host.sessions import Mark, Unbind
from creche.protocol.journal.effects import SleepRequest, Task
from creche.protocol.journal.events import run_of
from creche.protocol.present.views import RunView, pending_effect, view_of
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.wire import Caller, TaskList, Tasks

_SETTLE_S = 5
_SLOWEST_TURN_S = 45  # As when a process is loaded. Some hosts give a tool a minute.
_NO_RUN = "This session has no run, and no shared work waits for it. Nothing more is needed."


@dataclass(frozen=True)
class Views:
    """The handlers that say what is next."""

    runs: Runs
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
        root = await self.runs.state((await self.runs.state(run_id)).root_id)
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
        await trio.lowlevel.checkpoint()  # Or an embedding program that polls would stop every run.
        published, clock = self.published, self.clock
        deadline = trio.current_time() + wait_s
        with trio.move_on_at(deadline):
            if family and not family.head.finished:
                await published.until(family.head, lambda f: _has_work(f) or not f.busy(clock()))
        if family:
            if caller.session_id and wait_s:
                self.sessions.presence(caller.session_id).count_wait()
            if not (family := published.family(family.head)).head.finished:
                return await self.after_change(family.head.id, caller)
            return await self.of_run(family, caller)
        while True:
            offered = self.journal.next_offer()
            if view := await self.of_shared_work(caller):
                return view
            if caller.session_id and self.sessions.get(caller.session_id).queues:
                with trio.move_on_at(deadline):
                    await offered.wait()
                    continue
            return RunView(None, "waiting", instructions=f"{prompts.MARK} {_NO_RUN}")

    async def of_run(self, family: Family, caller: Caller) -> RunView:
        view = view_of(family, person=caller.is_person)
        if not (caller.session_id and caller.session_id == family.head.session_id):
            return replace(view, pending_effects=()) if caller.channel == "mcp" else view
        session, now = self.sessions.get(caller.session_id), self.clock()
        news = stop.unheard(session, family)
        presence = self.sessions.presence(session.id)
        if _has_work(family) or family.head.finished:
            presence.reset_waits()
        text = prompts.instructions(family, news, session.behaviour, now, presence.idle_waits)
        if view.pending_effects and not caller.is_person:
            await self.hooks.note_shown(family.host_work)
        if caller.channel == "mcp" and session.run_id == family.head.id:
            asked = [] if family.host_work else [f"asked {e.id}" for e in family.questions]
            told = stop.tell(session, family, [*asked, *(item.effect_id for item in news)])
            change = Unbind(session.run_id) if family.head.finished else Mark(told=told.told)
            await self.sessions.change(session.id, change)
        idle = not (_has_work(family) or family.busy(now) or family.head.finished)
        shared = await self.of_shared_work(caller) if idle else None
        return shared or replace(view, instructions=text)

    async def of_shared_work(self, caller: Caller, may_take: bool = True) -> RunView | None:
        if (member := caller.session_id) and (
            effect := await self.queue.work_for(member, may_take)
        ):
            await self.hooks.note_shown([effect])
            return self.of_claim(effect, member)
        return None

    def of_claim(self, effect: EffectState, session_id: str) -> RunView:
        behaviour = replace(self.sessions.get(session_id).behaviour, max_reason_chars=2**30)
        return RunView(
            run_of(effect.id),
            "waiting",
            pending_effects=(pending_effect(effect),),
            instructions=prompts.shared_work(effect, behaviour),
        )


def _has_work(family: Family) -> bool:
    return bool(family.paused or family.host_work or family.questions)


def _has_settled(family: Family) -> bool:
    quick = any(not isinstance(e.request, Task | SleepRequest) for e in family.external)
    held = family.paused or family.lacks_environment
    return bool(held or not (family.in_transit or (quick and not family.host_work)))
