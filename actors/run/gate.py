"""A dispatch's line to the run that asked for it."""

import contextlib
from dataclasses import dataclass

import trio

from creche.actors.run.messages import RunMailbox, Wake
from creche.actors.run.published import Published
from creche.actors.run.workflow import type_error
from creche.actors.store.actor import RETRY_S
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState
from creche.protocol.run.slots import has_room
from creche.protocol.run.state import RunState


@dataclass(frozen=True)
class RunGate:
    """Shows a dispatch its task, and lets it start when the run is unpaused and has room."""

    published: Published
    mailbox: RunMailbox
    root_id: str
    began: EffectState  # As it was when the job began.

    @property
    def effect(self) -> EffectState:
        run = self._run
        # A job whose task has ended is being stopped, and what it says then is ignored.
        return (run and run.pending.get(self.began.id)) or self.began

    async def wait(self) -> None:
        await trio.lowlevel.checkpoint()
        while not self._is_open():
            await self.published.next_change(self.root_id).wait()

    async def launch(self, start: ev.DispatchStarted) -> bool:
        try:
            return self._is_open() and await self.mailbox.ask(msg.LaunchDispatch(start))
        except CrecheError:
            return False  # The store is out, and the gate is shut until it is back.

    def charge(self, cost: ev.CostRecorded | ev.DispatchProgressed) -> None:
        self.mailbox.tell(msg.Charged(cost))

    def confirm(self, count: int, adapter: str) -> None:
        self.mailbox.tell(msg.Delivered(self.began.id, count, adapter))

    async def flush(self) -> None:
        while True:
            with contextlib.suppress(CrecheError):  # The store is out.
                return await self.mailbox.ask(Wake())
            await trio.sleep(RETRY_S)

    async def type_error(self, value: object) -> str | None:
        return await type_error(self.mailbox, self.began, value)

    @property
    def _run(self) -> RunState | None:
        return self.published.live.get(ev.run_of(self.began.id))

    def _is_open(self) -> bool:
        if self.root_id not in self.published.live or self.root_id in self.published.troubles:
            return False
        if any(member.paused for member in self.published.non_routine_in(self.root_id)):
            return False
        run = self._run
        return not run or has_room(run, self.began)
