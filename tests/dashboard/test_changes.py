"""A question that carries changes shows them whole."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.daemon.support import commit_all

EDIT = r"""
    printf '<img src=x onerror=alert(1)>\033\n' > '<b>page é.html'
    printf '\0\1\2' > picture.bin
    seq -f 'line %g' 30000 > z.txt
"""
ASKS = """
    async def process(inputs, ctx):
        before = await ctx.checkpoint()
        await ctx.task(Shell("sh edit.sh", external=True))
        await ctx.breakpoint("Accept?", by="person", changes=await before.changes())
"""


@pytest.fixture
def question(machine):
    machine.write("edit.sh", EDIT)
    flow = machine.process(ASKS)
    commit_all(machine)
    assert machine.creche("run", flow, "--no-input").returncode == 3
    return machine.json("next", machine.json("runs")[0]["runId"])["pendingEffects"][0]


def test_every_file_and_the_whole_diff_come_before_the_buttons(page, visit, question):
    visit()
    card = page.get_by_role("group", name="Accept?")
    expect(card.locator("li")).to_have_text(
        ["<b>page é.html added +1 -0", "picture.bin added +0 -0", "z.txt added +30,000 -0"]
    )
    diff = card.locator(".diff")
    expect(diff).to_contain_text("+<img src=x onerror=alert(1)>\\x1b")
    assert diff.text_content().count("+line ") == 30000 and not card.locator("img").count()
    assert "Binary content is not shown." in diff.text_content()

    approve = card.get_by_role("button", name="Approve")
    approve.scroll_into_view_if_needed()
    expect(diff.locator(".added").last).to_be_in_viewport()
    assert diff.locator("pre").last.evaluate("pre => pre.scrollHeight <= pre.clientHeight")
    approve.click()
    expect(page.locator("#run-status")).to_have_text("completed")

    for kind, result in [("checkpoint", "files recorded"), ("changes", "3 files changed")]:
        page.locator(f"#effects [data-kind={kind}]").click()
        expect(page.locator("#result")).to_contain_text(result)


def test_a_diff_that_cannot_be_loaded_is_not_passed_over(page, visit, question):
    patch = Path(question["changes"]["patchPath"])
    aside = patch.rename(patch.with_suffix(".aside"))
    visit()
    card = page.get_by_role("group", name="Accept?")
    expect(card).to_contain_text("The diff is not shown.")
    card.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("dialog")).to_contain_text("You have not seen this change")
    page.get_by_role("button", name="Go back").click()
    aside.rename(patch)
    card.get_by_role("button", name="Load the diff").click()
    expect(card).to_contain_text("+line 30000")
