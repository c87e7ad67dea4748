"""Recovering a run after `kill -9` of its daemon.

The time is from launching a new daemon, through a post of the pending task, to the reply with the
next one, whose title proves that every result was replayed. So it holds the start of Python in
the daemon and in a worker, as Babysitter's `run:iterate` holds the start of Node.js. Both have a
journal of 10,000 host tasks, answered one after another.

Linearity is judged on journals of 10,000 and 100,000 steps, made in batches of 100, which is
quicker. The time for an empty journal is taken off, and the rest divided by the length. "Linear"
is taken to mean that an effect costs at most 1.5 times as much in the longer one.
"""

from functools import partial

import trio

from bench.host import Host
from bench.lab import Lab
from bench.peers.babysitter import Babysitter
from bench.results import Figure, Stopwatch, interleave


async def measure(lab: Lab) -> None:
    count = lab.size(10_000, 1000)
    hosts = {name: Host(lab.machine()) for name in ("Creche", "empty", "short", "long")}
    memory = {}

    async def fill(name: str, steps: int, tasks: int) -> None:
        async with hosts[name].machine.daemon() as daemon:
            await hosts[name].begin(daemon, steps, tasks)
            memory[name] = Figure(f"{steps:,} steps", daemon.resident_mib(), "MiB")
            daemon.child.kill()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(fill, "Creche", 0, count)
        nursery.start_soon(fill, "empty", 0, 0)
        nursery.start_soon(fill, "short", count, 0)
        nursery.start_soon(fill, "long", 10 * count, 0)
        peer = await trio.to_thread.run_sync(Babysitter, lab, count)

    async def babysitter() -> float:
        return peer.iterate()

    trials = {name: partial(_recover, host) for name, host in hosts.items()}
    times = await interleave({**trials, "Babysitter": babysitter}, lab.size(3, 1))

    def per_effect(name: str, effects: int) -> Figure:
        ms = times[name].value - times["empty"].value
        return Figure(f"at {effects:,}", ms * 1000 / effects, "µs")

    label = f"Recovering {count:,} effects, times faster than Babysitter"
    lab.report(label, times["Babysitter"], times["Creche"], at_least=10)
    lab.report("Of which, starting the daemon and a worker", times["empty"])
    long, short = per_effect("long", 10 * count), per_effect("short", count)
    if short.value > 0:
        lab.report("Recovery's cost for an effect", long, short, at_most=1.5)
    else:
        lab.report("Recovery's cost for an effect (the short one was lost in noise)", long)
    lab.report("Memory of daemon and worker, one long run", memory["long"], memory["short"])


async def _recover(host: Host) -> float:
    async with host.machine.daemon() as daemon:
        with Stopwatch() as watch:
            await host.post(daemon)
        daemon.child.kill()
    return daemon.start_ms + watch.ms
