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
""",
}


def a_test(name, call, expected):
    return f'from slugs import slugify\n\n\ndef test_{name}():\n    assert {call} == "{expected}"\n'


def with_accents(source):
    plain = 'title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()'
    source = source.replace("import re\n", "import re\nimport unicodedata\n")
    return source.replace('."""\n', f'."""\n    {plain}\n')


ACCENTS_TEST = a_test("accents", 'slugify("Crème brûlée")', "creme-brulee")
LIMIT_TEST = a_test("limit", 'slugify("a b c", max_words=2)', "a-b")
NEW_README = FILES["README.md"] + "It drops accents, and keeps at most `max_words` words.\n"
WITH_LIMIT = SLUGS.replace("(title)", "(title, max_words=None)").replace("()))", "())[:max_words])")


class Work(NamedTuple):
    """What the model does about a prompt that has all of `cues`."""

    cues: tuple[str, ...]
    answer: str
    files: dict[str, str] = {}


APPROVAL = json.dumps({"approved": True, "findings": []})
FINDING = json.dumps({"approved": False, "findings": ["No test has an accent."]})
# The first that fits is done. Later tickets come first, since Claude Code quotes recent commits.
SCRIPT = (
    Work(("Review this", "Keep accented", "test_accents.py"), APPROVAL),
    Work(("Review this", "Keep accented"), FINDING),
    Work(("Review this",), APPROVAL),
    Work(("Document both", "In the README"), "The README has both.", {"README.md": NEW_README}),
    Work(("Document both",), "QUESTION FOR THE PERSON: In the docstring, or the readme?"),
    Work(("No test has an accent.",), "I added the test.", {"test_accents.py": ACCENTS_TEST}),
    Work(("Keep accented",), "Only the accents go.", {"slugs.py": with_accents(WITH_LIMIT)}),
    Work(
        ("Add a max_words",),
        "slugify takes max_words.",
        {"slugs.py": WITH_LIMIT, "test_limit.py": LIMIT_TEST},
    ),
    Work(("Write a test",), "test_accents.py shows it.", {"test_accents.py": ACCENTS_TEST}),
    Work(("Fix this bug",), "Only the accents go.", {"slugs.py": with_accents(SLUGS)}),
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
    work = next(work for work in SCRIPT if all(cue in heard for cue in work.cues))
    replies = [*edits(work.files), Say(work.answer, 9000, 120)]
    calls_made = sum(turn.role == "tool_call" for turn in conversation.turns)
    return replies[calls_made]
