"""The shared queue, as its members use it."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

import trio
from msgspec.structs import replace

from creche.actors.run import messages as orders
from creche.actors.run.facilities import Facilities
from creche.actors.session.registry import Sessions
from creche.protocol import wire
from creche.protocol.effects import Task
from creche.protocol.errors import CrecheError
from creche.protocol.events import run_of
from creche.protocol.queue import abilities
from creche.protocol.state import Effect

_RECHECK_S = 5  # For an offer whose reservation lapses, which nothing announces.


class SharedWork:
    def __init__(
        self,
        facilities: Facilities,
        sessions: Sessions,
        ask_run: Callable[[str, orders.Order], Awaitable[Any]],
    ) -> None:
        self._journal = facilities.journal
        self._lease_s = facilities.settings.timeouts.worker_claim
        self._sessions = sessions
        self._ask_run = ask_run

    async def held_by(self, session_id: str) -> list[Effect]:
        if not self._sessions.get(session_id).claims:
            return []
        offers = await self._journal.call(self._journal.store.claims, session_id)
        if not (offers or (session := self._sessions.get(session_id)).queues):
            await self._sessions.put(replace(session, claims=False))
        return [offer.effect for offer in offers]

    async def work_for(self, session_id: str, may_take: bool) -> Effect | None:
        """What the session holds, with its lease renewed, or else the oldest that it can do."""
        for effect in await self.held_by(session_id):
            with contextlib.suppress(CrecheError):
                renewal = wire.Renew(effect.id, caller=wire.Caller("mcp", session_id))
                if await self._ask_run(run_of(effect.id), renewal):
                    return effect
        if not (may_take and (session := self._sessions.get(session_id)).queues):
            return None
        await self._sessions.put(replace(session, claims=True))
        return await self._take(session_id, session.queues, abilities(session.capabilities))

    async def claim(self, session_id: str, effect_id: str) -> Effect:
        await self._sessions.put(session := replace(self._sessions.get(session_id), claims=True))
        grant = orders.Grant(effect_id, session_id, abilities(session.capabilities))
        effect: Effect | None = await self._ask_run(run_of(effect_id), grant)
        if effect is None:
            message = f"{effect_id} is not in any queue. `creche queue` lists what is."
            raise CrecheError(message, "not_found")
        return effect

    async def release(self, session_id: str, reason: str, only: str | None = None) -> bool:
        held = [e for e in await self.held_by(session_id) if only in (None, e.id)]
        for effect in held:
            order = orders.Release(effect.id, wire.Caller("mcp", session_id), reason)
            await self._ask_run(run_of(effect.id), order)
        return bool(held)

    async def assign(self, take: wire.Take) -> wire.Assignment | None:
        if not (worker := take.caller.session_id):
            raise CrecheError("A worker must give its name as `caller.sessionId`.")
        able = abilities(take.capabilities, take.adapter)
        deadline = trio.current_time() + take.wait_s
        while True:
            offered = self._journal.next_offer()
            if effect := await self._take(worker, take.queues, able):
                assert isinstance(effect.request, Task)
                return wire.Assignment(effect.id, effect.request, self._lease_s)
            if trio.current_time() >= deadline:
                return None
            with trio.move_on_at(min(deadline, trio.current_time() + _RECHECK_S)):
                await offered.wait()

    async def _take(
        self, member: str, queues: Sequence[str], able: frozenset[str]
    ) -> Effect | None:
        while offer := await self._journal.call(self._journal.store.reserve, queues, able):
            with contextlib.suppress(CrecheError):  # Its run has the last word.
                grant = orders.Grant(offer.effect.id, member, able)
                effect: Effect | None = await self._ask_run(run_of(grant.effect_id), grant)
                if effect:
                    return effect
        return None
