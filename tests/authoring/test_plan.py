"""`plan`, simulated, and the list that it writes. tests/daemon has its command."""

from pathlib import Path

import pytest

from creche import Answer, TaskFailed
from creche.testing import simulate
from creche.tickets import Ticket, read_tickets, write_tickets
from tests.work.stage import lacking, titled

CSV = {
    "title": "Export CSV",
    "body": "Add `to_csv`.",
    "done_when": ["`to_csv([])` is empty."],
    "after": [],
}
FLAG = {"title": "Add --csv", "body": "In cli.py.", "done_when": ["It prints CSV."], "after": [1]}
PLAN = {
    "context": "Reports.\n\nNon-goals:\n- Excel",
    "tickets": [CSV, FLAG],
    "questions": [],
}
ASKING = PLAN | {"questions": [{"question": "Which separator?", "assumed": "A comma."}]}


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plan(answers, **inputs):
    return simulate("plan", {"goal": "Export reports"} | inputs, answers, agents=["ann"], host=None)


def written(path="TODO.md"):
    listed = read_tickets(path)
    assert listed.ignored == []
    return [(ticket.id, ticket.title, ticket.body, ticket.after) for ticket in listed.tickets]


def test_one_call_that_only_reads_gives_tickets_with_their_order_and_their_proof():
    run = plan({"Plan": PLAN}, check="pytest -q")

    assert written() == [
        ("T1", "Export CSV", "Add `to_csv`.\n\nDone when:\n- `to_csv([])` is empty.", ()),
        ("T2", "Add --csv", "In cli.py.\n\nDone when:\n- It prints CSV.", ("T1",)),
    ]
    assert "Excel" in read_tickets("TODO.md").context
    [task] = titled(run, "Plan")
    assert task.request.access == "read"
    assert not lacking(task.prompt, "Export reports", "pytest -q")


@pytest.mark.parametrize(
    ("path", "cause"),
    [("mine.md", "exists"), ("tasks.json", "Markdown"), ("mine.md/a.md", "cannot be made")],
)
def test_a_list_that_could_not_be_written_is_refused_before_paying(path, cause):
    Path("mine.md").write_text("Mine")

    run = plan({"Plan": PLAN}, tickets=path)

    assert cause in run.error and not titled(run, "Plan")
    assert Path("mine.md").read_text() == "Mine"


def test_a_flawed_plan_is_written_as_a_list_that_can_be_run_and_its_flaws_are_named():
    vague = {"title": "Polish", "body": "", "done_when": [], "after": [3]}

    run = plan({"Plan": PLAN | {"tickets": [FLAG, CSV, CSV, vague]}})

    order = [(name, after) for name, _, _, after in written()]
    assert order == [("T1", ()), ("T2", ()), ("T4", ("T2",))]
    assert not lacking(" ".join(run.warnings), "T1 was to come after", "T4 does not say when")


def test_a_file_that_appears_meanwhile_is_kept_and_so_is_the_plan():
    def planner(effect):
        Path("TODO.md").write_text("Mine")
        return PLAN

    run = plan({"Plan": planner})

    assert Path("TODO.md").read_text() == "Mine"
    assert len(written(run.output.tickets)) == 2 and "TODO-2.md" in run.warnings[0]


def test_from_a_host_the_planner_is_another_agent_and_the_host_puts_the_questions():
    run = simulate("plan", {"goal": "Go"}, {"Plan": ASKING, "Which": True}, agents=["ann"])

    assert titled(run, "Plan")[0].request.external and titled(run, "Which")[0].request.by == "host"
    assert len(written()) == 2


def test_an_approved_assumption_costs_no_second_call():
    run = plan({"Plan": ASKING, "Which separator?": True})

    assert not titled(run, "Plan again")
    assert "Assumed: A comma." in Path("TODO.md").read_text()


def test_with_nobody_to_ask_the_assumptions_are_written_down():
    run = plan({"Plan": ASKING}, questions=0)

    assert "Assumed: A comma." in run.output.summary
    assert "Assumed: A comma." in Path("TODO.md").read_text()


def test_no_more_than_three_questions_are_asked():
    questions = [{"question": f"Which {n}?", "assumed": "Any."} for n in range(5)]

    run = plan({"Plan": PLAN | {"questions": questions}, "Which": True})

    assert len(titled(run, "Which")) == 3


def test_a_correction_brings_a_new_plan():
    answer = Answer(approved=False, feedback="A tab.")
    run = plan({"Plan": ASKING, "Which": answer, "Plan again": PLAN | {"tickets": [CSV]}})

    assert "Which separator? A tab." in titled(run, "Plan again")[0].prompt
    assert len(written()) == 1


def test_the_first_plan_and_the_answers_are_kept_if_the_second_fails():
    answer = Answer(approved=False, feedback="A tab.")
    run = plan({"Plan": ASKING, "Which": answer, "Plan again": TaskFailed("Out of credit.")})

    assert len(written()) == 2 and "A tab." in Path("TODO.md").read_text()
    assert "Out of credit." in run.warnings[0] and "A comma" not in Path("TODO.md").read_text()


def test_a_goal_with_nothing_to_do_writes_no_file():
    run = plan({"Plan": PLAN | {"context": "It exports CSV already.", "tickets": []}})

    assert "It exports CSV already." in run.error
    assert not Path("TODO.md").exists()


@pytest.mark.parametrize(
    "text",
    [
        "Clear the cache (after T1)",
        "after: T1",
        "Depends on T9",
        "id: X7",
        "~~Struck~~",
        "[x] Done",
        "Mark each passed test with \u2705",
        "Show the label (DEFERRED)",
        "Rename the column: Done",
        "[P] [US1] Marked",
        "- [ ] A box\n- [x] Another",
        "## Notes\n\n1. One",
        "Status: done",
        "```\nan open fence",
        "<!-- an open comment",
        "---\ntitle: x\n---",
        "Caf\u00e9 \x1b[31m\0 red\r\nand\u2028more",
    ],
)
def test_whatever_a_planner_writes_reads_back_as_the_same_tickets(text):
    tickets = [Ticket("T1", "First"), Ticket("T2", text, text, ("T1",)), Ticket("T3", "Last")]

    write_tickets("TODO.md", tickets, context=text)

    first, second, last = written()
    assert (first, last) == (("T1", "First", "", ()), ("T3", "Last", "", ()))
    name, title, body, after = second
    assert (name, after) == ("T2", ("T1",))
    for word in filter(str.isprintable, text.split()):
        assert f"{title} {body}".count(word) >= 2
