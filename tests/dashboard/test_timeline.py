"""The timeline, what agents print, and what they cost."""

import json
import os
import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

CAPTURES = Path(__file__).parents[1] / "captures"
BEGINS = re.compile("talker begins")
STREAMS = {
    "claude-code": "headless-tool-use.jsonl",
    "codex": "headless-tool-use.jsonl",
    "gemini-cli": "stream-tool-use.jsonl",
    "copilot": "stream-tool-use.jsonl",
}


def replaying(agent):
    """Settings for a stand-in that prints what the real agent once printed."""
    command = ["sh", "-c", 'cat "$0"; cat >/dev/null', str(CAPTURES / agent / STREAMS[agent])]
    return f"[agents.{agent}]\ncommand = {json.dumps(command)}\n"


def span(page, title):
    box = page.get_by_role("treeitem", name=f"{title},").locator(".bar").bounding_box()
    return box["x"], box["x"] + box["width"]


def test_output_arrives_while_the_agent_works(page, visit, start, machine):
    os.mkfifo(machine.project / "voice")
    machine.configure('[agents.talker]\ntype = "command"\ncommand = ["cat", "voice"]')
    start("async def process(inputs, ctx): await ctx.task(Agent('Talk', adapter='talker'))")
    visit()
    with open(machine.project / "voice", "wb", buffering=0) as voice:
        voice.write(b"\x1b[32mReading\x1b[0m\n10%")
        expect(page.locator("#lines div")).to_have_text([BEGINS, "Reading", "10%"])
        voice.write(b'\r100%\n{"type": "mine"}\n')
        lines = [BEGINS, "Reading", "100%", '{"type": "mine"}']
        expect(page.locator("#lines div")).to_have_text(lines)
        expect(page.get_by_role("treeitem", name="Talk, talker, running")).to_be_visible()
    expect(page.locator("#run-status")).to_have_text("completed")


def test_parallel_work_overlaps_and_a_child_run_opens(page, visit, start, machine):
    run_id = start("""
        async def child(inputs, ctx):
            await ctx.task(Agent("Inner"))

        async def process(inputs, ctx):
            await ctx.parallel(ctx.task(Agent("Left")), ctx.task(Agent("Right")))
            await ctx.subprocess(child)
    """)
    visit()
    for number in (1, 2):
        machine.json("post", f"{run_id}-{number}", "--value", '"Done"')
    expect(page.get_by_role("treeitem", name="Inner")).to_have_attribute("aria-level", "2")
    page.get_by_role("treeitem", name="child run").click()
    page.get_by_role("link", name="Open child run").click()
    expect(page.get_by_role("treeitem")).to_have_count(1)
    inner = machine.json("next", run_id)["pendingEffects"][0]["effectId"]
    machine.json("post", inner, "--value", '"Done"')
    expect(page.locator("#run-status")).to_have_text("completed")

    page.get_by_role("link", name="Parent run").click()
    expect(page.get_by_role("treeitem", name="child run, done")).to_be_visible()
    left, right, inner = (span(page, title) for title in ("Left", "Right", "Inner"))
    assert right[0] < left[1] < right[1] <= inner[0] + 1


def test_a_night_of_waiting_does_not_squeeze_the_work(page, visit):
    visit()
    places, back = page.evaluate("""async () => {
        const { scaleOf } = await import("./scale.js");
        const { place, timeAt } = scaleOf([[0, 50], [40000, 40050]], 0, 40050);
        const times = [0, 50, 20000, 40000, 40050];
        return [times.map(place), times.map((at) => timeAt(place(at)))];
    }""")
    assert places == sorted(places) and (places[0], places[-1]) == (0, pytest.approx(1))
    assert places[1] == pytest.approx(1 - places[3]) and places[1] > 0.4
    assert back == pytest.approx([0, 50, 20000, 40000, 40050])


def test_each_agents_stream_reads_as_a_conversation(page, visit, start, machine):
    machine.configure("".join(map(replaying, STREAMS)))
    start(f"""
        async def process(inputs, ctx):
            await ctx.parallel(*(ctx.task(Agent("Go", adapter=a)) for a in {list(STREAMS)}))
    """)
    visit()
    for agent in STREAMS:
        page.get_by_role("treeitem", name=f"Go, {agent}, done").click()
        expect(page.locator("#lines div")).to_contain_text(["echo hi", "hi", "It printed hi."])
        expect(page.locator("#lines div")).to_have_class(["note", "tool", "result", "said", "note"])
    page.get_by_label("Raw").check()
    expect(page.get_by_role("log")).to_contain_text('{"type":"assistant.message"')


def test_costs_are_exact_estimated_or_unknown(page, visit, start, machine):
    machine.configure(
        replaying("claude-code")
        + replaying("codex")
        + '[agents.parrot]\ntype = "command"\ncommand = ["cat"]\n'
        + "[prices.codex]\ninput = 1000\noutput = 5000"
    )
    start("""
        async def child(inputs, ctx):
            await ctx.task(Agent("Go", adapter="claude-code"))

        async def process(inputs, ctx):
            for agent in ("claude-code", "codex", "parrot"):
                await ctx.task(Agent("Go", adapter=agent))
            await ctx.subprocess(child)
    """)
    visit()
    expect(page.locator("#costs th")).to_contain_text(["codex", "claude-code2 tasks", "parrot"])
    figures = ["~$0.40", "$0.0032", "unknown", "~$0.40or more"]
    expect(page.locator("#costs td")).to_have_text(figures)
    expect(page.locator("#costs .note")).to_contain_text("estimate")
    expect(page.get_by_role("treeitem", name="parrot")).to_contain_text("unknown")
