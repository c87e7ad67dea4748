"""One run's end of the journal: events are staged, committed together, and then published."""

from collections.abc import Callable

from msgspec.structs import replace

from creche.actors.store.actor import Journal
from creche.actors.store.sql import Append
from creche.protocol import events as ev
from creche.protocol import state
from creche.protocol.family import Family
from creche.protocol.history import History, history_of
from creche.protocol.queue import offers_of
from creche.protocol.views import summary_of


class Ledger:
    def __init__(self, journal: Journal, clock: Callable[[], float], run: state.RunState) -> None:
        self.run = run  # With the staged events applied.
        self.committed = run
        self._journal = journal
        self._clock = clock
        self._staged: list[ev.Event] = []
        self._offers = offers_of(run)

    @classmethod
    def new(cls, journal: Journal, clock: Callable[[], float], start: ev.RunStarted) -> "Ledger":
        start = replace(start, seq=1, at=clock())
        ledger = cls(journal, clock, state.begin(start))
        ledger._staged.append(start)
        return ledger

    def stage(self, event: ev.Event) -> ev.Event:
        event = replace(event, seq=self.run.seq + 1, at=self._clock())
        self.run = state.apply(self.run, event)
        self._staged.append(event)
        return event

    async def commit(self) -> None:
        """If it raises CrecheError, the events stay staged for the next try."""
        if not self._staged:
            return
        run, offers = self.run, offers_of(self.run)
        await self._journal.write(
            Append(
                run.root_id,
                summary_of(Family((run,))),
                run.finished,
                self._staged,
                [offer for i, offer in offers.items() if offer != self._offers.get(i)],
                list(self._offers.keys() - offers.keys()),
            )
        )
        self.committed, self._staged, self._offers = run, [], offers

    async def history(self) -> History:
        is_new = bool(self._staged) and self._staged[0].seq == 1
        return history_of(
            ([] if is_new else await self._journal.events(self.run.id)) + self._staged
        )
