"""Has a run wait for a person who is attached in a worktree, before it resets or removes that."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass

import trio
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.run import occupancy
from creche.actors.run.published import Published
from creche.actors.workspace.workspaces import Workspaces
from creche.actors.workspace.worktree.ledger import worktree_path
from creche.actors.workspace.worktree.removal import Removed
from creche.protocol.base.values import typed
from creche.protocol.journal import effects as fx
from creche.protocol.journal.changes import Changes
from creche.protocol.journal.events import EffectResolved
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState

_POLL_S = 0.2


@dataclass(frozen=True)
class Vacancy:
    """Stands before `Workspaces` for all that may take files from under a person."""

    workspaces: Workspaces
    published: Published
    home: Home

    async def perform(
        self, effect: EffectState, request: fx.WorktreeRequest, run: RunState
    ) -> EffectResolved:
        if not (request.worktree and request.action in ("restore", "update", "hooks", "remove")):
            return await self.workspaces.perform(effect, run)
        async with self._vacated(run, request.worktree):
            warnings: tuple[str, ...] = ()
            was_occupied = occupancy.was_occupied(worktree_path(self.home, request.worktree))
            if request.action == "restore" and request.at and was_occupied:
                asked = replace(effect, request=fx.ChangesRequest(request.at))
                undone = typed((await self.workspaces.perform(asked, run)).value, Changes)
                if undone.files:
                    kept = f"What it undid is kept in {undone.patch_path}."
                    warnings = (f"a person had attached in the worktree. {kept}",)
            done = await self.workspaces.perform(effect, run)
        return replace(done, warnings=done.warnings + warnings)

    async def remove_worktree(self, run: RunState, worktree_id: str) -> Removed:
        async with self._vacated(run, worktree_id):
            return await self.workspaces.remove_worktree(run, worktree_id)

    @contextlib.asynccontextmanager
    async def _vacated(self, run: RunState, worktree_id: str) -> AsyncIterator[None]:
        path = worktree_path(self.home, worktree_id)
        while True:
            with occupancy.if_vacant(path) as is_vacant:
                if is_vacant:
                    yield
                    return
            with self.published.waiting_for_person(run, str(path)):
                while occupancy.is_occupied(path):  # A blocking lock could not be cancelled.
                    await trio.sleep(_POLL_S)
