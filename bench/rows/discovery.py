"""Discovery of the seven real agent CLIs, which `scripts/install-agents` installs.

They have a scratch home, fake keys and a network with only loopback, and have been run once.
Cold is `discover_external_agents(force=True)`, with a timeout long enough to cut no probe short.
Between those calls each probe runs alone, for its time and the CPU time of its programs. The
floor is the slowest probe, or all their CPU time over the cores, whichever is more. Warm is the
same call without `force`, while Python's audit events count the processes that it starts.
"""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

from bench.agents import set_up_agents
from bench.lab import Lab
from bench.results import Figure, Stopwatch, WrongResult, interleave, median, require
from bench.system import cores
from creche import discover_external_agents
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.spawner import Spawner, open_spawner
from creche.hosts.agents.discovery.probe import probe_context
from creche.hosts.agents.loader import load_agents
from tests.rig.server import scripted_model

_AGENTS = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "copilot": "copilot",
    "qwen-code": "qwen",
    "pi": "pi",
    "opencode": "opencode",
}
_SPAWNS = ("subprocess.Popen", "os.fork", "os.posix_spawn", "os.system")


async def measure(lab: Lab) -> None:
    machine = lab.machine()
    cpu_ms: dict[str, list[float]] = {name: [] for name in _AGENTS}
    spawns: list[str] = []

    async def discover(force: bool) -> float:
        with Stopwatch() as watch:
            found = await discover_external_agents(120, machine.project, force)
        require({agent.name for agent in found.agents if agent.usable} == set(_AGENTS), found)
        return watch.ms

    async def probe(name: str) -> float:
        adapter = load_agents(machine.home, Settings()).adapters[name]
        async with open_spawner(machine.root) as spawner:
            metered = _Metered(spawner, machine.root / "times")
            context = ExecContext(str(machine.project), machine.env, cast(Spawner, metered))
            with Stopwatch() as watch:
                info = await adapter.probe(probe_context(context, Settings(), name))
        require(info.usable, info)
        cpu_ms[name].append(metered.take_cpu_ms())
        return watch.ms

    with scripted_model(_no_model) as url:
        set_up_agents(machine, url, _AGENTS.values())
        os.environ.update(machine.env)  # Discovery reads this process's own.
        await discover(force=True)
        trials = {name: partial(probe, name) for name in _AGENTS}
        times = await interleave({**trials, "cold": partial(discover, True)}, lab.size(3, 1))
        await discover(force=False)
        sys.addaudithook(lambda event, _: spawns.append(event) if event in _SPAWNS else None)
        warm = median("warm", [await discover(force=False) for _ in range(9)])

    slowest = max((times[name] for name in _AGENTS), key=lambda figure: figure.value)
    total_ms = sum(median(name, samples).value for name, samples in cpu_ms.items())
    shared = Figure("CPU over the cores", total_ms / cores(), "ms")
    lower, floor = sorted((slowest, shared), key=lambda figure: figure.value)
    lab.report("Discovery, against its floor", times["cold"], floor, at_most=1.2)
    lab.report("The lower of the two floors", lower)
    lab.report("Warm discovery", warm)
    lab.report("Warm discovery starts", Figure("", len(spawns), "processes"), at_most=0)


def _no_model(conversation: object) -> NoReturn:
    raise WrongResult("a probe called the model")


@dataclass(frozen=True)
class _Metered:
    """Starts each program under a shell that notes its CPU time, which a keeper does not give."""

    spawner: Spawner
    file: Path

    def spawn(self, argv: Sequence[str], *rest: Any) -> Any:
        script = 'trap : INT TERM; "$@"; status=$?; times >> "$0"; exit $status'
        return self.spawner.spawn(["/bin/sh", "-c", script, str(self.file), *argv], *rest)

    def take_cpu_ms(self) -> float:
        self.file.touch()  # Some probes start no program.
        spans = re.findall(r"(\d+)m([\d.]+)s", self.file.read_text())
        self.file.unlink()
        return sum(60 * int(minutes) + float(seconds) for minutes, seconds in spans) * 1000
