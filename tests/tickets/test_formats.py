"""Each tool's list is read as its author meant, however it was saved."""

import csv
import io
import json
import shutil
from pathlib import Path

import msgspec
import pytest

from creche.tickets import read_tickets

LISTS = Path(__file__).parent / "lists"
# The open tickets, as "id: title < the ids that it comes after", and then the ids of the done.
TICKETS = {
    "spec-kit.md": (
        "T002: Add the linter",
        "T003: Add the formatter",
        "T004: Test the basket in tests/test_basket.py < T006",
        "T005: Add the model < T002 T003",
        "T006: Add the service < T005",
        "T007: Write the manual (depends on all stories) < T004",
        "T001",
    ),
    "kiro.md": (
        "2.2: Index it",
        "4.1: Lay it out < 2.2",
        "6: Wire them together < 4.1",
        "1 2.1 3 5",
    ),
    "openspec.md": (
        "1.2: Add the query",
        "2.1: Show a buyer's notes < 1.2",
        "2.2: Run the tests < 2.1",
        "1.1",
    ),
    "ralphex.md": ("2: Add the parser", "3: Update the docs < 2", "1"),
    "fix_plan.md": ("1: Mend the login", "2: Tidy the footer < 1", "4"),
    "table.md": ("2: Add the query", "3: Add the page < 2", "1"),
    "backlog-md": ("TASK-2: Export the rows", "TASK-3: Docs: mention #2 < TASK-2", "TASK-1"),
    "task-master.json": ("2: Add auth", "3: Add a profile < 2", "1"),
    "prd.json": ("US-002: Show the badge", "US-003: Filter by badge < US-002", "US-001"),
    "beads.jsonl": ("sh-c3: Add the checkout < sh-a1.1", "sh-a1.1: Add the model", "sh-b2"),
    "github.json": ("12: Export", "15: Docs < 12", "9"),
    "github-rest.json": ("12: Export", ""),
    "github-project.tsv": ("12: Export", "9"),
    "gitlab.json": ("7: Export", "8"),
    "gitlab.csv": ("7: Export", "8"),
    "jira.json": ("APP-1: Export", "APP-2: Docs < APP-1", ""),
    "jira.csv": ("APP-1: Export", "APP-3: Docs < APP-1", "APP-2"),
    "linear.json": ("ENG-1: Export", "ENG-2: Docs < ENG-1", ""),
    "linear.csv": ("ENG-1: Export", "ENG-3: Docs < ENG-1", "ENG-2"),
    "plain.yaml": ("1.10: Export", "1.1: Docs < 1.10", "3"),
}
# Of the first open ticket: its reference, and words of its body and of its context.
FIRSTS = {
    "spec-kit.md": (None, [], ["Phase 1: Setup", "Keep prices in cents"]),
    "kiro.md": (None, ["By name", "Requirements: 2.3"], ["Build the store", "in one file"]),
    "openspec.md": (None, [], ["1. Store"]),
    "ralphex.md": (None, ["`parse.go`", "- [ ] run the tests"], ["without regular", "feels fast"]),
    "fix_plan.md": (None, ["on an empty password"], []),
    "backlog-md": ("TASK-2", ["As CSV.", "It has a header"], []),
    "task-master.json": (None, ["Sign in.", "RS256", "a bad key", "[x] Keys", "[ ] Tokens"], []),
    "prd.json": (None, ["In red.", "- It is on each card"], ["card.tsx", "urgent orders"]),
    "beads.jsonl": ("sh-c3", [], []),
    "github.json": ("#12", ["As CSV.\n- [x] Rows"], ["by owner:\nUse semicolons."]),
    "github-rest.json": ("#12", [], []),
    "github-project.tsv": ("#12", [], []),
    "gitlab.json": ("#7", ["As CSV."], []),
    "gitlab.csv": ("#7", ["As CSV, with a header."], []),
    "jira.json": ("APP-1", ["As CSV.\n\n- Quote commas"], ["by Owner:\nUse semicolons."]),
    "jira.csv": ("APP-1", ["open the page", "spreadsheet"], ["semicolons", "a header", "files"]),
    "linear.json": ("ENG-1", ["As CSV."], ["by Owner:\nUse semicolons."]),
    "linear.csv": ("ENG-1", ["As CSV."], []),
    "plain.yaml": (None, [], ["Tidy the shop."]),
}
# Words of each sentence that the person is told. The other lists bring none.
NOTICES = {
    "spec-kit.md": ["come after their code, so that the check passes: T004"],
    "kiro.md": ["Checkpoints go to no agent", "optional: Fuzz it"],
    "openspec.md": ["its box is `[~]`: Cache it"],
    "ralphex.md": ['the list under "Success criteria"'],
    "fix_plan.md": ['under "Future Enhancements": Add themes'],
    "task-master.json": ["and not: mobile.tasks", "`deferred`: 4", "is left out: 5"],
    "github.json": ["`NOT_PLANNED`: 8"],
    "github-rest.json": ["comments, of which the file has only the number", "`pull_request`: 13"],
    "jira.json": ["an unfinished issue that the list lacks: APP-3", "`QA`, is not known"],
    "jira.csv": ["`Won't Do`: APP-4"],
    "linear.json": ["`canceled`: ENG-3"],
    "linear.csv": ["`In Review`: ENG-4"],
    "plain.yaml": ["These fields are not read: mood"],
}
SAVED = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "a BOM": lambda text: text.encode("utf-8-sig"),
    "no last newline": lambda text: text.rstrip("\n").encode(),
    "blank lines around": lambda text: f"\n{text}\n\n".encode(),
}
TABLES = {
    "semicolons": lambda rows: (rows, ";"),
    "tabs": lambda rows: (rows, "\t"),
    "a title row": lambda rows: ([["Issues of the shop"], [], *rows], ","),
    "a line that names the separator": lambda rows: ([["sep=", ""], *rows], ";"),
    "capitals": lambda rows: ([[name.upper() for name in rows[0]], *rows[1:]], ","),
    "columns in reverse": lambda rows: ([row[::-1] for row in rows], ","),
    "padded cells": lambda rows: ([[f" {cell} " for cell in row] for row in rows], ","),
    "empty rows": lambda rows: ([*rows[:2], [""] * len(rows[0]), *rows[2:], []], ","),
    "the header again": lambda rows: ([*rows[:2], rows[0], *rows[2:]], ","),
    "a row of totals": lambda rows: ([*rows, ["Total", "", "3"]], ","),
}


