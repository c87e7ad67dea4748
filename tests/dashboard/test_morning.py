"""Finding out what went wrong overnight, and what it cost."""

import json
import re

from playwright.sync_api import expect

from creche.protocol.journal.cost import Cost
from creche.protocol.present.phrases import price
from tests.daemon.support import commit_all
from tests.dashboard.test_deciding import HOSTILE, agents, detached
from tests.dashboard.test_runs import button
from tests.dashboard.test_timeline import replaying

LONG_PATH = "src/" + "very/deep/" * 8 + "module_{}.py"


def test_runs_are_found_by_goal_and_failures_among_many_effects(page, visit, machine):
    script = "grep -q 'module_.*7.py' && { echo Broken >&2; exit 1; }; echo Done."
    machine.configure(
        f"[agents.ann]\ntype = 'command'\ncommand = {json.dumps(['sh', '-c', script])}"
    )
    items = [LONG_PATH.format(n) for n in range(70)]
    machine.json("watch", detached(machine, "each", task="Add type hints", items=items))
    machine.creche("run", "best-of", "-i", "goal=Speed it up", "-i", "check=true")
    visit()
    expect(page.get_by_role("option", name="Speed it up")).to_contain_text("best-of")
    page.get_by_label("Filter runs").fill("type hints")
    page.get_by_label("Status").select_option("warnings")
    page.reload()
    expect(page.get_by_label("Filter runs")).to_have_value("type hints")
    expect(page.locator("#run-count")).to_have_text("1 of 2")
    row = page.get_by_role("option", name="Add type hints")
    expect(row).to_contain_text("7 warnings")
    expect(row.locator(".icon")).to_have_attribute("data-tone", "warned")
    row.click()
    expect(page.locator("#warnings li")).to_have_count(7)

    for number in (7, 17):
        button(page, "Next of 7 failures").click()
        expect(page.locator("#detail-title")).to_have_text(LONG_PATH.format(number))
    page.get_by_label("Show", exact=True).select_option("failures")
    expect(page.get_by_role("treeitem")).to_have_count(7)
    page.get_by_label("Filter the timeline").fill("_67")
    expect(page.get_by_role("treeitem")).to_have_count(1)
    name = page.get_by_role("treeitem").locator(".clipped")
    end, whole = name.get_by_text("/module_67.py").bounding_box(), name.bounding_box()
    assert end["x"] + end["width"] <= whole["x"] + whole["width"] + 1


def test_a_failed_run_opens_on_its_cause_even_in_a_child(page, visit, machine):
    flow = machine.process("""
        async def child(inputs, ctx):
            await ctx.parallel(
                ctx.task(Shell("sleep 600", title="Innocent")),
                ctx.task(Shell("echo No such table >&2; exit 3", title="Migrate", check=True)),
            )

        async def process(inputs, ctx):
            ctx.on_cleanup(Shell("true"))
            await ctx.task(Shell("false", title="Harmless"))
            await ctx.subprocess(child)
    """)
    run_id = json.loads(machine.creche("run", flow, "--json").stdout)["runId"]
    visit()
    expect(page.locator("#detail-title")).to_have_text("Migrate")
    for words in ("It failed", "No such table", f"creche fork {run_id}"):
        expect(page.locator("#outcome")).to_contain_text(words)


def test_an_error_is_shown_apart_from_its_class_and_line(page, visit, machine):
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell("exit 3"))
            raise ValueError("Note: see (other.py:9)")
    """)
    machine.creche("run", flow)
    visit()
    expect(page.locator("#outcome .cause")).to_have_text("Note: see (other.py:9)")
    expect(page.locator("#outcome .facts")).to_contain_text("ValueError at flow.py:")
    expect(page.locator("#result")).to_contain_text("It exited with 3.")


def test_findings_the_report_and_the_whole_change_are_there_to_read(page, visit, machine):
    machine.write("a.txt", "one\n")
    finding = {"file": "a.txt", "line": 1, "problem": f"It is odd.\n{HOSTILE}"}
    answer = machine.write("answer.json", json.dumps({"findings": [finding]}))
    agents(machine, ann=f"cat {answer}")
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo two > a.txt"))
            return await ctx.task(Agent("Review it.", output=dict))
    """)
    commit_all(machine)
    machine.json("watch", detached(machine, flow))
    visit()
    for place in ("#outcome", "#result"):
        expect(page.locator(f"{place} td")).to_have_text(["a.txt", "1", finding["problem"]])
    page.get_by_role("link", name="Report").click()
    expect(page.locator("#reading").get_by_role("heading", name="Work")).to_be_visible()
    expect(page.locator("#reading")).to_contain_text("<img src=x id=leak>")
    assert not page.locator("#leak, #run a[href^=javascript], #run img").count()
    page.get_by_role("link", name="Changes").click()
    page.reload()
    expect(page.locator("#reading :is(.removed, .added)")).to_have_text(["-one", "+two"])


