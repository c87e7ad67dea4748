"""An adapter's actor. It owns the adapter's slots, its queue and what it knows of rate limits.

The agent's process stays in the run that asked for it, so that it ends with that run.
"""

import contextlib
import itertools
import math
from collections.abc import AsyncIterator, Hashable
from typing import Any, NamedTuple, TypeVar, assert_never

import trio

from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.protocol.errors import CrecheError
from creche.protocol.record import Message

T = TypeVar("T")
_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 5, 300


class Limit(NamedTuple):
    """A rate limit that an account has met."""

    message: str
    resets_at: float
    backoff_s: float


class Acquire(Message[Limit | None], frozen=True):
    """Answered when the ticket has a slot, or with a limit that resets after `patient_until`."""

    ticket: int
    root_id: str
    account: Hashable
    patient_until: float


class Release(Message[None], frozen=True):
    """Gives up a slot, or a place in the queue."""

    ticket: int
    root_id: str


class Tried(Message[None], frozen=True):
    """How a call on an account went: `refusal` is the agent's message if it was rate limited."""

    account: Hashable
    refusal: str | None


class AdapterActor:
    """Hands out one adapter's slots. Families of runs take turns, so that none starves another."""

    def __init__(self, slots: int) -> None:
        self.mailbox = Mailbox[Acquire | Release | Tried]()
        self._slots = slots
        self._tickets = itertools.count()
        self._holders: set[int] = set()
        self._limits: dict[Hashable, Limit] = {}
        # By root run, the next to be served first, and then by ticket.
        self._waiting: dict[str, dict[int, tuple[Acquire, Promise[Any]]]] = {}

    @contextlib.asynccontextmanager
    async def slot(
        self, root_id: str, account: Hashable = None, patient_until: float = math.inf
    ) -> AsyncIterator[Limit | None]:
        """Hold a slot for the block, unless it is given the limit that stands in the way."""
        request = Acquire(next(self._tickets), root_id, account, patient_until)
        try:
            yield await self._insist(request)
        finally:
            self.mailbox.tell(Release(request.ticket, root_id))

    async def serve(self) -> None:
        self._waiting.clear()  # After a crash they ask again. Those with a slot still have it.
        with self.mailbox.serving():
            while True:
                now = trio.current_time()
                resets = (x.resets_at for x in self._limits.values() if x.resets_at > now)
                for message, reply in await self.mailbox.take(min(resets, default=math.inf)):
                    self._take(message, reply)
                self._turn_away()
                self._admit()

    async def _insist(self, request: Acquire) -> Limit | None:
        while True:
            with contextlib.suppress(CrecheError):
                return await self.mailbox.ask(request)

    def _take(self, message: Acquire | Release | Tried, reply: Promise[Any]) -> None:
        match message:
            case Acquire():
                self._waiting.setdefault(message.root_id, {})[message.ticket] = message, reply
            case Release():
                self._holders.discard(message.ticket)
                self._dequeue(message.root_id, message.ticket)
            case Tried(account=account, refusal=None):
                self._limits.pop(account, None)
            case Tried(account=account, refusal=refusal):
                if not self._limit_on(account):  # Calls that were refused together count once.
                    last = self._limits.get(account)
                    wait_s = (
                        min(2 * last.backoff_s, _LONGEST_BACKOFF_S) if last else _FIRST_BACKOFF_S
                    )
                    self._limits[account] = Limit(
                        str(refusal), trio.current_time() + wait_s, wait_s
                    )
            case _:
                assert_never(message)

    def _turn_away(self) -> None:
        queues = self._waiting.values() if self._limits else ()
        for request, reply in [item for queue in queues for item in queue.values()]:
            limit = self._limit_on(request.account)
            if limit and limit.resets_at > request.patient_until:
                self._dequeue(request.root_id, request.ticket)
                reply.keep(limit)

    def _admit(self) -> None:
        while len(self._holders) < self._slots:
            waiting = (item for queue in self._waiting.values() for item in queue.values())
            if not (item := next((w for w in waiting if not self._limit_on(w[0].account)), None)):
                return
            request, reply = item
            self._holders.add(request.ticket)
            self._waiting[request.root_id] = self._waiting.pop(request.root_id)  # To the back.
            self._dequeue(request.root_id, request.ticket)
            reply.keep(None)

    def _dequeue(self, root_id: str, ticket: int) -> None:
        if (queue := self._waiting.get(root_id)) and queue.pop(ticket, None) and not queue:
            del self._waiting[root_id]

    def _limit_on(self, account: Hashable) -> Limit | None:
        limit = self._limits.get(account)
        return limit if limit and limit.resets_at > trio.current_time() else None
