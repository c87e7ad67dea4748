"""Runs a command's work so that a signal unwinds it, and its programs and scratch files go."""

import signal
from collections.abc import Awaitable, Callable
from typing import TypeVar, TypeVarTuple

import trio

from creche.actors.kernel.clock import AwakeClock
from creche.actors.kernel.nursery import nursery_until_exit

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")


def run_until_interrupted(work: Callable[[*Arguments], Awaitable[T]], *arguments: *Arguments) -> T:
    """Like `trio.run`. SIGINT, SIGTERM and SIGHUP cancel the work, and raise KeyboardInterrupt."""

    async def run() -> T:
        async def watch() -> None:
            await anext(signals)
            nursery.cancel_scope.cancel()

        with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
            async with nursery_until_exit() as nursery:
                nursery.start_soon(watch)
                return await work(*arguments)
        raise KeyboardInterrupt

    return trio.run(run, clock=AwakeClock())
