"""One supervisor among several: it takes over orphaned runs, and passes on others' requests."""

import contextlib
import os
import time
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.api.queries import Emit
from creche.actors.api.router import Supervisor
from creche.actors.cluster.peers import Letter, Peers
from creche.actors.run import messages as orders
from creche.actors.store.postgres import Orphan, PostgresStore
from creche.protocol import wire
from creche.protocol.answers import answer_type, may_repeat
from creche.protocol.context import Process
from creche.protocol.errors import CrecheError, run_moved
from creche.protocol.events import run_of
from creche.protocol.state import Effect

_CENSUS_S = 1
_ABSENCE_S = 3  # So that a supervisor that is only reconnecting keeps its runs.
_HANDOVER_S = 20
_UNANSWERED_S = 10
_BRINGS_ENVIRONMENT = wire.Resume | wire.Cancel | wire.Wait
_ABOUT_A_RUN = (
    wire.Next
    | wire.Show
    | wire.Wait
    | wire.Tree
    | wire.Pause
    | wire.Resume
    | wire.Cancel
    | wire.Hook
    | wire.Post
    | wire.Report
    | wire.CancelEffect
    | wire.Renew
)


class _HandedOver(CrecheError):
    """The request was not served, so it may be sent again whatever it is."""


class Cluster:
    def __init__(self, supervisor: Supervisor) -> None:
        store = supervisor.facilities.journal.store
        assert isinstance(store, PostgresStore)
        self._supervisor = supervisor
        self._store = store
        self._board = supervisor.facilities.board
        self._journal = supervisor.facilities.journal
        self._peers = Peers(supervisor.facilities, store, self._serve_peer)
        self._missed_since: dict[int, float] = {}
        self._stranded: dict[str, Orphan] = {}  # Those that this supervisor cannot take.
        self._unserved: set[str] = set()
        self._adopting = trio.Lock()
        supervisor.runs.elsewhere = self._order

    async def serve(self, task_status: trio.TaskStatus[None]) -> None:
        await self._take_census()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._peers.listen)
            nursery.start_soon(self._watch_the_server)
            task_status.started()
            while True:
                await trio.sleep(_CENSUS_S)
                with contextlib.suppress(CrecheError):
                    await self._take_census()

    async def ask(self, request: wire.Question, function: Process | None = None) -> Any:
        if isinstance(request, wire.Hook):
            self._supervisor.sessions.hear(request.signal)
        request, deadline = await self._supervisor.completed(request), 0.0
        if function and isinstance(request, wire.Resume) and request.run_id:
            await self._adopt(request.run_id)
        while True:
            began = trio.current_time()
            try:
                return await self._route(request, function)
            except CrecheError as error:
                if not deadline or trio.current_time() - began > _HANDOVER_S:
                    deadline = trio.current_time() + _HANDOVER_S
                if trio.current_time() > deadline or not self._may_retry(request, error):
                    raise
            await trio.sleep(_CENSUS_S / 4)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        await self._supervisor.stream(request, emit)

    def _may_retry(self, request: wire.Question, error: CrecheError) -> bool:
        """Those who wait on a run also sit out a restart of PostgreSQL."""
        if error.code == "moved":
            return isinstance(error, _HandedOver) or may_repeat(request)
        waits = isinstance(request, wire.Wait)
        if isinstance(request, wire.Hook) and request.signal.moment == "stop":
            waits = bool(self._supervisor.sessions.get(request.signal.session_id).run_id)
        return waits and error.code == "unavailable"

    async def _route(self, request: wire.Question, function: Process | None) -> Any:
        root_id = await self._root_of(request)
        if root_id and (owner := await self._owner_of(root_id)):
            return await self._forward(request, root_id, owner)
        if orphan := self._stranded.get(root_id or ""):
            if not isinstance(request, wire.Cancel):
                return await self._excuse(request, orphan)
            await self._adopt(orphan.root_id)
        return await self._supervisor.serve(request, function)

    async def _forward(self, request: wire.Question, root_id: str, owner: int) -> Any:
        """An environment is never stored, even on its way. A run that needs it comes here."""
        caller = request.caller
        brings = caller.env and (caller.session_id or isinstance(request, _BRINGS_ENVIRONMENT))
        if isinstance(request, wire.Hook):
            brings = bool(request.signal.env)
            request = replace(request, signal=replace(request.signal, env=None))
        workspace = await self._journal.call(self._store.workspace_of, root_id) if brings else ""
        bid = root_id if os.path.isdir(workspace) else None
        sent = replace(request, caller=replace(caller, env=None))
        answer = await self._peers.call(owner, request=sent, bid=bid)
        if bid and answer == bid:
            raise _HandedOver(f"Run {root_id} is coming to this supervisor. Ask again.", "moved")
        return msgspec.convert(answer, answer_type(request))

    async def _root_of(self, request: wire.Question) -> str | None:
        session_id = await self._refresh(request)
        if not isinstance(request, _ABOUT_A_RUN) or (
            isinstance(request, wire.Hook) and request.signal.moment == "tool"
        ):
            return None
        run_id = getattr(request, "run_id", None) or run_of(getattr(request, "effect_id", ""))
        if not run_id:
            return self._supervisor.sessions.get(session_id).run_id if session_id else None
        if run := self._board.find(run_id):
            return run.root_id
        return await self._journal.call(self._store.root_of, run_id)

    async def _refresh(self, request: wire.Question) -> str | None:
        session_id = (
            request.signal.session_id
            if isinstance(request, wire.Hook)
            else request.caller.session_id
        )
        if session_id and request.caller.channel != "worker":
            await self._supervisor.sessions.refresh(session_id)
        return session_id

    async def _owner_of(self, root_id: str) -> int | None:
        """Another supervisor, once any handover is done. None if there is no other to ask."""
        with trio.move_on_after(_HANDOVER_S):
            while not (self._board.find(root_id) or root_id in self._stranded):
                owner = await self._journal.call(self._store.owner_of, root_id)
                if owner is None or owner not in (0, self._store.me, *self._missed_since):
                    return owner
                if owner == self._store.me and not self._supervisor.runs.has(root_id):
                    await self._adopt(root_id)
                    break
                await trio.sleep(_CENSUS_S / 4)
        return None

    async def _excuse(self, request: wire.Question, orphan: Orphan) -> Any:
        who = f"A supervisor that can reach {orphan.workspace}, since its own has gone."
        who = who if orphan.portable else "The program that embedded it, to resume it."
        if not isinstance(request, wire.Next | wire.Show | wire.Tree):
            raise CrecheError(f"Run {orphan.root_id} waits for this: {who}", "conflict")
        run_id = request.run_id or orphan.root_id
        tree = await self._supervisor.archive.tree(run_id, request.caller.is_person)
        view = replace(tree.run, status="waiting", pending_effects=(), waiting_for=(who,))
        return replace(tree, run=view) if isinstance(request, wire.Tree) else view

    async def _order(self, run_id: str, order: orders.Order) -> Any:
        root_id = await self._journal.call(self._store.root_of, run_id)
        if not (root_id and (owner := await self._owner_of(root_id))):
            return await self._supervisor.runs.ask_here(run_id, order)
        if not isinstance(order, orders.Grant | orders.Release | wire.Renew):
            raise run_moved(run_id)
        return msgspec.convert(await self._peers.call(owner, order=order), Effect | None)

    async def _serve_peer(self, letter: Letter) -> Any:
        if letter.order:
            return await self._supervisor.runs.ask_here(
                run_of(letter.order.effect_id), letter.order
            )
        assert letter.request
        root_id = await self._root_of(letter.request)
        if root_id and await self._owner_of(root_id):
            raise run_moved(root_id)
        if (
            run := self._board.live.get(letter.bid or "")
        ) and run.id not in self._board.environments:
            self._supervisor.runs.abandon(run.id)  # With no environment, nothing of it is running.
            await self._journal.call(self._store.hand_over, run.id, letter.sender)
            return run.id
        return await self._supervisor.ask(letter.request)

    async def _watch_the_server(self) -> None:
        """One that is frozen still acknowledges packets, so TCP's timeouts never fire."""
        while True:
            await trio.sleep(_CENSUS_S)
            self._store.hang_up_after(_UNANSWERED_S)

    async def _take_census(self) -> None:
        served = {run.id for run in self._board.roots() if not run.ending}
        census = await self._journal.call(self._store.census)
        self._peers.keep_only(census.alive)
        for root_id in served - census.mine:
            if (run := self._board.live.get(root_id)) and not run.ending:
                self._supervisor.runs.abandon(root_id)
        unserved = {root_id for root_id in census.mine if not self._supervisor.runs.has(root_id)}
        for root_id in unserved & self._unserved:
            await self._journal.call(self._store.hand_over, root_id, 0)
        self._unserved, now = unserved, time.monotonic()
        missed = {orphan.owner for orphan in census.orphans}
        self._missed_since = {owner: self._missed_since.get(owner, now) for owner in missed}
        self._stranded = {
            o.root_id: o for o in census.orphans if not (o.portable and os.path.isdir(o.workspace))
        }
        for orphan in census.orphans:
            absent_s = now - max(self._missed_since[orphan.owner], self._store.connected_at)
            if orphan.root_id not in self._stranded and (
                not orphan.owner or absent_s >= _ABSENCE_S
            ):
                await self._adopt(orphan.root_id)

    async def _adopt(self, root_id: str) -> None:
        async with self._adopting:
            if self._supervisor.runs.has(root_id):
                return
            if run_ids := await self._journal.call(self._store.take_over, root_id):
                self._stranded.pop(root_id, None)
                with trio.CancelScope(shield=True):  # The caller may go, but the run is ours now.
                    await self._supervisor.recover(run_ids)
