"""What a `kill -9` leaves in a workspace is whole, and does not stop its run from going on."""

import time
from collections import Counter

import psutil

from creche import Shell
from tests.workspace.repositories import PLAIN, files

# Each of the run's refs goes back to how `git update-ref` has it just before its last step.
HALF_WRITTEN = "for ref in $(find .git/refs/creche -type f); do mv $ref $ref.lock; done"


async def test_a_ref_that_was_left_locked_is_written_again(sh, start):
    async def process(inputs, ctx):
        await ctx.checkpoint()
        await ctx.task(Shell(HALF_WRITTEN, check=True))
        await ctx.parallel(*(ctx.checkpoint() for _ in range(4)))

    sh(PLAIN)
    await (await start(process)).result()

    assert sh("git for-each-ref '--format=%(objectname)' refs/creche") == sh("git rev-parse HEAD:")
    assert sh("find .git -name '*.lock'") == ""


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
