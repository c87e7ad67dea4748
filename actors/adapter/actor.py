"""An adapter's actor. It owns the adapter's permits, its queue and what it knows of usage limits.

A permit is leave to run one launch, and an adapter has as many as its `concurrency`.

The agent's process stays in the run that asked for it, so that it ends with that run.
"""

import contextlib
import itertools
import time
from collections.abc import AsyncIterator
from typing import Any, NamedTuple, assert_never

from msgspec.structs import replace

from creche.actors.kernel.clock import Clock
from creche.actors.kernel.mailbox import Mailbox, Promise
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Message
from creche.protocol.journal.failure import Failure

_FIRST_BACKOFF_S = 5
_LONGEST_BACKOFF_S = 600


class Limit(NamedTuple):
    """A usage limit that an account has met."""

    account: str
    failure: Failure
    until: float  # The reset that the agent named, or the end of a backoff.
    backoff_s: float = _FIRST_BACKOFF_S


class AcquirePermit(Message[Limit | None], frozen=True):
    """Asks for a permit. It is answered with one, or as soon as one of its accounts is limited."""

    ticket: int
    root_id: str
    accounts: tuple[str, ...]


class ReleasePermit(Message[None], frozen=True):
    """Gives up a permit, or a place in the queue."""

    ticket: int
    root_id: str


class LimitMet(Message[Limit], frozen=True):
    """A call has met a limit."""

    account: str
    failure: Failure


class RestoreLimit(Message[None], frozen=True):
    """Brings back a limit that the journal has, unless one is known for its account."""

    limit: Limit


class CallSucceeded(Message[None], frozen=True):
    """A call on these accounts has succeeded."""

    accounts: tuple[str, ...]


class ForgetLimits(Message[None], frozen=True):
    """The next call on each account is to find out for itself whether it is limited."""


_Message = AcquirePermit | ReleasePermit | LimitMet | RestoreLimit | CallSucceeded | ForgetLimits


class AdapterActor:
    """Hands out one adapter's permits. Families of runs take turns, so none starves another."""

    def __init__(self, permits: int, clock: Clock = time.time) -> None:
        self.mailbox = Mailbox[_Message]()
        self._clock = clock
        self._permits = permits
        self._tickets = itertools.count()
        self._holders: set[int] = set()
        self._limits: dict[str, Limit] = {}
        # By root run, the next to be served first, and then by ticket.
        self._waiting: dict[str, dict[int, tuple[AcquirePermit, Promise[Any]]]] = {}

    @contextlib.asynccontextmanager
    async def permit(
        self, root_id: str, accounts: tuple[str, ...] = ()
    ) -> AsyncIterator[Limit | None]:
        """Hold a permit for the block, unless it is given the limit that stands in the way."""
        request = AcquirePermit(next(self._tickets), root_id, accounts)
        try:
            yield await self._insist(request)
        finally:
            self.mailbox.tell(ReleasePermit(request.ticket, root_id))

    async def note_refusal(self, account: str, failure: Failure) -> Limit:
        """Record that a call has met a usage limit, and give the limit that now stands."""
        limit: Limit = await self._insist(LimitMet(account, replace(failure, partial="")))
        return limit

    def note_success(self, accounts: tuple[str, ...]) -> None:
        self.mailbox.tell(CallSucceeded(accounts))

    async def serve(self) -> None:
        self._waiting.clear()  # After a crash they ask again. Those with a permit still have it.
        with self.mailbox.serving():
            while True:
                for message, reply in await self.mailbox.take():
                    self._take(message, reply)
                self._turn_away()
                self._admit()

    async def _insist(self, request: AcquirePermit | LimitMet) -> Any:
        """Ask until there is a reply, even if the actor crashes meanwhile."""
        while True:
            with contextlib.suppress(CrecheError):
                return await self.mailbox.ask(request)

    def _take(self, message: _Message, reply: Promise[Any]) -> None:
        match message:
            case AcquirePermit():
                self._waiting.setdefault(message.root_id, {})[message.ticket] = message, reply
            case ReleasePermit():
                self._holders.discard(message.ticket)
                self._dequeue(message.root_id, message.ticket)
            case LimitMet():
                reply.keep(self._impose_limit(message.account, message.failure))
            case RestoreLimit(limit=limit):
                self._limits.setdefault(limit.account, limit)
            case ForgetLimits():
                self._limits.clear()
            case CallSucceeded():
                for account in message.accounts:
                    if not self._limit_on(account):  # The call may have begun before the limit.
                        self._limits.pop(account, None)
            case _:
                assert_never(message)

    def _impose_limit(self, account: str, failure: Failure) -> Limit:
        """Put a limit on an account, and give it.

        It backs off even from a named reset, which a wrong clock may put in the past.
        """
        resets_at = failure.resets_at or 0
        known = self._limit_on(account)
        if known and known.until >= resets_at:  # Calls that were refused together count once.
            return known
        last = self._limits.get(account)
        wait_s = min(2 * last.backoff_s, _LONGEST_BACKOFF_S) if last else _FIRST_BACKOFF_S
        until = max(resets_at, self._clock() + wait_s)
        limit = self._limits[account] = Limit(account, failure, until, wait_s)
        return limit

    def _turn_away(self) -> None:
        """Answer each waiter whose account is limited, with the limit that lasts longest."""
        if not any(map(self._limit_on, self._limits)):
            return
        waiters = [waiter for queue in self._waiting.values() for waiter in queue.values()]
        for request, reply in waiters:
            if limits := list(filter(None, map(self._limit_on, request.accounts))):
                self._dequeue(request.root_id, request.ticket)
                reply.keep(max(limits, key=lambda limit: limit.until))

    def _admit(self) -> None:
        """Hand out the free permits."""
        while self._waiting and len(self._holders) < self._permits:
            first_queue = next(iter(self._waiting.values()))
            request, reply = next(iter(first_queue.values()))
            self._holders.add(request.ticket)
            self._waiting[request.root_id] = self._waiting.pop(request.root_id)  # To the back.
            self._dequeue(request.root_id, request.ticket)
            reply.keep(None)

    def _dequeue(self, root_id: str, ticket: int) -> None:
        if queue := self._waiting.get(root_id):
            queue.pop(ticket, None)
            if not queue:
                del self._waiting[root_id]

    def _limit_on(self, account: str) -> Limit | None:
        limit = self._limits.get(account)
        return limit if limit and limit.until > self._clock() else None
