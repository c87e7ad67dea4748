"""Reading a plan and a change, and giving the answer that one means to give."""

import json

from playwright.sync_api import expect

from tests.daemon.support import commit_all
from tests.dashboard.test_runs import ASKS, button

HOSTILE = "<img src=x id=leak> [go](javascript:alert(1)) ![pixel](https://example.com/p.png)"
PLAN = (
    f"## Steps\n\n1. Edit **the parser** in __init__.py\n2. {HOSTILE}\n\n"
    + "".join(f"- Step {n}\n" for n in range(60))
    + "\nSee [the spec](https://example.com/spec)."
)


def agents(machine, **scripts):
    machine.configure(
        "".join(
            f'[agents.{name}]\ntype = "command"\n'
            f"command = {json.dumps(['sh', '-c', f'cat > /dev/null; {script}', '{access}'])}\n"
            for name, script in scripts.items()
        )
    )


def detached(machine, process, **inputs):
    options = ("--detach", "--adapter=ann", "--inputs", json.dumps(inputs))
    return machine.json("run", process, *options)["runId"]


def test_a_plan_is_rendered_whole_and_a_last_rejection_says_that_it_ends_the_run(
    page, visit, machine
):
    agents(machine, ann=f"cat {machine.write('plan.md', PLAN)}")
    run_id = detached(machine, "ship", goal="Add a --verbose flag", check="true", rounds=2)
    visit()
    card = page.get_by_role("group", name="Go ahead with this plan?")
    for fact in ("Add a --verbose flag", "ship", "project", run_id, "just now"):
        expect(card.locator(".facts")).to_contain_text(fact)
    expect(card.get_by_role("heading", name="Steps")).to_be_visible()
    expect(card.locator("ol li")).to_contain_text(["Edit the parser in __init__.py", "<img src=x"])
    expect(card.locator("strong")).to_have_text("the parser")
    links = card.locator(".markdown a").evaluate_all("links => links.map(link => link.href)")
    assert all(link.startswith("https://") for link in links) and not card.locator("img").count()
    expect(card).to_contain_text("the spec (https://example.com/spec)")
    assert card.locator(".markdown").evaluate("box => box.scrollHeight == box.clientHeight")
    assert card.bounding_box()["height"] > 1000

    card.get_by_label("Feedback").fill("Shorter.")
    button(page, "Reject").click()
    expect(card).to_contain_text("To reject ends the run.")
    card.get_by_label("Feedback").fill("Still too long.")
    button(page, "Reject").click()
    expect(page.get_by_role("dialog")).to_contain_text("Rejecting ends this run")
    button(page, "Go back").click()
    button(page, "Reject").click()
    button(page, "Reject and end it").click()
    expect(page.locator("#run-status")).to_have_text("declined")
    expect(page.get_by_role("option", name="Add a --verbose flag")).to_contain_text("declined")
    expect(page.locator("#outcome")).to_contain_text("It was declined")
    expect(page.locator("#outcome")).not_to_have_attribute("data-tone", "failed")


def test_protected_files_come_first_and_a_long_diff_is_laid_out_as_it_is_read(page, visit, machine):
    machine.write("z_check.sh", "test -e fixed\n")
    commit_all(machine)
    edit = f"echo true > z_check.sh; seq 10000 > long.txt; echo '{HOSTILE}' > a.md; echo Done."
    agents(machine, ann=edit)
    detached(machine, "until", goal="Fix it", check="sh z_check.sh")
    visit()
    files = page.locator(".card .changes li")
    expect(files).to_contain_text(["z_check.sh protected", "a.md added", "long.txt added +10,000"])
    first, second, long = page.locator(".diff details").all()
    expect(first.locator(".removed")).to_have_text("-test -e fixed")
    expect(first.locator(".added")).to_have_text("+true")
    expect(second.locator(".added")).to_have_text(f"+{HOSTILE}")
    assert not page.locator("#leak, .diff a").count() and long.locator(".added").count() == 10000

    laid_out = "rows => rows.filter(r => r.checkVisibility({contentVisibilityAuto: true})).length"
    for row in (long.locator(".added").nth(5000), long.locator(".added").last):
        row.scroll_into_view_if_needed()
        expect(row).to_be_in_viewport()
        assert 0 < long.locator(".added").evaluate_all(laid_out) <= 1000


def test_a_second_tap_does_not_answer_the_card_that_takes_the_place(page, visit, start, machine):
    first, second = start(ASKS, "first"), start(ASKS, "second")
    page.clock.install()
    page.goto(f"{visit().partition('#')[0]}#run={second}")
    expect(page.locator(".card .facts a")).to_have_text(["second", "first"])
    approve = button(page, "Approve").first
    expect(approve).to_be_enabled()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    approve.dispatch_event("click")
    expect(page.locator("#answered")).to_contain_text(
        f"You approved “Go ahead?” for second ({second})"
    )
    expect(page.locator("#answered")).to_be_focused()
    while page.locator(".card").count() == 2:
        page.clock.run_for(20)
    page.clock.run_for(400)
    approve.dispatch_event("click")
    page.clock.resume()
    button(page, "Reject").click()
    expect(page.locator(".card")).to_have_count(0)
    assert machine.json("show", first)["output"]["approved"] is False


def test_another_runs_plan_is_answered_only_with_that_run_open(page, visit, start):
    start(
        "async def process(inputs, ctx): await ctx.breakpoint('Plan?' + '\\nA step' * 20)", "long"
    )
    start(ASKS, "short")
    visit()
    expect(page.locator(".card h3")).to_have_text(["Go ahead?", "Plan?"])
    expect(button(page, "Approve")).to_have_count(1)
    page.get_by_role("link", name="Open the run to read").click()
    expect(page.locator(".card h3")).to_have_text(["Plan?", "Go ahead?"])
    expect(button(page, "Approve")).to_have_count(2)


def test_typed_text_survives_and_an_option_called_reject_is_a_choice(page, visit, start, machine):
    run_id = start("""
        async def process(inputs, ctx):
            return await ctx.breakpoint("The patch?", ["Accept", "Reject"], by="person")
    """)
    visit()
    page.get_by_label("Feedback").fill("Half a thought")
    button(page, "Pause").click()
    page.get_by_role("group", name="This run is paused").get_by_text("Resume", exact=True).click()
    expect(page.get_by_label("Feedback")).to_have_value("Half a thought")
    page.reload()
    expect(page.locator(".card fieldset button")).to_have_text(
        ["Choose “Accept”", "Choose “Reject”", "None of these"]
    )
    button(page, "Choose “Reject”").click()
    expect(page.locator("#run-status")).to_have_text("completed")
    answer = {"approved": True, "option": "Reject", "feedback": "Half a thought"}
    assert machine.json("show", run_id)["output"] == answer
