"""The front door for dispatches. It runs a shell's task itself, and passes an agent's on."""

import contextlib
import dataclasses
import os
import time

import msgspec
import trio
from msgspec.structs import replace

from creche.actors.adapter.agent import AgentDispatch, Result
from creche.actors.adapter.attempt import partial_of
from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import Agents
from creche.actors.adapter.permits import Permits
from creche.actors.adapter.price_check import PriceCheck
from creche.actors.kernel.clock import Clock
from creche.actors.system.command import Command
from creche.actors.system.contexts import ExecContext, ExecContexts
from creche.actors.system.disks import DiskWatch
from creche.actors.system.output import Log
from creche.protocol.base.errors import TaskTimeout
from creche.protocol.base.values import encode
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest, ShellRequest
from creche.protocol.journal.tasks import ShellResult
from creche.protocol.run import rules


class Dispatcher:
    """Runs dispatches. `pool` has the adapters' actors."""

    def __init__(self, agents: Agents, contexts: ExecContexts, clock: Clock = time.time) -> None:
        self.agents = agents
        self.contexts = contexts
        self._clock = clock
        self.permits = Permits(contexts, clock)
        self.price_check = PriceCheck(agents, contexts)
        self.pool = self.permits.pool

    async def run(self, dispatch: Dispatch) -> Result:
        """Do a task, until it ends or must wait.

        Raises OwnFailure if Creche fails, so that the task is not blamed.
        """
        request = dispatch.effect.request
        if isinstance(request, ShellRequest):
            return await self._shell(dispatch, request)
        assert isinstance(request, AgentRequest)
        return await AgentDispatch(
            agents=self.agents,
            contexts=self.contexts,
            permits=self.permits,
            price_check=self.price_check,
            clock=self._clock,
            dispatch=dispatch,
            request=request,
        ).run()

    def instruction_files(self, context: ExecContext) -> list[str]:
        """The patterns of the instructions that any of the agents would read in a project."""
        patterns: list[str] = []
        for name, adapter in self.agents.adapters.items():
            # Settings that cannot be used are for that agent's own tasks to report.
            with contextlib.suppress(Exception):
                patterns += adapter.instruction_files(self.contexts.for_agent(context, name))
        return list(dict.fromkeys(patterns))

    async def _shell(self, dispatch: Dispatch, request: ShellRequest) -> ev.Outcome:
        effect = dispatch.effect
        context = dispatch.context
        limit = rules.time_limit(request, self.contexts.settings.timeouts.shell)
        left_running = 0

        async def run(request: ShellRequest, context: ExecContext) -> ShellResult:
            nonlocal left_running
            cwd = os.path.join(context.cwd, request.cwd or "")
            disks = DiskWatch.around(context, cwd, str(dispatch.home.path))
            command = Command(request, disks.listening(context))
            result = None
            with trio.move_on_after(limit):
                result = await command.run()
                left_running += command.left_running
            if not (result and result.ok):
                disks.excuse_failure()
            elif dispatch.guard:
                disks.require_room()  # Its tests' results may not have been written.
            if not result:
                raise TaskTimeout(f"It took more than {limit:g} s.", partial=command.stdout.text)
            return result

        async with self.permits.launch(dispatch, ev.DispatchStarted(effect.id)):
            if dispatch.redirect:
                context = dataclasses.replace(context, env={**context.env, **request.env})
                context = await dispatch.redirect(context)
                own = {name: context.env.get(name, value) for name, value in request.env.items()}
                request = replace(request, env=own)
            secrets = dataclasses.replace(context, env=dispatch.context.env).secrets
            began = trio.current_time()
            warnings: tuple[str, ...] = ()
            with Log(dispatch.log_path, secrets) as output:
                context = dataclasses.replace(context, log=output.write)
                try:
                    if dispatch.guard:
                        result, warnings = await dispatch.guard(request, context, run)
                    else:
                        result = await run(request, context)
                except TaskTimeout as error:
                    return rules.timed_out(effect, limit, partial_of(error.partial, secrets))
        value = msgspec.json.decode(encode(result))
        done = rules.resolved(effect, value, secrets.hide(value))
        return replace(
            done,
            seconds=trio.current_time() - began,
            left_running=left_running,
            warnings=done.warnings + warnings,
        )
