"""A dispatch's line to the run that asked for it."""

from dataclasses import dataclass

import trio

from creche.actors.run.messages import RunMailbox
from creche.actors.run.published import Published
from creche.actors.run.workflow import type_error
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState
from creche.protocol.run.slots import has_room


@dataclass(frozen=True)
class RunGate:
    """Lets a dispatch start only when it is unpaused, has room, and can be journaled."""

    published: Published
    mailbox: RunMailbox
    root_id: str
    effect: EffectState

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
        self.mailbox.tell(msg.Delivered(self.effect.id, count, adapter))

    async def type_error(self, value: object) -> str | None:
        return await type_error(self.mailbox, self.effect, value)

    def _is_open(self) -> bool:
        root = self.published.live.get(self.root_id)
        if root is None or root.id in self.published.troubles:
            return False
        run = self.published.live.get(ev.run_of(self.effect.id))
        is_paused = any(member.paused for member in self.published.non_routine_in(root.id))
        return not is_paused and (not run or has_room(run, self.effect))
