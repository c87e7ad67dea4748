"""Which supervisor has which run. It takes over the runs whose supervisor has gone."""

import contextlib
import os
import time
from collections.abc import Awaitable, Callable

import msgspec
import trio

from creche.actors.cluster.peers import Peers
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.actors.store.postgres import Census, Orphan, PostgresStore
from creche.protocol.base.errors import CrecheError
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState

CENSUS_S = 1
HANDOVER_S = 20
_ABSENCE_S = 3  # So that a supervisor that is only reconnecting keeps its runs.
_UNANSWERED_S = 10
_NOBODY = 0  # The owner of a run that has been given up.


class Ownership:
    """This supervisor's part of a shared store."""

    def __init__(
        self,
        runs: RunRegistry,
        published: Published,
        journal: Journal,
        recover: Callable[[list[str]], Awaitable[None]],
    ) -> None:
        assert isinstance(journal.store, PostgresStore)
        self.store = journal.store
        self.peers = Peers(published, journal, self.store)
        self.stranded: dict[str, Orphan] = {}  # The orphans that this supervisor cannot take.
        self._runs = runs
        self._published = published
        self._journal = journal
        self._recover = recover
        self._missed_since: dict[int, float] = {}  # By supervisor: when it was first found gone.
        self._unserved: set[str] = set()  # The roots that were ours at the last census, but idle.
        self._adopting = trio.Lock()

    async def serve(self) -> None:
        """Take a census, again and again."""
        while True:
            await trio.sleep(CENSUS_S)
            with contextlib.suppress(CrecheError):
                await self.take_census()

    async def watch_the_server(self) -> None:
        """Hang up on a PostgreSQL server that does not answer.

        One that is frozen still acknowledges packets, so TCP's timeouts never fire.
        """
        while True:
            await trio.sleep(CENSUS_S)
            self.store.hang_up_after(_UNANSWERED_S)

    async def ask(self, run_id: str, message: msg.AboutClaim) -> EffectState | None:
        """Send a message to a run, whichever supervisor has it."""
        if not self._runs.has(run_id):
            root_id = await self._journal.call(self.store.root_of, run_id)
            if root_id and (owner := await self.other_owner(root_id)):
                answer = await self.peers.call(owner, order=message)
                effect: EffectState | None = msgspec.convert(answer, EffectState | None)
                return effect
        return await self._runs.ask(run_id, message)

    async def other_owner(self, root_id: str) -> int | None:
        """Another supervisor, once any handover is done. None if there is no other to ask."""
        with trio.move_on_after(HANDOVER_S):
            while not (self._published.find(root_id) or root_id in self.stranded):
                owner = await self._journal.call(self.store.owner_of, root_id)
                if owner is None or owner not in (_NOBODY, self.store.me, *self._missed_since):
                    return owner
                if owner == self.store.me and not self._runs.has(root_id):
                    await self.adopt(root_id)
                    break
                await trio.sleep(CENSUS_S / 4)
        return None

    async def take_census(self) -> None:
        """Bring the runs that are served here into line with those that the store says are ours."""
        served = {run.id for run in self._published.roots() if not run.ending}
        census = await self._journal.call(self.store.census)
        self.peers.keep_only(census.alive)
        for root_id in served - census.mine:
            if (run := self._published.live.get(root_id)) and not run.ending:
                self._runs.abandon(root_id)
        await self._release_unserved(census)
        await self._adopt_orphans(census)

    async def _release_unserved(self, census: Census) -> None:
        """Give up each run that is ours, but has had no actor at two censuses in a row."""
        unserved = {root_id for root_id in census.mine if not self._runs.has(root_id)}
        for root_id in unserved & self._unserved:
            await self._journal.call(self.store.hand_over, root_id, _NOBODY)
        self._unserved = unserved

    async def _adopt_orphans(self, census: Census) -> None:
        now = time.monotonic()
        missed = {orphan.owner for orphan in census.orphans}
        self._missed_since = {owner: self._missed_since.get(owner, now) for owner in missed}
        self.stranded = {
            orphan.root_id: orphan
            for orphan in census.orphans
            if not (orphan.portable and os.path.isdir(orphan.workspace))
        }
        for orphan in census.orphans:
            absent_s = now - max(self._missed_since[orphan.owner], self.store.connected_at)
            is_free = not orphan.owner or absent_s >= _ABSENCE_S
            if is_free and orphan.root_id not in self.stranded:
                await self.adopt(orphan.root_id)

    async def adopt(self, root_id: str) -> None:
        """Take a family over and recover it, unless another supervisor is first."""
        async with self._adopting:
            if self._runs.has(root_id):
                return
            if run_ids := await self._journal.call(self.store.take_over, root_id):
                self.stranded.pop(root_id, None)
                with trio.CancelScope(shield=True):  # The caller may go, but the run is ours now.
                    await self._recover(run_ids)
