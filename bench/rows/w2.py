"""W2: 200 runs at once, each of 10 durable steps as in W1.

The time includes starting and finishing every run. The peers get a thread for each run. The
ratios are against whichever of them was faster. They are embedded, and have no daemon.
"""

from bench.contest import PEERS, contenders, race
from bench.lab import Lab
from bench.results import median

_STEPS = 10


async def measure(lab: Lab) -> None:
    runs = lab.size(200, 30)
    async with contenders(lab) as field:
        times = await race(field, lab.size(3, 1), "chains", runs, _STEPS)
    rates = {
        name: median(name, [runs * _STEPS * 1000 / ms for ms in figure.samples], "steps/s")
        for name, figure in times.items()
    }
    slower, faster = sorted((rates[name] for name in PEERS), key=lambda rate: rate.value)
    embedded = rates["Creche embedded"]
    lab.report(f"W2: rate of {runs} runs of {_STEPS} steps", embedded, faster, at_least=12)
    lab.report("W2 through the daemon", rates["Creche daemon"], faster, at_least=8)
    lab.report("W2 against the slower peer", embedded, slower)
