"""One run's end of the journal: its events are staged, and then committed together."""

from collections.abc import Callable, Collection
from functools import partial
from itertools import islice

from creche.actors.run.environments import Environments
from creche.actors.run.published import Published
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Append, Page
from creche.actors.system.secrets import Secrets, secrets_set_in
from creche.protocol.base.values import encode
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
        environments: Environments,
        clock: Callable[[], float],
        origin: RunState | list[ev.Event],
    ) -> None:
        """`origin` is a stored run, or the first events of a new one."""
        self._journal = journal
        self._published = published
        self._environments = environments
        self._clock = clock
        if isinstance(origin, RunState):
            self.run = origin
            self._staged: list[ev.Encoded] = []
            self._offers = offers_of(origin)  # What the store has of it in the shared queue.
        else:
            first = begin(origin, clock())
            self.run = first.run
            self._staged = first.events
            self._offers = {}
        self._unsearched = list(self._staged)  # A new run gets its environment only after this.

    @property
    def is_new(self) -> bool:
        """Whether nothing of the run is stored yet."""
        return len(self._staged) == self.run.seq

    def decide(self, message: msg.Decidable, jobs: Collection[str] = ()) -> Decision:
        """Stage what follows from `message`. Raises CrecheError if it is refused."""
        decision = decide(self.run, message, Situation(self._clock(), jobs, self._published.find))
        self._note_secrets(decision)
        self.run = decision.run
        self._staged += decision.events
        return decision

    def _note_secrets(self, decision: Decision) -> None:
        """Journal which secrets are in the new events, while the environment can tell."""
        events = [*self._unsearched, *decision.events]
        self._unsearched = []
        if decision.run.finished or not (secrets := self._environments.secrets(self.run.root_id)):
            return
        for event, body in events:
            found = secrets.given_away_by(body.decode())
            if isinstance(event, ev.RunStarted):  # A shell also expands what it does not export.
                found += secrets_set_in(encode([event.inputs, event.defaults]).decode())
            for secret in found:
                if secret not in decision.run.secrets:
                    decision.stage(ev.SecretNoted(*secret))

    async def commit(self) -> None:
        """Write what is staged. If that raises CrecheError, it stays staged for the next try."""
        if not self._staged:
            return
        run = self.run
        offers = offers_of(run)
        summary = summary_of(Family((run,)))
        if run.secrets:  # A list of runs reads no journal.
            summary = Secrets({}, run.secrets).redact(summary)
        await self._journal.write(
            Append(
                root_id=run.root_id,
                summary=summary,
                finished=run.finished,
                events=self._staged,
                offered=[offer for key, offer in offers.items() if offer != self._offers.get(key)],
                unoffered=list(self._offers.keys() - offers.keys()),
            )
        )
        self._staged = []
        self._offers = offers

    async def events(self) -> list[ev.Event]:
        """The journal as it stands at the call, staged events included."""
        run = self.run
        staged = [item.event for item in self._staged]
        if self.is_new:
            return staged
        stored = await self._published.through_outages(
            run.root_id, lambda: self._journal.events(run.id)
        )
        return stored[: run.seq - len(staged)] + staged

    async def outline(self) -> tuple[list[ev.Event], frozenset[int]]:
        """The journal with its large events in outline, and the numbers of the outcomes so cut."""
        run = self.run
        staged = [item.event for item in self._staged]
        stored: dict[int, ev.Event] = {}
        left_out: set[int] = set()

        def take(page: Page) -> None:
            for event, size in zip(page.events, page.sizes, strict=True):
                if size > _SMALL_CHARS:
                    if isinstance(event, ev.Outcome):
                        left_out.add(event.seq)
                    event = in_outline(event)
                stored[event.seq] = event

        if not self.is_new:
            read = partial(self._journal.read, run.id, take)
            await self._published.through_outages(run.root_id, read)
        events = [*islice(stored.values(), run.seq - len(staged)), *staged]
        return events, frozenset(left_out)

    async def outcomes_from(self, seq: int) -> list[ev.Outcome]:
        """The stored outcome of that number, and the next few."""
        read = partial(self._journal.call, self._journal.store.page, self.run.id, seq - 1)
        page = await self._published.through_outages(self.run.root_id, read)
        return [event for event in page.events if isinstance(event, ev.Outcome)]
