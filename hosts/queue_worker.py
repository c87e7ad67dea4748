"""A headless member of the shared queue. It works in its own folder, with its own credentials."""

import contextlib
import math
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import trio
from msgspec.structs import replace

from creche.actors.adapter.agent import Result
from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.gate import Dispatch
from creche.actors.home import Home
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, OwnFailure
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import title_of
from creche.protocol.journal.failure import Failure
from creche.protocol.journal.sandbox_settings import SandboxSettings
from creche.protocol.present.waits import wait_of_suspension
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import AFRESH

_POLL_S = 2  # A request for work is never abandoned, as its claim could be lost on the way.
_TRANSIENT_ERRORS = ("disconnected", "moved", "unavailable")


@dataclass
class _ClaimGate:
    """Stands in for the run, for a dispatch on a queue worker.

    The claim was the journaled start, so only a later launch waits. Costs go with the report.
    """

    connection: Connection
    ask: Callable[[wire.OneShot], Awaitable[Any]]  # It outlasts an outage.
    say: Callable[[str], None]
    report: wire.ReportResult
    effect: EffectState  # As a journal would have it.

    async def wait(self) -> None:
        if await self._is_paused():
            self.say(f"The run of {self.effect.id} is paused, so that waits.")
        while await self._is_paused():
            await trio.sleep(_POLL_S)

    async def launch(self, start: ev.DispatchStarted) -> bool:
        self.effect = self.effect.after(start)
        if start.adapter != self.report.adapter:  # A fallback may never name its own.
            self.report = replace(self.report, model=None)
        if start.afresh:
            self.report = replace(self.report, warnings=(AFRESH,))
        return True

    def charge(self, cost: ev.CostRecorded | ev.DispatchProgressed) -> None:
        if isinstance(cost, ev.CostRecorded):
            self.effect = self.effect.after(cost)
            total = self.effect.cost
            self.report = replace(self.report, cost=total, adapter=cost.adapter, model=cost.model)

    def confirm(self, count: int, adapter: str) -> None:
        """Never called: a queued task's messages came with its prompt."""

    async def flush(self) -> None:
        """Return at once, since `effect` takes each cost as it comes."""

    async def type_error(self, value: object) -> str | None:
        with contextlib.suppress(CrecheError):  # The report is validated in any case.
            asked = wire.ValidateAnswer(self.report.effect_id, value, caller=self.report.caller)
            problem: str | None = await self.connection.ask(asked)
            return problem
        return None

    async def _is_paused(self) -> bool:
        view = await self.ask(wire.Show(ev.run_of(self.effect.id), caller=self.report.caller))
        return bool(view.status == "paused")


@dataclass(frozen=True)
class QueueWorker:
    """Takes tasks from queues, dispatches them here, and reports."""

    connection: Connection
    dispatcher: Dispatcher
    home: Home
    workspace: str
    env: Mapping[str, str]
    take: wire.Take
    say: Callable[[str], None]
    draining: trio.Event
    sandbox: SandboxSettings | None  # As the project in `workspace` has set it.

    async def work(self, name: str, concurrency: int) -> None:
        """Do one task after another, until `draining` is set."""
        try:
            async with trio.open_nursery() as nursery:
                for number in range(1, concurrency + 1):
                    # Each has a name of its own, so that their claims are exclusive.
                    nursery.start_soon(self._work, wire.Caller("worker", f"{name}-{number}"))
        except* CrecheError as refusals:
            refused = refusals.exceptions[0]
        else:
            return
        raise refused

    async def _work(self, caller: wire.Caller) -> None:
        take = replace(self.take, wait_s=_POLL_S, caller=caller)
        while not self.draining.is_set():
            if assignment := await self._ask(take, until=self.draining):
                self.say(f"Took {assignment.effect_id}: {title_of(assignment.request)}")
                try:
                    report = await self._do(assignment, caller)
                    await self._ask(report)
                    self.say(f"{'Failed' if report.error else 'Finished'} {report.effect_id}.")
                except CrecheError as error:
                    self.say(f"Dropped {assignment.effect_id}: {error}")

    async def _do(self, assignment: wire.Assignment, caller: wire.Caller) -> wire.ReportResult:
        effect_id = assignment.effect_id
        effect = EffectState(
            id=effect_id,
            request=assignment.request,
            title=title_of(assignment.request),
            place="",
            route="external",
            since=0,
        )
        report = wire.ReportResult(effect_id, caller=caller)
        gate = _ClaimGate(self.connection, self._ask, self.say, report, effect)
        dispatch = Dispatch(
            root_id=ev.run_of(effect_id),
            context=self.dispatcher.contexts.at(self.workspace, self.env),
            home=self.home,
            gate=gate,
            default_adapter=self.take.adapter or None,
            needs_prices=assignment.needs_prices,
            sandbox=self.sandbox,
        )
        try:
            async with nursery_until_exit() as nursery:
                nursery.start_soon(self._renew, assignment, caller)
                outcome = await self._run_to_outcome(dispatch, gate)
        except OwnFailure as failure:
            return replace(gate.report, error=Failure("interrupted", str(failure)))
        if isinstance(outcome, ev.EffectFailed):
            return replace(gate.report, error=outcome.error)
        assert isinstance(outcome, ev.EffectResolved)
        return replace(
            gate.report,
            value=outcome.value,
            adapter=outcome.adapter,
            model=outcome.model or gate.report.model,
            seconds=outcome.seconds,
            warnings=gate.report.warnings + outcome.warnings,
            denied=outcome.denied,
        )

    async def _run_to_outcome(self, dispatch: Dispatch, gate: _ClaimGate) -> Result:
        """Run the dispatch, and again after each suspension.

        A suspended task keeps its claim, since its conversation is on this machine.
        """
        while True:
            result = await self.dispatcher.run(dispatch)
            if not isinstance(result, ev.DispatchSuspended):
                return result
            gate.effect = gate.effect.after(replace(result, at=time.time()))
            self.say(f"Waiting for {wait_of_suspension(result, gate.effect.title).explanation}")

    async def _renew(self, assignment: wire.Assignment, caller: wire.Caller) -> None:
        """Keep the claim. Raises CrecheError, which ends the task, once it is lost or cancelled."""
        # A task with retries is given to another once the lease lapses, so it must end by then.
        pause_s = min(assignment.lease_s / 3, 5)
        patience_s = assignment.lease_s - pause_s if assignment.request.retries else math.inf
        while True:
            await trio.sleep(pause_s)
            with trio.move_on_after(patience_s) as waiting:
                await self._ask(wire.Renew(assignment.effect_id, caller=caller))
            if waiting.cancelled_caught:
                raise CrecheError("its claim lapsed while the supervisor could not be reached.")

    async def _ask(self, request: wire.OneShot, until: trio.Event | None = None) -> Any:
        """The reply, after any outage of the supervisor. None if `until` is set first."""
        while until is None or not until.is_set():
            try:
                return await self.connection.ask(request)
            except CrecheError as error:
                if error.code not in _TRANSIENT_ERRORS:
                    raise
                self.say(f"{error} Trying again.")
            await trio.sleep(_POLL_S)
        return None
