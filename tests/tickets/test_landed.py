"""Work that has landed is not paid for again, and no other work is taken for it."""

import hashlib
import json
import shlex
from pathlib import Path

import pytest

from creche.tickets import find_landed, find_progress, read_tickets

SECTION = "### Task 1: Lexer\n- [ ] write it\n- [ ] test it\n"
ISSUE = {"number": 7, "title": "Export", "body": "As CSV.\r\nDepends on #1", "description": "More"}
# A list, the texts of the tickets that release 0.3.0 made of it, and the ids that they now have.
RELEASED = {
    "plain": ("a.md", "- [ ] T1: A\n  - [x] one\n- [ ] B (after T1)", ["A - [x] one", "B"], "T1 2"),
    "phases": ("a.md", "## Phase 1\n- [ ] A\n  id: x\n- [ ] B\n  after: x", ["A", "B"], "x 2"),
    "spec-kit": ("a.md", "- [ ] T001 [P] Add it\n- [ ] T002 Use it", ["T001 [P] Add it"], "T001"),
    "OpenSpec": ("a.md", "- [ ] 1.1 A\n- [ ] 1.2 B", ["1.1 A", "1.2 B"], "1.1 1.2"),
    "Kiro": (
        "a.md",
        "- [ ] 1. A\n  - [ ] 1.1 B\n  - [ ] 1.2 C",
        ["A - [ ] 1.1 B - [ ] 1.2 C"],
        "1.1 1.2",
    ),
    "a section": ("a.md", SECTION, ["write it", "test it"], "1"),
    "half a section": ("a.md", SECTION, ["test it"], ""),
    "GitHub": ("a.json", json.dumps([ISSUE]), ["Export As CSV."], "7"),
    "a folder": ("a/1.md", "---\ntitle: A\ndescription: B\n---\nC", ["A C"], "1"),
}


def released_trailer(text):
    return f"Creche-Ticket: 1 {hashlib.sha256(text.encode()).hexdigest()[:12]}"


def commit(sh, message):
    sh(f"git commit -q --allow-empty -m {shlex.quote(message)}")


@pytest.mark.parametrize("case", RELEASED)
def test_what_release_0_3_landed_is_found_with_its_branch(sh, case):
    name, text, landed, ids = RELEASED[case]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    sh("git checkout -qb creche/0123456789ab")
    for words in landed:
        commit(sh, f"Work\n\n{released_trailer(words)}")
    sh("git checkout -q -")
    progress = find_progress(read_tickets(Path(name).parts[0]))
    assert (progress.branch, list(progress.commits)) == ("creche/0123456789ab", ids.split())


def test_a_step_is_not_taken_for_one_of_the_same_words_elsewhere(sh):
    plan = "- [ ] T001 Update the docs\n- [ ] T002 Add baskets\n- [ ] T003 Update the docs\n"
    Path("TODO.md").write_text("- [ ] Update the docs")
    Path("baskets.md").write_text(plan)
    Path("orders.md").write_text(plan.replace("baskets", "orders"))
    Path("again.md").write_text(f"# Another release\n{plan}")
    for name in ("TODO.md", "baskets.md"):
        commit(sh, read_tickets(name).tickets[0].commit_message)
    assert list(find_landed(read_tickets("baskets.md").tickets, "HEAD")) == ["T001"]
    assert find_landed(read_tickets("orders.md").tickets, "HEAD") == {}
    assert find_landed(read_tickets("again.md").tickets, "HEAD") == {}


@pytest.mark.parametrize(
    "change",
    [
        "mv a b",
        "mkdir b; mv a/tasks.md b/shop.md",
        "mv a b; sed -i -e 's/ ] T001/x] T001/' -e s/Docs/Manual/ b/tasks.md",
        "sed -i -e 's/# Shop/- [ ] T000 First/' a/tasks.md",
    ],
)
def test_a_plans_landed_steps_outlast_a_move_or_an_edit(sh, change):
    steps = ["Store", "Page", "Search", "Docs"]
    Path("a").mkdir()
    Path("a/tasks.md").write_text(
        "# Shop\n" + "".join(f"- [ ] T00{n} {title}\n" for n, title in enumerate(steps, 1))
    )
    sh("git checkout -qb creche/0123456789ab")
    for ticket in read_tickets("a/tasks.md").tickets[:2]:
        commit(sh, f"Work\n\n{ticket.trailer}")
    listed = read_tickets(sh(f"git checkout -q -; {change}; ls */*.md"))
    progress = find_progress(listed)
    assert progress.branch == "creche/0123456789ab"
    assert {*progress.commits, *(ticket.id for ticket in listed.done)} == {"T001", "T002"}


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.md", SECTION, SECTION.replace("[ ] write", "[x] write")),
        ("a.md", SECTION, "Use SQLite.\n" + SECTION.replace("Task 1", "Task 2")),
        ("a.md", "## Phase 1\n- [ ] T001 A", "## Phase 2: Store\n- [ ] T007 [P] A"),
        ("a.json", json.dumps([ISSUE]), json.dumps([ISSUE | {"comments": ["Thanks"]}])),
        ("a.csv", "Key,Summary,Status\nAPP-1,A,To Do", "Summary;Key;Status\nA;APP-1;In Progress"),
    ],
)
def test_what_changes_around_a_ticket_does_not_make_it_another(read, name, before, after):
    assert read(before, name).tickets[0].digest == read(after, name).tickets[0].digest
