"""A question that is too long for a host's dialog."""

from tests.agents.real import each
from tests.hosts.test_mcp import Person, connect, eras

PLAN = """
    async def process(inputs, ctx):
        plan = "\\n".join(f"Step {n}." for n in range(40))
        files = (FileChange("a.py", "modified", 1), FileChange("b.py", "deleted", 0, 9))
        changes = Changes(files=files)
        return await ctx.breakpoint(plan, by="person", required=False, changes=changes)
"""
CURSOR = "\u276f"
REJECTED = {"approved": False, "option": None, "feedback": "too big"}


def is_whole(text):
    parts = [*(f"Step {n}." for n in range(40)), "a.py, b.py (deleted)", "`creche diff "]
    return all(part in text for part in parts)


@eras
async def test_the_model_gets_the_whole_text_before_the_dialog_opens(machine, era):
    person = Person(("accept", {"decision": "reject", "feedback": "too big"}))
    async with connect(machine, era, elicitation_callback=person) as call:
        view = await call("run_start", process=machine.process(PLAN))
        assert is_whole(view["instructions"])
        assert "run_next, which opens the dialog" in view["instructions"]
        assert (view["pendingEffects"], person.forms) == ([], [])
        assert "Step 39." in machine.run("creche", "next", view["runId"]).stdout
        assert (await call("run_next"))["output"] == REJECTED
    assert is_whole(person.forms[0].message)


@each("claude-code")
def test_the_person_rejects_a_long_plan_with_feedback(machine, terminal):
    view = terminal.call("run_start", process=machine.process(PLAN))
    assert is_whole(view["instructions"])
    terminal.start_call("run_next")
    terminal.shows("more lines)")  # This is why the model must show it first.
    for key, then in [
        ("Right", "◯ approve"),
        ("Down", f"{CURSOR} ◯ reject"),
        ("Space", "▸ reject"),
        ("Down", f"{CURSOR} feedback"),
        ("too big", "too big"),
        ("Down", f"{CURSOR} Accept"),
    ]:
        terminal.press(key)
        terminal.shows(then)
    terminal.press("Enter")
    assert "too big" in terminal.listen()
    assert machine.json("show", view["runId"])["output"] == REJECTED