def outline(found):
    lines = [f"{t.id}: {t.title} < {' '.join(t.after)}".removesuffix(" < ") for t in found.tickets]
    return (*lines, " ".join(ticket.id for ticket in found.done))


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """Puts a sample in a folder by itself, and gives its path."""
    monkeypatch.chdir(tmp_path)

    def copy(name):
        copier = shutil.copytree if (LISTS / name).is_dir() else shutil.copy
        return Path(copier(LISTS / name, tmp_path / name))

    return copy


def test_every_sample_is_tested():
    assert {path.name for path in LISTS.iterdir()} == set(TICKETS)


@pytest.mark.parametrize("name", TICKETS)
def test_ids_done_marks_and_order(copy, name):
    assert outline(read_tickets(str(copy(name)))) == TICKETS[name]


@pytest.mark.parametrize("name", FIRSTS)
def test_references_bodies_and_comments(copy, name):
    found = read_tickets(str(copy(name)))
    first = found.tickets[0]
    reference, in_body, in_context = FIRSTS[name]
    assert first.reference == reference
    assert [words for words in in_body if words not in first.body] == []
    assert [words for words in in_context if words not in found.context_of(first)] == []
    assert "Spam" not in first.context and "Cookies" not in first.body


@pytest.mark.parametrize("name", TICKETS)
def test_the_person_is_told_of_what_is_left_out_and_of_nothing_else(copy, name):
    said = read_tickets(str(copy(name))).ignored
    wanted = NOTICES.get(name, [])
    assert len(said) == len(wanted), said
    assert all(words in sentence for words, sentence in zip(wanted, said, strict=True)), said


