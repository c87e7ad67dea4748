"""One run's end of the journal: its events are staged, and then committed together."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import islice

from creche.actors.run.published import Published
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Append, Page
from creche.protocol.journal import events as ev
from creche.protocol.present.views import summary_of
from creche.protocol.process.history import in_outline
from creche.protocol.run import messages as msg
from creche.protocol.run.decisions import Decision, Situation, begin, decide
from creche.protocol.run.family import Family
from creche.protocol.run.queue import offers_of
from creche.protocol.run.state import RunState

_SMALL_CHARS = 1000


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

    async def outline(self) -> tuple[list[ev.Event], frozenset[int]]:
        """As `events`, but with the large ones only in outline. Also gives which outcomes are."""
        run, staged = self.run, [item.event for item in self._staged]
        stored, left_out = dict[int, ev.Event](), set[int]()

        def take(page: Page) -> None:
            for event, size in zip(page.events, page.sizes, strict=True):
                if size > _SMALL_CHARS:
                    left_out.update([event.seq] if isinstance(event, ev.Outcome) else ())
                    event = in_outline(event)
                stored[event.seq] = event

        if not self.is_new:
            read = partial(self._journal.read, run.id, take)
            await self._published.through_outages(run.root_id, read)
        events = [*islice(stored.values(), run.seq - len(staged)), *staged]
        return events, frozenset(left_out)

    async def outcomes_from(self, seq: int) -> list[ev.Outcome]:
        """A stored one, and the next few."""
        read = partial(self._journal.call, self._journal.store.page, self.run.id, seq - 1)
        page = await self._published.through_outages(self.run.root_id, read)
        return [event for event in page.events if isinstance(event, ev.Outcome)]
