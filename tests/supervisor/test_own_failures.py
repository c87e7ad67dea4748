"""A failure of Creche's own never poses as a command's exit code."""

import json
import signal

import pytest
import trio

from creche import Shell
from creche.actors.home import Home
from creche.hosts.client.connection import open_connection
from creche.protocol import wire
from tests.lab import Gate, is_alive
from tests.supervisor.keepers import guardian_of, keeper_of, kill_at_once


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGKILL, "killed"), (signal.SIGTERM, "SIGTERM")]
)
async def test_a_lost_keeper_pauses_the_run_with_the_true_cause(lab, number, cause):
    gate = lab.gate()

    async def process(inputs, ctx):
        return (await ctx.task(Shell(gate.command))).stdout

    async with lab.open():
        view = await lab.start(process, hostless=True)
        keeper_of(pid := await gate.reached()).send_signal(number)
        paused = await lab.wait(view)
        assert paused.status == "paused" and not is_alive(pid)
        assert "keeper" in paused.waiting_for[0] and cause in paused.waiting_for[0]
        assert not await lab.events(view, "effect_resolved")

        await lab.resume(view, process)
        await gate.reached()
        await gate.open("again")
        assert (await lab.wait(view)).output == "again\n"


async def test_a_lost_keepers_task_runs_again_under_retries(lab):
    gate = lab.gate()

    async def process(inputs, ctx):
        return (await ctx.task(Shell(gate.command, retries=1))).stdout

    async with lab.open():
        view = await lab.start(process, hostless=True)
        keeper_of(first := await gate.reached()).kill()
        assert await gate.reached() != first and not is_alive(first)
        await gate.open("again")
        assert (await lab.wait(view)).output == "again\n"
        [attempt] = await lab.events(view, "attempt_failed")
        assert attempt.error.kind == "interrupted" and "keeper" in attempt.error.message


async def test_a_workers_lost_keeper_costs_the_run_nothing(lab):
    gate = lab.gate()
    flow = lab.write("""
        import os
        async def process(inputs, ctx):
            worker = await ctx.step(os.getpid)
            return (await ctx.task(Shell(f"echo {worker} > worker; {inputs}"))).stdout
    """)
    async with lab.open():
        view = await lab.start(flow, gate.command, hostless=True)
        await gate.reached()
        keeper_of(worker := int((lab.project / "worker").read_text())).kill()
        await gate.open("untouched")
        assert (await lab.wait(view)).output == "untouched\n"
    assert not is_alive(worker)


async def test_a_killed_guardian_disturbs_no_task_and_delays_none(lab):
    gate = lab.gate()

    async def held(inputs, ctx):
        return (await ctx.task(Shell(gate.command))).stdout

    async def quick(inputs, ctx):
        return (await ctx.task(Shell("exit 3", timeout=8))).exit_code

    async with lab.open():
        view = await lab.start(held, hostless=True)
        guardian_of(await gate.reached()).kill()
        assert (await lab.run(quick)).output == 3
        await gate.open("untouched")
        assert (await lab.wait(view)).output == "untouched\n"


async def test_resume_starts_no_copy_beside_a_survivor(machine):
    gate = Gate(machine.project, "gate")
    machine.configure("notify = []")
    machine.write("held.sh", f"echo $$ > pid; {gate.command}")
    machine.write(
        "task.sh",
        """
        [ -e pid ] || { (env -i setsid sh held.sh &); exec sleep 1000; }
        grep -q '^State:.[^Z]' /proc/$(cat pid)/status && echo beside || echo alone
        """,
    )
    flow = machine.process("""
        async def process(inputs, ctx):
            return (await ctx.task(Shell("sh task.sh", external=True, retries=1))).stdout
    """)
    run_id = machine.json("start", flow, "--session", "s", "--host", "generic")["runId"]
    survivor = await gate.reached()
    guardian = guardian_of(survivor)
    kill_at_once(*guardian.children(), guardian, daemon := guardian.parent())
    while is_alive(daemon.pid):
        await trio.lowlevel.checkpoint()
    assert is_alive(survivor)

    machine.creche("resume", run_id)

    async with open_connection(Home(machine.state), machine.env) as connection:
        assert (await connection.ask(wire.Wait(run_id))).output == "alone\n"


@pytest.mark.parametrize(("limit", "commands"), [(1024, 400), (256, 200)])
def test_more_commands_than_descriptors_all_pass(machine, limit, commands):
    machine.configure("notify = []")
    flow = machine.process(f"""
        async def process(inputs, ctx):
            tasks = [ctx.task(Shell("echo begun; sleep 1")) for _ in range({commands})]
            return [(result.exit_code, result.stdout) for result in await ctx.parallel(*tasks)]
    """)
    ended = machine.run("sh", "-c", f"ulimit -n {limit}; exec creche run {flow} --json")
    assert json.loads(ended.stdout)["output"] == [[0, "begun\n"]] * commands, ended.stderr
    assert len(list(machine.state.glob("runs/*/*.log"))) == commands
