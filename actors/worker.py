"""The program that runs users' code, so that the supervisor never does."""

import contextlib
import faulthandler
import os
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

import trio
from msgspec.structs import replace

from creche.actors import frames
from creche.actors.execution import LocalExecution
from creche.actors.loader import Loader
from creche.protocol.driver import Hung
from creche.protocol.errors import CrecheError
from creche.protocol.replay import Turn

_PULSE_S = 2
_ENTRIES_PER_TURN = 2000  # A replay gets one more turn's time for each so many effects.


class Worker:
    def __init__(self, load: frames.Load, replies: int, nursery: trio.Nursery) -> None:
        self._load = load
        self._loader = Loader(load.source, load.workspace)
        self._replies = open(replies, "wb")  # noqa: SIM115
        self._nursery = nursery
        self._executions: dict[int, LocalExecution] = {}
        self._calls: dict[int, trio.CancelScope] = {}
        nursery.start_soon(self._pulse)

    async def obey(self, question: frames.Question) -> None:
        call, key = question.call, question.execution
        match order := question.order:
            case frames.Begin():
                try:
                    self._reply(frames.Answer(call, await self._begin(key, order)))
                except CrecheError as error:
                    self._reply(frames.Answer(call, refusal=str(error)))
            case frames.Deliver():
                with _limit(self._load.turn_s):
                    turn = await self._executions[key].deliver(order.outcomes)
                self._reply(frames.Answer(call, turn))
            case frames.Invoke():
                self._calls[call] = trio.CancelScope()
                self._nursery.start_soon(self._invoke, call, self._executions[key], order.key)
            case frames.Abandon() if order.call in self._calls:
                self._calls[order.call].cancel()
            case frames.Forget() if key in self._executions:
                with _limit(self._load.turn_s):
                    self._executions.pop(key).close()

    async def _begin(self, key: int, order: frames.Begin) -> Turn:
        source = replace(order.history.start.source, files=self._load.source.files)
        with _limit(self._load.load_s):
            function = self._loader.process(source.path, source.function)
        self._executions[key] = LocalExecution(source, function, self._loader.name_child)
        with _limit(self._load.turn_s * (1 + len(order.history.entries) // _ENTRIES_PER_TURN)):
            return await self._executions[key].begin(order.history, order.adopt)

    async def _invoke(self, call: int, execution: LocalExecution, key: str | int) -> None:
        with self._calls[call]:
            self._reply(frames.Answer(call, returned=await execution.call(key)))
        del self._calls[call]

    def _reply(self, answer: frames.Answer) -> None:
        self._replies.write(frames.frame(answer))
        self._replies.flush()

    async def _pulse(self) -> None:
        while True:
            _die_unless_fed(self._load.load_s)
            await trio.sleep(_PULSE_S)


@contextlib.contextmanager
def _limit(seconds: float) -> Iterator[None]:
    def interrupt(*_: object) -> NoReturn:
        raise Hung(f"{seconds:g} s")

    _die_unless_fed(seconds)
    signal.signal(signal.SIGALRM, interrupt)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _die_unless_fed(seconds: float) -> None:
    """For code that swallows `Hung`, or never lets Python run. It prints where that code is."""
    faulthandler.dump_traceback_later(seconds + 2 * _PULSE_S, exit=True, file=2)


async def _serve(orders: int, replies: int) -> None:
    async with trio.open_nursery() as nursery:
        async for line in frames.lines(trio.lowlevel.FdStream(orders)):
            question = frames.decode_question(line)
            if isinstance(question.order, frames.Load):
                worker = Worker(question.order, replies, nursery)
            else:
                await worker.obey(question)
        os._exit(0)  # Without waiting for a step that will not end.


def main() -> None:
    # The pipes move to private descriptors, so that `print` and `input` cannot touch them.
    orders, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.dont_write_bytecode = True
    faulthandler.enable(file=2)
    trio.run(_serve, orders, replies)


if __name__ == "__main__":
    main()
