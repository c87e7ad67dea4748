"""The small project of the guides, and the model that works on it."""

import json
from typing import NamedTuple

from tests.rig.conversation import Call, Say

SLUGS = '''\
import re


def slugify(title):
    """Turn a title into the last part of a URL."""
    return "-".join(re.findall(r"[a-z0-9]+", title.lower()))
'''
FILES = {
    ".gitignore": "__pycache__/\n.pytest_cache/\n",
    "README.md": "# slugs\n\n`slugify(title)` turns a title into the last part of a URL.\n",
    "slugs.py": SLUGS,
    "test_slugs.py": """\
from slugs import slugify


def test_words_are_joined():
    assert slugify("Hello, World!") == "hello-world"


def test_an_apostrophe():
    assert slugify("Ada's blog") == "ada-s-blog"
""",
}
PYPROJECT = """\
[project]
name = "slugs"
version = "1.0"
requires-python = ">=3.11"

[dependency-groups]
dev = ["pytest"]
"""


def a_test(name, call, expected):
    return f'from slugs import slugify\n\n\ndef test_{name}():\n    assert {call} == "{expected}"\n'


def with_accents(source):
    plain = 'title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()'
    source = source.replace("import re\n", "import re\nimport unicodedata\n")
    return source.replace('."""\n', f'."""\n    {plain}\n')


ACCENTS_TEST = a_test("accents", 'slugify("Crème brûlée")', "creme-brulee")
NEW_README = FILES["README.md"] + "It drops apostrophes, and the accents of letters.\n"
WITHOUT_APOSTROPHES = SLUGS.replace("title.lower()", """title.lower().replace("'", "")""")
CHANGED_TEST = FILES["test_slugs.py"].replace("ada-s-blog", "adas-blog")


class Response(NamedTuple):
    """What the model does about a prompt that has all of `cues`."""

    cues: tuple[str, ...]
    answer: str
    files: dict[str, str] = {}


def report(subject, summary, changed_tests="none"):
    """An author's account, in the form that it is asked for."""
    return (
        f"Outcome: done\nSubject: {subject}\nSummary: {summary}\nUnverified: none\n"
        f"Changed tests: {changed_tests}"
    )


def review(*findings, **rulings):
    return json.dumps({"approved": not findings, "findings": findings, **rulings})


ACCENTS_REPORT = report("Keep accented letters", "Only the accents go.")
REQUIRED = {"number": 1, "quote": '"Ada\'s blog" should give "adas-blog"'}
PLAN = {
    "context": "Slugs should read as their titles do.",
    "tickets": [
        {
            "title": "Drop apostrophes",
            "body": "In `slugify`, an apostrophe splits a word.",
            "done_when": [f'{REQUIRED["quote"]}, and no longer "ada-s-blog".'],
            "after": [],
        },
        {
            "title": "Keep accented letters, as plain ones",
            "body": "`slugify` drops them.",
            "done_when": ['"Crème brûlée" gives "creme-brulee".'],
            "after": [1],
        },
    ],
    "questions": [],
}
# The first that fits is done. Later tickets come first, since their prompts name earlier ones.
SCRIPT = (
    Response(("Split this goal",), json.dumps(PLAN)),
    Response(("Review this", "Document both"), review()),
    Response(("Review this", "Keep accented", "test_accents.py"), review()),
    Response(("Review this", "Fix this bug"), review()),
    Response(("Review this", "Keep accented"), review("No test has an accent.")),
    Response(("Review this", "Drop apostrophes"), review(changed_tests=[REQUIRED])),
    Response(
        ("Document both", "In the README"),
        report("Document both changes", "The README has both."),
        {"README.md": NEW_README},
    ),
    Response(("Document both",), "QUESTION FOR THE PERSON: In the docstring, or the readme?"),
    Response(
        ("No test has an accent.",),
        report("Keep accented letters", "Only the accents go, and a test now shows it."),
        {"test_accents.py": ACCENTS_TEST},
    ),
    Response(("Keep accented",), ACCENTS_REPORT, {"slugs.py": with_accents(WITHOUT_APOSTROPHES)}),
    Response(
        ("Drop apostrophes",),
        report(
            "Drop apostrophes",
            "An apostrophe no longer splits a word.",
            changed_tests="test_an_apostrophe expected the old slug.",
        ),
        {"slugs.py": WITHOUT_APOSTROPHES, "test_slugs.py": CHANGED_TEST},
    ),
    Response(("Write a test",), "test_accents.py shows it.", {"test_accents.py": ACCENTS_TEST}),
    Response(("Fix this bug",), ACCENTS_REPORT, {"slugs.py": with_accents(SLUGS)}),
)


def edits(files):
    """Claude Code's calls. It writes to an existing file only after reading it."""
    for name, content in files.items():
        if name in FILES:
            yield Call("Read", {"file_path": name}, 9000, 80)
        yield Call("Write", {"file_path": name, "content": content}, 9000, 400)


def dispatched_model(conversation):
    """It goes by the request alone, so the order of requests does not matter."""
    if not conversation.tools:  # A side request, as for a session's title.
        return Say("a title", 0, 0)
    heard = "\n".join(turn.text for turn in conversation.turns if turn.role == "user")
    response = next(each for each in SCRIPT if all(cue in heard for cue in each.cues))
    replies = [*edits(response.files), Say(response.answer, 9000, 120)]
    calls_made = sum(turn.role == "tool_call" for turn in conversation.turns)
    return replies[calls_made]
