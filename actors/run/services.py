"""A run's long-lived programs."""

import math
from collections.abc import Callable
from dataclasses import replace

import trio

from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.kernel.supervision import Restart
from creche.actors.system.command import Command, run_within
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal.effects import ServiceRequest

RESTART = Restart(times=3)  # For one that exits after it has been ready.
_POLL_S = 0.2


async def run_service(
    request: ServiceRequest, context: ExecContext, ready_s: float, on_ready: Callable[[], None]
) -> str:
    """Run a service until it exits, or has not become ready in time. Gives which, in words."""
    started = trio.Event()
    patience_s = (request.ready and request.ready.timeout) or ready_s

    async def watch() -> None:
        await started.wait()
        unready.relative_deadline = patience_s
        quiet = replace(context, log=lambda _: None)
        while request.ready and await run_within(request.ready, quiet, patience_s):
            await trio.sleep(_POLL_S)
        unready.deadline = math.inf
        on_ready()

    command = Command(request.program, context)
    result = None
    with trio.CancelScope() as unready:
        async with nursery_until_exit() as nursery:
            nursery.start_soon(watch)
            result = await command.run(started.set)
    how = f"exited with {result.exit_code}" if result else f"was not ready within {patience_s:g} s"
    said = command.last_words(result)
    return f"{how} ({said})" if said else how
