"""How actors talk: a mailbox for messages, and a promise for each reply."""

import contextlib
import copy
import itertools
import math
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

import outcome
import trio

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Message

M = TypeVar("M")
T = TypeVar("T")
_NO_DEADLINE = contextlib.nullcontext()  # Cheaper than a cancel scope.


class Closed(CrecheError):
    """The actor has ended for good, and never saw the message."""


_CLOSED = Closed("Creche stopped before it could answer. Ask again.", "moved")


class Promise(Generic[T]):
    """A reply that one task waits for. The first `keep` or `fail` counts."""

    _outcome: outcome.Outcome[T] | None = None
    _waiter: trio.lowlevel.Task | None = None

    def keep(self, value: T) -> None:
        if self._outcome is None:
            self._settle(outcome.Value(value))

    def fail(self, error: Exception) -> None:
        if self._outcome is None:
            if isinstance(error, CrecheError):
                # One refusal may go to many callers, and each should have a traceback of its own.
                error = copy.copy(error)
            self._settle(outcome.Error(error))

    async def wait(self) -> T:
        """Gives the reply, or raises it. It uses no `trio.Event`, as each step waits on several."""
        if self._outcome is not None:
            await trio.lowlevel.checkpoint()
            return self._outcome.unwrap()
        self._waiter = trio.lowlevel.current_task()
        value: T = await trio.lowlevel.wait_task_rescheduled(self._give_up)
        return value

    def _settle(self, result: outcome.Outcome[T]) -> None:
        self._outcome = result
        if self._waiter:
            trio.lowlevel.reschedule(self._waiter, result)

    def _give_up(self, _: object) -> trio.lowlevel.Abort:
        self._waiter = None
        return trio.lowlevel.Abort.SUCCEEDED


_UNHEARD = Promise[Any]()  # Stands for the reply to a message that was only told.
_UNHEARD.keep(None)


class Mailbox(Generic[M]):
    """An actor's inbox. It outlives the actor's crashes, so callers need not find a new one.

    It needs no limit: a caller has one message open at a time, and a job tells only a few.
    """

    def __init__(self) -> None:
        self._unread: list[tuple[M, Promise[Any]]] = []
        self._awaited: set[Promise[Any]] = set()
        self._arrival: Promise[None] = _UNHEARD
        self._other_wait: trio.CancelScope | None = None
        self._is_closed = False

    def tell(self, message: M) -> None:
        """Send a message whose reply is of no interest."""
        self._put(message, _UNHEARD)

    async def ask(self, message: Message[T]) -> T:
        """Send a message, and wait for its reply. A cancel does not take the message back."""
        reply: Promise[T] = Promise()
        self._put(message, reply)
        self._awaited.add(reply)
        try:
            return await reply.wait()
        finally:
            self._awaited.remove(reply)

    async def take(self, deadline: float = math.inf) -> list[tuple[M, Promise[Any]]]:
        """Wait for a message or the deadline. Gives all that have arrived, each with its reply."""
        if not self._unread:
            self._arrival = Promise()
            with _NO_DEADLINE if deadline == math.inf else trio.move_on_at(deadline):
                await self._arrival.wait()
        return self.take_now()

    def take_now(self) -> list[tuple[M, Promise[Any]]]:
        """All the messages that have arrived, if any, each with its reply."""
        batch = self._unread
        self._unread = []
        self._other_wait = None
        return batch

    def cancel_on_arrival(self, scope: trio.CancelScope) -> None:
        """Have a message cancel the scope in which the actor waits for something else.

        It holds until the actor next takes its messages.
        """
        self._other_wait = scope
        if self._unread:
            scope.cancel()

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
        """Refuse the unread messages, and all later ones, with `Closed`."""
        self._is_closed = True
        for _, reply in self._unread:
            reply.fail(_CLOSED)

    def _put(self, message: Any, reply: Promise[Any]) -> None:
        if self._is_closed:
            reply.fail(_CLOSED)
        else:
            self._unread.append((message, reply))
            self._arrival.keep(None)
            if self._other_wait:
                self._other_wait.cancel()


class PendingCalls(dict[int, T]):
    """The calls that await a reply from another process, by the number that the reply bears."""

    def __init__(self) -> None:
        self._numbers = itertools.count(1)

    def add(self, waiter: T) -> int:
        number = next(self._numbers)
        self[number] = waiter
        return number

    @contextlib.contextmanager
    def open(self, waiter: T) -> Iterator[int]:
        """Keep `waiter` for the block, under the number that this gives."""
        number = self.add(waiter)
        try:
            yield number
        finally:
            del self[number]
