"""An actor's bounded inbox, and the answers that it owes."""

import contextlib
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import trio

from creche.protocol.errors import CrecheError

M = TypeVar("M")
_CAPACITY = 1024


class Closed(Exception):
    """The actor has ended."""


@dataclass(slots=True)
class Promise:
    _settled: trio.Event = field(default_factory=trio.Event)
    _value: Any = None
    _error: Exception | None = None

    def keep(self, value: Any = None) -> None:
        self._value = value
        self._settled.set()

    def fail(self, error: Exception) -> None:
        if not self._settled.is_set():
            self._error = error
            self._settled.set()

    async def wait(self) -> Any:
        await self._settled.wait()
        if isinstance(self._error, CrecheError):  # A copy, since many may be given the same one.
            raise CrecheError(str(self._error), self._error.code)
        if self._error:
            raise self._error
        return self._value


class Mailbox(Generic[M]):
    def __init__(self) -> None:
        self._send, self._receive = trio.open_memory_channel[tuple[M, Promise] | None](_CAPACITY)
        self._is_nudged = False

    async def ask(self, message: M) -> Any:
        promise = Promise()
        try:
            try:
                self._send.send_nowait((message, promise))
            except trio.WouldBlock:
                await self._send.send((message, promise))
        except trio.ClosedResourceError:
            raise Closed from None
        return await promise.wait()

    def nudge(self) -> None:
        """Have the actor look around, with nothing to tell it."""
        if not self._is_nudged:
            self._is_nudged = True
            with contextlib.suppress(trio.WouldBlock, trio.ClosedResourceError):
                self._send.send_nowait(None)

    async def take(self) -> list[tuple[M, Promise]]:
        """Wait for a message or a nudge, and give all that has arrived."""
        first = await self._receive.receive()
        self._is_nudged = False
        return ([first] if first else []) + self._rest()

    def close(self) -> None:
        self._send.close()
        for _, promise in self._rest():
            promise.fail(Closed())

    def _rest(self) -> list[tuple[M, Promise]]:
        letters = []
        try:
            while True:
                letters.append(self._receive.receive_nowait())
        except (trio.WouldBlock, trio.EndOfChannel):
            return [letter for letter in letters if letter]
