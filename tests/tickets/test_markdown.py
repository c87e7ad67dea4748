"""Which of a Markdown file's many lists are orders, and in which order."""

import difflib

import pytest

from tests.tickets.test_formats import outline

FILES = "**Files:**\n- Modify: `a.go`\n\n"


@pytest.mark.parametrize("box", ["", "[ ] "])
@pytest.mark.parametrize(
    "heading",
    [
        "## Non-goals",
        "## NOTES",
        "## Won't do",
        "## Won\u2019t fix",
        "## Out of scope\n### For now",
        "## 4. Open questions",
        "## Success criteria by phase\n### Phase 1",
        "## Phase 2 (Future): More pages",
        "## Archive",
        "**Notes:**",
    ],
)
def test_a_list_under_such_a_heading_is_no_order_and_is_named(read, heading, box):
    found = read(f"## Tonight\n- {box}Add export\n\n{heading}\n- {box}Rewrite it\n")
    assert outline(found) == ("1: Add export", "")
    assert ["Rewrite it" in said for said in found.ignored] == [True]


@pytest.mark.parametrize("heading", ["Release notes", "Archive and sync", "✅ Urgent", "Goals"])
def test_boxes_under_a_heading_that_is_only_like_those_are_tickets(read, heading):
    assert outline(read(f"## {heading}\n- [ ] Add export\n")) == ("1: Add export", "")


@pytest.mark.parametrize(
    "heading",
    ["Done (December)", "Done\n### March", "Completed ✓", "Q1 ✅", "Fixed", "Store (Completed)"],
)
def test_bullets_under_done_are_done(read, heading):
    found = read(f"## Todo\n- Add export\n## {heading}\n- Drop the table\n")
    assert (outline(found), found.ignored) == (("1: Add export", "2"), [])


@pytest.mark.parametrize("heading", ["## Done / Todo", "## To do and done", "# Done - the app"])
def test_a_heading_that_may_mean_open_or_done_decides_nothing(read, heading):
    assert outline(read(f"{heading}\n- [ ] A\n- [x] B\n")) == ("1: A", "2")
    assert outline(read(f"{heading}\n### Todo\n- A\n### Done\n- B\n")) == ("1: A", "2")
    for between in ("", "### Store\n"):
        with pytest.raises(ValueError, match=r"may be open or done\. Give each item a box"):
            read(f"{heading}\n{between}- A\n")


def test_a_heading_that_says_more_than_done_is_named(read):
    found = read("## Todo\n- A\n## Done - March\n- B\n")
    assert outline(found) == ("1: A", "2")
    assert found.ignored == [
        'Taken for done, by a word in the heading: the list under "Done - March"'
    ]


@pytest.mark.parametrize("box", ["", "[ ] "])
@pytest.mark.parametrize(("head", "name"), [("T00{}", "T00"), ("**T-00{}** —", "T-00")])
def test_a_plan_is_known_by_its_ids_with_or_without_boxes(read, box, head, name):
    a, b = (f"- {box}{head.format(number)} Step {number}\n" for number in (1, 2))
    found = read(f"## Manners\n- Go in order\n## Store\n{a}## Page\n{b}")
    assert outline(found) == (f"{name}1: Step 1", f"{name}2: Step 2 < {name}1", "")
    assert found.ignored == ([] if box else ['Not taken for tickets: the list under "Manners"'])


def test_advice_on_how_to_read_the_list_is_no_ticket(read):
    found = read("## How to read this file\n- Go in order\n## Store\n- Add it\n")
    assert [ticket.title for ticket in found.tickets] == ["Add it"]


def test_a_checklist_of_a_plans_sections_has_their_text_and_their_order(read):
    checklist = "## Checklist\n- [x] 1. A\n- [ ] 2. B\n- [ ] 3. C\n"
    found = read(f"{checklist}## 1. A\nOld.\n## 2. B\n- In red\n\n---\n## 3. C\nIn blue.\n")
    assert (outline(found), found.ignored) == (("2: B", "3: C < 2", "1"), [])
    assert [ticket.body for ticket in found.tickets] == ["- In red", "In blue."]
    assert "In red" not in found.context_of(found.tickets[1])


