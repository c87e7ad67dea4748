"""The memory that a replay takes, against that of the run which made the journal.

A process runs a command that prints 500 KB, 300 and then 3,000 times, and keeps none of it. The
daemon is then killed. A new one takes the run's last task and replays it to its end, whose result
is the length of all the outputs. The figure is the sum of the peaks of the daemon and its worker.
"""

from bench.host import Host
from bench.lab import Lab
from bench.results import Figure, require
from creche.protocol import wire

_OUTPUT = f"test passed {'x' * 87}\n" * 5000


async def measure(lab: Lab) -> None:
    for rounds in lab.size((300, 3000), (30,)):
        machine = lab.machine()
        (machine.project / "output.txt").write_text(_OUTPUT)
        caller = Host(machine).caller
        async with machine.daemon() as daemon:
            view = await daemon.connection.ask(
                wire.Start("flows.py:long_outputs", rounds, caller=caller)
            )
            while not view.pending_effects:
                require(view.status == "running", view)
                view = await daemon.connection.ask(wire.Next(wait_s=60, caller=caller))
            live = Figure("live", daemon.peak_mib(), "MiB")
            daemon.child.kill()
        async with machine.daemon() as daemon:
            await Host(machine).begin(daemon)  # Its run keeps the worker.
            post = wire.Post(view.pending_effects[0].effect_id, "They are.", caller=caller)
            await daemon.connection.ask(post)
            require(await daemon.output(view.run_id) == rounds * len(_OUTPUT), "outputs were lost")
            replayed = Figure("replayed", daemon.peak_mib(), "MiB")
        lab.report(f"Memory to replay {rounds:,} outputs of 500 KB", replayed, live, at_most=2)
