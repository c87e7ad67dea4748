"""An author's report is read as models really write it."""

import json

import pytest

from creche.work import Account

FIELDS = {
    "Outcome": "cannot",
    "Subject": "Round prices half up",
    "Summary": "`test_half` wants 2.67.\nThe task wants 2.68.",
    "Unverified": "Prices in yen.",
    "Changed tests": "test_zero, for its new name",
}


def written(form, between="\n"):
    return between.join(form.format(label, value) for label, value in FIELDS.items())


PLAIN = written("{}: {}")
JSON = json.dumps({label.lower().replace(" ", "_"): text for label, text in FIELDS.items()})
FORMS = {
    "plain": PLAIN,
    "after prose": f"I looked at it.\n\n---\n\n{PLAIN}\n",
    "bold": written("**{}:** {}", "\n\n"),
    "bold, but not the colon": written("**{}**: {}"),
    "bold with underscores": written("__{}:__ {}"),
    "italic": written("*{}*: {}"),
    "code": written("`{}`: {}"),
    "bullets": written("- **{}:** {}"),
    "numbers": written("1. {}: {}"),
    "headings": written("## {}\n\n{}", "\n\n"),
    "headings with colons": written("### {}: {}"),
    "bold headings": written("**{}**\n{}", "\n\n"),
    "capitals": PLAIN.replace("Outcome", "OUTCOME").replace("d tests", "d Tests"),
    "full-width colons": written("{}\uff1a{}"),
    "a space before the colon": written("{}\xa0: {}"),
    "a fence": f"Here is my report.\n\n```text\n{PLAIN}\n```\n",
    "a fence before prose": f"```\n{PLAIN}\n```\nAsk me if you want more.",
    "CRLF": PLAIN.replace("\n", "\r\n"),
    "no-break spaces": PLAIN.replace(" ", "\xa0"),
    "colours": written("\x1b[1;32m{}:\x1b[0m {}"),
    "CR": PLAIN.replace("\n", "\r"),
    "BOM": f"\ufeff{PLAIN}",
    "JSON": JSON,
    "JSON in a fence": f"My report:\n```json\n{json.dumps(FIELDS, indent=2)}\n```",
    "JSON in camel case": JSON.replace("changed_tests", "changedTests"),
    "after a summary of its own": f"## Summary\n\nI read the code.\n\n{PLAIN}",
    "after the last round's": f"It said:\n> Outcome: done\n> Subject: Old\n\n{PLAIN}",
    "after a draft": f"Outcome: done\nSummary: Wait, no.\n\n{PLAIN}",
}


@pytest.mark.parametrize("text", FORMS.values(), ids=FORMS)
def test_every_form_gives_the_same_account(text):
    assert Account.read(text) == Account(text, *FIELDS.values())


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Outcome: done", "done"),
        ("**Outcome: cannot**", "cannot"),
        ("Outcome: `nothing-to-do`", "nothing-to-do"),
        ("Outcome: Nothing to do.", "nothing-to-do"),
        ("Outcome: nothing_to_do", "nothing-to-do"),
        ("Outcome: ❌ Cannot be done honestly", "cannot"),
        ("Outcome: can't", "cannot"),
        ("Outcome: done, but I cannot run it", "done"),
        ("Outcome: success", "done"),
        ("cannot: the API key is missing", "cannot"),
        ("**nothing-to-do**\n\nIt is there.", "nothing-to-do"),
        ("Cannot reproduce it any more, after my fix.", "done"),
        ("I did not need to say `Outcome: cannot`.", "done"),
        ("The last round said:\n> Outcome: cannot\n\nBut I found a way.", "done"),
        ("Outcome: done\nSummary: It prints:\n```\nOutcome: cannot\n```", "done"),
        ("Outcome: done\nSummary: Two fields.\n- outcome: cannot be null now", "done"),
        ("The fields:\n- outcome: cannot be null now\n\nOutcome: done", "done"),
    ],
)
def test_an_outcome_is_only_what_the_author_claims(text, outcome):
    assert Account.read(text).outcome == outcome


@pytest.mark.parametrize("text", ["Fixed it.", "", "[1, 2]", '{"rows": 3}', "```\nx = 1\n```"])
def test_text_in_no_form_is_done_and_is_its_own_summary(text):
    assert Account.read(f"{text}\n") == Account(f"{text}\n", summary=text)


@pytest.mark.parametrize(
    "summary",
    [
        "A mail has these now:\n- subject: its first line\n- body: the rest",
        "It prints:\n```\nUnverified: 3 rows\n```",
        'It writes:\n```json\n{"outcome": "cannot"}\n```',
        "Subject lines are cut.\nSummary tables are not.",
    ],
)
def test_a_label_in_passing_is_part_of_the_text(summary):
    text = f"Outcome: done\nSubject: Add mails\nSummary: {summary}\nUnverified: none"
    assert Account.read(text) == Account(text, "done", "Add mails", summary)


def test_the_labels_may_come_in_any_order():
    account = Account.read("Summary: No key.\nOutcome: cannot")
    assert (account.outcome, account.summary) == ("cannot", "No key.")


def test_a_reason_beside_the_outcome_is_not_lost():
    assert "no key" in Account.read("Outcome: cannot, as there is no key").summary


@pytest.mark.parametrize("subject", ["`Add a flag`", '"Add a flag"', "Add a flag\n\nAnd more."])
def test_a_subject_is_one_bare_line(subject):
    assert Account.read(f"Subject: {subject}").subject == "Add a flag"


@pytest.mark.parametrize(
    "words",
    [
        *("none", '"none"', "None.", "*None*", "N/A", "-", "", "\n- none", "No"),
        *("none (I only added one)", "None - I only added one.", "None.\n\nAnything else?"),
        "No existing tests were changed.",
    ],
)
def test_none_is_nothing(words):
    account = Account.read(f"Unverified: {words}\nChanged tests: {words}")
    assert (account.unverified, account.changed_tests) == (None, None)


@pytest.mark.parametrize(
    "words", ["No test ran on Windows.", "None removed, but test_half is updated.", "no_cache.py"]
)
def test_what_only_begins_like_none_is_something(words):
    account = Account.read(f"Unverified: {words}\nChanged tests: {words}")
    assert (account.unverified, account.changed_tests) == (words, words)


def test_json_may_have_lists_and_nulls():
    fields = {"outcome": "done", "unverified": None, "changed_tests": ["test_a: why", "test_b"]}
    account = Account.read(json.dumps(fields))

    assert (account.unverified, account.changed_tests) == (None, "test_a: why\ntest_b")
