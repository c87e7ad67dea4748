"""Tickets as people write them by hand."""

import json

import pytest

from creche.tickets import Ticket, read_tickets

CLEAN = """\
- [ ] Add CSV export
  - Quote the commas.
  - Keep the header.
- [x] Remove the old flag
- [ ] Document it
  after: 1, 2
"""
WANTED = [
    Ticket("1", "Add CSV export", "- Quote the commas.\n- Keep the header."),
    Ticket("3", "Document it", after=("1",)),
]
NUMBERED = """\
1. [ ] Add CSV export
  - Quote the commas.
  - Keep the header.
2. [X] Remove the old flag
3. [ ] Document it (after 1 and 2)
"""
SAME = {
    "clean": CLEAN,
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "a title": "# Tonight\n\nSome words.\n" + CLEAN,
    "an underlined title": "Tonight\n=======\n" + CLEAN,
    "front matter": "---\ntags:\n- work\n---\n" + CLEAN,
    "headings between": CLEAN.replace("- [x]", "\n## Later\n\n- [x]"),
    "blank lines and trailing spaces": CLEAN.replace("\n- ", "  \n\n\n- "),
    "stars and tabs": CLEAN.replace("- [", "* [").replace("\n  ", "\n\t"),
    "indented": "".join(f"    {line}\n" for line in CLEAN.splitlines()),
    "no-break spaces": CLEAN.replace(" ", "\xa0"),
    "no last newline": CLEAN.rstrip(),
    "numbered": NUMBERED,
    "all numbered 1": NUMBERED.replace("2. ", "1. ").replace("3. ", "1. "),
    "numbered with brackets": NUMBERED.replace(". [", ") ["),
    "numbers after the boxes": CLEAN.replace("] Add", "] 1. Add").replace("] Doc", "] 3. Doc"),
    "struck out": CLEAN.replace("[x] Remove the old flag", "~~Remove the old flag~~"),
    "struck out, with a remark": CLEAN.replace("[x] Remove the old flag", "[ ] ~~Remove~~ (no)"),
    "under Done": CLEAN.replace("- [x]", "\n## Done\n-").replace(
        "- [ ] Doc", "\n## Next\n- [ ] Doc"
    ),
    "a full stop": NUMBERED.replace("2)", "2)."),
    "commented out": CLEAN + "\n<!--\n- [ ] Not yet\n-->\n",
    "after, by title": CLEAN.replace("after: 1, 2", "- **After:** add csv export"),
    "depends on": CLEAN.replace("after: 1, 2", "Depends on #1 #2"),
}


def words(found):
    """Its open tickets, with only their ids, words and order."""
    return [Ticket(t.id, t.title, t.body, t.after) for t in found.tickets]


@pytest.mark.parametrize("form", SAME)
def test_the_way_of_writing_makes_no_difference(read, form):
    found = read(SAME[form])
    assert (words(found), found.ignored) == (WANTED, [])


def test_a_ticket_may_have_an_id_of_its_own(read):
    found = read("- T1: One\n- [APP-7] Two (after: t1)\n- #12 Three\n- Four\n  id: x\n  after: #12")
    assert [(t.id, t.title, t.after) for t in found.tickets] == [
        ("T1", "One", ()),
        ("APP-7", "Two", ("T1",)),
        ("12", "Three", ()),
        ("x", "Four", ("12",)),
    ]


def test_prose_and_code_say_nothing_of_order(read):
    body = "Before: a crash\nAfter: a message\nAfter the fix, rest.\n```\nafter: 9\n- no\n```"
    [ticket] = words(read("- Clear it (after logout)\n  " + body.replace("\n", "\n  ")))
    assert ticket == Ticket("1", "Clear it (after logout)", body)


def test_a_plain_list_beside_a_checklist_is_named_and_not_worked_on(read):
    found = read("Notes:\n- Be careful\n\nTo do:\n" + CLEAN)
    assert words(found) == WANTED
    assert ["Notes" in said for said in found.ignored] == [True]


