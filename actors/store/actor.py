"""The journal: the store's only writer. Whatever arrives during one commit shares the next."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar, TypeVarTuple

import trio

from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.actors.store.sql import Append, Page, Store, Write
from creche.protocol.base.errors import StoreOutage, no_run
from creche.protocol.journal import events as ev
from creche.protocol.run import state
from creche.protocol.run.state import RunState

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

RETRY_S = 1  # Between tries while the store is out.


class Fenced(Exception):
    """Another supervisor has the run now, so nothing was written."""


class Journal:
    """The actor in front of the store."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._mailbox = Mailbox[Write]()
        self._one_at_a_time = trio.CapacityLimiter(1)
        self._offered = trio.Event()

    async def write(self, write: Write) -> None:
        """Commit it, and return once it is durable. Raises CrecheError if it is not."""
        await self._mailbox.ask(write)

    async def call(self, method: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run a method of the store off the event loop."""
        return await trio.to_thread.run_sync(method, *arguments, limiter=self._one_at_a_time)

    async def read(self, run_id: str, take: Callable[[Page], object]) -> None:
        """Give `take` a run's events.

        They come in pages, so that a long journal holds up no commit, and need not fit in memory.
        """
        after = 0
        while True:
            page = await self.call(self.store.page, run_id, after)
            if not (after or page.events):
                raise no_run(run_id)
            take(page)
            if not page.has_more:
                return
            after += len(page.events)

    async def events(self, run_id: str) -> list[ev.Event]:
        events: list[ev.Event] = []
        await self.read(run_id, lambda page: events.extend(page.events))
        return events

    async def state(self, run_id: str) -> RunState:
        run: RunState | None = None

        def fold(page: Page) -> None:
            nonlocal run
            run = reduce(state.apply, page.events, run) if run else state.fold(page.events)

        await self.read(run_id, fold)
        assert run
        return run

    async def serve(self) -> None:
        with self._mailbox.serving():
            while True:
                await self._commit(await self._mailbox.take())

    def next_offer(self) -> trio.Event:
        """An event that is set when work is next put in a shared queue."""
        return self._offered

    def announce_offer(self) -> None:
        self._offered.set()
        self._offered = trio.Event()

    async def _commit(self, batch: Sequence[tuple[Write, Promise[None]]]) -> None:
        try:
            lost = await self.call(self.store.commit, [write for write, _ in batch])
        except Exception as error:
            if isinstance(error, StoreOutage) or len(batch) == 1:
                for _, reply in batch:
                    reply.fail(error)
            else:  # One write is to blame, and the others must not fail with it.
                for alone in batch:
                    await self._commit([alone])
            return
        for write, reply in batch:
            if isinstance(write, Append) and write.root_id in lost:
                reply.fail(Fenced())
            else:
                reply.keep(None)
            if isinstance(write, Append) and write.has_unclaimed_offer:
                self.announce_offer()
