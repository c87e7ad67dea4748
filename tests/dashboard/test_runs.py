"""Watching and steering runs, in a browser, against a real daemon."""

import os
import signal

import psutil
import pytest
from playwright.sync_api import expect

ASKS = """
    async def process(inputs, ctx):
        return await ctx.breakpoint("Go ahead?", by="person", required=False)
"""
RECORD_NOTIFICATIONS = """
    window.Notification = class {
        static permission = "default";
        static async requestPermission() { this.permission = "granted"; }
        constructor(title, { body }) { window.notified(`${title}|${body}`); }
    };
"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def test_a_run_is_watched_from_its_start_to_its_approval(page, visit, start, machine):
    visit()
    expect(page.get_by_text("No runs yet")).to_be_visible()
    run_id = start("""
        async def process(inputs, ctx):
            ctx.log("Planning first")
            plan = await ctx.task(Agent("Write a plan"))
            answer = await ctx.breakpoint(f"Go ahead?\\n{plan}", by="person")
            return f"Approved: {answer.feedback}"
    """)
    expect(page.get_by_role("treeitem", name="Write a plan, host, waiting")).to_be_visible()
    expect(page.locator("#log")).to_contain_text("Planning first")
    expect(page.locator("#inbox")).to_be_hidden()

    machine.json("post", f"{run_id}-1", "--value", '"First, add a flag."')
    expect(page.get_by_role("treeitem", name="Write a plan, host, done")).to_be_visible()
    expect(page.get_by_role("group", name="Go ahead?")).to_contain_text("First, add a flag.")
    expect(page).to_have_title("(1) Creche")
    page.get_by_label("Feedback").fill("Keep it small")
    button(page, "Approve").click()

    expect(page.locator("#run-status")).to_have_text("completed")
    expect(page.locator("#outcome")).to_contain_text("Approved: Keep it small")
    expect(page.locator("#inbox")).to_be_hidden()
    assert machine.events(run_id, "effect_resolved")[-1]["channel"] == "dashboard"


def test_options_and_a_rejection_reach_the_process(page, visit, start, machine):
    run_id = start("""
        async def child(inputs, ctx):
            return await ctx.breakpoint("Sure?", required=False)

        async def process(inputs, ctx):
            return [await ctx.breakpoint("Which?", ["red", "blue"]), await ctx.subprocess(child)]
    """)
    visit()
    button(page, "Choose “blue”").click()
    page.get_by_role("group", name="Sure?").get_by_label("Feedback").fill("Not today")
    button(page, "Reject").click()
    expect(page.locator("#run-status")).to_have_text("completed")
    first, second = machine.json("show", run_id)["output"]
    assert (first["approved"], first["option"]) == (True, "blue")
    assert (second["approved"], second["feedback"]) == (False, "Not today")


def test_feedback_keeps_its_text_and_focus_while_others_come_and_go(page, visit, start, machine):
    earlier = start(ASKS, "earlier")
    visit()
    expect(page.locator(".card")).to_have_count(1)
    run_id = start(ASKS, "mine")
    page.locator(".card", has_text="mine").get_by_label("Feedback").click()
    page.keyboard.type("Half a/")
    start(ASKS, "later")
    expect(page.locator(".card")).to_have_count(3)
    machine.json("approve", f"{earlier}-1")
    expect(page.locator(".card")).to_have_count(2)
    page.keyboard.type("thought")
    expect(button(page, "Approve").first).to_be_enabled()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(1)
    answer = machine.events(run_id, "effect_resolved")[0]["value"]
    assert (answer["approved"], answer["feedback"]) == (True, "Half a/thought")


def test_the_second_click_of_a_double_click_answers_nothing(page, visit, start, machine):
    run_id = start(ASKS)
    visit()
    expect(button(page, "Approve")).to_be_enabled()
    button(page, "Approve").dispatch_event("click", {"detail": 2})
    button(page, "Reject").click()
    expect(page.locator("#run-status")).to_have_text("completed")
    assert machine.json("show", run_id)["output"]["approved"] is False


def test_a_run_is_paused_resumed_and_cancelled(page, visit, start, machine):
    run_id = start("""
        async def process(inputs, ctx):
            ctx.on_cleanup(Shell("true", title="Tidy up"))
            try:
                await ctx.task(Shell("sleep 600", title="First", external=True))
            except TaskCancelled:
                await ctx.task(Shell("sleep 600", title="Second", external=True))
    """)
    visit()
    button(page, "Pause").click()
    page.get_by_role("group", name="This run is paused").get_by_text("Resume", exact=True).click()
    expect(page.locator("#run-status")).to_have_text("running")

    button(page, "Cancel run").click()
    button(page, "Keep it").click()
    button(page, "Cancel task").click()
    button(page, "Yes, cancel it").click()
    expect(page.get_by_role("treeitem", name="Second, shell, running")).to_be_visible()

    button(page, "Cancel run").click()
    button(page, "Yes, cancel it").click()
    expect(page.locator("#run-status")).to_have_text("cancelled")
    expect(page.get_by_role("treeitem", name="Tidy up, cleanup, done")).to_be_visible()
    expect(button(page, "Cancel run")).to_be_hidden()
    assert machine.json("show", run_id)["status"] == "cancelled"


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=["stop", "crash"])
def test_the_page_outlives_the_daemon(page, visit, start, machine, ending):
    run_id = start("""
        async def process(inputs, ctx):
            answer = await ctx.breakpoint("Go ahead?", by="person")
            return (await ctx.task(Shell(["echo", answer.feedback], external=True))).stdout
    """)
    visit()
    page.get_by_label("Feedback").fill("Typed before")
    daemon = psutil.Process(machine.json("status")["pid"])
    os.kill(daemon.pid, ending)
    expect(page.get_by_role("status")).to_have_text("Reconnecting")
    button(page, "Approve").click()
    expect(page.locator(".card")).to_contain_text("Creche is not answering")

    start("async def process(inputs, ctx): pass", "meanwhile")
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("option", name="meanwhile")).to_contain_text("completed")
    expect(page.locator(".card")).not_to_contain_text("not answering")
    button(page, "Approve").click()
    card = page.get_by_role("group", name="Creche restarted")
    expect(card).to_contain_text(f"creche resume {run_id}")
    machine.json("resume", run_id)
    expect(page.locator("#outcome")).to_contain_text("Typed before")


def test_the_person_is_notified_once_of_each_question_and_each_end(page, visit, start, machine):
    heard = []
    page.expose_function("notified", lambda notice: heard.append(notice))
    page.add_init_script(RECORD_NOTIFICATIONS)
    watched = start(ASKS, "watched")
    visit()
    expect(page.locator("#run-name")).to_have_text("watched")
    button(page, "Notify me").click()
    expect(button(page, "Notifications on")).to_be_visible()
    machine.json("approve", f"{watched}-1")
    run_id = start(
        """
        async def process(inputs, ctx):
            await ctx.parallel(ctx.breakpoint("Go ahead?"), ctx.task(Agent("Work")))
        """
    )
    expect(page.locator(".card", has_text="flow")).to_be_visible()
    machine.json("post", f"{run_id}-2", "--value", '"Worked"')
    machine.json("reject", f"{run_id}-1")
    expect(page.get_by_role("option", name="flow")).to_contain_text("declined")

    button(page, "Notifications on").click()
    start(ASKS, "muted")
    expect(page.locator(".card", has_text="muted")).to_be_visible()
    assert heard == ["flow needs you|project: Go ahead?", "flow declined|project"]


def test_a_cut_log_and_cut_inputs_say_where_the_rest_is(page, visit, machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            for number in range(103):
                ctx.log(f"Line {number}")
    """)
    run_id = machine.json("run", flow, "-i", f"goal={'long ' * 500}")["runId"]
    visit()
    expect(page.locator("#log")).to_contain_text(f"3 in all, are in `creche events {run_id}`")
    expect(page.locator("#inputs")).to_contain_text(f"`creche events {run_id} --json`")
