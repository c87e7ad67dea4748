"""W3: one run that dispatches 500 copies of `/bin/sleep 1` at once, and then 2,000.

Creche runs them as external shell tasks in its daemon, each with a keeper and a log. The peers
run them as durable steps that start a subprocess, and own nothing that it leaves behind. Every
exit status must be 0. The ratio is against whichever peer was faster.

The adapter path sends the same number of agent tasks through the Claude Code adapter, to a script
that reads its prompt, sleeps for a second and prints a captured stream. Each answer is checked.
The config names that script and lifts the agent's limit of four at a time, and sets nothing else.
"""

import json
import shlex

from bench.contest import better_peer, contenders, race
from bench.lab import CAPTURES, Lab, Machine
from bench.results import Stopwatch


async def measure(lab: Lab) -> None:
    count, machine = lab.size(500, 50), lab.machine()
    _configure_stand_in(machine, count)

    async def agents(work: str, count: int) -> tuple[int, float]:
        with Stopwatch() as watch:
            done = await daemon.run("agents", count)
        return done, watch.ms

    async with contenders(lab) as field, machine.daemon() as daemon:
        del field["Creche embedded"]
        times = await race(field | {"adapter path": agents}, lab.size(3, 1), "sleepers", count)
        peer = better_peer(times)
        label = f"W3: time for {count} dispatches at once"
        lab.report(label, times["Creche daemon"], peer, at_most=1.1)
        lab.report("W3 with a stand-in agent", times["adapter path"], peer, at_most=1.3)
        times = await race(field, 1, "sleepers", 4 * count)
        lab.report(f"W3 with {4 * count:,}, once", times["Creche daemon"], better_peer(times))


def _configure_stand_in(machine: Machine, concurrency: int) -> None:
    capture = shlex.quote(str(CAPTURES / "headless-tool-use.jsonl"))
    command = ["/bin/sh", "-c", f"read -r prompt; sleep 1; exec cat {capture}", "claude"]
    machine.home.create()
    machine.home.config.write_text(
        f"[agents.claude-code]\ncommand = {json.dumps(command)}\nconcurrency = {concurrency}\n"
    )