def test_a_backlogs_commits_are_its_change(page, visit, machine):
    machine.write("TODO.md", "- Add a file\n")
    commit_all(machine)
    agents(
        machine,
        ann="echo new > new.txt; echo Done.",
        bob="""echo '{"approved": true, "findings": []}'""",
    )
    machine.json("watch", detached(machine, "backlog", tickets="TODO.md", check="true"))
    visit()
    page.get_by_role("link", name="Changes").click()
    page.locator(".commit", has_text="Add a file").click()
    expect(page.locator(".commit .added")).to_have_text("+new")


def test_each_attempt_has_its_own_agent_cost_and_output(page, visit, machine):
    broke = [
        "sh",
        "-c",
        "test -e tried && echo 'Credit balance is too low' >&2; touch tried; echo Oops; exit 1",
    ]
    machine.configure(
        f"[agents.ann]\ntype = 'command'\ncommand = {json.dumps(broke)}\n{replaying('claude-code')}"
    )
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Go", retries=1, fallback=["claude-code"]))
    """)
    machine.json("watch", detached(machine, flow))
    visit()
    attempts = page.locator("#attempts li")
    expect(attempts).to_contain_text(["anncost unknown", "ann", "claude-code$0.0016"])
    for place in (
        page.get_by_role("listbox"),
        page.get_by_role("treeitem"),
        page.locator("#costs tfoot"),
    ):
        expect(place.last).to_contain_text(re.compile(r"\$0\.0016 ?or more"))
    for number, shown, hidden in (
        (0, "Oops", "Credit"),
        (1, "Credit", "hi"),
        (2, "printed hi", "ann begins"),
    ):
        attempts.nth(number).get_by_role("button").click()
        expect(page.get_by_role("log")).to_contain_text(shown)
        expect(page.get_by_role("log")).not_to_contain_text(re.compile(rf"\b{hidden}"))


def test_a_forks_rows_add_up_and_sums_round_as_in_the_terminal(page, visit, machine):
    machine.configure(replaying("claude-code"))
    flow = machine.process("""
        async def child(inputs, ctx):
            await ctx.task(Agent("Kept", adapter="claude-code"))

        async def process(inputs, ctx):
            await ctx.subprocess(child)
            await ctx.subprocess(child)
            await ctx.task(Shell("test -e fixed", check=True))
            await ctx.task(Agent("New", adapter="claude-code"))
    """)
    failed = json.loads(machine.creche("run", flow, "--json").stdout)
    machine.write("fixed", "")
    machine.json("fork", failed["runId"], "--follow")
    visit()
    names = ["claude-code1 task", "This fork", failed["runId"], "Total"]
    expect(page.locator("#costs th")).to_contain_text(names)
    expect(page.locator("#costs td")).to_have_text(["$0.0016", "$0.0016", "$0.0032", "$0.0048"])
    expect(page.locator("#effects data", has_text="$")).to_have_count(1)

    sums = [0.00005, 0.03125, 0.099996, 0.125, 0.285, 0.375, 1.015, 1234.5]
    script = "sums => import('./format.js').then(f => sums.map(usd => f.dollars({ usd })))"
    assert page.evaluate(script, sums) == [price(Cost(usd=usd)) for usd in sums]


def test_verdicts_are_there_to_read_and_long_texts_go_beneath_their_rows(page, visit, machine):
    flow = machine.process("""
        from creche import Verdict

        async def process(inputs, ctx):
            words = inputs["words"]
            await ctx.task(Shell("true", title="Measure"))
            about = {"work": "T1", "effect_id": ctx.last_effect_id, "text": words}
            ctx.record(Verdict(gate="size", outcome="objected", **about))
            row = dict.fromkeys("abcdef", "short")
            return [row | {"summary": words, "notes": ["One.", "Two."]}]
    """)
    words = f"{HOSTILE} It is too large." + " Far too large." * 9
    machine.json("run", flow, "-i", f"words={words}")
    visit()
    expect(page.locator("#outcome th")).to_have_text(list("abcdef"))
    expect(page.locator("#outcome td[colspan] p")).to_have_text([words, "One.", "Two."])
    expect(page.get_by_role("treeitem", name="Measure, shell, failed")).to_be_visible()
    expect(page.locator("#log")).to_contain_text('T1: the gate "size" objected.')
    page.get_by_role("link", name="Report").click()
    expect(page.get_by_role("heading", name="T1: unfinished")).to_be_visible()
    assert not page.locator("#leak, #run img").count()