@pytest.mark.parametrize("name", TICKETS)
def test_the_way_of_saving_makes_no_difference(copy, name):
    path = copy(name)
    clean = read_tickets(str(path))
    texts = {file: file.read_text() for file in (path.iterdir() if path.is_dir() else [path])}
    for way, save in SAVED.items():
        for file, text in texts.items():
            file.write_bytes(save(text))
        assert read_tickets(str(path)) == clean, way


@pytest.mark.parametrize("name", TICKETS)
def test_nor_does_a_name_in_capitals(copy, name):
    path = copy(name)
    assert outline(read_tickets(str(path.rename(name.upper())))) == TICKETS[name]


@pytest.mark.parametrize("name", [name for name in TICKETS if name.endswith(".csv")])
def test_nor_does_the_layout_of_a_table(read, name):
    rows = list(csv.reader(io.StringIO((LISTS / name).read_text())))
    for way, lay_out in TABLES.items():
        changed, separator = lay_out(rows)
        text = io.StringIO()
        csv.writer(text, delimiter=separator).writerows(changed)
        assert outline(read(text.getvalue(), name)) == TICKETS[name], way


@pytest.mark.parametrize(
    "done",
    [
        {"status": "done"},
        {"Status": "DONE"},
        {"state": "closed"},
        {"passes": True},
        {"completed": "2026-01-02"},
        {"closedAt": "2026-01-02T10:00:00Z"},
        {"Is Closed": "yes"},
        {"status": "[x]"},
        {"status": {"name": "Live", "statusCategory": {"name": "Done"}}},
    ],
)
def test_each_tools_word_for_done(read, done):
    new = {"id": 2, "title": "New", "description": "In blue.", "dependencies": [1]}
    found = read(json.dumps([{"id": 1, "title": "Old", **done}, new]), "list.json")
    assert (outline(found), found.tickets[0].body) == (("2: New", "1"), "In blue.")


@pytest.mark.parametrize(
    "fields",
    [
        {"state": "opened", "closed_at": "2026-01-02"},
        {"closedAt": "0001-01-01T00:00:00Z"},
        {"passes": False, "category": "review"},
        {"Backend": "✓"},
    ],
)
def test_what_only_looks_like_an_end_leaves_a_ticket_open(read, fields):
    assert outline(read(json.dumps([{"title": "A", **fields}]), "a.json")) == ("1: A", "")


@pytest.mark.parametrize(("name", "value"), [("Current status", "Done"), ("Progress", "100%")])
def test_a_field_with_no_role_may_say_that_the_work_is_over(read, name, value):
    found = read(f"title,{name}\nA,{value}\nB,\n", "a.csv")
    assert outline(found) == ("2: B", "")
    assert found.ignored == [f"Left out, as its `{name}` is `{value}`: A"]


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("title,Update guide,Updated\nA,Bump the schema first.,2 Jan 2026 3:00 PM", "a.csv"),
        ("| Task | Status | Update guide |\n|-|-|-|\n| A | [ ] | Bump the schema first. |", "a.md"),
    ],
)
def test_a_sentence_that_is_not_read_is_named_whatever_its_field_is_called(read, text, name):
    assert read(text, name).ignored == ["These fields are not read: Update guide"]


def test_a_list_that_its_key_sets_aside_is_named(read):
    found = read('{"todo": [{"title": "A"}], "blocked": [{"title": "B"}]}', "a.json")
    assert outline(found) == ("1: A", "")
    assert found.ignored == ["Only `todo` is read, and not: blocked"]


@pytest.mark.parametrize("other", [{"_type": "memory", "key": "a", "value": "B"}, {"schema": 2}])
def test_a_record_that_is_no_ticket_is_left_out_and_named(read, other):
    found = read(f'{{"id": "sh-a", "title": "A"}}\n{json.dumps(other)}', "issues.jsonl")
    assert outline(found) == ("sh-a: A", "")
    assert ["are no tickets: number 2" in said for said in found.ignored] == [True]


