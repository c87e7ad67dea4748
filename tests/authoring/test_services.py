import json
import os
import signal

import psutil
import pytest

from creche import RunFailed, Shell, TaskFailed

# It notes its pid, and is ready only after a probe has failed, so a task that did not wait fails.
SERVER = """\
    [ ! -e broken ] || { echo "the port is taken" >&2; exit 3; }
    rm -f probed
    echo $$ >> pids
    echo "serving"
    until [ -e probed ]; do sleep 0.02; done
    echo $$ > up
    exec sleep 600
"""
IS_UP = 'test -s up && kill -0 "$(cat up)"'
PROGRAM, READY = Shell("sh server"), Shell(f"{IS_UP} || ! touch probed")
FLOW = f"""
    async def process(inputs, ctx):
        await ctx.service(Shell({PROGRAM.command!r}), ready=Shell({READY.command!r}))
        await ctx.task(Agent("Look at it"))
        return (await ctx.task(Shell({IS_UP!r}, external=True))).ok
"""


@pytest.fixture(autouse=True)
def server(machine):
    machine.write("server", SERVER)


def pids(machine):
    return [int(line) for line in (machine.project / "pids").read_text().split()]


def alive(machine):
    return [pid for pid in pids(machine) if psutil.pid_exists(pid)]


async def waits_then_uses_it(inputs, ctx):
    await ctx.service(PROGRAM, ready=READY)
    await ctx.breakpoint("Go on?")
    return (await ctx.task(Shell(IS_UP))).ok


async def test_it_is_ready_for_tasks_and_cleanups_and_ends_with_the_run(machine, start):
    async def process(inputs, ctx):
        ctx.on_cleanup(Shell(f"{IS_UP} && touch cleaned"))
        await ctx.service(PROGRAM, ready=READY)
        return (await ctx.task(Shell(IS_UP))).ok

    assert await (await start(process)).result() is True
    assert (machine.project / "cleaned").exists()
    assert (len(pids(machine)), alive(machine)) == (1, [])


async def test_it_ends_when_the_run_is_cancelled(machine, start):
    run = await start(waits_then_uses_it)
    await run.next()
    assert alive(machine)

    await run.cancel()

    assert not alive(machine)


async def test_stop_returns_once_it_has_gone_and_may_be_repeated(machine, start):
    async def process(inputs, ctx):
        service = await ctx.service(PROGRAM, ready=READY)
        await service.stop()
        up = (await ctx.task(Shell(IS_UP))).ok
        await service.stop()
        return up

    assert await (await start(process)).result() is False
    assert len(pids(machine)) == 1


@pytest.mark.parametrize(
    ("program", "ready", "why"),
    [
        (Shell("echo no port >&2; exit 3"), Shell("false"), "exited with 3 (no port)"),
        (Shell(["no-such-program"]), None, "exited with 127"),
        (PROGRAM, Shell("echo refused >&2; false", timeout=1), "not ready within 1 s"),
    ],
)
async def test_one_that_never_gets_ready_fails_in_the_process(machine, start, program, ready, why):
    async def process(inputs, ctx):
        try:
            await ctx.service(program, ready)
        except TaskFailed as error:
            left = await ctx.task(Shell('kill -0 "$(cat pids)"'))
            return str(error), left.ok

    message, is_left = await (await start(process)).result()

    assert why in message
    assert not is_left


async def test_one_that_loses_a_race_is_ended(machine, start):
    async def process(inputs, ctx):
        started = Shell("until [ -s pids ]; do sleep 0.02; done")
        await ctx.race(ctx.service(PROGRAM, ready=Shell("false")), ctx.task(started))
        await ctx.task(Shell('while kill -0 "$(cat pids)"; do sleep 0.02; done', timeout=30))

    await (await start(process)).result()


async def test_one_that_dies_is_started_again_and_tasks_wait_for_it(machine, start):
    async def process(inputs, ctx):
        await ctx.service(PROGRAM, ready=READY)
        restarted = "until [ $(wc -l < pids) -gt 1 ]; do sleep 0.02; done"
        await ctx.task(Shell(f"kill -9 $(cat up); {restarted}"))
        return (await ctx.task(Shell(IS_UP))).ok

    assert await (await start(process)).result() is True
    assert (len(pids(machine)), alive(machine)) == (2, [])


async def test_one_that_keeps_dying_pauses_the_run(machine, start):
    async def process(inputs, ctx):
        await ctx.service(Shell("echo $$ >> pids; until [ -e go ]; do sleep 0.02; done; exit 3"))
        await ctx.task(Shell("touch go"))
        await ctx.breakpoint("Go on?")

    with pytest.raises(RunFailed, match=r"paused.*exited with 3"):
        await (await start(process)).result()
    assert len(pids(machine)) == 4


def start_in_a_session(machine):
    run_id = machine.json("start", machine.process(FLOW), "--session", "s")["runId"]
    [task] = machine.json("next", "--session", "s", "--wait", "60")["pendingEffects"]
    return run_id, task["effectId"]


def finish(machine, run_id, effect_id):
    machine.json("post", effect_id, "--value", '"fine"', "--session", "s")
    machine.creche("events", run_id, "--follow")
    return machine.json("show", run_id)["output"]


def test_it_never_holds_a_stop_and_its_output_is_logged(machine):
    run_id, effect_id = start_in_a_session(machine)

    stop = machine.creche("hook", "generic", stdin='{"session_id": "s"}', timeout=60)

    assert [e["effectId"] for e in json.loads(stop.stdout)["pendingEffects"]] == [effect_id]
    assert alive(machine)
    assert "serving" in machine.creche("logs", f"{run_id}-1").stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_it_ends_with_the_daemon_and_is_started_again_on_recovery(machine, number):
    run_id, effect_id = start_in_a_session(machine)
    ending = [psutil.Process(pid) for pid in (machine.json("status")["pid"], *pids(machine))]

    os.kill(ending[0].pid, number)
    assert not psutil.wait_procs(ending[1:], timeout=30)[1]

    assert finish(machine, run_id, effect_id) is True
    assert (len(pids(machine)), alive(machine)) == (2, [])


def test_one_that_cannot_be_started_again_pauses_the_run_until_a_resume(machine):
    run_id, effect_id = start_in_a_session(machine)
    machine.creche("shutdown")
    broken = machine.write("broken", "")

    machine.json("post", effect_id, "--value", '"fine"', "--session", "s")
    view = machine.json("next", run_id, "--session", "s", "--wait", "60")
    assert view["status"] == "paused"
    assert "the port is taken" in view["waitingFor"][0]

    broken.unlink()
    assert machine.json("resume", run_id, "--session", "s", "--follow")["output"] is True