def test_a_required_step_of_a_checked_task_is_still_open(read):
    steps = "  - [x] 1.1 A\n  - [ ] 1.2 B\n  - [ ]* 1.3 C\n"
    found = read(f"- [x] 1. Store\n{steps}- [ ] 2. ~~Page~~\n  - [ ] 2.1 D\n- [ ] 3. E\n")
    assert outline(found) == ("1.2: B", "3: E < 1.2", "1.1")
    assert [said.rpartition(": ")[2] for said in found.ignored] == ["1.2", "C", "D"]


@pytest.mark.parametrize("box", ["~", "!", "-", "?", "/", "b"])
def test_an_odd_box_is_neither_open_nor_done(read, box):
    found = read(f"- [{box}] A\n- [ ] B\n- [ ] C (after 1)\n")
    assert outline(found) == ("2: B", "")
    assert found.ignored == [
        f"Left out, as its box is `[{box}]`: A",
        "Left out, as it comes after a ticket that is left out: C",
    ]


def test_a_status_in_a_title_is_obeyed_and_named(read):
    found = read("- Export (DONE)\n- Import (deferred)\n- Add a badge (done/ready)\n")
    assert outline(found) == ("3: Add a badge (done/ready)", "1")
    assert found.ignored == [
        "Taken for done, by a word in the title: Export (DONE)",
        "Left out, as it is marked `deferred`: Import (deferred)",
    ]


def test_when_every_box_is_checked_the_bullets_beside_them_are_no_tickets(read):
    found = read("## Completed\n- [x] Mend it\n\n## The cause\n- The cache was stale\n")
    assert outline(found) == ("1",)
    assert found.ignored == ['Not taken for tickets: the list under "The cause"']


def test_a_list_that_runs_into_a_plans_steps_is_not_among_them(read):
    found = read("Each needs:\n1. A manifest\n\n- [x] **7.1** One\n- [ ] **7.2** Two\n")
    assert outline(found) == ("7.2: Two", "7.1")
    assert "A manifest" in found.context


@pytest.mark.parametrize("top", ["---\nstatus: completed\n---", "## Phase 1: Store (Complete)"])
def test_the_open_boxes_of_a_finished_plan_are_left_out_and_named(read, top):
    found = read(f"{top}\n- [ ] Add export\n")
    assert found.tickets == []
    assert [said.lower().count("complete") for said in found.ignored] == [1]


def test_a_checkpoint_that_is_a_feature_is_a_ticket(read):
    found = read("- [ ] 1.1 Checkpoint: save the model\n- [ ] 1.2 Checkpoint: ensure that it runs")
    assert outline(found) == ("1.1: Checkpoint: save the model", "1.2")


def test_a_version_in_a_title_makes_no_plan(read):
    found = read("- [ ] 2.0 release notes\n- [ ] Add export\n")
    assert outline(found) == ("1: 2.0 release notes", "2: Add export", "")


@pytest.mark.parametrize("heading", ["Task {}:", "Iteration {}:", "{}.", "Step {}:"])
def test_a_section_is_one_ticket_and_its_boxes_are_steps(read, heading):
    steps = {1: "- [x] write it", 2: "- [x] write it\n- [ ] test it", 3: "- [ ] test it"}
    text = "".join(f"### {heading.format(n)} Part {n}\n\n{FILES}{steps[n]}\n\n" for n in steps)
    assert outline(read(text)) == ("2: Part 2", "3: Part 3 < 2", "1")


@pytest.mark.parametrize("headings", [("Phase 1: Store", "Phase 2: Page"), ("1) Store", "2) Page")])
def test_phases_give_an_order(read, headings):
    found = read("## {}\n- [ ] A\n- [ ] B\n## {}\n- [ ] C\n".format(*headings))
    assert outline(found) == ("1: A", "2: B < 1", "3: C < 2", "")


def test_what_a_step_depends_on_outranks_its_mark_for_parallel(read):
    found = read("- [ ] T001 [P] A\n- [ ] T002 [P] B (depends on T001 for its name)\n")
    assert [ticket.after for ticket in found.tickets] == [(), ("T001",)]


def test_a_plan_too_is_refused_for_an_unknown_name_in_after(read):
    with pytest.raises(ValueError, match="comes after `T009`, and no ticket"):
        read("- [ ] T001 A\n  after: T009\n")


def test_other_headings_give_none(read):
    assert outline(read("## Store\n- [ ] A\n## Page\n- [ ] B\n")) == ("1: A", "2: B", "")


