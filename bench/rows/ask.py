"""`creche ask` of real Codex with the daemon up, against `codex exec` by hand.

Codex has a scratch home, a fake key and a network with only loopback, where a scripted model
answers at once. The project is a git repository, and each command has been run once. Both are
timed from start to exit, and must print the model's answer. What Creche adds is the difference
of their medians.
"""

from functools import partial

from bench.agents import set_up_agents
from bench.lab import BARE_PYTHON, CRECHE, Lab
from bench.results import Figure, Trial, interleave, require
from tests.rig.conversation import Say
from tests.rig.server import scripted_model

_QUESTION, _ANSWER = "What is six times seven?", "It is 42."


async def measure(lab: Lab) -> None:
    machine = lab.machine()
    machine.run("git", "init", "--quiet")

    async def bare() -> float:
        return machine.run(*BARE_PYTHON)[1]

    async def ask(*command: str) -> float:
        output, ms = machine.run(*command, _QUESTION)
        require(output.strip() == _ANSWER, output)
        return ms

    trials: dict[str, Trial] = {
        "bare Python": bare,
        "codex exec": partial(ask, "codex", "exec"),
        "creche ask": partial(ask, *CRECHE, "ask", "codex"),
    }
    with scripted_model(lambda _: Say(_ANSWER)) as url:
        set_up_agents(machine, url, ["codex"])
        async with machine.daemon():
            await interleave(trials, 1)
            times = await interleave(trials, lab.size(21, 3))

    ours, by_hand = times["creche ask"], times["codex exec"]
    added = Figure("added", ours.value - by_hand.value, "ms")
    lab.report("`creche ask`, against Codex by hand", ours, by_hand)
    lab.report("What `creche ask` adds", added, times["bare Python"], at_most=25)
