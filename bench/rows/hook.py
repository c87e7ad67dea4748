"""The installed stop hook, as a whole process from start to exit.

The command is the one that `creche hook claude-code --print-command` prints, and its input is a
payload captured from Claude Code. It, bare Python and Babysitter's hook are all started with no
shell around them. The short journal begins with 100 answered tasks, and the long one with 10,000
steps. The pending task is answered after each stop, untimed, as a host would do. Every stop with
a run must block with that task's id, and every other must be silent.
"""

import json
from functools import partial

from bench.host import Host, installed_hook
from bench.lab import BARE_PYTHON, Lab
from bench.peers.babysitter import Babysitter
from bench.results import Trial, interleave, require


async def measure(lab: Lab) -> None:
    up, down = lab.machine(), lab.machine()
    hooks = {machine: installed_hook(machine, "stop") for machine in (up, down)}
    peer, many = Babysitter(lab, 100), lab.size(10_000, 1000)

    async def bare() -> float:
        return up.run(*BARE_PYTHON)[1]

    async def babysitter() -> float:
        return peer.stop()

    async def stop(host: Host) -> float:
        output, ms = host.machine.run(*hooks[host.machine], stdin=host.payload("hook-stop.json"))
        reply = json.loads(output)
        if host.effect_id:
            require(reply.get("decision") == "block" and host.effect_id in reply["reason"], reply)
            await host.post(daemon)
        else:
            require(reply == {}, reply)
        return ms

    async with up.daemon() as daemon:
        short, long = Host(up), Host(up)
        await short.begin(daemon, tasks=100)
        await long.begin(daemon, steps=many)
        trials: dict[str, Trial] = {
            "bare Python": bare,
            "Babysitter": babysitter,
            "100 effects": partial(stop, short),
            f"{many:,} effects": partial(stop, long),
            "daemon up": partial(stop, Host(up)),
            "daemon down": partial(stop, Host(down)),
        }
        times = await interleave(trials, lab.size(81, 21), every={"Babysitter": 10})
    require(not down.home.store.exists(), "a hook with no run started the daemon")

    python, hook = times["bare Python"], times["100 effects"]
    lab.report("Stop hook, against bare Python", hook, python, at_most=1.5)
    lab.report("Stop hook, times faster than Babysitter", times["Babysitter"], hook, at_least=25)
    lab.report("Stop hook, long journal", times[f"{many:,} effects"], hook, at_most=1.1)
    for state in ("daemon up", "daemon down"):
        lab.report(f"Stop hook with no run, {state}", times[state], python, at_most=1.3)
