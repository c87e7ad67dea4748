"""The store's only writer. Whatever arrives during one commit shares the next."""

import contextlib
from collections.abc import Callable
from typing import TypeVar, TypeVarTuple

import trio

from creche.actors.kernel.old_mailbox import Mailbox, Promise
from creche.actors.store.sql import Append, Store, Write
from creche.protocol import events as ev
from creche.protocol.errors import no_run

T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class Fenced(Exception):
    """Another supervisor has the run now, so nothing was written."""


class Journal:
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
        """Until it is closed, so that no cancellation leaves a commit unanswered."""
        with trio.CancelScope(shield=True), contextlib.suppress(trio.EndOfChannel):
            while True:
                await self._commit(await self._mailbox.take())

    def close(self) -> None:
        self._mailbox.close()

    def next_offer(self) -> trio.Event:
        return self._offered

    def announce_offer(self) -> None:
        self._offered.set()
        self._offered = trio.Event()

    async def _commit(self, batch: list[tuple[Write, Promise]]) -> None:
        try:
            lost = await self.call(self.store.commit, [write for write, _ in batch])
        except Exception as error:
            for _, promise in batch:
                promise.fail(error)
            return
        for write, promise in batch:
            if isinstance(write, Append) and write.root_id in lost:
                promise.fail(Fenced())
            else:
                promise.keep()
            if isinstance(write, Append) and any(not o.effect.claim for o in write.offered):
                self.announce_offer()