@pytest.mark.parametrize(
    "text",
    [
        "- [ ] A\n- [x] Done\n  - [ ] B",
        "- [ ] A\n\n# Later\n\n    - [ ] B",
        "- [ ] A\n\n<details>\n- [ ] B\n</details>",
        "1. A\n\nB\n",
    ],
)
def test_what_is_left_out_is_named(read, text):
    found = read(text)
    assert words(found) == [Ticket("1", "A")]
    assert [said.rpartition(": ")[2] for said in found.ignored] == ["B"]


def test_a_dependency_may_be_part_of_a_sentence(read):
    first, second = read("- ~/.config is ignored\n- B\n  Depends on #1 for the name.").tickets
    assert (first.title, second.after) == ("~/.config is ignored", ("1",))
    assert second.body == "Depends on #1 for the name."


def test_a_ticket_is_known_by_its_words_and_not_its_place(read):
    moved = read("- [ ] New\n" + CLEAN.replace("1, 2", "2")).tickets[1:]
    assert [ticket.digest for ticket in moved] == [ticket.digest for ticket in WANTED]


def test_json_as_github_gives_it(read):
    issues = [
        {"number": 12, "title": "Export", "body": None},
        {"number": 15, "title": "Docs", "body": "Say how.\r\n\r\nBlocked by #12", "labels": []},
        {"id": "last", "title": "Ship", "after": [12, "Docs"]},
    ]
    assert words(read("\ufeff" + json.dumps(issues), "issues.json")) == [
        Ticket("12", "Export"),
        Ticket("15", "Docs", "Say how.", ("12",)),
        Ticket("last", "Ship", "", ("12", "15")),
    ]


def test_an_export_may_have_closed_issues_or_lack_them(read):
    issues = [
        {"number": 1, "title": "Old", "state": "CLOSED"},
        {"number": 2, "title": "SHA-256: use it", "body": "Depends on #1, #7"},
    ]
    found = read(json.dumps(issues), "issues.json")
    assert words(found) == [Ticket("2", "SHA-256: use it")] and "#7" in found.ignored[0]


def test_a_folder(tmp_path):
    files = {
        "README.md": "# About",
        "2-export.md": "\ufeff# Export\r\n\r\nAs CSV.\r\n",
        "10-docs.md": "---\ntitle: Docs\nafter:\n  - 2\n---\nSay how.",
        "notes.txt": "",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    found = read_tickets(str(tmp_path))
    assert words(found) == [
        Ticket("2-export", "Export", "As CSV."),
        Ticket("10-docs", "Docs", "Say how.", ("2-export",)),
    ]
    assert found.ignored == ["Left out, as it is not Markdown with a title: notes.txt"]


@pytest.mark.parametrize(
    ("text", "name", "said"),
    [
        ("- Export\n- Docs\n  after: Exprot", "a.md", r'"Docs" \(2\) comes after `Exprot`.*export'),
        ("- Add a flag\n- Docs (after Add a flg)", "a.md", "after `Add a flg`"),
        ("1. A\n2. B\n\n# More\n\n1. C\n2. D (after 1)", "a.md", "several tickets"),
        ("- Docs (after 7)", "a.md", "after `7`, and no ticket"),
        ("- A (after 2)\n- B (after 1)\n- C", "a.md", r'circle: "A" \(1\) comes after "B"'),
        ("- A (after 1)", "a.md", "circle"),
        ("- A\n  one\n- A\n  two\n- B (after: A)", "a.md", "several tickets"),
        ("- A\n- A", "a.md", "same id or words"),
        ("- T1: A\n- T1: B", "a.md", "same id or words"),
        ("- [ ] A\n-[ ] B", "a.md", r"line 2, `-\[ \] B`, looks like a ticket"),
        ("To do\n2. A", "a.md", "line 2"),
        ("Only words.", "a.md", "no tickets"),
        ("- A\0", "a.md", "NUL"),
        ("", "a.md", "no tickets"),
        ("- Café".encode("cp1252"), "a.md", "not UTF-8"),
        ('[{"name": "A"}]', "a.json", "`title`"),
        ('[{"title": "A"},]', "a.json", "malformed"),
        ('{"issues": []}', "a.json", "no tickets"),
    ],
)
def test_what_cannot_be_used_is_refused_with_the_cause(read, text, name, said):
    with pytest.raises(ValueError, match=said):
        read(text, name)
