"""The page itself: its token, markup, the keyboard, themes, a phone, and great sizes."""

import contextlib

from msgspec.structs import replace
from playwright.sync_api import expect

from creche.actors.home import Home
from creche.actors.store.sql import Append
from creche.actors.store.sqlite import SqliteStore
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.present.views import summary_of
from creche.protocol.run.family import Family
from creche.protocol.run.state import fold

MARKUP = "<img src=x id=leak><b id=leak>bold</b> &amp;"
MOST_ELEMENTS = 1000


def test_the_token_leaves_the_address_and_outlives_a_reload(page, visit, start):
    first = start("async def process(inputs, ctx): return 'One'", "first")
    start("async def process(inputs, ctx): return 'Two'", "second")
    bare = visit().partition("#")[0]
    assert "token" not in page.url
    page.get_by_role("option", name="first").click()
    expect(page).to_have_url(f"{bare}#run={first}")
    page.reload()
    expect(page.locator("#outcome")).to_contain_text("One")
    page.goto(f"{bare}#run=nosuchrun")
    expect(page.locator("#missing")).to_contain_text("There is no run")


def test_without_the_right_token_the_page_says_how_to_get_it(page, machine):
    url = machine.json("ui")["url"]
    for address in (url.partition("#")[0], f"{url}stale"):
        page.goto("about:blank")
        page.goto(address)
        expect(page.get_by_text("This page needs its token")).to_be_visible()
    page.goto(url)
    expect(page.get_by_text("No runs yet")).to_be_visible()


def test_markup_is_shown_as_text_everywhere(page, visit, start, machine):
    machine.configure('[agents.parrot]\ntype = "command"\ncommand = ["cat"]')
    start(f"""
        async def process(inputs, ctx):
            ctx.log({MARKUP!r})
            said = await ctx.task(Agent({MARKUP!r}, adapter="parrot"))
            answer = await ctx.breakpoint(said + "\\n" + said, [said])
            raise ValueError(answer.feedback)
    """)
    visit()
    places = [".card h3", ".card .markdown", ".card fieldset", "#effects", "#awaited", "#log"]
    for place in (*places, "#detail-title", "#request", "#lines", "#result"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    expect(page.locator("#leak")).to_have_count(0)
    page.get_by_label("Feedback").fill(MARKUP)
    page.get_by_role("button", name=f"Choose “{MARKUP}”").click()
    expect(page.locator("#outcome")).to_contain_text(MARKUP)
    expect(page.locator("#leak")).to_have_count(0)


def test_the_keyboard_reaches_runs_and_effects(page, visit, start):
    wanted = """
        async def child(inputs, ctx):
            await ctx.task(Shell("echo inner", external=True))

        async def process(inputs, ctx):
            await ctx.subprocess(child)
            await ctx.task(Shell("echo outer", external=True))
    """
    start(wanted, "wanted")
    start("async def process(inputs, ctx): await ctx.sleep(600)", "other")
    visit()
    expect(page.get_by_role("option", name="wanted")).to_contain_text("completed")
    page.keyboard.type("/want")
    expect(page.locator("#run-count")).to_have_text("1 of 2")
    page.keyboard.press("Enter")
    expect(page.get_by_role("log")).to_have_text("outer")
    page.get_by_role("tree").focus()
    for key in ("Home", "ArrowDown"):
        page.keyboard.press(key)
    expect(page.get_by_role("log")).to_have_text("inner")
    for key in ("ArrowUp", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.get_by_role("treeitem")).to_have_count(2)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("treeitem")).to_have_count(3)


def test_the_theme_follows_the_system_until_one_is_chosen(page, visit):
    body, light, dark = page.locator("body"), "rgb(246, 247, 249)", "rgb(14, 16, 21)"
    visit()
    expect(body).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    page.get_by_label("Switch between light and dark").click()
    page.reload()
    expect(body).to_have_css("background-color", light)


def test_a_phone_shows_the_question_first_and_never_scrolls_sideways(page, visit, start):
    start("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo " + "x" * 500, external=True))
            await ctx.breakpoint("y" * 200 + "\\n" + "z" * 200, ["w" * 100])
    """)
    start("async def process(inputs, ctx): await ctx.breakpoint('Other?')", "other")
    page.set_viewport_size({"width": 340, "height": 700})
    visit()
    expect(page.get_by_role("button", name="None of these")).to_be_in_viewport()
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.get_by_role("option", name="flow").click()
    expect(page.get_by_role("log")).to_contain_text("xxx")
    expect(page.get_by_role("listbox")).to_be_hidden()
    expect(page.locator(".card a")).to_have_text(["flow"])
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    page.get_by_role("link", name="All runs").click()
    expect(page.get_by_role("listbox")).to_be_visible()


def finished_run(number, tasks):
    run_id = f"{number:012x}"
    source = ev.Source(f"job{number}.py", "process")
    events = [ev.RunStarted(run_id, source, None, "/project", "plugin-local", 0)]
    for n in range(1, tasks + 1):
        key, request = f"{run_id}-{n}", AgentRequest(f"Prompt {n}")
        events.append(ev.EffectRequested(key, "agent", f"Task {n}", False, "host", "", "", request))
        events.append(ev.EffectResolved(key, f"Answer {n}"))
    events += [ev.RunEnding("completed"), ev.RunCompleted(None)]
    events = [replace(e, seq=seq, at=1e9 + number + seq) for seq, e in enumerate(events, 1)]
    return Append(run_id, summary_of(Family((fold(events),))), True, list(map(ev.encoded, events)))


def test_1000_runs_and_10000_events_need_few_elements(page, visit, machine):
    machine.configure("")
    with contextlib.closing(SqliteStore(Home.find(None, machine.env).store)) as store:
        store.commit([finished_run(n, 5000 if n == 1000 else 1) for n in range(1, 1001)])
    visit()
    expect(page.locator("#run-count")).to_have_text("1,000")
    expect(page.locator("#result")).to_contain_text("Answer 5000")
    expect(page.get_by_role("treeitem", name="Task 5000,")).to_be_in_viewport()
    assert page.locator("*").count() < MOST_ELEMENTS

    page.get_by_role("tree").evaluate("list => list.scrollTop = list.scrollHeight / 2")
    page.get_by_role("treeitem", name="Task 2503,").click()
    expect(page.locator("#request")).to_contain_text("Prompt 2503")
    page.get_by_role("listbox").press("End")
    expect(page.get_by_text("job1", exact=True)).to_be_in_viewport()
    assert page.locator("*").count() < MOST_ELEMENTS
    page.keyboard.press("Enter")
    expect(page.locator("#run-name")).to_have_text("job1")


def test_a_flood_of_questions_and_output_needs_few_elements(page, visit, start):
    start("""
        async def process(inputs, ctx):
            await ctx.task(Shell("seq 200000", external=True))
            await ctx.parallel(*(ctx.breakpoint(f"Question {n}?") for n in range(300)))
    """)
    visit()
    expect(page.locator("#inbox-count")).to_have_text("300")
    expect(page.locator("#lines div").last).to_have_text("200000")
    expect(page.locator("#lines div").first).to_contain_text("creche logs")
    assert page.locator("*").count() < MOST_ELEMENTS + 400
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".card")).to_have_count(23)
