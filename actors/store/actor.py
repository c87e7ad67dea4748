"""The journal: the store's only writer. Whatever arrives during one commit shares the next."""

from collections.abc import Callable, Sequence
from typing import TypeVar, TypeVarTuple

import trio

from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.actors.store.sql import Append, Store, Write
from creche.protocol import events as ev
from creche.protocol.errors import StoreOutage, no_run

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
        """Returns once it is durable. Raises CrecheError if it is not."""
        await self._mailbox.ask(write)

    async def call(self, method: Callable[[*Ts], T], *arguments: *Ts) -> T:
        """Run a method of the store off the event loop."""
        return await trio.to_thread.run_sync(method, *arguments, limiter=self._one_at_a_time)

    async def events(self, run_id: str) -> list[ev.Event]:
        if not (events := await self.call(self.store.events, run_id)):
            raise no_run(run_id)
        return events

    async def serve(self) -> None:
        with self._mailbox.serving():
            while True:
                await self._commit(await self._mailbox.take())

    def next_offer(self) -> trio.Event:
        """Set when work is next put in a shared queue."""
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
            reply.keep(None)
            if isinstance(write, Append) and any(not o.effect.claim for o in write.offered):
                self.announce_offer()
