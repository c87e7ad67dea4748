"""W1: one run of 500 durable steps, each of which adds one to the result of the last.

The step is a plain function in all three systems. The target is against DBOS, since LangGraph
begins a step without waiting for the commit of the one before. Through the daemon, the process
and its steps run in a worker.
"""

from bench.contest import contenders, race
from bench.lab import Lab


async def measure(lab: Lab) -> None:
    steps = lab.size(500, 100)
    async with contenders(lab) as field:
        times = await race(field, lab.size(5, 2), "chains", 1, steps)
    embedded, dbos = times["Creche embedded"], times["DBOS"]
    lab.report(f"W1: time for {steps} steps in turn", embedded, dbos, at_most=1)
    lab.report("W1 through the daemon", times["Creche daemon"], dbos, at_most=0.8)
    lab.report("W1 against LangGraph", embedded, times["LangGraph"])
