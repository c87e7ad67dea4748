"""Resident memory, and start-up time.

An idle daemon has started and accepted a connection. The other figures add up the daemon and all
its children, so a worker counts. A waiting run has a session, an environment and a task pending,
and its cost is the growth from one such run to 10,000, divided among them.

100,000 finished steps are 2,000 runs of 50, done 50 runs at a time. Memory at their end is set
against memory after the first fifth. Then the daemon is started in turn on that home and on one
with a single finished run, and timed until it listens. "Flat" and "independent" are taken to mean
a ratio of at most 1.1.
"""

from functools import partial

from bench.host import Host
from bench.lab import Daemon, Lab, Machine, each
from bench.results import Figure, interleave, require
from creche.protocol import wire

_STEPS, _AT_ONCE = 50, 50


async def measure(lab: Lab) -> None:
    await _waiting(lab, lab.size(10_000, 500))
    await _finished(lab, lab.size(2000, 250))


async def _waiting(lab: Lab, runs: int) -> None:
    machine = lab.machine()
    async with machine.daemon() as daemon:
        alone = daemon.resident_mib(with_children=False)
        lab.report("Memory of an idle daemon", Figure("", alone, "MiB"), at_most=50)
        lab.report("The same, with its children", Figure("", daemon.resident_mib(), "MiB"))
        await Host(machine).begin(daemon)
        before = daemon.resident_mib()
        await each(lambda _: Host(machine).begin(daemon), range(runs - 1), _AT_ONCE)
        kib = (daemon.resident_mib() - before) * 1024 / (runs - 1)
        lab.report(f"Memory of a waiting run, among {runs:,}", Figure("", kib, "KiB"), at_most=50)


async def _finished(lab: Lab, runs: int) -> None:
    used, fresh = lab.machine(), lab.machine()
    async with used.daemon() as daemon:
        await (host := Host(used)).begin(daemon)  # Keeps one worker alive, so that a leak shows.
        await _finish(daemon, runs // 5)
        early = Figure(f"after {runs // 5 * _STEPS:,}", daemon.resident_mib(), "MiB")
        await _finish(daemon, runs - runs // 5)
        late = Figure(f"after {runs * _STEPS:,}", daemon.resident_mib(), "MiB")
        await daemon.connection.ask(wire.Cancel(caller=host.caller))
    lab.report("Memory as steps finish", late, early, at_most=1.1)

    async with fresh.daemon() as daemon:
        await _finish(daemon, 1)
    trials = {f"{runs:,} runs": partial(_start_ms, used), "1 run": partial(_start_ms, fresh)}
    many, one = (await interleave(trials, lab.size(9, 3))).values()
    lab.report("Start-up time as runs finish", many, one, at_most=1.1)


async def _finish(daemon: Daemon, runs: int) -> None:
    async def finish(_: int) -> None:
        require(await daemon.run("chain", _STEPS) == _STEPS, "a run lost some steps")

    await each(finish, range(runs), _AT_ONCE)


async def _start_ms(machine: Machine) -> float:
    async with machine.daemon() as daemon:
        return daemon.start_ms