def grouped(key, **second):
    a, b, c = ({"id": name, "name": name.lower(), "description": "Do it."} for name in "ABC")
    store = {"id": 1, "name": "Store", "description": "In one file.", "tasks": [a, b]}
    return json.dumps({key: [store, {"title": "Page", "tasks": [c], **second}, {"tasks": []}]})


@pytest.mark.parametrize(
    ("text", "tickets"),
    [
        (grouped("phases"), ("A: a", "B: b < A", "C: c < B", "")),
        (grouped("epics"), ("A: a", "B: b", "C: c", "")),
        (grouped("phases", status="done"), ("A: a", "B: b < A", "C")),
        (grouped("phases", status="deferred"), ("A: a", "B: b < A", "")),
        (
            grouped("phases", tasks=[{"id": "C", "title": "c", "dependsOn": []}]),
            ("A: a", "B: b", "C: c < A B", ""),
        ),
    ],
)
def test_groups_hold_tickets_and_phases_are_done_in_turn(read, text, tickets):
    found = read(text, "prd.json")
    assert outline(found) == tickets
    assert found.tickets[0].context == "It is a part of: Store\n\nIn one file."


def test_the_tasks_of_a_ticket_are_its_steps(read):
    found = read('{"stories": [{"title": "A", "tasks": [{"title": "B"}]}]}', "prd.json")
    assert [(ticket.title, ticket.body) for ticket in found.tickets] == [("A", "- [ ] B")]


def test_issues_keep_their_numbers(read):
    assert outline(read("Issue number,Title\n7,A\n6,B", "a.csv")) == ("7: A", "6: B", "")


@pytest.mark.parametrize(("more", "order"), [({}, "CBAD"), ({"passes": False}, "ABCD")])
def test_the_most_urgent_word_leads_except_in_a_plan(read, more, order):
    priorities = {"A": "low", "B": "Medium", "C": "HIGH", "D": "No priority"}
    tasks = [{"title": title, "priority": word} | more for title, word in priorities.items()]
    found = read(json.dumps(tasks), "tasks.json")
    assert "".join(ticket.title for ticket in found.tickets) == order


@pytest.mark.parametrize(("later", "sooner"), [("1|i03bwo:", "1|i03bw0:"), ("10", "2")])
def test_issues_of_one_priority_go_by_their_rank(read, later, sooner):
    rows = f"APP-2,Test it,Medium,{later}\nAPP-1,Add it,Medium,{sooner}"
    found = read(f"Issue key,Summary,Priority,Custom field (Rank)\n{rows}", "jira.csv")
    assert [ticket.id for ticket in found.tickets] == ["APP-1", "APP-2"]


def test_subtasks_say_which_they_come_after(read):
    steps = [{"id": 1, "title": "Show it", "dependencies": [2]}, {"id": 2, "title": "Store it"}]
    [ticket] = read(json.dumps([{"title": "Add it", "subtasks": steps}]), "tasks.json").tickets
    assert "- [ ] 1: Show it\n  It comes after 2.\n- [ ] 2: Store it" in ticket.body


def test_beads_of_one_priority_begin_with_the_oldest(read):
    days = {"sh-a.1": "01", "sh-a.10": "03", "sh-a.2": "02"}
    beads = [
        {"id": name, "title": "A", "issue_type": "task", "created_at": f"2026-01-{day}"}
        for name, day in days.items()
    ]
    found = read("\n".join(map(json.dumps, beads)), "issues.jsonl")
    assert [ticket.id for ticket in found.tickets] == ["sh-a.1", "sh-a.2", "sh-a.10"]


