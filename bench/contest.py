"""Creche, DBOS and LangGraph behind one interface, for the rows that race them.

Each is started once and does a little untimed work first. All time the work alone, from its
submission to its last result, and a wrong count of finished steps fails the row. Through the
daemon, the time includes the start of a worker whenever the daemon has not kept one.
"""

import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import creche
from bench import flows
from bench.lab import Daemon, Lab, each
from bench.peers.install import python_of
from bench.results import Figure, Stopwatch, interleave, require

PEERS = ("DBOS", "LangGraph")
Contender = Callable[..., Awaitable[tuple[int, float]]]  # Steps done, and milliseconds.


@contextlib.asynccontextmanager
async def contenders(lab: Lab) -> AsyncIterator[dict[str, Contender]]:
    script, machine = Path(__file__).parent / "peers" / "engines.py", lab.machine()
    async with contextlib.AsyncExitStack() as stack:
        found: dict[str, Contender] = {}
        for name in PEERS:
            argv = (str(python_of(lab.scratch)), "-P", str(script), name)
            found[name] = partial(_peer, stack.enter_context(lab.machine().talk_to(*argv)))
        supervisor = await stack.enter_async_context(creche.open_supervisor(machine.home.path))

        async def run_embedded(flow: str, inputs: object) -> Any:
            function = getattr(flows, flow)
            return await supervisor.run(
                function, inputs, workspace=machine.project, env=machine.env
            )

        daemon: Daemon = await stack.enter_async_context(lab.machine().daemon())
        found["Creche embedded"] = partial(_creche, run_embedded)
        found["Creche daemon"] = partial(_creche, daemon.run)
        yield found


async def race(
    field: Mapping[str, Contender], rounds: int, work: str, *sizes: int
) -> dict[str, Figure]:
    async def trial(name: str, *sizes: int) -> float:
        done, ms = await field[name](work, *sizes)
        require(done == math.prod(sizes), f"{name} did {done} steps of {work} {sizes}")
        return ms

    for name in field:
        await trial(name, *[2] * len(sizes))
    return await interleave({name: partial(trial, name, *sizes) for name in field}, rounds)


def better_peer(times: Mapping[str, Figure]) -> Figure:
    return min((times[name] for name in PEERS), key=lambda figure: figure.value)


async def _peer(program: Any, *words: object) -> tuple[int, float]:
    print(*words, file=program.stdin)
    require(answer := program.stdout.readline().split(), f"{program.args[-1]} has exited")
    return int(answer[0]), float(answer[1])


async def _creche(
    run: Callable[[str, object], Awaitable[int]], work: str, *sizes: int
) -> tuple[int, float]:
    outputs = []

    async def chain(steps: int) -> None:
        outputs.append(await run("chain", steps))

    with Stopwatch() as watch:
        if work == "chains":
            await each(chain, [sizes[1]] * sizes[0], at_once=sizes[0])
        else:
            outputs.append(await run("sleepers", {"count": sizes[0], "seconds": 1}))
    return sum(outputs), watch.ms
