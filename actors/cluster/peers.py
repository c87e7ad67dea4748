"""Calls between supervisors, carried by their store."""

import contextlib
import itertools
import logging
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
import psycopg
import trio

from creche.actors.kernel.old_mailbox import Promise
from creche.actors.run import messages as orders
from creche.actors.run.facilities import Facilities
from creche.actors.store.postgres import OFFERS_CHANNEL, RUNS_CHANNEL, PostgresStore
from creche.protocol import wire
from creche.protocol.errors import CrecheError
from creche.protocol.record import Record
from creche.protocol.values import flatten

log = logging.getLogger(__name__)

_RETRY_S = 0.5


class Letter(Record, frozen=True, omit_defaults=True):
    """A request, an order for a run, the answer to either, or with none of them an abandonment."""

    sender: int
    call: int
    request: wire.Question | None = None
    order: orders.Grant | orders.Release | wire.Renew | None = None
    reply: wire.Reply | None = None
    bid: str | None = None  # A run that the sender could give an environment. Echoed if it may.


class Peers:
    def __init__(
        self,
        facilities: Facilities,
        store: PostgresStore,
        serve: Callable[[Letter], Awaitable[Any]],
    ) -> None:
        self._board = facilities.board
        self._journal = facilities.journal
        self._store = store
        self._serve = serve
        self._numbers = itertools.count()
        self._waiting: dict[int, tuple[int, Promise]] = {}
        self._serving: dict[tuple[int, int], trio.CancelScope] = {}

    async def call(self, peer: int, **content: Any) -> Any:
        call, promise = next(self._numbers), Promise()
        self._waiting[call] = (peer, promise)
        try:
            await self._send(peer, Letter(self._store.me, call, **content))
            return await promise.wait()
        except trio.Cancelled:
            with trio.move_on_after(1, shield=True), contextlib.suppress(CrecheError):
                await self._send(peer, Letter(self._store.me, call))
            raise
        finally:
            del self._waiting[call]

    def keep_only(self, alive: set[int]) -> None:
        """Give up the calls to and from any other supervisor."""
        for peer, promise in self._waiting.values():
            if peer not in alive:
                promise.fail(CrecheError("The run's supervisor went away. Ask again.", "moved"))
        for (peer, _), scope in self._serving.items():
            if peer not in alive:
                scope.cancel()

    async def listen(self) -> None:
        async with trio.open_nursery() as nursery:
            while True:
                with contextlib.suppress(CrecheError, psycopg.Error):
                    await self._listen(nursery)
                self.keep_only(set())  # Letters may have been lost with the connection.
                await trio.sleep(_RETRY_S)

    async def _listen(self, nursery: trio.Nursery) -> None:
        with contextlib.closing(await trio.to_thread.run_sync(self._store.listen)) as connection:
            self._board.wake_all()
            has_mail = True
            while True:
                for body in await self._journal.call(self._store.receive) if has_mail else ():
                    self._open(body, nursery)
                connection.pgconn.consume_input()
                notices = list(iter(connection.pgconn.notifies, None))
                if not notices:
                    await trio.lowlevel.wait_readable(connection.fileno())
                has_mail = False
                for notice in notices:
                    channel, about = notice.relname.decode(), notice.extra.decode()
                    if channel == OFFERS_CHANNEL:
                        self._journal.announce_offer()
                    elif channel != RUNS_CHANNEL:
                        has_mail = True
                    elif not self._board.find(about):
                        self._board.announce(about)

    def _open(self, body: str, nursery: trio.Nursery) -> None:
        try:
            letter = msgspec.json.decode(body, type=Letter)
        except msgspec.DecodeError as error:
            return log.error(
                "a supervisor of another version sent what this cannot read: %s", error
            )
        key = (letter.sender, letter.call)
        if letter.request or letter.order:
            self._serving[key] = trio.CancelScope()
            nursery.start_soon(self._answer, letter, key)
        elif not letter.reply:
            self._serving.get(key, trio.CancelScope()).cancel()
        elif waiting := self._waiting.get(letter.call):
            if problem := letter.reply.error:
                waiting[1].fail(CrecheError(problem.message, problem.code))
            else:
                waiting[1].keep(letter.reply.value)
        return None

    async def _answer(self, letter: Letter, key: tuple[int, int]) -> None:
        with self._serving[key]:
            try:
                reply = wire.Reply(None, "result", await self._serve(letter))
            except CrecheError as error:
                reply = wire.Reply(None, "error", error=wire.Problem(error.code, str(error)))
            except Exception as error:
                log.exception("a request from another supervisor failed")
                reply = wire.Reply(None, "error", error=wire.Problem("internal", repr(error)))
            await self._insist(letter.sender, Letter(self._store.me, letter.call, reply=reply))
        if self._serving.pop(key).cancelled_caught:
            lost = wire.Reply(None, "error", error=wire.Problem("moved", "Ask again."))
            await self._insist(letter.sender, Letter(self._store.me, letter.call, reply=lost))

    async def _insist(self, peer: int, letter: Letter) -> None:
        while True:
            with contextlib.suppress(CrecheError):
                return await self._send(peer, letter)
            await trio.sleep(_RETRY_S)

    async def _send(self, peer: int, letter: Letter) -> None:
        await self._journal.call(
            self._store.send, peer, msgspec.json.encode(letter, enc_hook=flatten)
        )
