"""The shared queue, as its members use it."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.session.registry import Sessions
from creche.actors.store.actor import Journal
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Mark
from creche.protocol.journal.effects import AgentRequest, Task
from creche.protocol.journal.events import run_of
from creche.protocol.run import agent_prompts
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState
from creche.protocol.run.queue import abilities
from creche.protocol.run.sender import Sender
from creche.protocol.run.state import RunState

_POLL_S = 5  # For an offer whose reservation lapses, which nothing announces.


@dataclass(frozen=True)
class SharedQueue:
    """Finds offers in the store, and asks their runs for them."""

    journal: Journal
    sessions: Sessions
    ask_run: Callable[[str, msg.AboutClaim], Awaitable[EffectState | None]]
    state_of: Callable[[str], Awaitable[RunState]]
    lease_s: float

    async def held_by(self, session_id: str) -> list[EffectState]:
        """The work that the session has claimed."""
        if not self.sessions.get(session_id).claims:
            return []
        offers = await self.journal.call(self.journal.store.claims, session_id)
        if not (offers or self.sessions.get(session_id).queues):
            await self.sessions.change(session_id, Mark(claims=False))
        return [offer.effect for offer in offers]

    async def work_for(self, session_id: str, may_take: bool) -> EffectState | None:
        """What the session holds, with its lease renewed, or else the oldest that it can do."""
        for effect in await self.held_by(session_id):
            with contextlib.suppress(CrecheError):
                renewal = msg.RenewClaim(effect.id, Sender("mcp", session_id))
                if await self.ask_run(run_of(effect.id), renewal):
                    return effect
        session = self.sessions.get(session_id)
        if not (may_take and session.queues):
            return None
        await self.sessions.change(session_id, Mark(claims=True))
        return await self._take(session_id, session.queues, abilities(session.capabilities))

    async def claim(self, session_id: str, effect_id: str) -> EffectState:
        session = await self.sessions.change(session_id, Mark(claims=True))
        grant = msg.GrantClaim(effect_id, session_id, abilities(session.capabilities))
        if not (effect := await self.ask_run(run_of(effect_id), grant)):
            message = f"{effect_id} is not in any queue. `creche queue` lists what is."
            raise CrecheError(message, "not_found")
        return effect

    async def release(self, session_id: str, reason: str, only: str | None = None) -> bool:
        """Hand back all the session's claims, or `only` one. Gives whether there were any."""
        held = [effect for effect in await self.held_by(session_id) if only in (None, effect.id)]
        for effect in held:
            release = msg.ReleaseClaim(effect.id, Sender("mcp", session_id), reason)
            await self.ask_run(run_of(effect.id), release)
        return bool(held)

    async def renew(self, request: wire.Renew) -> None:
        renewal = msg.RenewClaim(request.effect_id, request.caller.sender)
        if not await self.ask_run(run_of(request.effect_id), renewal):
            raise CrecheError(f"{request.effect_id} is no longer wanted.", "conflict")

    async def assign(self, take: wire.Take) -> wire.Assignment | None:
        """Work for a queue worker, or None if there is none within its wait."""
        if not (worker := take.caller.session_id):
            raise CrecheError("A worker must give its name as `caller.sessionId`.")
        can_do = abilities(take.capabilities, take.adapter)
        deadline = trio.current_time() + take.wait_s
        while True:
            offered = self.journal.next_offer()
            if effect := await self._take(worker, take.queues, can_do):
                assert isinstance(effect.request, Task)
                request = effect.request
                if effect.messages and isinstance(request, AgentRequest):
                    request = replace(request, prompt=agent_prompts.task_of(effect))
                run = await self.state_of(run_of(effect.id))
                return wire.Assignment(effect.id, request, self.lease_s, run.start.needs_prices)
            if trio.current_time() >= deadline:
                return None
            with trio.move_on_at(min(deadline, trio.current_time() + _POLL_S)):
                await offered.wait()

    async def _take(
        self, member: str, queues: Sequence[str], can_do: frozenset[str]
    ) -> EffectState | None:
        """Claim the oldest offer that `member` can do, if there is one."""
        while offer := await self.journal.call(self.journal.store.reserve, queues, can_do):
            with contextlib.suppress(CrecheError):  # Its run has the last word.
                grant = msg.GrantClaim(offer.effect.id, member, can_do)
                if effect := await self.ask_run(run_of(grant.effect_id), grant):
                    return effect
        return None
