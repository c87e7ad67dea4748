"""How the supervisor does each kind of effect and cleanup."""

import contextlib
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, assert_never

import msgspec
import trio

from creche.actors.adapter.availability import why_unavailable
from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.gate import Dispatch, Updates
from creche.actors.home import Home
from creche.actors.kernel.clock import sleep_until
from creche.actors.kernel.supervision import Exited
from creche.actors.run.children import ChildRuns
from creche.actors.run.environments import Environments
from creche.actors.run.gate import RunGate
from creche.actors.run.messages import RunMailbox
from creche.actors.run.occupancy import require_vacant
from creche.actors.run.perseverance import Perseverance
from creche.actors.run.published import Published
from creche.actors.run.services import run_service
from creche.actors.run.vacancy import Vacancy
from creche.actors.run.watching import watch
from creche.actors.settings import Timeouts
from creche.actors.system.command import run_within
from creche.actors.system.contexts import require_workspace
from creche.actors.system.output import Log
from creche.actors.system.retries import with_retries
from creche.actors.worker.execution import Execution, ProcessLost, call
from creche.actors.workspace.workspaces import Workspaces
from creche.protocol.base.errors import OwnFailure, TaskFailed
from creche.protocol.base.values import plain
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.failure import Failure
from creche.protocol.run import messages as msg
from creche.protocol.run import queue, rules
from creche.protocol.run.decisions import CLEANUP
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import RunState

# A process may choose its agents for a whole night, and one may take long over its first start.
_SLOW_PROBE_S = 30


