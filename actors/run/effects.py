"""How the supervisor does each kind of effect and cleanup. Every method is the body of a job."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import trio

from creche.actors.adapter.dispatch import Dispatch, Refused
from creche.actors.kernel.old_mailbox import Mailbox
from creche.actors.run.facilities import Children, Facilities
from creche.actors.run.jobs import Job
from creche.actors.run.messages import Launching, Order
from creche.actors.run.published import Board
from creche.actors.run.services import Services
from creche.actors.system.command import run_within
from creche.actors.system.output import Log
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Site
from creche.actors.worker.execution import Execution
from creche.protocol import effects as fx
from creche.protocol import events as ev
from creche.protocol import queue, rules
from creche.protocol.cost import Cost
from creche.protocol.errors import CrecheError, Failure, TaskFailed
from creche.protocol.state import Effect, RunState
from creche.protocol.values import plain

_CLOCK_CHECK_S = 30  # The event loop's clock stands still while a laptop sleeps.


@dataclass(frozen=True)
class Performer:
    facilities: Facilities
    children: Children
    services: Services
    mailbox: Mailbox[Order]
    misfit: Callable[[Effect, object], Awaitable[str | None]]

    def site(self, run: RunState) -> Site:
        env = self.facilities.board.environments.get(run.root_id, {})
        return self.facilities.dispatcher.site(run.start.workspace, env)

    async def wait_out(self, effect: Effect, job: Job) -> None:
        """A sleep, or the timeout or the lease of a task that another is doing."""
        clock, timeouts = self.facilities.clock, self.facilities.settings.timeouts
        with job.scope:
            lease_s = float("inf")
            if effect.claim:
                lease_s = timeouts.worker_claim if effect.claim.by_worker else timeouts.claim
            with trio.move_on_after(lease_s):
                while (left := (effect.due or float("inf")) - clock()) > 0:
                    await trio.sleep(min(left, _CLOCK_CHECK_S))
                if isinstance(effect.request, fx.Task):
                    return job.events.append(rules.timed_out(effect, effect.request.timeout or 0))
                return job.events.append(ev.EffectResolved(effect.id, None))
            job.events += queue.lapsed(effect, f"nothing was heard for {lease_s:g} s")
        return None

    async def dispatch(self, run: RunState, effect: Effect, job: Job) -> None:
        with job.scope:
            await self.services.all_up(run.services)
            dispatch = Dispatch(
                effect,
                run.start.workspace,
                self.facilities.board.environments[run.root_id],
                self.facilities.home.log_of(effect.id),
                _Gate(
                    self.facilities.board, self.mailbox, run, effect, partial(self.misfit, effect)
                ),
                run.start.adapter,
                run.start.host.name if run.start.host else None,
                run.start.subprocess_support != "agent-platform",
                run.threads.get(getattr(effect.request, "thread", None) or ""),
                job.events,
            )
            job.events.append(await self.facilities.dispatcher.run(dispatch))

    async def child(
        self, run: RunState, effect: Effect, process: Execution | None, job: Job
    ) -> None:
        assert effect.child_run_id
        child = None
        try:
            with job.scope:
                await trio.lowlevel.checkpoint()
                assert process
                child = await self.children.run_child(run, effect, process)
        except CrecheError as error:
            job.events.append(ev.EffectFailed(effect.id, Failure("failed", str(error))))
        child = child or await self.children.end_child(effect.child_run_id)
        if child and child.cost != Cost():
            job.events.insert(0, ev.CostRecorded(effect.id, child.cost))
        if child and not job.verdict:
            job.events.append(_outcome_of(child, effect))

    async def chore(self, run: RunState, effect: Effect, process: Execution, job: Job) -> None:
        with job.scope:
            try:
                value = await self._chore(run, effect, process)
                job.events.append(ev.EffectResolved(effect.id, value))
            except TaskFailed as error:
                message = Secrets(self.site(run).env).hide(str(error))
                job.events.append(ev.EffectFailed(effect.id, Failure("failed", message)))

    async def clean(self, run: RunState, process: Execution | None, job: Job) -> None:
        cleanup, site = run.cleanups[-1], self.site(run)
        limit = (
            cleanup.shell and cleanup.shell.timeout
        ) or self.facilities.settings.timeouts.cleanup
        error: str | None = f"took more than {limit:g} s"
        secrets = Secrets(site.env)
        with job.scope, trio.move_on_after(limit):
            if cleanup.shell:
                with Log(self.facilities.home.log_of(f"{run.id}-cleanup"), secrets) as output:
                    error = await run_within(cleanup.shell, replace(site, log=output.write), limit)
            elif cleanup.worktree:
                try:
                    await self.facilities.worktrees.remove(cleanup.worktree, site)
                    error = None
                except TaskFailed as failed:
                    error = str(failed)
            elif process and cleanup.slot is not None:
                error = (await process.call(cleanup.slot)).error
            else:
                error = "its process could not be loaded, or its worker died"
        job.events.append(ev.CleanupFinished(cleanup.title, secrets.hide(error)))

    async def _chore(self, run: RunState, effect: Effect, process: Execution) -> Any:
        worktrees = self.facilities.worktrees
        match request := effect.request:
            case fx.StepRequest():
                await self.services.all_up(run.services)
                if (returned := await process.call(effect.place)).error:
                    raise TaskFailed(f"The step `{request.function}` failed: {returned.error}")
                return returned.value
            case fx.QueryRequest(about="now"):
                return self.facilities.clock()
            case fx.QueryRequest():
                return plain(await self.facilities.dispatcher.roster.discover(self.site(run)))
            case fx.WorktreeRequest(action="create"):
                return await worktrees.create(effect.id, self.site(run))
            case fx.WorktreeRequest(action="patch", worktree=str(worktree)):
                site = self.site(run)
                return Secrets(site.env).hide(await worktrees.patch(worktree, site))
            case fx.WorktreeRequest(action="apply", worktree=str(worktree)):
                return await worktrees.apply(worktree, self.site(run))
            case fx.ServiceRequest():
                self.services.start(effect.id, request, self.site(run))
                if failure := await self.services.ready(effect.id):
                    raise TaskFailed(failure)
                return None
            case fx.StopRequest():
                return await self.services.stop(request.service)
        raise AssertionError(f"a {request.kind} is no chore")


@dataclass(frozen=True)
class _Gate:
    board: Board
    mailbox: Mailbox[Order]
    run: RunState
    effect: Effect
    misfit: Callable[[object], Awaitable[str | None]]

    async def wait(self) -> None:
        await trio.lowlevel.checkpoint()
        while not self._is_open():
            await self.board.next_change(self.run.root_id).wait()

    async def launch(self, adapter: str | None) -> bool:
        try:
            answer = self._is_open() and await self.mailbox.ask(Launching(self.effect.id, adapter))
        except CrecheError:
            return False  # The store is failing, and the board will say when it is well.
        if isinstance(answer, Failure):
            raise Refused(answer)
        return bool(answer)

    def _is_open(self) -> bool:
        root_id = self.run.root_id
        return (
            root_id not in self.board.troubles
            and not self.board.family(self.board.live[root_id]).paused
        )


def _outcome_of(child: RunState, effect: Effect) -> ev.Outcome:
    assert child.ending
    if child.ending.status == "completed":
        return ev.EffectResolved(effect.id, child.ending.output)
    if child.ending.status == "cancelled":
        return ev.EffectCancelled(effect.id, child.ending.error or "")
    message = f"The child run {child.id} ({child.process}) failed: {child.ending.error}"
    return ev.EffectFailed(effect.id, Failure("failed", message))
