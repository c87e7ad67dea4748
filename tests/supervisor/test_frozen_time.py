"""Time in which the machine was frozen counts against no timeout, and delays no named moment."""

import math
import signal
import time

import pytest
import trio
import trio.testing

from creche import Agent
from creche.actors.kernel.clock import AwakeClock, sleep_until
from tests.lab import Gate, Lab

HOUR_S = 3600


class Freezer:
    """The machine's clocks, which leap as they seem to after SIGCONT."""

    def __init__(self):
        self.frozen_s = 0

    def monotonic(self):
        return time.monotonic() + self.frozen_s

    def wall(self):
        return time.time() + self.frozen_s

    async def freeze(self, seconds):
        await trio.testing.wait_all_tasks_blocked(0.01)
        self.frozen_s += seconds
        await trio.testing.wait_all_tasks_blocked(0.01)

    def run(self, main):
        trio.run(main, clock=AwakeClock(self.monotonic))


@pytest.fixture
def freezer():
    return Freezer()


def test_a_timeout_counts_only_the_time_awake(freezer):
    async def main():
        with trio.move_on_after(100) as scope:
            await freezer.freeze(HOUR_S)
            assert not scope.cancel_called
            for _ in range(100):
                freezer.frozen_s += 1
                await trio.lowlevel.checkpoint()
        assert scope.cancelled_caught

    freezer.run(main)


def test_a_sleep_whose_moment_has_passed_ends_at_the_thaw(freezer):
    woken = []

    async def sleep(seconds):
        await sleep_until(freezer.wall() + seconds, freezer.wall)
        woken.append(seconds)

    async def main():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(sleep, HOUR_S / 2)
            nursery.start_soon(sleep, HOUR_S * 2)
            await freezer.freeze(HOUR_S)
            assert woken == [HOUR_S / 2]
            await freezer.freeze(HOUR_S)
            assert woken == [HOUR_S / 2, HOUR_S * 2]

    freezer.run(main)


def test_a_loop_with_no_deadline_is_not_woken_and_loses_no_time(freezer):
    clock = AwakeClock(freezer.monotonic)
    began = clock.current_time()
    assert clock.deadline_to_sleep_time(math.inf) == math.inf
    freezer.frozen_s += HOUR_S
    assert clock.current_time() - began >= HOUR_S


def test_a_hosts_task_outlasts_a_freeze(freezer, tmp_path):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Think.", timeout=600))

    async def main():
        lab = Lab(tmp_path)
        lab.now = freezer.wall
        async with lab.open():
            view = await lab.start(process)
            await freezer.freeze(HOUR_S)
            assert (await lab.post(view, "thought")).output == "thought"

    freezer.run(main)


async def test_a_daemon_that_is_stopped_past_a_timeout_fails_nothing(machine):
    gate = Gate(machine.project, "gate")
    machine.configure("notify = []")
    flow = machine.process("""
        async def process(inputs, ctx):
            return (await ctx.task(Shell(inputs, timeout=4))).stdout
    """)
    run_id = machine.json("run", flow, "--detach", "--inputs", f'"{gate.command}"')["runId"]
    await gate.reached()
    everything = machine.processes()
    for process in everything:
        process.send_signal(signal.SIGSTOP)
    await trio.sleep(4.1)
    for process in everything:
        process.send_signal(signal.SIGCONT)
    machine.json("show", run_id)  # The daemon has looked at its deadlines.
    await gate.open("in time")
    assert machine.json("watch", run_id)["output"] == "in time\n"
