"""The live runs: starting, recovering and restarting their actors, and reaching them."""

import contextlib
import logging
import secrets
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

import trio
from msgspec.structs import replace

from creche.actors.kernel.old_mailbox import Closed, Mailbox, Promise
from creche.actors.run import messages as orders
from creche.actors.run.actor import Run
from creche.actors.run.facilities import Facilities
from creche.actors.run.staging import Ledger
from creche.actors.store.actor import Fenced
from creche.actors.worker import snapshot
from creche.actors.worker.execution import Execution, source_of
from creche.protocol import events as ev
from creche.protocol import rules, state
from creche.protocol.cost import Budget
from creche.protocol.effects import SubprocessRequest
from creche.protocol.errors import CrecheError
from creche.protocol.family import Family
from creche.protocol.history import history_of, inheritance, predecessor
from creche.protocol.state import Effect, RunState

log = logging.getLogger(__name__)

_RESTARTS = 3
_RESTART_WINDOW_S = 600


def new_run_id() -> str:
    return secrets.token_hex(rules.RUN_ID_LENGTH // 2)


class _Opening(NamedTuple):
    reload: orders.Reload | None
    promise: Promise


class Runs:
    def __init__(self, facilities: Facilities, nursery: trio.Nursery) -> None:
        self._facilities = facilities
        self._board = facilities.board
        self._journal = facilities.journal
        self._nursery = nursery
        self._mailboxes: dict[str, Mailbox[orders.Order]] = {}
        self._lives: dict[str, trio.CancelScope] = {}
        self.elsewhere: Callable[[str, orders.Order], Awaitable[Any]] = self.ask_here

    async def start(
        self,
        start: ev.RunStarted,
        events: Sequence[ev.Event] = (),
        reload: orders.Reload | None = None,
    ) -> str | None:
        """Returns once the run is committed, with what a fork kept."""
        ledger = Ledger.new(self._journal, self._facilities.clock, start)
        for event in events:
            ledger.stage(event)
        self._spawn(ledger, opening := _Opening(reload, Promise()))
        with trio.CancelScope(shield=bool(start.ancestors)):  # A parent must know if it exists.
            notice: str | None = await opening.promise.wait()
        return notice

    async def recover(self, run_ids: Sequence[str]) -> None:
        """Bring back one family, given parents first. Raises CrecheError if it is unreadable."""
        ledgers = [await self._recovered(run_id) for run_id in run_ids]
        for ledger in ledgers:
            with contextlib.suppress(CrecheError):  # Its actor tries again, and reports it.
                await ledger.commit()
        for ledger in ledgers:
            self._board.publish(ledger.committed)
            self._spawn(ledger)

    def abandon(self, root_id: str) -> None:
        """Stop serving a family, and leave its journals as they are."""
        for run in [run for run in self._board.live.values() if run.root_id == root_id]:
            self._lives.pop(run.id, trio.CancelScope()).cancel()
            self._mailboxes.pop(run.id, None)
            self._board.forget(run.id)

    async def state(self, run_id: str) -> RunState:
        if run := self._board.find(run_id):
            return run
        run = state.fold(await self._journal.events(run_id))
        if run.finished:
            self._board.recall(run)
        return self._board.find(run_id) or run

    async def family(self, run_id: str) -> Family:
        head = await self.state(run_id)
        if self._board.find(run_id) or head.root_id in self._board.troubles:
            return self._board.family(head)
        runs = [head]  # Another supervisor has it, so it is read from the store.
        for run in runs:
            for child_id in (e.child_run_id for e in run.pending.values() if e.child_run_id):
                runs += [await self.state(child_id)] if await self._existing(child_id) else []
        return Family(tuple(runs))

    def has(self, run_id: str) -> bool:
        return run_id in self._mailboxes

    async def ask(self, run_id: str, order: orders.Order) -> Any:
        """None if the run has ended."""
        ask = self.ask_here if self.has(run_id) else self.elsewhere
        return await ask(run_id, order)

    async def ask_here(self, run_id: str, order: orders.Order) -> Any:
        with contextlib.suppress(Closed):
            if mailbox := self._mailboxes.get(run_id):
                return await mailbox.ask(order)
        if not (await self.family(run_id)).head.finished:
            raise CrecheError(f"No supervisor is serving run {run_id}. Ask again.", "moved")
        return None

    async def tell_family(self, family: Family, order: orders.Order) -> None:
        for run in family.runs:
            await self.ask(run.id, order)

    def supply(self, root: RunState, env: Mapping[str, str]) -> None:
        if root.id not in self._board.live:
            return
        had = self._board.environments.get(root.id)
        self._board.environments[root.id] = env
        if had is None:
            self._board.announce(root.id)
            for run in Family.gather(root, self._board.find, True).runs:
                self._nudge(run.id)

    async def run_child(self, parent: RunState, effect: Effect, process: Execution) -> RunState:
        child_id, request = effect.child_run_id, effect.request
        assert child_id and isinstance(request, SubprocessRequest)
        if function := process.child(effect.place):
            self._facilities.functions[child_id] = function
        if not await self._existing(child_id):
            workspace = parent.start.workspace
            if function:
                source = source_of(function)
            elif found := snapshot.within(process.source, request.process, workspace):
                source = found
            else:
                source = snapshot.take(request.process, workspace, self._facilities.library)
            start = replace(
                parent.start,
                run_id=child_id,
                source=source,
                inputs=request.inputs,
                seed=int(child_id, 16) ^ parent.start.seed,
                budget=Budget(),
                ancestors=(*parent.start.ancestors, parent.id),
                forked_from=None,
            )
            await self._start_child(start, parent, effect)
        self._nudge(child_id)
        return await self._finished(child_id)

    async def end_child(self, child_id: str) -> RunState | None:
        if not await self._existing(child_id):
            return None
        with contextlib.suppress(CrecheError):  # The order stays staged while the store fails.
            await self.ask(child_id, orders.End("its parent no longer needs it"))
        return await self._finished(child_id)

    async def _start_child(self, start: ev.RunStarted, parent: RunState, effect: Effect) -> None:
        """In a fork, it goes on from the results of the child that it stands in for."""
        old_id, read = None, self._journal.events
        if (forked := parent.start.forked_from) and await self._existing(forked):
            old_id = predecessor(await read(parent.id), await read(forked), effect.id)
        if old_id and await self._existing(old_id) and (old := await self.state(old_id)).ending:
            history = history_of(await read(old_id))
            start = replace(start, seed=history.start.seed, forked_from=old_id)
            inherited = inheritance(history, old.ending, start.run_id)
            await self.start(start, inherited, orders.Reload(start.source, False))
        else:
            await self.start(start)

    async def _existing(self, run_id: str) -> bool:
        while run_id not in self._board.live:
            try:
                return bool(await self._journal.call(self._journal.store.root_of, run_id))
            except CrecheError:
                await trio.sleep(1)  # A failing store must not be taken for a failed child.
        return True

    async def _finished(self, run_id: str) -> RunState:
        while run := self._board.live.get(run_id):
            await self._board.next_change(run.root_id).wait()
        if not (run := await self.state(run_id)).finished:
            await trio.sleep_forever()  # The family is being abandoned.
        return run

    def _nudge(self, run_id: str) -> None:
        if mailbox := self._mailboxes.get(run_id):
            mailbox.nudge()

    async def _recovered(self, run_id: str) -> Ledger:
        run = state.fold(await self._journal.events(run_id))
        ledger = Ledger(self._journal, self._facilities.clock, run)
        for event in rules.interrupted(run):
            ledger.stage(event)
        return ledger

    async def _keep(
        self,
        ledger: Ledger,
        mailbox: Mailbox[orders.Order],
        life: trio.CancelScope,
        opening: _Opening | None,
    ) -> None:
        """A run's whole life in this supervisor, through a bounded number of crashes."""
        run, crashes = ledger.run, list[float]()
        with life, contextlib.ExitStack() as farewell:
            farewell.callback(mailbox.close)
            if opening:
                unstarted = CrecheError("The run could not start. See daemon.log.", "internal")
                farewell.callback(opening.promise.fail, unstarted)
            while crash := await self._live(ledger, mailbox, opening):
                if opening and run.id not in self._board.live:
                    break
                if opening:
                    opening.promise.keep()  # The run is committed, so it has started.
                now, opening = trio.current_time(), None
                crashes = [at for at in crashes if now - at < _RESTART_WINDOW_S] + [now]
                if not (revived := await self._revived(run, crash, len(crashes))):
                    break
                ledger = revived
                mailbox.nudge()
        if self._mailboxes.get(run.id) is mailbox:
            del self._mailboxes[run.id], self._lives[run.id]
            self._facilities.functions.pop(run.id, None)

    async def _live(
        self, ledger: Ledger, mailbox: Mailbox[orders.Order], opening: _Opening | None
    ) -> Exception | None:
        """One life of the actor. Returns what crashed it."""
        crash: Exception | None = None
        try:
            async with trio.open_nursery() as nursery:
                with contextlib.closing(
                    Run(self._facilities, self, ledger, mailbox, nursery)
                ) as actor:
                    if not opening or await self._open(actor, ledger, opening):
                        await actor.serve(awake=bool(opening) or not ledger.run.pending)
                nursery.cancel_scope.cancel()
        except* Fenced:
            self.abandon(ledger.run.root_id)
        except* Exception as errors:
            log.exception("the actor of run %s crashed", ledger.run.id)
            crash = errors.exceptions[0]
        return crash

    async def _open(self, actor: Run, ledger: Ledger, opening: _Opening) -> bool:
        try:
            notice = await actor.open(opening.reload)
        except CrecheError as refusal:
            opening.promise.fail(refusal)
            return False
        self._board.publish(ledger.committed)
        opening.promise.keep(notice)
        return True

    async def _revived(self, run: RunState, crash: Exception, crashes: int) -> Ledger | None:
        problem = f"Creche crashed {crashes} times on this run ({crash!r}). See daemon.log."
        try:
            if crashes > 2 * _RESTARTS:
                raise CrecheError(f"{problem} `creche shutdown` gives it a fresh start.")
            ledger = await self._recovered(run.id)
        except CrecheError as error:
            self._board.report(run.root_id, str(error))
            return None
        if crashes >= _RESTARTS and not (ledger.run.paused or ledger.run.ending):
            ledger.stage(ev.RunPaused(problem))
        return ledger

    def _spawn(self, ledger: Ledger, opening: _Opening | None = None) -> None:
        mailbox = self._mailboxes[ledger.run.id] = Mailbox()
        life = self._lives[ledger.run.id] = trio.CancelScope()
        self._nursery.start_soon(self._keep, ledger, mailbox, life, opening)
