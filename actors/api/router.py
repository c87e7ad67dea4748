"""Gives each request to its handler."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, assert_never

import trio
from msgspec import UNSET
from msgspec.structs import replace

from creche.actors.api.commands import Commands
from creche.actors.api.patches import Patches
from creche.actors.api.queries import Emit, Queries
from creche.actors.api.steering import Steering
from creche.actors.api.transcripts import Transcripts
from creche.actors.api.views import Views
from creche.actors.session.hooks import Hooks
from creche.actors.session.queue import SharedQueue
from creche.actors.session.registry import Sessions, require_hooks
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Join
from creche.protocol.journal.events import run_of, task_behind
from creche.protocol.present.views import RunView, view_of
from creche.protocol.process.context import Process
from creche.protocol.run.family import Family

_STARTS_CODE = wire.Start | wire.Shorthand | wire.Fork | wire.Resume


class Api(Protocol):
    """Where a supervisor takes requests, alone or as one of several."""

    async def ask(self, request: wire.OneShot, function: Process | None = None) -> Any:
        """Gives a `request.reply_type`. `function` is an embedding program's own process."""

    async def stream(self, request: wire.Subscription, emit: Emit) -> None: ...


@dataclass(frozen=True)
class Router:
    """The Api of a supervisor that has all the runs itself."""

    commands: Commands
    steering: Steering
    queries: Queries
    patches: Patches
    transcripts: Transcripts
    views: Views
    hooks: Hooks
    sessions: Sessions
    queue: SharedQueue
    stop: Callable[[], None]

    async def ask(self, request: wire.OneShot, function: Process | None = None) -> Any:
        return await self.serve(await self.completed(request), function)

    async def stream(self, request: wire.Subscription, emit: Emit) -> None:
        request = await self.completed(request)
        emit = await self.queries.redactor.stream(request, emit)
        match request:
            case wire.Events():
                await self.queries.events(request, emit)
            case wire.Logs():
                await self.queries.logs(request, emit)
            case wire.Transcript():
                await self.transcripts.stream(request, emit)
            case wire.Diff():
                await self.patches.diff(request, emit)
            case wire.ColouredDiff():
                await self.patches.coloured(request, emit)
            case wire.WatchRuns():
                await self.queries.changes(request.caller.is_person, emit)

    async def completed(self, request: Any) -> Any:
        """`request` with its caller known and its ids spelt out."""
        known: dict[str, object] = {"caller": self.sessions.identify(request.caller)}
        if isinstance(request, wire.AboutRun) and request.run_id is not None:
            known["run_id"] = await self.queries.run_id(request.run_id)
        if isinstance(request, wire.AboutEffect) and request.effect_id is not None:
            effect_id = await self.queries.effect_id(request.effect_id)
            is_answer = isinstance(request, wire.AnswerQuestion | wire.Post)
            known["effect_id"] = effect_id if is_answer else task_behind(effect_id)
        return replace(request, **known)

    async def serve(self, request: wire.OneShot, function: Process | None = None) -> Any:
        """Serve a request that has been `completed`."""
        return self.queries.redactor.reply(request, await self._handle(request, function))

    async def _handle(self, request: wire.OneShot, function: Process | None) -> Any:
        caller = request.caller
        commands = self.commands
        queries = self.queries
        views = self.views
        if isinstance(request, _STARTS_CODE) and (trouble := queries.status().trouble):
            raise CrecheError(trouble, "conflict")
        own = await self.hooks.greet(caller)  # The run of the caller's session.
        match request:
            case wire.Hook():
                return await self.hooks.answer(request.signal)
            case wire.Start():
                return await self._start(request, function)
            case wire.Shorthand():
                return await commands.library.serve(request, self._start, commands.archive)
            case wire.Fork():
                run_id, notice = await commands.fork(request)
                return replace(await views.after_change(run_id, caller), notice=notice)
            case wire.Next():
                if request.run_id or not caller.session_id:
                    own = await queries.target(request.run_id, own, caller)
                return await views.next(own, caller, request.wait_s)
            case wire.Show():
                return await views.of_run(await queries.target(request.run_id, own, caller), caller)
            case wire.Wait():
                return view_of(await commands.wait(request), person=caller.is_person)
            case wire.Pause():
                family = await queries.target(request.run_id, own, caller)
                await commands.pause(request, family)
                return await views.after_change(family.head.id, caller)
            case wire.Resume():
                family = await queries.target(request.run_id, own, caller)
                notice = await commands.resume(request, family, function)
                if caller.is_person:
                    await self.steering.detach_deserted(family)
                return replace(await views.after_change(family.head.id, caller), notice=notice)
            case wire.Cancel():
                family = await queries.target(request.run_id, own, caller)
                await commands.cancel(request, family)
                return await views.now(family.head.id, caller)
            case wire.Post(effect_id=effect_id) if effect_id != task_behind(effect_id):
                # A connector posts to whatever its view lists, which may be an agent's question.
                value = None if request.value is UNSET else request.value
                return await self.serve(
                    wire.AnswerQuestion(effect_id, value, request.key, caller=caller)
                )
            case wire.AnswerQuestion():
                await self.steering.answer(request)
                return await views.after_change(run_of(request.effect_id), caller)
            case wire.Tell():
                notice = await self.steering.tell(request)
                view = await views.after_change(run_of(request.effect_id), caller)
                return replace(view, notice=notice)
            case wire.Attach():
                return await self.steering.attach(request)
            case wire.Detach():
                await self.steering.detach(request)
                return await views.after_change(run_of(request.effect_id), caller)
            case wire.Post() | wire.CancelEffect():
                return await self._settle(request, own)
            case wire.ReportResult():
                return await commands.settle(request)
            case wire.ValidateAnswer():
                return await commands.runs.type_error(request.effect_id, request.value)
            case wire.JoinQueue() | wire.Claim():
                return await self._take_shared_work(request, own)
            case wire.Tasks():
                return await views.tasks(request, own)
            case wire.Take():
                return await self.queue.assign(request)
            case wire.Renew():
                return await self.queue.renew(request)
            case wire.Tree():
                tree = await queries.tree(request.run_id, caller.is_person)
                return await self.transcripts.with_actions(tree)
            case wire.ReportOn():
                return await queries.report(request.run_id)
            case wire.Render():
                from creche.protocol.present import page_elements  # Only a page needs it.

                return await trio.to_thread.run_sync(page_elements.from_markdown, request.markdown)
            case wire.ListRuns():
                return await queries.summaries(request)
            case wire.Prune():
                return await queries.prune(request)
            case wire.ListAgents():
                return await queries.agents(request)
            case wire.Identify():
                return caller
            case wire.Inspect():
                return queries.status()
            case wire.Shutdown():
                return self.stop()
            case _:
                assert_never(request)

    async def _start(self, request: wire.Start, function: Process | None = None) -> RunView:
        run_id, notice = await self.commands.start(request, function)
        if request.hostless:  # Nobody is waiting for a first task.
            view = await self.views.now(run_id, request.caller)
        else:
            view = await self.views.after_change(run_id, request.caller)
        return replace(view, notice=notice)

    async def _settle(self, request: wire.Post | wire.CancelEffect, own: Family | None) -> RunView:
        caller = request.caller
        handed_back = False
        if isinstance(request, wire.CancelEffect) and caller.session_id:
            reason = request.reason or "it was handed back"
            handed_back = await self.queue.release(caller.session_id, reason, request.effect_id)
        if not handed_back:
            await self.commands.settle(request)
        view = await self.views.after_change(run_of(request.effect_id), caller)
        if not caller.session_id or (own and own.head.id == view.run_id):
            return view
        more = None if handed_back else await self.views.of_shared_work(caller, may_take=not own)
        return more or replace(view, pending_effects=())

    async def _take_shared_work(
        self, request: wire.JoinQueue | wire.Claim, own: Family | None
    ) -> RunView:
        require_hooks(request.caller)
        if not (session_id := request.caller.session_id):
            raise CrecheError("Only a session takes shared work. Name it with `--session`.")
        if isinstance(request, wire.Claim):
            claimed = await self.queue.claim(session_id, request.effect_id)
            return self.views.of_claim(claimed, session_id)
        session = await self.sessions.change(session_id, Join(request.queue, request.leave))
        words = f"This session now takes work from: {', '.join(session.queues) or 'no queue'}."
        return RunView(own.head.id if own else None, "waiting", instructions=words)
