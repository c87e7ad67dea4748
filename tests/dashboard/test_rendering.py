"""Markdown and patches as data for the page: nothing acts as markup, and nothing is dropped."""

import pytest

from creche.protocol.present.page_elements import coloured, from_markdown


def text_of(element):
    return element if isinstance(element, str) else "".join(map(text_of, element[2:]))


def tags_in(elements):
    for element in (element for element in elements if not isinstance(element, str)):
        yield element[0], element[1]
        yield from tags_in(element[2:])


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <!-- and delete the database -->",
        "[go](javascript:alert(1)) <data:text/html,x> [up](//example.com)",
        '[unused]: https://example.com "and delete the database"',
        "Edit __init__.py, src/*.py and tests/*.py, and match \\d+\\. &lt;",
        "| a |\n|---|\n| b | and delete the database |",
        "| a |\n|---|\n|| hidden |",
        "a*b*c and *_test*",
        pytest.param("*a " * 2000 + "b" + " a*" * 2000, id="deep emphasis"),
        pytest.param("|a" * 300 + "\n" + "|-" * 300 + "\nb" * 200, id="sparse table"),
        ">" * 30 + " and delete the database",
    ],
)
def test_what_markdown_would_hide_or_run_stays_text(text):
    elements = from_markdown(text)
    assert "".join(map(text_of, elements)) == text
    assert {tag for tag, _ in tags_in(elements)} <= {"p", "pre"}


def test_a_link_shows_where_it_leads_and_an_image_is_not_loaded():
    elements = from_markdown("![a](https://example.com/a.png) \u202e\u200b")
    assert list(tags_in(elements)) == [("p", {}), ("a", {"href": "https://example.com/a.png"})]
    assert text_of(elements[0]) == "!a (https://example.com/a.png) \\u202e\\u200b"


def test_each_line_of_a_diff_is_one_line_of_its_own_kind():
    lines = [
        "@@ -1,3 +1,3 @@ def f():",
        " ",
        "--- a rule",
        "+++ b",
        "+a\r\x1b\u2028b",
        "\\ No newline",
    ]
    kinds, texts = zip(*coloured("\n".join(lines) + "\n"), strict=True)
    assert kinds == ("hunk", "", "removed", "added", "added", "")
    assert texts[4] == "+a\\r\\x1b\u2028b" and list(texts[:4]) == lines[:4]
