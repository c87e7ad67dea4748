"""`creche worker`: a headless member of a queue."""

import json
import signal

from tests.daemon.support import Fifo, gone

QUEUED = """
    async def process(inputs, ctx):
        return (await ctx.task(Shell(inputs["command"], queue="q"))).stdout
"""


def test_it_works_in_its_own_folder_with_its_own_credentials(machine, background):
    machine.configure("""
        [agents.echo]
        type = "command"
        command = ["sh", "-c", "cat; echo \\" as $WHO, on $0\\"", "{model}"]
    """)
    flow = machine.process("""
        async def process(inputs, ctx):
            models = {"elsewhere": "small", "echo": "big"}
            said = await ctx.task(Agent("Hello", queue="q", model=models), detailed=True)
            folder = await ctx.task(Shell("pwd", queue="q"))
            return [said.value.strip(), said.adapter, folder.stdout]
    """)
    background(
        "worker", "--queue", "q", "--adapter", "echo", cwd=machine.home, env={"WHO": "the worker"}
    )
    view = machine.json("run", flow, env={"WHO": "the owner"})
    assert view["output"] == ["Hello as the worker, on big", "echo", f"{machine.home}\n"]
    assert machine.events(view["runId"], "effect_resolved")[0]["sessionId"].startswith("worker-")
    assert (
        "Did you mean `echo`"
        in machine.creche("worker", "--queue", "q", "--adapter", "ecko").stderr
    )


def test_it_drains_on_sigterm(machine, background):
    fifo, flow = Fifo(machine), machine.process(QUEUED)
    first, second = [
        machine.json("start", flow, "-i", f"command={fifo.command}")["runId"] for _ in "ab"
    ]
    worker = background("worker", "--queue", "q")
    fifo.reached()
    worker.send_signal(signal.SIGTERM)
    while "Finishing" not in worker.stderr.readline():
        pass
    fifo.open()
    assert worker.wait() == 0 and machine.json("show", first)["output"] == "go"
    assert [item["effectId"] for item in machine.json("queue")] == [f"{second}-1"]


def test_its_death_ends_its_task_and_pauses_the_run(machine, background):
    machine.configure("[timeouts]\nworker_claim = 3")
    fifo = Fifo(machine)
    worker = background("worker", "--queue", "q")
    running = background("run", machine.process(QUEUED), "-i", f"command={fifo.command}", "--json")
    task = fifo.reached()
    worker.kill()
    view = json.loads(running.stdout.read())
    assert (
        view["status"] == "paused" and "only if you resume" in view["waitingFor"][0] and gone(task)
    )


def test_cancelling_the_run_ends_the_workers_task(machine, background):
    machine.configure("[timeouts]\nworker_claim = 3")
    fifo = Fifo(machine)
    view = machine.json("start", machine.process(QUEUED), "-i", f"command={fifo.command}")
    worker = background("worker", "--queue", "q")
    task = fifo.reached()
    machine.json("cancel", view["runId"])
    assert gone(task) and worker.poll() is None


def test_a_task_that_may_be_retried_ends_when_its_worker_is_cut_off(machine, background):
    machine.configure("[timeouts]\nworker_claim = 3")
    fifo, flow = Fifo(machine), machine.process(QUEUED.replace('"q"', '"q", retries=1'))
    machine.json("start", flow, "-i", f"command={fifo.command}")
    background("worker", "--queue", "q")
    task = fifo.reached()
    machine.json("shutdown")
    assert gone(task) and machine.json("status")["pid"] is None


def test_it_continues_no_task_of_a_paused_run(machine, background):
    machine.configure("""
        [agents.busy]
        type = "command"
        command = ["sh", "-c", "cat; mkdir tried && echo HTTP 429 >&2 && exit 1; exit 0"]
    """)
    flow = machine.process("async def process(i, ctx): await ctx.task(Agent('Go.', queue='q'))")
    run = machine.json("run", flow, "--detach")["runId"]
    worker = background("worker", "--queue", "q", "--adapter", "busy")
    while "Waiting for" not in worker.stderr.readline():
        pass
    machine.json("pause", run)
    assert "is paused" in next(line for line in worker.stderr if "paused" in line or "Fin" in line)
    assert machine.json("resume", run, "--follow")["status"] == "completed"
