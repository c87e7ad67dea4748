"""How actors talk: a mailbox for messages, and a promise for each reply."""

import contextlib
import copy
import itertools
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import outcome
import trio

from creche.protocol.errors import CrecheError
from creche.protocol.record import Message

M = TypeVar("M")
T = TypeVar("T")


class Closed(CrecheError):
    """The actor has ended for good, and never saw the message."""


_CLOSED = Closed("Creche stopped before it could answer. Ask again.", "moved")


class Promise(Generic[T]):
    """A reply that one task waits for. The first `keep` or `fail` counts."""

    def __init__(self) -> None:
        self._settled = trio.Event()
        self._outcome: outcome.Outcome[T]

    def keep(self, value: T) -> None:
        self._settle(outcome.Value(value))

    def fail(self, error: Exception) -> None:
        # One refusal may go to many callers, and each should have a traceback of its own.
        self._settle(outcome.Error(copy.copy(error) if isinstance(error, CrecheError) else error))

    async def wait(self) -> T:
        await self._settled.wait()
        return self._outcome.unwrap()

    def _settle(self, result: outcome.Outcome[T]) -> None:
        if not self._settled.is_set():
            self._outcome = result
            self._settled.set()


class Mailbox(Generic[M]):
    """An actor's inbox. It outlives the actor's crashes, so callers need not find a new one.

    It needs no limit: a caller has one message open at a time, and a job tells only a few.
    """

    def __init__(self) -> None:
        self._unread: list[tuple[M, Promise[Any]]] = []
        self._awaited: set[Promise[Any]] = set()
        self._reader = trio.lowlevel.ParkingLot()
        self._is_closed = False

    def tell(self, message: M) -> None:
        """Send a message whose reply is of no interest."""
        self._put(message, Promise())

    async def ask(self, message: Message[T]) -> T:
        self._put(message, reply := Promise[T]())
        self._awaited.add(reply)
        try:
            return await reply.wait()
        finally:
            self._awaited.remove(reply)

    async def take(self) -> list[tuple[M, Promise[Any]]]:
        """Wait for a message, and give all that have arrived, each with its reply."""
        if not self._unread:
            await self._reader.park()
        batch, self._unread = self._unread, []
        return batch

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """One life of the actor. However it ends, no caller waits for a message that it took."""
        error = CrecheError("Creche was interrupted before it could answer. Ask again.", "moved")
        try:
            yield
        except CrecheError as refusal:
            error = refusal
            raise
        finally:
            for reply in self._awaited - {reply for _, reply in self._unread}:
                reply.fail(error)

    def close(self) -> None:
        self._is_closed = True
        for _, reply in self._unread:
            reply.fail(_CLOSED)

    def _put(self, message: Any, reply: Promise[Any]) -> None:
        if self._is_closed:
            return reply.fail(_CLOSED)
        self._unread.append((message, reply))
        self._reader.unpark()
        return None


class PendingCalls(dict[int, T]):
    """The calls that await a reply from another process, by the number that the reply bears."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)

    @contextlib.contextmanager
    def open(self, waiter: T) -> Iterator[int]:
        self[number := next(self._numbers)] = waiter
        try:
            yield number
        finally:
            del self[number]
