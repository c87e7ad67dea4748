"""What a `kill -9` leaves in a workspace is whole, and does not stop its run from going on."""

import time
from collections import Counter

import psutil

from tests.workspace.repositories import PLAIN, files


def test_an_apply_is_finished_though_no_daemon_ever_returns(machine, sh):
    machine.configure("timeouts.grace = 20")
    flow = machine.process("""
        async def process(inputs, ctx):
            worktree = await ctx.worktree()
            edit = "for f in many/*; do echo new > $f; done"
            await ctx.task(Shell(edit, cwd=worktree.path, external=True))
            await worktree.apply()
    """)
    sh(f"mkdir many; for n in $(seq 1000 1999); do echo old > many/$n; done; {PLAIN}")
    machine.json("start", flow, "--session", "s")
    daemon = psutil.Process(machine.json("status")["pid"])
    while (machine.project / "many/1000").read_text() == "old\n":
        time.sleep(0.001)

    daemon.kill()
    while machine.processes():
        time.sleep(0.05)

    assert Counter(files(machine.project / "many").values()) == {b"new\n": 1000}
