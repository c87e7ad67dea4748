"""Calls between supervisors, carried by their store."""

import contextlib
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import msgspec
import psycopg
import trio

from creche.actors.kernel.mailbox import PendingCalls, Promise
from creche.actors.kernel.supervision import Child, Exited, Pool
from creche.actors.run.published import Published
from creche.actors.store.actor import RETRY_S, Journal
from creche.actors.store.postgres import OFFERS_CHANNEL, RUNS_CHANNEL, PostgresStore
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.base.values import encode
from creche.protocol.run import messages as msg

log = logging.getLogger(__name__)


class PeerMessage(Record, frozen=True, omit_defaults=True):
    """A request, an `order` for a run's actor, or the reply to either.

    One that has none of them says that the sender has given up that call.
    """

    sender: int
    call: int
    request: wire.OneShot | None = None
    order: msg.AboutClaim | None = None
    reply: wire.ReplyFrame | None = None
    bid: str | None = None  # A run that the sender could give an environment. Echoed if it may.


Handler = Callable[[PeerMessage], Awaitable[Any]]


class Peers:
    """The line to the other supervisors. `pool` has a child for each call that one has made."""

    def __init__(self, published: Published, journal: Journal, store: PostgresStore) -> None:
        self.pool = Pool()
        self._published = published
        self._journal = journal
        self._store = store
        self._calls = PendingCalls[tuple[int, Promise[Any]]]()
        self._serving: dict[tuple[int, int], trio.CancelScope] = {}

    async def call(self, peer: int, **content: Any) -> Any:
        """Send a `PeerMessage` with these fields, and wait for the value of its reply."""
        reply = Promise[Any]()
        with self._calls.open((peer, reply)) as call:
            try:
                await self._send(peer, PeerMessage(self._store.me, call, **content))
                return await reply.wait()
            except trio.Cancelled:
                with trio.move_on_after(1, shield=True), contextlib.suppress(CrecheError):
                    await self._send(peer, PeerMessage(self._store.me, call))
                raise

    def keep_only(self, alive: set[int]) -> None:
        """Give up the calls to and from any other supervisor."""
        for peer, reply in self._calls.values():
            if peer not in alive:
                reply.fail(CrecheError("The run's supervisor went away. Ask again.", "moved"))
        for (peer, _), scope in self._serving.items():
            if peer not in alive:
                scope.cancel()

    async def serve(self, handler: Handler) -> None:
        """Take the others' calls and replies, for as long as one connection lasts."""
        try:
            connection = await trio.to_thread.run_sync(self._store.listen)
            with contextlib.closing(connection):
                await self._listen(connection, handler)
        except (CrecheError, psycopg.Error) as error:
            raise Exited(error) from None
        finally:
            self.keep_only(set())  # Messages may have been lost with the connection.

    async def _listen(self, connection: "psycopg.Connection[Any]", handler: Handler) -> None:
        self._published.wake_all()
        has_mail = True
        while True:
            if has_mail:
                for body in await self._journal.call(self._store.receive):
                    self._take(body, handler)
            connection.pgconn.consume_input()
            notices = list(iter(connection.pgconn.notifies, None))
            if not notices:
                await trio.lowlevel.wait_readable(connection.fileno())
            has_mail = False
            for notice in notices:
                channel = notice.relname.decode()
                root_id = notice.extra.decode()
                if channel == OFFERS_CHANNEL:
                    self._journal.announce_offer()
                elif channel != RUNS_CHANNEL:
                    has_mail = True
                elif not self._published.find(root_id):
                    self._published.announce(root_id)

    def _take(self, body: str, handler: Handler) -> None:
        try:
            message = msgspec.json.decode(body, type=PeerMessage)
        except msgspec.DecodeError as error:
            log.error("a supervisor of another version sent what this cannot read: %s", error)
            return
        key = (message.sender, message.call)
        if message.request or message.order:
            self._serving[key] = trio.CancelScope()
            answer = partial(self._answer, message, handler)
            self.pool.start(Child("peer's call", answer, on_crash=lambda _: None))
        elif not message.reply:
            if given_up := self._serving.get(key):
                given_up.cancel()
        elif call := self._calls.get(message.call):
            _, reply = call
            if problem := message.reply.error:
                reply.fail(CrecheError(problem.message, problem.code))
            else:
                reply.keep(message.reply.value)

    async def _answer(self, message: PeerMessage, handler: Handler) -> None:
        key = (message.sender, message.call)
        reply = wire.ReplyFrame(None, "error", error=wire.Problem("moved", "Ask again."))
        with self._serving[key]:
            try:
                reply = wire.ReplyFrame(None, "result", await handler(message))
            except CrecheError as error:
                reply = wire.ReplyFrame(None, "error", error=wire.Problem(error.code, str(error)))
            except Exception as error:
                log.exception("a request from another supervisor failed")
                reply = wire.ReplyFrame(None, "error", error=wire.Problem("internal", repr(error)))
            finally:
                del self._serving[key]
        answer = PeerMessage(self._store.me, message.call, reply=reply)
        while True:
            with contextlib.suppress(CrecheError):
                return await self._send(message.sender, answer)
            await trio.sleep(RETRY_S)

    async def _send(self, peer: int, message: PeerMessage) -> None:
        await self._journal.call(self._store.send, peer, encode(message))
