"""Taking an earlier change back out of a file."""

import difflib

from hypothesis import given, settings
from hypothesis import strategies as st

from creche.protocol.base.lines import Hunk, without_earlier


def undone(first, middle, last):
    def hunks(other):
        opcodes = difflib.SequenceMatcher(None, middle, other, autojunk=False).get_opcodes()
        return [Hunk(a, b, other[c:d]) for kind, a, b, c, d in opcodes if kind != "equal"]

    return without_earlier(middle, hunks(first), hunks(last)).splitlines(keepends=True)


def edited(lines, edits, mark):
    """Each line is kept, deleted, or followed by a new one."""
    result = []
    for number, (line, edit) in enumerate(zip(lines, edits, strict=False)):
        result += {"keep": [line], "delete": [], "add": [line, b"%s %d\n" % (mark, number)]}[edit]
    return result + lines[len(edits) :]


EDITS = st.lists(st.sampled_from(["keep", "keep", "delete", "add"]), max_size=12)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(EDITS, EDITS)
def test_the_earlier_changes_lines_go_and_the_later_ones_stay(earlier, later):
    first = [b"line %d\n" % number for number in range(8)]
    middle = edited(first, earlier, b"setup")
    last = edited(middle, later, b"author")

    result = undone(first, middle, last)

    assert undone(first, middle, middle) == first
    assert undone(middle, middle, last) == last
    assert undone(first, middle, first) == first
    assert [line for line in result if line in middle or line in last] == [
        line for line in last if not line.startswith(b"setup")
    ]


def test_a_last_line_with_no_ending_is_not_joined_to_a_new_one():
    middle = [b"a\n", b"token\n"]
    assert undone([b"a"], middle, [*middle, b"b\n"]) == [b"a\n", b"b\n"]
