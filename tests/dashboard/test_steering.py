"""Talking to an agent from the page, and what the page says when things change under it."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.agents.conftest import model  # noqa: F401
from tests.agents.real import shell
from tests.daemon.support import Fifo, kill_daemon
from tests.dashboard.test_deciding import agents, detached
from tests.dashboard.test_runs import ASKS, button
from tests.dashboard.test_timeline import CAPTURES
from tests.rig.conversation import Say


@pytest.mark.agents("codex")
def test_a_real_agent_is_watched_told_and_answered(page, visit, machine, model):  # noqa: F811
    fifo = Fifo(machine)
    asks = Say("QUESTION FOR THE PERSON: Which **bird**?")
    model.will(
        shell("codex", "echo Oops; exit 3"), shell("codex", fifo.command), asks, Say("Done.")
    )
    flow = machine.process("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Name it.", title="Name", access="full", may_ask=True))
    """)
    visit()
    run_id = machine.json("run", flow, "--detach", "--adapter=codex")["runId"]
    fifo.reached()
    expect(page.locator("#lines .failure")).to_have_text("Oops")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.get_by_role("button", name="Copy creche attach").click()
    assert page.evaluate("navigator.clipboard.readText()") == f"creche attach {run_id}-1"

    page.get_by_label("A message for the agent").fill("A water bird.")
    button(page, "Send").click()
    expect(page.locator("#lines .told")).to_have_text("A water bird.")
    expect(page.locator(".card")).to_contain_text("codex asks, for “Name”")
    page.get_by_label("Your answer").fill("A pelican.")
    button(page, "Answer").click()
    expect(page.locator("#run-status")).to_have_text("completed")
    assert all(model.heard("user").count(words) == 1 for words in ("water bird", "A pelican."))
    expect(page.locator("#steering")).to_be_hidden()


def test_a_wait_says_for_what_and_until_when_and_a_subagent_is_marked(page, visit, machine):
    capture = CAPTURES / "claude-code" / "headless-subagent.jsonl"
    machine.configure(f"""
        [agents.claude-code]
        command = ["sh", "-c", "cat {capture}; cat > /dev/null"]
        [agents.ann]
        type = "command"
        command = ["sh", "-c", "echo Rate limit: try again in 3 hours >&2; exit 1"]
    """)
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Delegate", adapter="claude-code"))
            await ctx.task(Agent("Wait"))
    """)
    detached(machine, flow)
    visit()
    expect(page.locator("#wait")).to_have_text(re.compile(r"ann's usage limit, until .*, in [23]h"))
    page.get_by_role("treeitem", name="Delegate").click()
    expect(page.locator("#lines .subagent").first).to_be_visible()


def test_output_stays_put_under_somebody_who_has_scrolled_up(page, visit, machine):
    os.mkfifo(machine.project / "voice")
    agents(machine, ann="cat voice")
    detached(machine, machine.process("async def process(i, ctx): await ctx.task(Agent('Talk'))"))
    visit()
    log = page.get_by_role("log")
    with open(machine.project / "voice", "wb", buffering=0) as voice:
        voice.write(b"".join(b"line %d\n" % n for n in range(300)))
        expect(log.locator("div").last).to_have_text("line 299")
        log.evaluate("box => box.scrollTop = 1000")
        before = log.get_by_text("line 55", exact=True).bounding_box()
        voice.write(b"".join(b"line %d\n" % n for n in range(300, 900)))
        expect(button(page, "Newer output")).to_be_visible()
        assert log.get_by_text("line 55", exact=True).bounding_box() == before
        button(page, "Newer output").click()
        expect(log.locator("div").last).to_have_text("line 899")


def test_a_run_that_is_being_cancelled_says_so_also_after_a_restart(page, visit, machine):
    fifo = Fifo(machine)
    flow = machine.process(f"""
        async def process(inputs, ctx):
            ctx.on_cleanup(Shell({f"test -e restarted || ({fifo.command})"!r}))
            await ctx.sleep(600)
    """)
    run_id = machine.json("run", flow, "--detach")["runId"]
    visit()
    button(page, "Cancel run").click()
    button(page, "Yes, cancel it").click()
    fifo.reached()
    expect(page.locator("#run-status")).to_have_text("being cancelled")
    kill_daemon(machine)
    machine.write("restarted", "")
    machine.json("runs")
    card = page.get_by_role("group", name="Creche restarted while this run was being cancelled")
    expect(card).to_contain_text(f"creche cancel {run_id}")
    expect(page.locator("#run-status")).to_have_text("being cancelled")
    expect(page.locator("#run")).not_to_contain_text("resume")
    machine.json("cancel", run_id)
    expect(page.locator("#run-status")).to_have_text("cancelled")


def test_the_header_follows_the_list_while_a_reading_hangs(page, visit, start, machine):
    run_id = start(ASKS)
    visit()
    expect(page.locator("#run-status")).to_have_text("waiting")
    page.evaluate("""() => {
        const { send } = WebSocket.prototype;
        WebSocket.prototype.send = function (frame) {
            if (!frame.includes('"tree"')) send.call(this, frame);
        };
    }""")
    machine.json("approve", f"{run_id}-1")
    expect(page.locator("#run-status")).to_have_text("completed")


def test_a_page_whose_daemon_has_moved_says_so(page, visit, start, machine):
    start(ASKS)
    port = re.search(r":(\d+)/", visit())[1]
    machine.creche("shutdown")
    expect(page.locator("#offline")).to_contain_text("moved to another port")
    (machine.state / "dashboard.token").unlink()
    machine.json("ui", "--port", port)
    expect(page.get_by_role("heading", name="Creche has moved")).to_be_visible()
