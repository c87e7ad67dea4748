"""Whether ten times the work costs ten times as much, and holds nobody else up.

One `ctx.parallel` has 2,000 and then 20,000 steps, or 200 and then 2,000 child runs of one step.
The figure is the CPU time of the daemon and its worker, which are warm. `show` is the daemon's
part in it: building the run's tree, in a daemon that has just started.

During the wide run and its `show`, another host stops 100 times a second, as in the row `load`.
Those are rounds of their own, so that the stops' CPU is not counted above.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from bench.crowd import Tally, caller_for, stream
from bench.host import Host
from bench.lab import Daemon, Lab
from bench.results import Figure, interleave, percentile, require
from creche.protocol import wire


async def measure(lab: Lab) -> None:
    steps, runs, rounds = lab.size((2000, 200, 3), (200, 20, 1))
    machine, latest = lab.machine(), dict[int, str]()

    async def run(daemon: Daemon, flow: str, count: int) -> None:
        latest[count] = await daemon.start(flow, count)
        require(await daemon.output(latest[count]) == count, f"{flow} lost some of {count}")

    async def show(daemon: Daemon, count: int) -> None:
        tree = await daemon.connection.ask(wire.Tree(latest[count]))
        require(len(tree.nodes) == count, f"`show` has {len(tree.nodes)} of {count} steps")

    async def cpu_ms(work: Callable[[Daemon, int], Awaitable[None]], count: int) -> float:
        async with machine.daemon() as daemon:
            await Host(machine).begin(daemon)  # Its run keeps the worker.
            before = daemon.cpu_ms()
            await work(daemon, count)
            return daemon.cpu_ms() - before

    for what, small, work in (
        ("parallel child runs", runs, lambda daemon, count: run(daemon, "children", count)),
        ("parallel steps", steps, lambda daemon, count: run(daemon, "wide", count)),
        ("steps in `show`", steps, show),
    ):
        trials = {f"{count:,}": partial(cpu_ms, work, count) for count in (small, 10 * small)}
        few, many = (await interleave(trials, rounds)).values()
        lab.report(f"CPU for {many.name} {what}", many, few, at_most=13)

    async with machine.daemon() as daemon:
        await (host := Host(machine)).begin(daemon)
        callers = [caller_for(host)]
        idle = stream(callers, 2, rate=100)
        is_over = trio.Event()

        async def work() -> None:
            await run(daemon, "wide", 10 * steps)
            await show(daemon, 10 * steps)
            is_over.set()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            busy: Tally = await trio.to_thread.run_sync(stream, callers, 300, 100, is_over.is_set)
        callers[0].socket.close()
    require(not (idle.errors or busy.errors), "some stops got no answer, or a wrong one")
    baseline = Figure("idle p50", percentile(idle.latencies_ms, 50), "ms")
    p99 = Figure("p99", percentile(busy.latencies_ms, 99), "ms")
    lab.report("Another session's stop meanwhile", p99, baseline, at_most=100)
