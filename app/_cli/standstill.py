"""Finds the moment at which a run can go no further without a person."""

from collections.abc import Mapping

import trio

from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.client.connection import Connection, first_page
from creche.protocol import wire
from creche.protocol.present.views import RunView
from creche.protocol.present.waits import is_at_a_standstill, waiting_for
from creche.protocol.run.family import Family
from creche.protocol.run.state import RunState


class Standstill:
    """Watches `runs`, which its owner folds from the events that it follows."""

    def __init__(
        self, connection: Connection, caller: wire.Caller, runs: Mapping[str, RunState]
    ) -> None:
        self._connection = connection
        self._caller = caller
        self._runs = runs
        self._changed = trio.Event()

    def look_again(self) -> None:
        self._changed.set()

    async def wait(self, run_id: str) -> RunView:
        """The run's view, once only a person can move it on."""

        async def take(changes: list[wire.RunChange]) -> None:
            if any(change.run.run_id == run_id for change in changes):
                self.look_again()

        async with nursery_until_exit() as nursery:
            # A turn can end without an event, and only this stream tells of that.
            nursery.start_soon(self._connection.stream, wire.WatchRuns(), take)
            while not (view := await self._confirmed(run_id)):
                await self._changed.wait()
                self._changed = trio.Event()
        return view

    async def _confirmed(self, run_id: str) -> RunView | None:
        """The run's view, if it is sure to stand still.

        A journal does not show that a process is in mid-turn, and about to ask for more. `Next`
        answers once no process is. If it saw what we see, and no journal has grown since, then
        that is how the family stays.
        """
        if run_id not in self._runs:
            return None
        family = Family.gather(self._runs[run_id], self._runs.get)
        if not is_at_a_standstill(family):
            return None
        view: RunView = await self._connection.ask(wire.Next(run_id, caller=self._caller))
        for run in family.runs:
            if await first_page(self._connection.stream, wire.Events(run.id, run.seq)):
                return None
        return view if list(view.waiting_for) == waiting_for(family) else None
