"""JSON with comments, as the installer and the adapters read it."""

import json

import pytest

from creche.hosts.agents.base import jsonc


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ('{"a": 1, // One.\r\n "b": /* Two,\n or more. */ 2}', {"a": 1, "b": 2}),
        (r'{"url": "ws://h/*x*/", "quote": "\"//"}', {"url": "ws://h/*x*/", "quote": '"//'}),
        ('// It says "nothing.\n', {}),
        ("", {}),
    ],
)
def test_comments_are_passed_over_and_strings_are_not(text, value):
    assert jsonc.loads(text) == value
    assert len(jsonc.blank_comments(text)) == len(text)


def test_trailing_commas_are_taken_only_on_request():
    text = '{"a": [1, /* Last. */ ], "b": ",]",}'
    assert jsonc.loads(text, allow_trailing_commas=True) == {"a": [1], "b": ",]"}
    with pytest.raises(json.JSONDecodeError):
        jsonc.loads(text)


def test_an_error_gives_its_line_in_the_file():
    with pytest.raises(json.JSONDecodeError, match="line 4"):
        jsonc.loads("/* One.\nTwo. */\n{\nfour}")
