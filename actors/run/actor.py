"""A run's actor. It alone changes the run, and it answers nobody before a commit."""

import contextlib
from typing import Any, assert_never

import trio
from msgspec.structs import replace

from creche.actors.kernel.old_mailbox import Mailbox, Promise
from creche.actors.run import messages as orders
from creche.actors.run.effects import Performer
from creche.actors.run.facilities import Children, Facilities
from creche.actors.run.jobs import Jobs
from creche.actors.run.progress import Progress
from creche.actors.run.services import Services
from creche.actors.run.staging import Ledger
from creche.actors.run.workflow import Stepper
from creche.actors.worker.execution import ProcessLost
from creche.protocol import events as ev
from creche.protocol import queue, rules, wire
from creche.protocol.cost import Budget
from creche.protocol.effects import Task
from creche.protocol.errors import CrecheError, Failure
from creche.protocol.family import Family
from creche.protocol.history import spares
from creche.protocol.state import Effect, RunState
from creche.protocol.values import shorten

_STORE_RETRY_S = 1


class Run:
    def __init__(
        self,
        facilities: Facilities,
        children: Children,
        ledger: Ledger,
        mailbox: Mailbox[orders.Order],
        nursery: trio.Nursery,
    ) -> None:
        self._board = facilities.board
        self._ledger = ledger
        self._mailbox = mailbox
        self._stepper = Stepper(facilities, ledger)
        services = Services(
            nursery, facilities.home, facilities.settings.timeouts.ready, mailbox.nudge
        )
        performer = Performer(facilities, children, services, mailbox, self._stepper.misfit)
        self._progress = Progress(ledger, self._stepper, Jobs(nursery, mailbox.nudge), performer)

    async def open(self, reload: orders.Reload | None) -> str | None:
        """Take a new run through its first commit. If it raises CrecheError, nothing is stored."""
        notice = None
        try:
            if reload:
                notice = await self._reload(reload)
            else:
                process, turn = await self._stepper.begin(await self._ledger.history())
                self._stepper.take(process)
                self._progress.obey(turn.commands)
        except ProcessLost:
            pass  # It is tried again alone, and pauses if it is the one at fault.
        with trio.CancelScope(shield=True):
            await self._ledger.commit()
        return notice

    async def serve(self, awake: bool) -> None:
        """A run that is not `awake` is replayed only once it has something to do."""
        batch: list[tuple[orders.Order, Promise]] = []
        try:
            while True:
                well = await self._attend(batch, awake)
                if self._ledger.committed.finished:
                    return
                batch = []
                with contextlib.nullcontext() if well else trio.move_on_after(_STORE_RETRY_S):
                    batch, awake = await self._mailbox.take(), True
        except BaseException as error:
            stopped = isinstance(error, trio.Cancelled)
            problem = "Creche stopped before it could answer." if stopped else "The run restarted."
            for _, promise in batch:
                promise.fail(CrecheError(f"{problem} Ask again.", "moved"))
            raise

    def close(self) -> None:
        self._stepper.drop()

    async def _attend(self, batch: list[tuple[orders.Order, Promise]], awake: bool) -> bool:
        """False if the store failed."""
        progress, root_id = self._progress, self._ledger.run.root_id
        paid = progress.harvest()
        answers: list[tuple[Promise, Any]] = []
        for order, promise in batch:
            try:
                answers.append((promise, await self._obey(order)))
            except CrecheError as refusal:
                answers.append((promise, refusal))
        try:
            if paid:
                await self._ledger.commit()  # Before users' code has a chance to hang.
            if awake:
                await progress.think()
            progress.wind_down()
            await self._ledger.commit()
        except CrecheError as trouble:
            self._board.report(root_id, str(trouble))
            for promise, _ in answers:
                promise.fail(trouble)
            return False
        self._board.report(root_id, None)
        if self._board.find(self._ledger.run.id) is not self._ledger.run:
            self._board.publish(self._ledger.run)
        progress.start_jobs()
        for promise, answer in answers:
            promise.fail(answer) if isinstance(answer, CrecheError) else promise.keep(answer)
        return True

    async def _obey(self, order: orders.Order) -> Any:
        run, stage = self._ledger.run, self._progress.stage
        if isinstance(order, orders.AboutEffect):
            return await self._about_effect(order)
        if run.ending:
            return None
        match order:
            case orders.Launching():
                if run.paused or order.effect_id not in run.pending:
                    return False
                if failure := self._over_budget():
                    return failure
                effect = run.pending[order.effect_id]
                if not (effect.launched and effect.adapter == order.adapter):
                    stage(ev.DispatchStarted(order.effect_id, order.adapter))
                return True
            case orders.Halt():
                stage(ev.RunPaused(order.reason))
                if order.interrupt:
                    self._progress.interrupt()
            case orders.Proceed():
                if run.paused:
                    stage(ev.RunResumed())
            case orders.End():
                stage(ev.RunEnding("cancelled", error=order.reason))
            case orders.Bind():
                stage(ev.SessionBound(order.session_id, order.host))
            case orders.Reload():
                try:
                    return await self._reload(order)
                except ProcessLost as lost:
                    raise CrecheError(f"The edited process cannot be used: {lost}.") from None
            case _:
                assert_never(order)
        return None

    def _over_budget(self) -> Failure | None:
        """By what is staged, since the cost that frees an agent's turn is not yet on the board."""
        run = self._ledger.run

        def find(run_id: str) -> RunState | None:
            return run if run_id == run.id else self._board.find(run_id)

        root = find(run.root_id) or run
        if root.start.budget == Budget():
            return None
        return rules.over_budget(root.start.budget, Family.gather(root, find, True).cost)

    async def _about_effect(self, order: orders.AboutEffect) -> Effect | None:
        effect = self._ledger.run.pending.get(order.effect_id)
        if effect and getattr(effect.request, "schema", None) and not self._stepper.process:
            await self._progress.think()  # Only the process knows the type behind a schema.
        effect = None if self._ledger.run.ending else self._ledger.run.pending.get(order.effect_id)
        return effect and await self._answer(effect, order)

    async def _answer(self, effect: Effect, order: orders.AboutEffect) -> Effect:
        """Returns the effect as it was, or as it is if it is still pending."""
        progress = self._progress
        key = getattr(order, "key", None)
        if key and effect.last_attempt and effect.last_attempt.key == key:
            return effect
        if effect.route == "queue" and not isinstance(order, orders.Grant | wire.CancelEffect):
            queue.require_claim(effect, order.caller)
        is_unclaimed_task = (
            effect.route == "queue" and isinstance(effect.request, Task) and not effect.claim
        )
        match order:
            case wire.Post():
                if isinstance(outcome := rules.posted(effect, order), ev.EffectResolved) and (
                    problem := await self._stepper.misfit(effect, outcome.value)
                ):
                    raise rules.ill_fitting(effect, problem)
                progress.stage(outcome, key=key)
            case wire.Report():
                progress.stage(*rules.reported(effect, order))
            case wire.CancelEffect():
                rules.require_right_to_cancel(effect, order.caller)
                progress.cancel(effect, shorten(order.reason, 2000) or "no reason was given")
            case orders.Grant() if is_unclaimed_task and (failure := self._over_budget()):
                progress.stage(ev.EffectFailed(effect.id, failure))
                raise CrecheError(f"{effect.id} is withdrawn. {failure.message}", "conflict")
            case orders.Grant():
                progress.stage(*queue.claimed(self._ledger.run, effect, order.member, order.able))
            case wire.Renew():
                progress.jobs.drop(effect.id)  # Its timer, which is started afresh.
            case orders.Release() if effect.claim:
                progress.stage(ev.ClaimReleased(effect.id, effect.claim.session_id, order.reason))
        return self._ledger.run.pending.get(effect.id, effect)

    async def _reload(self, order: orders.Reload) -> str:
        progress, history = self._progress, await self._ledger.history()
        edited = replace(history, start=replace(history.start, source=order.source))
        process, turn = await self._stepper.begin(edited, adopt=True)
        if problem := rules.against_reload(history, turn):
            process.close()
            raise CrecheError(f"The edited process cannot be used, so nothing changed: {problem}")
        progress.forget_process()
        doomed = [e for e in self._ledger.run.pending.values() if e.id not in turn.kept]
        for job in [progress.cancel(effect, "the process was edited", True) for effect in doomed]:
            if job:
                await job.done.wait()
        self._stepper.undelivered = []
        progress.harvest()
        # What was kept, and has settled since the edit was tried, is still to be delivered.
        late = [item for item in self._stepper.undelivered if item[1].effect_id in turn.kept]
        dropped = [entry for entry in history.entries if entry.asked.effect_id not in turn.kept]
        reusable = (
            spares(dropped, self._ledger.run.spares | order.spares) if order.keep_unchanged else {}
        )
        progress.stage(ev.RunReloaded(order.source, turn.kept, reusable))
        self._stepper.take(process)
        self._stepper.undelivered = late
        progress.obey(turn.commands)
        return rules.kept_in_words(history, turn.kept, sum(map(len, reusable.values())))
