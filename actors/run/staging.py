"""One run's end of the journal: its events are staged, and then committed together."""

from collections.abc import Callable, Collection

from creche.actors.run.published import Published
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Append
from creche.protocol import events as ev
from creche.protocol import messages as msg
from creche.protocol.decisions import Decision, Situation, begin, decide
from creche.protocol.family import Family
from creche.protocol.queue import offers_of
from creche.protocol.state import RunState
from creche.protocol.views import summary_of


class Staging:
    """A run's state with what is not yet durable applied to it."""

    def __init__(
        self,
        journal: Journal,
        published: Published,
        clock: Callable[[], float],
        origin: RunState | list[ev.Event],
    ) -> None:
        """`origin` is a stored run, or the first events of a new one."""
        self._journal = journal
        self._published = published
        self._clock = clock
        if isinstance(origin, RunState):
            self.run, self._staged, self._offers = origin, [], offers_of(origin)
        else:
            first = begin(origin, clock())
            self.run, self._staged, self._offers = first.run, first.events, {}

    @property
    def is_new(self) -> bool:
        """Whether nothing of the run is stored yet."""
        return len(self._staged) == self.run.seq

    def decide(self, message: msg.Decidable, jobs: Collection[str] = ()) -> Decision:
        """Stage what follows from `message`. Raises CrecheError if it is refused."""
        decision = decide(self.run, message, Situation(self._clock(), jobs, self._published.find))
        self.run = decision.run
        self._staged += decision.events
        return decision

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
        self._staged, self._offers = [], offers

    async def events(self) -> list[ev.Event]:
        """The journal as it stands at the call, staged events included."""
        run, staged = self.run, [item.event for item in self._staged]
        if self.is_new:
            return staged
        stored = await self._published.through_outages(
            run.root_id, lambda: self._journal.events(run.id)
        )
        return stored[: run.seq - len(staged)] + staged
