"""Finding the one answer in what a model says."""

import json

import pytest

from creche.protocol.journal import effects as fx
from creche.protocol.run import json_in_text
from creche.protocol.run.posts import answer_to, fitted

VERDICT = {"type": "object", "properties": {"ok": {"type": "boolean"}}, "required": ["ok"]}
FINDINGS = {"type": "array", "items": VERDICT}
NO, YES = '{"ok": false}', '{"ok": true}'


def fence(text):
    return f"\n```json\n{text}\n```\n"


@pytest.mark.parametrize(
    ("reply", "schema"),
    [
        (f"{fence(NO)}Once that is fixed:{fence(YES)}", VERDICT),
        (f"I say {NO}. Once that is fixed:{fence(YES)}", VERDICT),
        (f"{fence(NO)}Once that is fixed: {YES}", VERDICT),
        (fence(f"{NO}\n{YES}") + fence(YES), VERDICT),
        ('{"ok": false, "ok": true}', VERDICT),
        (f"I found [{NO}]. Once that is fixed:{fence('[]')}", FINDINGS),
        (fence("false") + fence("true"), {"type": "boolean"}),
    ],
)
def test_two_answers_that_disagree_are_refused(reply, schema):
    with pytest.raises(ValueError, match="two answers that disagree"):
        fitted(reply, schema)


@pytest.mark.parametrize(
    "reply",
    [
        NO,
        f"I say {NO}.",
        f"{fence(NO)}Again:{fence(NO)}",
        f'I say {NO}. Again: {{ "ok":false }}',
        f'The file has {{"port": 80}}, so:{fence(NO)}',
        f'So: {{"ok": false, "later": {YES}}}',
        '{"ok": false, "note": "not ```{\\"ok\\": true}```"}',
    ],
)
def test_one_answer_is_taken_however_it_is_wrapped(reply):
    assert fitted(reply, VERDICT)["ok"] is False


@pytest.mark.parametrize(
    ("reply", "schema"),
    [
        (f"Now {NO}, and later {YES}", VERDICT),
        (f"[{NO}, {YES}]", VERDICT),
        ('It sets x = [], and I found [{"wrong": 1}]', FINDINGS),
        ('[{ok: false, "tags": [], "more": []}]', FINDINGS),
        pytest.param("[" * 100_000, FINDINGS, id="endless"),
    ],
)
def test_a_scrap_that_happens_to_fit_is_not_the_answer(reply, schema):
    with pytest.raises(ValueError, match=r"\w"):
        fitted(reply, schema)


def test_an_index_in_prose_is_no_rival():
    assert fitted(f"See lines[0].{fence('[4]')}", {"type": "array"}) == [4]


@pytest.mark.parametrize(
    ("request_", "first", "second"),
    [
        (fx.AgentRequest("Review.", schema=VERDICT), NO, YES),
        (fx.BreakpointRequest("Ship?"), '{"approved": false}', '{"approved": true}'),
        (fx.ShellRequest("make"), '{"exitCode": 1}', '{"exitCode": 0}'),
    ],
)
def test_a_hosts_post_is_held_to_the_same(request_, first, second):
    with pytest.raises(ValueError, match="two answers that disagree"):
        answer_to(request_, fence(first) + fence(second))
    assert answer_to(request_, fence(first) * 2) == answer_to(request_, first)


@pytest.mark.parametrize("opening", ["[1,", '{"a": ', '["]\\"}", '])
def test_an_answer_that_is_nested_and_cut_off_is_read_once(monkeypatch, opening):
    read = []

    class Counting(json.JSONDecoder):
        def raw_decode(self, text, start=0):
            try:
                value, end = super().raw_decode(text, start)
            except json.JSONDecodeError as error:
                read.append(error.pos - start)
                raise
            read.append(end - start)
            return value, end

    monkeypatch.setattr(json_in_text, "_LAST_KEY_WINS", Counting())
    reply = opening * 300 + "[" + "1," * 10_000
    with pytest.raises(ValueError, match="is not of type 'array'"):
        fitted(reply, FINDINGS)
    assert len(reply) <= sum(read) <= 2 * len(reply)


def test_what_is_whole_inside_a_broken_draft_is_still_a_rival():
    with pytest.raises(ValueError, match="two answers that disagree"):
        fitted(f'{{"draft": [[{NO}, oops{fence(YES)}', VERDICT)


def test_thousands_of_fences_are_not_each_tried():
    with pytest.raises(ValueError, match="too much beside the answer"):
        fitted(fence("1") * 5000 + fence(YES), VERDICT)


def test_a_long_list_is_refused_without_a_look_at_every_item():
    looks = []

    class Item(dict):
        def __contains__(self, key):
            looks.append(key)
            return False

    with pytest.raises(ValueError, match="'ok' is a required property"):
        fitted([Item()] * 5000, FINDINGS)
    assert 0 < len(looks) < 500