@dataclass(frozen=True)
class Effects:
    """The handlers, which all runs share."""

    dispatcher: Dispatcher
    children: ChildRuns
    workspaces: Workspaces
    published: Published
    environments: Environments
    home: Home
    timeouts: Timeouts
    clock: Callable[[], float]

    async def perform(
        self,
        effect: EffectState,
        run: RunState,
        execution: Execution,
        mailbox: RunMailbox,
        updates: Updates | None,
    ) -> msg.Performed:
        """Do an effect, and give the events that follow."""
        request = effect.request
        event: ev.Event = ev.EffectResolved(effect.id, None)
        try:
            match request:
                case fx.AgentRequest() | fx.ShellRequest():
                    event = await self._dispatch(effect, run, mailbox, updates or Updates())
                case fx.SubprocessRequest():
                    return await self.children.run(effect, run, execution)
                case fx.QueryRequest(about="obstacles"):
                    work = partial(self.workspaces.perform, effect, run)
                    event = await self.perseverance(run).do(work)
                case fx.QueryRequest():
                    event = ev.EffectResolved(effect.id, await self._query(request, run))
                case (
                    fx.CheckpointRequest()
                    | fx.ChangesRequest()
                    | fx.StraysRequest()
                    | fx.WorktreeRequest()
                ):
                    work = partial(self.workspaces.perform, effect, run)
                    if isinstance(request, fx.WorktreeRequest):
                        work = partial(self._vacancy.perform, effect, request, run)
                    event = await self.perseverance(run).do(work)
                case fx.WatchRequest():
                    path = Path(run.start.workspace, request.path)
                    stamp = await watch(path, request.since, self.timeouts.settle)
                    event = ev.EffectResolved(effect.id, stamp)
                case fx.StopRequest() | fx.ServiceRequest():
                    pass  # The service's own job does the work.
                case fx.SleepRequest() | fx.BreakpointRequest() | fx.QuestionRequest():
                    pass  # Time or a person does.
                case fx.SlotRequest():
                    pass  # The run's own decisions do.
                case fx.StepRequest():
                    raise AssertionError("a step is done by its process's execution")
                case _:
                    assert_never(request)
        except TaskFailed as error:
            return self.failed(effect, run, str(error))
        return msg.Performed(effect, [event])

    def failed(self, effect: EffectState, run: RunState, message: str) -> msg.Performed:
        """An effect's failure, with the run's secrets hidden in its message."""
        secrets = self.environments.context(run).secrets
        failure = Failure("failed", secrets.hide(message))
        return msg.Performed(effect, [ev.EffectFailed(effect.id, failure)])

    def perseverance(self, run: RunState) -> Perseverance:
        return Perseverance(run, self.home, self.published, self.environments)

    async def prepare(self, run: RunState, worktrees: Iterable[str], is_loaded: trio.Event) -> None:
        """Make a new run's files ready, before anything of it is stored or done."""
        if run.start.forked_from:
            require_vacant(self.home, run.start.forked_from)
        runs = self.children.runs

        async def exists(run_id: str) -> bool:
            return runs.has(run_id) or await runs.find(run_id) is not None

        await self.workspaces.prepare(run, worktrees, exists, is_loaded)

    async def time(self, effect: EffectState) -> msg.Performed:
        """Wait out a sleep, or the timeout or the lease of a task that another is doing."""
        lease_s = math.inf
        if effect.claim:
            lease_s = self.timeouts.worker_claim if effect.claim.by_worker else self.timeouts.claim
        with trio.move_on_after(lease_s):
            due = effect.due or math.inf
            if isinstance(effect.request, fx.Task):
                await trio.sleep(max(due - self.clock(), 0))  # Only time awake counts against it.
                return msg.Performed(effect, [rules.timed_out(effect, effect.request.timeout or 0)])
            await sleep_until(due, self.clock)
            return msg.Performed(effect, [ev.EffectResolved(effect.id, None)])
        return msg.Performed(effect, queue.lapsed(effect, f"nothing was heard for {lease_s:g} s"))

    async def serve(
        self,
        effect_id: str,
        request: fx.ServiceRequest,
        run: RunState,
        note: Callable[[bool], None],
    ) -> msg.ServiceChanged:
        """One life of a service. `note` is told whether it is ready."""
        require_workspace(run.start.workspace)
        context = self.environments.context(run)
        secrets = context.secrets
        was_ready = trio.Event()

        def on_ready() -> None:
            was_ready.set()
            note(True)

        try:
            with Log(self.home.log_of(effect_id), secrets) as output:
                context = replace(context, log=output.write)
                ending = await run_service(request, context, self.timeouts.ready, on_ready)
        finally:
            note(False)
        problem = secrets.hide(f'"{fx.title_of(request)}" {ending}. See `creche logs {effect_id}`')
        if was_ready.is_set():
            raise Exited(f"the service {problem}")
        self.perseverance(run).excuse_failure(ending)
        return msg.ServiceChanged(effect_id, f"The service {problem}.")

    async def clean(
        self, run: RunState, execution: Execution | None
    ) -> msg.Cleaned | msg.Interrupted:
        """Do the cleanup that was registered last."""
        cleanup = run.cleanups[-1]
        context = self.environments.context(run)
        limit = (cleanup.shell and cleanup.shell.timeout) or self.timeouts.cleanup
        if cleanup.worktree:
            limit = math.inf  # Each of its git commands has a deadline.
        secrets = context.secrets
        error: str | None = f"took more than {limit:g} s"
        try:
            with trio.move_on_after(limit):
                if cleanup.shell:
                    require_workspace(context.cwd)
                    with Log(self.home.log_of(f"{run.id}-cleanup"), secrets) as output:
                        logged = replace(context, log=output.write)
                        error = await run_within(cleanup.shell, logged, limit)
                elif cleanup.worktree:
                    require_workspace(context.cwd)
                    removal = partial(self._vacancy.remove_worktree, run, cleanup.worktree)
                    removed = await with_retries(removal)
                    return msg.Cleaned(None, removed.backup, removed.warnings)
                elif execution and cleanup.position is not None:
                    error = (await call(execution, cleanup.position)).error
                else:
                    error = "its process could not be loaded, or its worker died"
        except ProcessLost as lost:
            return msg.Interrupted(CLEANUP, secrets.hide(str(lost)))
        except (TaskFailed, OSError) as failed:
            error = str(failed)
        return msg.Cleaned(secrets.hide(error))

    @property
    def _vacancy(self) -> Vacancy:
        return Vacancy(self.workspaces, self.published, self.home)

    async def _dispatch(
        self, effect: EffectState, run: RunState, mailbox: RunMailbox, updates: Updates
    ) -> ev.Event:
        start = run.start
        request = effect.request
        assert isinstance(request, fx.Task)
        thread_name = request.thread if isinstance(request, fx.AgentRequest) else None
        dispatch = Dispatch(
            root_id=run.root_id,
            context=self.environments.context(run),
            home=self.home,
            gate=RunGate(self.published, mailbox, run.root_id, effect),
            default_adapter=start.adapter,
            needs_prices=start.needs_prices,
            host=start.host.name if start.host else None,
            has_host=start.subprocess_support != "agent-platform",
            thread=run.threads.get(thread_name) if thread_name else None,
            sandbox=start.sandbox,
            ports=self.workspaces.ports(run),
            updates=updates,
        )
        if request.cwd:
            cwd = os.path.join(start.workspace, request.cwd)
            is_unconfined = isinstance(request, fx.AgentRequest) and request.access == "full"
            redirect = partial(self.workspaces.redirection, cwd, is_unconfined_agent=is_unconfined)
            dispatch = replace(dispatch, redirect=redirect)
        if isinstance(request, fx.ShellRequest) and request.guard:
            dispatch = replace(dispatch, guard=partial(self.workspaces.check, run))
            return await self.perseverance(run).do(partial(self.dispatcher.run, dispatch))
        if isinstance(request, fx.AgentRequest):
            await self.perseverance(run).require_room()
            if request.access == "read":
                restore = partial(self.workspaces.restore_instructions, run, request.cwd)
                await self.perseverance(run).do(restore)
        result = await self.dispatcher.run(dispatch)
        if isinstance(result, ev.EffectFailed) and result.error.kind == "timeout":
            self.perseverance(run).excuse_failure(result.error.partial)
        if request.cwd:
            await self.workspaces.share_branch(run, cwd)
        if request.cwd and isinstance(result, ev.DispatchSuspended | ev.DispatchYielded):
            with contextlib.suppress(OwnFailure):  # The result must not be lost for a backup.
                await self.workspaces.back_up(run, cwd)  # It may wait all night.
        return result

    async def _query(self, request: fx.QueryRequest, run: RunState) -> Any:
        if request.about == "now":
            return self.clock()
        if request.about == "earlier runs":
            return await self.children.runs.inputs_of_earlier(run)
        require_workspace(run.start.workspace)
        context = self.environments.context(run)
        found = await self.dispatcher.agents.discover(context)
        if any(agent.probe_status == "timeout" for agent in found.agents):
            found = await self.dispatcher.agents.discover(context, timeout_s=_SLOW_PROBE_S)
        if run.start.needs_prices:
            found = await self.dispatcher.price_check.payable(found, run.root_id, context)
        default = run.start.adapter or found.default_provider
        found = msgspec.structs.replace(found, default_provider=default)
        if request.about == "agents":
            return plain(found)
        adapters = self.dispatcher.agents.adapters
        has_host = run.start.host is not None
        faults = (why_unavailable(task, found, adapters, has_host) for task in request.tasks)
        if message := "\n".join(dict.fromkeys(filter(None, faults))):
            raise TaskFailed(message)
        return None
