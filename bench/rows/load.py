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
from msgspec.structs import replace

from bench.crowd import Caller, stream
from bench.host import Host
from bench.lab import Daemon, Lab, each
from bench.results import Figure, percentile, require
from creche.hosts.agents.base.dialect import Payload
from creche.hosts.agents.registry import dialect_named
from creche.hosts.hook.translate import read_signal
from creche.protocol import wire


async def measure(lab: Lab) -> None:
    count, dispatches, seconds = lab.size((1000, 200, 15), (200, 20, 3))
    machine = lab.machine()
    first, *others = (Host(machine) for _ in range(count))
    async with machine.daemon() as daemon:
        await first.begin(daemon)
        callers = [_caller(first)]
        idle = stream(callers, seconds / 3, rate=100)
        await each(lambda host: host.begin(daemon), others, at_once=20)
        callers += map(_caller, others)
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


def _caller(host: Host) -> Caller:
    machine, payload = host.machine, Payload(host.payload("hook-stop.json").encode())
    dialect = dialect_named("claude-code")
    signal = read_signal(dialect, "stop", payload, machine.env, str(machine.project))
    assert signal
    return Caller(machine.home.socket, wire.Hook(replace(signal, background=True)), host.effect_id)


def _sleepers(daemon: Daemon) -> int:
    tree = psutil.Process(daemon.child.pid).children(recursive=True)
    return sum(process.name() == "sleep" for process in tree)