def test_kiros_waves_run_side_by_side(read):
    graph = '{"waves": [{"id": 0, "tasks": ["1.1", "1.2"]}, {"id": 1, "tasks": ["1.3"]}]}'
    steps = "".join(f"  - [ ] 1.{n} Part {n}\n" for n in (1, 2, 3))
    found = read(f"- [ ] 1. All\n{steps}\n## Task Dependency Graph\n\n```json\n{graph}\n```\n")
    assert outline(found) == ("1.1: Part 1", "1.2: Part 2", "1.3: Part 3 < 1.1 1.2", "")


def test_an_issue_that_a_title_names_is_its_reference_and_one_of_its_names(read):
    found = read("- A\n- B (#1)\n- C\n  Blocked by: #1 (the store)\n- APP-7: D\n- UTF-8: use it\n")
    assert [ticket.reference for ticket in found.tickets] == [None, "#1", None, "APP-7", None]
    assert found.tickets[2].after == ("2",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Make it sync, some day.", "it has no tickets"),
        (
            "# Sync\n\nUse SQLite.\n\n## Requirements\n- Work offline\n## Non-goals\n- Delete it\n",
            'only lists under "Requirements", "Non-goals"',
        ),
        ("## Remaining tasks\n\nNone.\n\n## Notes\n- It needs Docker\n", 'lists under "Notes"'),
        (
            "## Add export\nExport all rows.\n\n- Quoted\n\n## Mend the login\nIt crashes.\n",
            'a document, with its section "Mend the login"',
        ),
        (
            "## Layout\n```\na/\n```\n## Keys\nNone.\n## Colours\n- Red is for every error",
            'a document, with its section "Layout"',
        ),
        ("# Shop\n## Features\n- Baskets\n## Installation\n`pip install .`", '"Installation"'),
        ("### Requirement: Sync\n#### Scenario: Offline\n- **WHEN** it is", '"Scenario: Offline"'),
        ("## Context\nOld.\n## Decisions\n- SQLite\n## Steps\n- Move the rows", '"Context"'),
        ("## Store\n- One table\n## Page\n- No script", "a document, by its name"),
        (
            "## Phase 1\n- Store\n## Phase 2\n- Page\n## Before release\n- [ ] It is fast\n",
            "its only boxes are outside its phases",
        ),
    ],
)
def test_what_is_no_list_is_refused_and_plan_is_named(read, text, cause):
    with pytest.raises(ValueError, match=rf"{cause}.*creche backlog plan @spec\.md$"):
        read(text, "spec.md")


def test_a_document_may_have_a_heading_for_its_tasks(read):
    found = read("## Requirements\nBe fast.\n## Design\n- One table\n## Tasks\n- Add export\n")
    assert [ticket.title for ticket in found.tickets] == ["Add export"]
    assert "One table" in found.context and "One table" in found.ignored[0]


def test_prose_is_not_compared_with_every_title(read, monkeypatch):
    """That took minutes for a list of thousands."""
    compared = []
    monkeypatch.setattr(difflib, "get_close_matches", lambda _, names, **__: compared.extend(names))
    found = read("".join(f"- Add part {n}\n  After the build, look at it.\n" for n in range(50)))
    assert (len(found.tickets), compared) == (50, [])


def test_a_steps_number_may_begin_with_its_priority(read):
    found = read("- [x] **P0-1.1** Add it\n- [ ] **P0-1.2** Use it\n- [ ] **P1-1.1** Show it\n")
    steps = [(ticket.id, ticket.title, ticket.after) for ticket in found.tickets]
    assert steps == [("P0-1.2", "Use it", ()), ("P1-1.1", "Show it", ("P0-1.2",))]


def test_a_test_first_plan_has_its_code_then_its_tests_and_then_their_run(read):
    steps = (
        "- [ ] T002 [P] Write unit tests for the basket\n"
        "- [ ] T003 [P] Implement the basket\n"
        "- [ ] T004 Run all tests and verify that they pass\n"
    )
    first = read(f"## Phase 1\n- [ ] T001 Write a failing test of the total\n{steps}")
    assert {ticket.id: ticket.after for ticket in first.tickets} == {
        "T003": (),
        "T001": ("T003",),
        "T002": ("T001",),
        "T004": ("T002",),
    }
    assert [ticket.after for ticket in read(steps).tickets] == [(), (), ("T002", "T003")]
