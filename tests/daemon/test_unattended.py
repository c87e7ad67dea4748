"""Runs that nobody watches: `--no-input`, `--strict`, and what they say of warnings."""

import json
import os
import pty
import re

import pytest

from tests.daemon.support import Fifo

ASKS = """
    async def process(inputs, ctx):
        return (await ctx.breakpoint("Which?", ["left", "right"], by="person")).option
"""
WARNS = """
    async def child(inputs, ctx):
        ctx.warn("The child is unsure.")

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("exit 7"))
        ctx.warn("Two tests were skipped.")
        await ctx.subprocess(child)
        await ctx.task(Shell("true", title="Last step"))
"""


def test_no_input_leaves_a_question_open_and_says_how_to_go_on(machine, background):
    ours, theirs = pty.openpty()
    os.write(ours, b"1\n")
    running = background("run", machine.process(ASKS), "--no-input", stdin=theirs)
    said = running.stderr.read()
    assert (running.wait(), os.read(theirs, 9)) == (3, b"1\n")
    os.close(ours)
    os.close(theirs)

    [run] = machine.json("runs", "--status", "waiting")
    assert "left, right" in said and f"creche approve {run['runId']}-1 --option" in said
    go_on = re.search("`creche (resume .*)`", said)[1].split()
    again = machine.creche(*go_on, "--json")
    assert again.returncode == 3
    assert json.loads(again.stdout)["pendingEffects"][0]["prompt"] == "Which?"
    machine.json("approve", f"{run['runId']}-1", "--option", "right")
    ended = machine.creche(*go_on)
    assert (ended.returncode, ended.stdout) == (0, "right\n"), ended.stderr
    assert "Answer with" not in ended.stderr
    late = machine.creche(*go_on)
    assert (late.returncode, late.stdout) == (0, "right\n"), late.stderr
    refused = machine.creche("resume", run["runId"], "--follow")
    assert refused.returncode == 1 and "has ended" in refused.stderr


@pytest.mark.parametrize("last_turn", ["pass", "time.sleep(0.5)"])
def test_no_input_waits_for_all_that_needs_no_person(machine, last_turn):
    flow = machine.process(f"""
        import time

        async def child(inputs, ctx):
            ctx.on_cleanup(Shell("sleep 0.3; touch cleaned"))
            await ctx.sleep(0.2)

        async def asking(inputs, ctx):
            await ctx.breakpoint("Go?")

        async def process(inputs, ctx):
            async def work():
                await ctx.subprocess(child)
                await ctx.task(Shell("true"))
                time.sleep(0.5)  # A slow turn, in which the journal holds only the question.
                await ctx.task(Shell("touch worked"))
                {last_turn}

            await ctx.parallel(ctx.subprocess(asking), work())
    """)
    ended = machine.creche("run", flow, "--no-input", "--json")
    assert ended.returncode == 3, ended.stderr
    [awaited] = json.loads(ended.stdout)["waitingFor"]
    assert "Go?" in awaited and "✓ touch worked" in ended.stderr
    assert (machine.project / "cleaned").exists()


@pytest.mark.parametrize("queue", [None, "shared"])
def test_no_input_waits_for_a_host_or_a_queue(machine, background, queue):
    flow = machine.process(f"""
        async def process(inputs, ctx):
            task = ctx.task(Agent("Write it.", queue={queue!r}))
            await ctx.parallel(task, ctx.breakpoint("Go?", by="person"))
    """)
    run_id = machine.json("start", flow, "--session", "s")["runId"]
    following = background("resume", run_id, "--follow", "--no-input", "--json")
    assert any("Answer with" in line for line in following.stderr)
    if queue:
        machine.json("claim", f"{run_id}-1", "--session", "s")
    machine.json("post", f"{run_id}-1", "--value", '"Done."', "--session", "s")
    assert len(json.loads(following.stdout.read())["waitingFor"]) == 1
    assert following.wait() == 3 and "Done." in following.stderr.read()


