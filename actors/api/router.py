"""The top of the tree: it gives each request to whoever serves it."""

import logging
import os
from typing import Any, assert_never

import trio
from msgspec.structs import replace

from creche.actors.api.commands import Control
from creche.actors.api.queries import Archive, Emit
from creche.actors.api.views import Replies
from creche.actors.run.facilities import Facilities
from creche.actors.run.registry import Runs
from creche.actors.session.hooks import Hooks
from creche.actors.session.notifier import Deliver, Lookout
from creche.actors.session.queue import SharedWork
from creche.actors.session.registry import Sessions, require_hooks
from creche.protocol import wire
from creche.protocol.context import Process
from creche.protocol.errors import CrecheError
from creche.protocol.events import run_of
from creche.protocol.family import Family
from creche.protocol.views import RunView, pending_effect, view_of

log = logging.getLogger(__name__)


class Supervisor:
    def __init__(self, facilities: Facilities, nursery: trio.Nursery, deliver: Deliver) -> None:
        self.facilities = facilities
        self.stopping = trio.Event()
        self.runs = runs = Runs(facilities, nursery)
        self.sessions = sessions = Sessions(facilities.home, facilities.journal)
        self.shared = SharedWork(facilities, sessions, runs.ask)
        self.archive = Archive(facilities, runs)
        self._lookout = Lookout(facilities, sessions, nursery, deliver)
        self._hooks = Hooks(facilities, runs, sessions, self.shared, self._lookout.alert)
        self._control = Control(facilities, runs, sessions, self._hooks)
        self._replies = Replies(facilities, runs, sessions, self.shared)
        nursery.start_soon(self._lookout.serve)

    @property
    def is_idle(self) -> bool:
        """Whether stopping would lose nothing."""
        board = self.facilities.board
        timers = (e.due or e.claim for run in board.live.values() for e in run.pending.values())
        return not (board.environments or board.troubles or any(timers))

    async def recover(self, run_ids: list[str]) -> None:
        """Take up one family. One that cannot be read harms no other."""
        try:
            await self.runs.recover(run_ids)
        except CrecheError as error:
            return log.error("run %s cannot be recovered: %s", run_ids[0], error)
        root = await self.runs.state(run_ids[0])
        self._lookout.take_as_known(root.id)
        if self.facilities.settings.use_own_environment:
            self.runs.supply(root, dict(os.environ))
        if root.session_id and not (session := self.sessions.get(root.session_id)).run_id:
            await self.sessions.put(replace(session, run_id=root.id))
        return None

    async def ask(self, request: wire.Question, function: Process | None = None) -> Any:
        """`function` is an embedding program's own process, for a Start or a Resume."""
        return await self.serve(await self.completed(request), function)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        match request := await self.completed(request):
            case wire.Events():
                await self.archive.events(request, emit)
            case wire.Logs():
                await self.archive.logs(request, emit)
            case wire.Changes():
                await self.archive.changes(request.caller.is_person, emit)

    async def completed(self, request: Any) -> Any:
        """`request` with its caller known and its ids spelt out."""
        known: dict[str, object] = {"caller": self.sessions.identify(request.caller)}
        if (run_id := getattr(request, "run_id", None)) is not None:
            known["run_id"] = await self.archive.run_id(run_id)
        if (effect_id := getattr(request, "effect_id", None)) is not None:
            known["effect_id"] = await self.archive.effect_id(effect_id)
        return replace(request, **known)

    async def serve(self, request: wire.Question, function: Process | None = None) -> Any:
        caller, board = request.caller, self.facilities.board
        own = await self._greet(caller)
        match request:
            case wire.Hook():
                return await self._hooks.answer(request.signal)
            case wire.Start():
                run_id = await self._control.start(request, function)
                if request.hostless:  # Nobody is waiting for a first task.
                    return await self._replies.of_run(await self.runs.family(run_id), caller)
                return await self._replies.after_change(run_id, caller)
            case wire.Fork():
                run_id, notice = await self._control.fork(request)
                return replace(await self._replies.after_change(run_id, caller), notice=notice)
            case wire.Next():
                if request.run_id or not caller.session_id:
                    own = await self._target(request.run_id, own, caller)
                return await self._replies.next(own, caller, request.wait_s)
            case wire.Show():
                return await self._replies.of_run(
                    await self._target(request.run_id, own, caller), caller
                )
            case wire.Wait():
                head = await self.runs.state(request.run_id)
                if caller.env is not None and not (
                    head.session_id or head.id in board.environments
                ):
                    self.runs.supply(head, caller.env)
                family = await board.until_halted(head)
                return view_of(family, person=caller.is_person)
            case wire.Pause() | wire.Resume() | wire.Cancel():
                return await self._steer(
                    request, await self._target(request.run_id, own, caller), function
                )
            case wire.Post() | wire.CancelEffect():
                return await self._settle(request, own)
            case wire.Report():
                return await self._control.settle(request)
            case wire.Join() | wire.Claim():
                return await self._enlist(request, own)
            case wire.Tasks():
                return await self._tasks(request, own)
            case wire.Take():
                return await self.shared.assign(request)
            case wire.Renew():
                if not await self.runs.ask(run_of(request.effect_id), request):
                    raise CrecheError(f"{request.effect_id} is no longer wanted.", "conflict")
                return None
            case wire.Tree():
                return await self.archive.tree(request.run_id, caller.is_person)
            case wire.Runs():
                return await self.archive.summaries(request)
            case wire.Prune():
                return await self.archive.prune(request)
            case wire.Agents():
                dispatcher = self.facilities.dispatcher
                env = os.environ if caller.env is None else caller.env
                site = dispatcher.site(caller.workspace or "/", env)
                return await dispatcher.roster.discover(site, request.force)
            case wire.Identify():
                return caller
            case wire.Inspect():
                return wire.SupervisorStatus(
                    os.getpid(),
                    wire.RELEASE,
                    str(self.facilities.home.path),
                    len(board.live),
                    self.facilities.journal.store.name,
                )
            case wire.Shutdown():
                return self.stopping.set()
            case _:
                assert_never(request)

    async def _greet(self, caller: wire.Caller) -> Family | None:
        """A session that calls us is at work again, and brings its run's environment."""
        if not caller.session_id or caller.channel == "worker":
            return None
        if family := await self._hooks.run_of(caller.session_id):
            if caller.env is not None and (caller.channel == "mcp" or not family.has_environment):
                self.runs.supply(family.head, caller.env)
            session = self.sessions.get(caller.session_id)
            await self.sessions.put(replace(session, interrupted=False, let_go=False, ended=False))
            return self.facilities.board.family(family.head)
        return None

    async def _target(self, run_id: str | None, own: Family | None, caller: wire.Caller) -> Family:
        if run_id:
            return await self.runs.family(run_id)
        if own:
            return own
        require_hooks(caller)
        who = "This session has no run." if caller.session_id else "No run or session was named."
        here = [r for r in self.facilities.board.roots() if r.start.workspace == caller.workspace]
        unfinished = ", ".join(f"{run.id} ({run.process})" for run in here[-5:])
        remedy = (
            f"Unfinished in this folder: {unfinished}." if here else "`creche runs` lists them."
        )
        raise CrecheError(f"{who} Give a run's id. {remedy}", "not_found")

    async def _steer(
        self,
        request: wire.Pause | wire.Resume | wire.Cancel,
        family: Family,
        function: Process | None,
    ) -> RunView:
        notice = None
        match request:
            case wire.Pause():
                await self._control.pause(request, family)
            case wire.Cancel():
                await self._control.cancel(request, family)
                return await self._replies.of_run(
                    await self.runs.family(family.head.id), request.caller
                )
            case wire.Resume():
                if function and not family.head.finished:
                    self.facilities.functions[family.head.id] = function
                notice = await self._control.resume(request, family)
        return replace(
            await self._replies.after_change(family.head.id, request.caller), notice=notice
        )

    async def _settle(self, request: wire.Post | wire.CancelEffect, own: Family | None) -> RunView:
        caller, handed_back = request.caller, False
        if isinstance(request, wire.CancelEffect) and caller.session_id:
            reason = request.reason or "it was handed back"
            handed_back = await self.shared.release(caller.session_id, reason, request.effect_id)
        if not handed_back:
            await self._control.settle(request)
        view = await self._replies.after_change(run_of(request.effect_id), caller)
        if not caller.session_id or (own and own.head.id == view.run_id):
            return view
        more = None if handed_back else await self._replies.of_shared_work(caller, may_take=not own)
        return more or replace(view, pending_effects=())

    async def _enlist(self, request: wire.Join | wire.Claim, own: Family | None) -> RunView:
        caller = request.caller
        require_hooks(caller)
        if not caller.session_id:
            raise CrecheError("Only a session takes shared work. Name it with `--session`.")
        if isinstance(request, wire.Claim):
            effect = await self.shared.claim(caller.session_id, request.effect_id)
            return self._replies.of_claim(effect, caller.session_id)
        session = self.sessions.get(caller.session_id)
        others = tuple(name for name in session.queues if name != request.queue)
        queues = others if request.leave else (*others, request.queue)
        await self.sessions.put(replace(session, queues=queues))
        words = f"This session now takes work from: {', '.join(queues) or 'no queue'}."
        return RunView(own.head.id if own else None, "waiting", instructions=words)

    async def _tasks(self, request: wire.Tasks, own: Family | None) -> wire.TaskList:
        journal, caller = self.facilities.journal, request.caller
        joined = self.sessions.get(caller.session_id).queues if caller.session_id else ()
        offers = await journal.call(journal.store.offers, request.queues or joined)
        mine = view_of(own, person=caller.is_person).pending_effects if own else ()
        return wire.TaskList(mine, tuple(pending_effect(o.effect) for o in offers if o.open))
