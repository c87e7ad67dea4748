"""A run that is left to the daemon, and `creche watch`."""

import contextlib
import re
import signal

import pytest

from tests.daemon.support import Fifo
from tests.daemon.terminal import Terminal

WAITS = """
    async def process(inputs, ctx):
        return (await ctx.task(Shell(inputs["command"], title="The long job"))).stdout
"""
# It is limited the first time, which brings the shortest backoff.
FLAKY = """
    [agents.flaky]
    type = "command"
    command = ["sh", "-c", "test -e tried && exec cat; touch tried; echo HTTP 429 >&2; exit 1"]
"""


def test_a_detached_run_outlives_its_terminal_and_its_watchers(machine):
    fifo = Fifo(machine)
    arguments = ("run", machine.process(WAITS), "--detach", "-i", f"command={fifo.command}")
    with contextlib.closing(Terminal(machine, *arguments)) as terminal:
        assert terminal.wait() == 0
    run_id, task = re.search(r"`creche watch (\w+)`", terminal.text)[1], fifo.reached()

    for number in (signal.SIGINT, signal.SIGHUP):
        with contextlib.closing(Terminal(machine, "watch", run_id[:6])) as terminal:
            terminal.expect("The long job")
            terminal.command.send_signal(number)
            assert terminal.wait() == 130 and "The run goes on" in terminal.text
        assert task.is_running() and machine.json("show", run_id)["status"] == "running"

    with contextlib.closing(Terminal(machine, "watch", run_id)) as terminal:
        terminal.expect("The long job")
        fifo.open("Finished.")
        assert terminal.wait() == 0 and "Finished." in terminal.text


@pytest.mark.parametrize(
    ("body", "flags", "code"),
    [
        ("return 1", (), 0),
        ("raise ValueError", (), 1),
        ("await ctx.breakpoint('Well?')", ("--no-input",), 3),
        ("ctx.warn('Hm.')", ("--strict",), 5),
    ],
)
def test_watch_has_the_exit_codes_of_run(machine, body, flags, code):
    view = machine.json("run", machine.process(f"async def process(inputs, ctx): {body}"), "-d")
    assert machine.creche("watch", view["runId"], *flags).returncode == code


def test_what_cannot_be_is_refused(machine):
    refused = machine.creche("run", "until", "--detach", "--strict")
    assert refused.returncode == 2 and "creche watch" in refused.stderr
    refused = machine.creche("watch", "abcd")
    assert refused.returncode == 1 and "There is no run" in refused.stderr


def test_every_view_says_what_a_suspended_task_waits_for(machine):
    machine.configure(FLAKY.replace("test -e tried && exec cat; ", ""))
    flow = machine.process("async def process(inputs, ctx): await ctx.task(Agent('Go.'))")
    run_id, words = machine.json("run", flow, "-d")["runId"], "flaky's usage limit, until "

    with contextlib.closing(Terminal(machine, "watch", run_id)) as terminal:
        terminal.expect(f"Waits for {words}")
        terminal.expect(f"Go. (waits for {words}")
    # Between its waits it is tried again for a moment.
    assert any(words in machine.creche("runs").stdout for _ in range(3))
    assert any(words in machine.creche("show", run_id).stdout for _ in range(3))


def test_a_queue_worker_waits_out_a_limit_too(machine, background):
    machine.configure(FLAKY)
    flow = machine.process(
        "async def process(i, ctx): return await ctx.task(Agent('Go.', queue='q'))"
    )
    background("worker", "--queue", "q", "--adapter", "flaky")

    view = machine.json("run", flow)

    assert view["output"].startswith("Go.") and "may hold part" in view["output"]
    assert "began again" in view["warnings"][0]


def test_a_limit_is_known_until_a_person_says_otherwise(machine):
    machine.configure("""
        [agents.limited]
        type = "command"
        command = ["sh", "-c", "cat paid || ! echo Usage limit. Try again in 9h >&2"]
    """)
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Go.", adapter="limited", wait=0))
    """)
    for _ in ("meets it", "knows of it"):
        assert "rate limited" in machine.creche("run", flow).stderr
        (machine.project / "paid").write_text("Done.")
    machine.json("agents", "--force")
    assert machine.json("run", flow)["output"] == "Done."


@pytest.mark.parametrize("times", [1, 2])
def test_ctrl_c_while_a_process_loads_is_acknowledged(machine, times):
    fifo = Fifo(machine)
    flow = machine.process(f"""
        import os
        os.system({fifo.command!r})

        async def process(inputs, ctx):
            await ctx.sleep(1000)
    """)
    with contextlib.closing(Terminal(machine, "run", flow)) as terminal:
        fifo.reached()
        terminal.command.send_signal(signal.SIGINT)
        terminal.expect("It stops as soon as it has started.")
        terminal.command.send_signal(signal.SIGINT) if times == 2 else fifo.open()
        assert terminal.wait() == 130
    assert [run["status"] for run in machine.json("runs")] == ["paused"] * (times == 1)
