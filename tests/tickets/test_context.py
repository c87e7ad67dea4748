"""What an author is told besides its ticket."""

import json
from pathlib import Path

import pytest

from creche.tickets import read_tickets

LIST = """\
# Sync

Use SQLite only. <!-- A template's advice. -->

## Store

Keep it in one file.

- [ ] Add the table

## Page

It has no script.

- [ ] Add the page

## Non-goals

- Delete the old API

<!-- For now. -->

## Done

It took a week.
"""


def test_a_ticket_has_the_text_of_its_own_section_and_that_of_none(read):
    found = read(LIST)
    general = "## Non-goals\n\n- Delete the old API\n\n# Sync\n\nUse SQLite only."
    assert [found.context_of(ticket) for ticket in found.tickets] == [
        f"## Store\n\nKeep it in one file.\n\n{general}",
        f"## Page\n\nIt has no script.\n\n{general}",
    ]


@pytest.mark.parametrize("key", ["api_key", "dsn", "internal_notes", "env"])
@pytest.mark.parametrize("value", ["Private", ["Private"], {"a": "Private"}])
def test_of_the_keys_beside_a_list_only_those_on_the_work_are_context(read, key, value):
    whole = {"description": "A shop.", "goals": ["Speed"], key: value, "tasks": [{"title": "A"}]}
    found = read(json.dumps(whole), "list.json")
    assert found.context == "description:\nA shop.\n\ngoals:\n- Speed"
    assert found.ignored == [f"These fields are not read: {key}"]


@pytest.mark.parametrize(
    "mark",
    [
        {"internal": True},
        {"confidential": True},
        {"visibility": {"type": "role", "value": "Administrators"}},
        {"jsdPublic": False},
    ],
)
def test_a_comment_that_is_not_for_all_is_withheld_and_named(read, mark):
    notes = [{"body": "Private", **mark}, {"body": "Use commas.", "internal": False}]
    issue = {"title": "A", "discussions": [{"notes": notes}]}
    found = read(json.dumps({"todo": [issue], "blocked": [issue]}), "issues.json")
    context = found.context_of(found.tickets[0])
    assert context == "A comment on the ticket, by someone:\nUse commas."
    assert found.ignored[-1].endswith("not read: comments that are internal or restricted")


def test_a_folders_readme_is_context(read):
    read("- Use SQLite only.<!-- Private. -->", "tickets/README.md")
    Path("tickets/1.md").write_text("# Add the table")
    assert read_tickets("tickets").context == "- Use SQLite only."


def test_a_spec_is_named_if_worktrees_have_it_and_is_quoted_if_not(sh):
    sh("""
        mkdir -p 'my specs/contracts'; cd 'my specs'; echo '- [ ] T001 Add it' > tasks.md
        echo Committed > spec.md; echo Old > plan.md; git add .; git commit -qm Specs
        echo Edited > plan.md; echo Untracked > contracts/api.yaml; echo Other > diary.md
    """)
    found = read_tickets("my specs/tasks.md")
    assert found.context.split("\n\n") == [
        "Read what bears on your task in these, from the repository's root: `my specs/spec.md`.",
        "From plan.md, beside the list:",
        "Edited",
        "From api.yaml, beside the list:",
        "Untracked",
    ]
    assert found.ignored == [
        "Authors get the text of these, which are not committed: plan.md; api.yaml"
    ]


@pytest.mark.parametrize(
    ("path", "script"),
    [
        ("a/tasks.md", "touch a/spec.md; echo Private | tee a/contracts/.env a/contracts/a.key"),
        ("tasks.md", "touch spec.md; mkdir contracts; echo Private > contracts/wallet.json"),
        ("tasks.md", "mkdir specs; echo Private > specs/other.md"),
        ("tasks.md", "mkdir ../docs; echo Private > ../docs/prd.md"),
        ("a/tasks.md", "echo Private > .env; ln -s ../.env a/spec.md"),
        ("a/tasks.md", "echo Private > a/plan.md; echo plan.md > .gitignore"),
        ("TODO.md", "echo Private > plan.md; echo '*.md' > .gitignore"),
        ("TODO.md", "echo '<!-- Private -->' > plan.md"),
        ("../TODO.md", "echo Private > ../plan.md"),
    ],
)
def test_what_may_be_private_or_unrelated_is_not_quoted(sh, path, script):
    sh(f"mkdir -p a/contracts; echo '- [ ] Add it' > {path}; {script}")
    assert "Private" not in read_tickets(path).context


@pytest.mark.parametrize("folder", [".kiro/specs/sync", "../sync"])
def test_a_plan_that_is_kept_out_of_git_has_its_specs(sh, folder):
    sh(f"""
        echo .kiro > .gitignore; mkdir -p {folder}; cd {folder}
        echo '- [ ] 1. Add it' > tasks.md; echo 'Use SQLite.' > design.md
    """)
    assert "Use SQLite." in read_tickets(folder).context


def test_a_spec_that_is_no_text_is_named_and_stops_nothing(read):
    Path("spec.md").write_bytes("Café".encode("cp1252"))
    found = read("- Add it")
    assert (len(found.tickets), found.context) == (1, "")
    assert found.ignored == ["Authors do not get these, which cannot be read as UTF-8: spec.md"]


def test_a_long_context_is_cut_and_the_person_is_told(read):
    long = "Many words. " * 10_000
    Path("spec.md").write_text(long)
    Path("design.md").write_text("Short, and whole.")
    issue = {"id": "A", "title": "Add it", "comments": [long, "The last word."]}
    found = read(json.dumps({"description": long, "tasks": [issue]}), "list.json")
    context = found.context_of(found.tickets[0])
    assert 60_000 < len(context) < 64_200
    assert "Short, and whole." in context and "The last word." in context
    cut = [said.rpartition(": ")[2] for said in found.ignored if "only the start" in said]
    assert cut == ["A; the list", "spec.md"]