def test_strict_fails_only_a_completed_run_with_warnings(machine):
    for body, code in [("pass", 0), ("ctx.warn('Hm.'); 1 / 0", 1), ("ctx.warn('Hm.')", 5)]:
        flow = machine.process(f"async def process(inputs, ctx): {body}")
        ended = machine.creche("run", flow, "--strict", "--no-input", "--json")
        assert ended.returncode == code
    view = json.loads(ended.stdout)
    assert (view["status"], view["warnings"]) == ("completed", ["Hm."])
    assert machine.creche("fork", view["runId"], "--follow").returncode == 0
    assert machine.creche("fork", view["runId"], "--follow", "--strict").returncode == 5
    refused = machine.creche("fork", view["runId"], "--strict")
    assert refused.returncode == 2 and "--strict needs --follow" in refused.stderr


def test_each_warning_is_told_once_and_counted(machine):
    said = machine.creche("run", machine.process(WARNS)).stderr
    shown = machine.creche("show", machine.json("runs")[0]["runId"]).stdout
    for words in ("Two tests were skipped.", "The child is unsure.", "exited with 7"):
        assert said.count(words) == 1 and re.search(f"Warning: .*{words}", shown), said
    for text in (said, shown, machine.creche("runs").stdout):
        assert "completed  3 warnings" in text


def test_a_warning_is_told_as_it_happens(machine, background):
    fifo = Fifo(machine)
    flow = machine.process("""
        async def process(inputs, ctx):
            ctx.warn("Mind this.")
            await ctx.task(Shell(inputs["c"]))
    """)
    running = background("run", flow, "-i", f"c={fifo.command}")
    fifo.reached()
    assert "Warning: Mind this.\n" in running.stderr
    fifo.open()
    assert running.wait() == 0


def test_a_summary_is_shown_as_text(machine):
    output = {"summary": "Two files changed.\nThe check passed.", "rounds": 2}
    ended = machine.creche("run", machine.process(f"async def process(i, ctx): return {output}"))
    assert json.loads(ended.stdout) == output and output["summary"] in ended.stderr
    shown = machine.creche("show", machine.json("runs")[0]["runId"]).stdout
    assert f"Result: {output['summary']}\n" in shown and '"rounds": 2' in shown


def test_a_steps_record_is_left_to_show(machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.step(dict, tickets=3)
            await ctx.step(str.upper, "ready")
    """)
    said = machine.creche("run", flow).stderr
    assert "READY" in said and "tickets" not in said
    assert "tickets" in machine.creche("show", machine.json("runs")[0]["runId"]).stdout


def test_a_cut_is_told_and_a_failure_keeps_its_end(machine):
    cause = "and the true cause, which takes more than forty letters to tell, is at the end"
    flow = machine.process(f"""
        def fail():
            raise ValueError("noise " * 100 + {cause!r})

        async def process(inputs, ctx):
            try:
                await ctx.step(fail)
            except Exception:
                pass
    """)
    said = machine.creche("run", flow).stderr
    run_id = machine.json("runs")[0]["runId"]
    for text in (said, machine.creche("show", run_id).stdout):
        assert cause in text and f"`creche events {run_id} --json`" in text
    assert f"`creche events {run_id} --json`" in machine.creche("events", run_id).stderr
    assert "noise " * 100 in machine.creche("events", run_id, "--json").stdout


def test_a_text_that_is_too_long_to_journal_keeps_its_ends_and_says_so(machine):
    long = "Start" + "x" * 20_000 + "End"
    flow = machine.process("""
        async def process(inputs, ctx):
            ctx.warn(inputs["long"])
            try:
                await ctx.task(Agent("Try."))
            except Exception:
                raise ValueError(inputs["long"])
    """)
    failed, cancelled = (
        machine.json("start", flow, "-i", f"long={long}", "--session", session)["runId"]
        for session in "ab"
    )
    machine.creche("post", f"{failed}-1", "--error", long, "--session", "a")
    machine.json("cancel", cancelled, "--reason", long)
    events = map(json.loads, machine.creche("events", failed, "--json").stdout.splitlines())
    [posted] = [event["error"]["message"] for event in events if event["type"] == "effect_failed"]
    view = machine.json("show", failed)
    for text in (
        *view["warnings"],
        posted,
        view["error"],
        machine.json("show", cancelled)["error"],
    ):
        assert re.search(r"Startx+ \[[\d,]+ characters are left out, and not kept\] x+End", text)
