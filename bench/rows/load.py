"""1,000 hosts on one daemon, each with its own WebSocket and a run with a task pending.

They send 1,000 stops a second in all, evenly spaced and however late the answers are, while
another run has 200 dispatches asleep. A stop's time is from its sending to its whole answer. An
answer that is missing, or does not block with that host's task, is an error. The stops say that
the host has background work, or the guard against a stuck host would pause each run at its sixth.

The baseline is the same stop, 100 a second, when the daemon has one host and nothing else. The
rate at saturation is what it answers when every host stops again as soon as it is answered.
"""

import psutil
import trio

from bench.crowd import caller_for, stream
from bench.host import Host
from bench.lab import Daemon, Lab, each
from bench.results import Figure, percentile, require


async def measure(lab: Lab) -> None:
    count, dispatches, seconds = lab.size((1000, 200, 15), (200, 20, 3))
    machine = lab.machine()
    first, *others = (Host(machine) for _ in range(count))
    async with machine.daemon() as daemon:
        await first.begin(daemon)
        callers = [caller_for(first)]
        idle = stream(callers, seconds / 3, rate=100)
        await each(lambda host: host.begin(daemon), others, at_once=20)
        callers += map(caller_for, others)
        await daemon.start("sleepers", {"count": dispatches, "seconds": 600})
        with trio.fail_after(60):
            while _sleepers(daemon) < dispatches:
                await trio.sleep(0.2)
        loaded = stream(callers, seconds, rate=count)
        flooded = stream(callers, seconds / 3)
        require(_sleepers(daemon) == dispatches, "some dispatches ended under the load")
        for caller in callers:
            caller.socket.close()

    baseline = Figure("idle p50", percentile(idle.latencies_ms, 50), "ms")
    p50, p99 = (Figure(f"p{n}", percentile(loaded.latencies_ms, n), "ms") for n in (50, 99))
    errors = idle.errors + loaded.errors + flooded.errors
    lab.report(f"{count:,} hosts, each stopping once a second", p99, baseline, at_most=20)
    lab.report("Their median stop", p50, baseline)
    lab.report("Their errors", Figure("", errors, "errors"), at_most=0)
    lab.report("Their rate as answered", Figure("", loaded.rate, "stops/s"))
    lab.report("The rate at saturation", Figure("", flooded.rate, "stops/s"))


def _sleepers(daemon: Daemon) -> int:
    tree = psutil.Process(daemon.child.pid).children(recursive=True)
    return sum(process.name() == "sleep" for process in tree)
