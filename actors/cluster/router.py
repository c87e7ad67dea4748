"""Passes a request on to the supervisor that has its run."""

import os
from functools import partial
from typing import Any

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.api.queries import Emit
from creche.actors.api.router import Router
from creche.actors.cluster.ownership import CENSUS_S, HANDOVER_S, Ownership
from creche.actors.cluster.peers import PeerMessage
from creche.actors.kernel.supervision import ALWAYS, Child, Pool
from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.actors.store.postgres import Orphan
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, run_moved
from creche.protocol.journal.events import run_of
from creche.protocol.process.context import Process

_BRINGS_ENVIRONMENT = (
    wire.Resume | wire.Cancel | wire.Wait | wire.AnswerQuestion | wire.Tell | wire.Detach
)


class _HandedOver(CrecheError):
    """The request was not served, so it may be sent again whatever it is."""


class ClusterRouter:
    """The Api of one supervisor among several."""

    def __init__(
        self,
        here: Router,
        ownership: Ownership,
        runs: RunRegistry,
        published: Published,
        environments: Environments,
        journal: Journal,
    ) -> None:
        self._here = here
        self._ownership = ownership
        self._store = ownership.store
        self._runs = runs
        self._published = published
        self._environments = environments
        self._journal = journal
        self.children: list[Child | Pool] = [
            Child("watchdog", ownership.watch_the_server, ALWAYS),
            Child("census", ownership.serve, ALWAYS),
            ownership.peers.pool,
            Child("peers", partial(ownership.peers.serve, self._serve_peer), ALWAYS),
        ]

    async def ask(self, request: wire.OneShot, function: Process | None = None) -> Any:
        if isinstance(request, wire.Hook):
            self._here.sessions.note(request.signal)
        request = await self._here.completed(request)
        if function and isinstance(request, wire.Resume) and request.run_id:
            await self._ownership.adopt(request.run_id)
        deadline: float | None = None  # For a handover. One that follows a long wait gets its own.
        while True:
            began = trio.current_time()
            try:
                return await self._route(request, function)
            except CrecheError as error:
                if deadline is None or trio.current_time() - began > HANDOVER_S:
                    deadline = trio.current_time() + HANDOVER_S
                if trio.current_time() > deadline or not self._may_retry(request, error):
                    raise
            await trio.sleep(CENSUS_S / 4)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        await self._here.stream(request, emit)

    def _may_retry(self, request: wire.OneShot, error: CrecheError) -> bool:
        """Whether to send it again. A wait for a run also outlasts a restart of PostgreSQL."""
        if error.code == "moved":
            return isinstance(error, _HandedOver) or wire.Trait.REPEAT in request.traits
        waits = isinstance(request, wire.Wait)
        if isinstance(request, wire.Hook) and request.signal.moment == "stop":
            waits = bool(self._here.sessions.get(request.signal.session_id).run_id)
        return waits and error.code == "unavailable"

    async def _route(self, request: wire.OneShot, function: Process | None) -> Any:
        root_id = await self._root_of(request)
        if root_id and (owner := await self._ownership.other_owner(root_id)):
            return await self._forward(request, root_id, owner)
        if orphan := self._ownership.stranded.get(root_id or ""):
            if not isinstance(request, wire.Cancel):
                return await self._about_stranded(request, orphan)
            await self._ownership.adopt(orphan.root_id)
        return await self._here.serve(request, function)

    async def _forward(self, request: wire.OneShot, root_id: str, owner: int) -> Any:
        """Have the run's owner serve a request.

        An environment is never stored, even on its way. So a caller's is taken out, and this
        supervisor bids for the run instead. If the run lacks an environment, it comes here.
        """
        caller = request.caller
        if isinstance(request, wire.Hook):
            brings_environment = bool(request.signal.env)
            request = replace(request, signal=replace(request.signal, env=None))
        else:
            may_bring = bool(caller.session_id) or isinstance(request, _BRINGS_ENVIRONMENT)
            brings_environment = may_bring and bool(caller.env)
        bid = root_id if brings_environment and await self._can_reach_workspace(root_id) else None
        sent = replace(request, caller=replace(caller, env=None))
        answer = await self._ownership.peers.call(owner, request=sent, bid=bid)
        if bid and answer == bid:
            raise _HandedOver(f"Run {root_id} is coming to this supervisor. Ask again.", "moved")
        return msgspec.convert(answer, request.reply_type)

    async def _can_reach_workspace(self, root_id: str) -> bool:
        return os.path.isdir(await self._journal.call(self._store.workspace_of, root_id))

    async def _root_of(self, request: wire.OneShot) -> str | None:
        """The root run whose owner must serve the request. It reads the session afresh first."""
        signal = request.signal if isinstance(request, wire.Hook) else None
        session_id = signal.session_id if signal else request.caller.session_id
        if session_id and request.caller.channel != "worker":
            await self._here.sessions.refresh(session_id)
        if wire.Trait.OWNER not in request.traits or (signal and signal.moment == "tool"):
            return None
        run_id = request.run_id if isinstance(request, wire.AboutRun) else None
        if isinstance(request, wire.AboutEffect):
            run_id = run_of(request.effect_id)
        if not run_id:
            return self._here.sessions.get(session_id).run_id if session_id else None
        if run := self._published.find(run_id):
            return run.root_id
        return await self._journal.call(self._store.root_of, run_id)

    async def _about_stranded(self, request: wire.OneShot, orphan: Orphan) -> Any:
        """Answer for a run that no supervisor has: it can be looked at, and no more."""
        if orphan.portable:
            who = f"A supervisor that can reach {orphan.workspace}, since its own has gone."
        else:
            who = "The program that embedded it, to resume it."
        if isinstance(request, wire.ReportOn):
            return await self._here.queries.report(request.run_id, stranded=who)
        if not isinstance(request, wire.Next | wire.Show | wire.Tree):
            raise CrecheError(f"Run {orphan.root_id} waits for this: {who}", "conflict")
        run_id = request.run_id or orphan.root_id
        tree = await self._here.queries.tree(run_id, request.caller.is_person)
        view = replace(tree.run, status="waiting", pending_effects=(), waiting_for=(who,))
        return replace(tree, run=view) if isinstance(request, wire.Tree) else view

    async def _serve_peer(self, message: PeerMessage) -> Any:
        if message.order:
            return await self._runs.ask(run_of(message.order.effect_id), message.order)
        assert message.request
        root_id = await self._root_of(message.request)
        if root_id and await self._ownership.other_owner(root_id):
            raise run_moved(root_id)
        run = self._published.live.get(message.bid or "")
        if run and not self._environments.has(run.id):
            self._runs.abandon(run.id)  # With no environment, nothing of it is running.
            await self._journal.call(self._store.hand_over, run.id, message.sender)
            return run.id
        return await self._here.ask(message.request)