def test_a_file_in_a_folder_may_say_in_its_text_that_it_is_done(copy):
    Path("t").mkdir()
    for name, text in enumerate(["# A\n\n**Status:** Done", "# B ✅", "# C\n\nStatus: open"], 1):
        Path(f"t/{name}.md").write_text(text)
    assert outline(read_tickets("t")) == ("3: C", "1 2")


def test_stories_with_no_title_take_their_description(read):
    stories = [{"description": f"Show {n}", "steps": ["Look"], "passes": n == 1} for n in (1, 2, 3)]
    assert outline(read(json.dumps(stories), "prd.json")) == ("2: Show 2", "3: Show 3 < 2", "1")


def test_a_number_that_a_data_frame_wrote_is_whole(read):
    [ticket] = read("iid,title\n7.0,Export\n", "issues.csv").tickets
    assert (ticket.id, ticket.reference) == ("7", "#7")


def test_an_export_may_be_bigger_than_a_run_can_hold_if_its_open_issues_are_not(read):
    def export(state):
        old = [{"title": f"Old {n}", "body": "x" * 2**20, "state": state} for n in range(9)]
        return json.dumps([*old, {"title": "New"}])

    assert len(msgspec.json.encode(read(export("closed"), "issues.json"))) < 2000
    with pytest.raises(ValueError, match=r"10 open and 0 done tickets take 9,4.*one label"):
        read(export("open"), "issues.json")


def test_half_an_emoji_does_no_harm(read):
    [ticket] = read('[{"title": "Cut \\ud83d"}]', "issues.json").tickets
    assert ticket.title == "Cut ?"


@pytest.mark.parametrize(
    ("sample", "name", "folder", "beside"),
    [
        ("spec-kit.md", "specs/001/tasks.md", "specs/001", "specs/001/spec.md"),
        ("beads.jsonl", ".beads/issues.jsonl", ".beads", ".beads/README.md"),
        ("task-master.json", ".taskmaster/tasks/tasks.json", ".taskmaster", ".taskmaster/a.md"),
    ],
)
def test_a_tools_folder_stands_for_its_list(read, sample, name, folder, beside):
    read((LISTS / sample).read_text(), name)
    Path(beside).write_text("# About\n")
    assert outline(read_tickets(folder)) == TICKETS[sample]


def test_so_does_that_of_backlog_md(copy):
    Path("backlog").mkdir()
    Path("backlog/config.yml").write_text("project_name: Shop\n")
    copy("backlog-md").rename("backlog/tasks")
    assert outline(read_tickets("backlog")) == TICKETS["backlog-md"]


def test_task_masters_current_tag_is_read(read):
    Path(".taskmaster").mkdir()
    Path(".taskmaster/state.json").write_text('{"currentTag": "mobile"}')
    found = read((LISTS / "task-master.json").read_text(), ".taskmaster/tasks/tasks.json")
    assert outline(found) == ("1: Port it", "")


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ('{"title": "An order", "type": "object"}', "schema.json", "no tickets.*backlog plan"),
        ('{"tasks": [{"label": "Build"}]}', "tasks.json", "no tickets.*backlog plan"),
        ('[{"title": "A", "body": {"type": "doc", "content": 1}}]', "a.json", "Expected `array`"),
        ("a,b\n1,2\n", "a.csv", "no tickets.*backlog plan"),
        ('{"web": [{"title": "A"}], "app": [{"title": "B"}]}', "a.json", "several lists: `web`"),
        ("title,status\nAdd rows, columns,open\n", "a.csv", "more cells than the header"),
        ('title,status\n"Add rows,open\n', "a.csv", "CSV is malformed by line 2"),
        ("tasks:\n\t- title: A\n", "a.yaml", "YAML is malformed.*line 2"),
        ("title\nCafé\n".encode("cp1252"), "a.csv", "not UTF-8"),
        ("title\nA\n".encode("utf-16"), "a.csv", "it may be UTF-16. Save it as UTF-8"),
    ],
)
def test_data_that_cannot_be_used_is_refused_with_the_cause(read, text, name, said):
    with pytest.raises(ValueError, match=said):
        read(text, name)
