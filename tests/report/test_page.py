"""The page: others' text stays text, a long run fits, and nothing passes that did not."""

import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import creche
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.failure import Failure
from creche.protocol.present import markdown as md
from creche.protocol.present.phrases import CONTROLS, one_line
from creche.protocol.present.report.page import page_of
from tests.report.journals import RUN, Journal, tickets

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("@bob", "Closes #1", "GH-1", "https://a.example", "www.a.example", "a@b.example", ":tada:"),
    *("<b>", "<!--", "&amp;", "![a](b)", "[a]: b", "[^1]", "**a**", "_a_", "~~a~~", "$a$", "[x] "),
    *("|", "\\", "`", "```", "`" * 300, "~~~", "# ", "- ", "> ", "1. ", "---", "===", "deadbeef"),
    *("\n", "\n\n", "\r", "\t", "    ", " ", "\x1b[2J", "\x00", "\u202e", "\u2028", "a", "é"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
# What GitHub acts on in text that is not code, after it has parsed the Markdown.
ACTIVE = re.compile(r"@|#\d|GH-\d|://|www\.|:tada:|\$a|\[|deadbeef")


def saying(text):
    """The page of a run that has `text` wherever others' words can be."""
    journal = Journal()
    key = journal.ask(fx.AgentRequest("a" + text))
    journal.add(
        ev.DispatchStarted(key, text, reason="a" + text),
        ev.DispatchYielded(key, text, question="a" + text),
        ev.MessageSent(key, text, is_answer=True),
        ev.MessageSent(key, text),
        ev.AttemptFailed(key, Failure("failed", text)),
        ev.MessagesDelivered(key, 2),
        ev.EffectResolved(key, {"approved": False, "findings": [text]}, text, text),
        ev.Logged(text),
        ev.Logged(text, True),
    )
    journal.do(fx.AgentRequest("a", text), Failure("failed", text))
    journal.check(1, text, stdout=text)
    names = dict.fromkeys(["runners", "failed", "failed_before", "missing", "flaky"], (text,))
    changed = (creche.ChangedTests(text, "edited", (text,), text),)
    tests = creche.Tests(**names, changed=changed, proven_by=(text,))
    words = {"work": text, "title": text, "by": text, "text": text, "notes": (text, text)}
    for gate in ("author", "check", "check", "review", "changed tests", text):
        journal.judge(
            gate, "objected", tests=tests, tricks=(creche.Trick("", text, text),), **words
        )
    journal.judge("work", "accepted", **words)
    files = (FileChange(text, "added"),)
    journal.do(fx.WorktreeRequest("land", branch=text, message=text), "c" * 40, files=files)
    journal.ask(fx.BreakpointRequest("a" + text, [text]))
    journal.ask(fx.BreakpointRequest(text + "a\n" * 30))
    waiting = page_of(journal.report(files=None, files_unknown="a" + text))
    rows = [{"id": text, f"a{text}": text, "last": "END"}]
    output = {
        "summary": text,
        text: text,
        "list": [text, text],
        "rows": rows,
        "in": {text: [[text]]},
    }
    return waiting, page_of(journal.report(output, files))


@settings(max_examples=60)
@given(TEXTS)
@example("".join(PIECES))
def test_others_text_stays_text(text):
    for page, harmless in zip(saying(text), saying("a"), strict=True):
        tokens = PARSER.parse(page)
        spans = [span for token in tokens for span in token.children or ()]
        assert {span.type for span in spans} <= {"text", "code_inline", "softbreak"}
        assert not [s.content for s in spans if s.type == "text" and ACTIVE.search(s.content)]
        kinds = {token.type.removesuffix("_open").removesuffix("_close") for token in tokens}
        assert not kinds & {"html_block", "blockquote", "hr", "ordered_list", "code_block"}
        headings = [tokens[n + 1].content for n, t in enumerate(tokens) if t.type == "heading_open"]
        [own] = re.findall("(?m)^### (.*)", page)
        headings.remove(own)
        assert headings == re.findall("(?m)^##? (.*)", harmless)
        assert not CONTROLS.search(page)
    assert "<td>END</td>\n</tr>" in PARSER.render(page)


@given(TEXTS.filter(lambda text: text.strip() and md.is_line(text)))
def test_a_cell_shows_exactly_its_text(text):
    tokens = PARSER.parse("".join(md.table(["a", "b"], [[md.inline(text), "c"]])))
    cells = ["".join(span.content for span in t.children) for t in tokens if t.children]
    assert cells == ["a", "b", one_line(text), "c"]


def test_plain_words_are_left_as_they_are():
    assert md.inline(text := "T3: Fix parse_args (it's in a/b.py), by 10:30.") == text


@pytest.mark.parametrize("questions", [["Go?\n" + "a\n" * 30], ["Go?\na", "Stop?\nb"]])
def test_each_need_is_given_once(questions):
    journal = Journal()
    for question in questions:
        journal.ask(fx.BreakpointRequest(question))
    page = page_of(journal.report())
    assert page.count("Go?") == 1 and "```\n  Go?\n  a\n" in page


def test_two_hundred_tickets_fit_with_every_ticket_and_every_reason():
    report = tickets(200)
    page = page_of(report)

    assert len(page.encode()) < 65_536
    top = "\n".join(page.splitlines()[:30])
    assert "Read 20 warnings" in top and f"`creche fork {RUN}`" in top
    assert "180 passed; 20 failed" in top
    assert "180 commits landed on `night`, with 181 files changed (+1,980 -180)" in top
    assert page.index("Most are merged.") < page.index("- branch: night")
    assert len(re.findall(r"(?m)^\| T\d+ +\| Handle case", page)) == 200
    assert page.count("- reason of T") == 20
    assert "checkpoint" not in page and "worktree" not in page
    checks = page.partition("## Checks and reviews")[2].partition("##")[0]
    assert len(re.findall(r"\| failed +\|", checks)) == 20
    assert f"Left out here: 540 more. See `creche report {RUN} --json`." in checks
    assert sum(work.is_gate for work in report.work) == 580


@pytest.mark.parametrize("word", ["語", "|", "\x1b", "a\n"])
def test_a_run_with_too_much_of_everything_fits_and_says_what_is_left_out(word):
    journal, text = Journal(), word * 3000
    for n in range(60):
        journal.do(fx.AgentRequest(f"{n}{text}"), Failure("failed", text))
        journal.do(fx.QuestionRequest(f"{n}{text}"), text)
        journal.add(ev.Logged(f"{n}{text}", True), ev.Logged(text))
    page = page_of(journal.report({str(n): [{"a": text}] * 3 for n in range(60)}))

    assert len(page.encode()) < 65_536
    assert "Read 60 warnings" in page and "- Cost: $15.00" in page
    for title in ("Result", "Warnings", "Failures", "Questions and messages", "Work", "Log"):
        assert "Left out here" in page.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("checks", "failures"),
    [
        ([{"code": 1}, {"code": 0}], 0),
        ([{"code": 0}, {"code": 1}], 1),
        ([{"code": 1, "weakened": True}], 1),
        ([{"code": 1}, {"code": 0, "cwd": "other"}], 1),
        ([{"code": 1}, {"code": 0, "title": "Other"}], 1),
        ([{"code": 1, "branch": "1.1."}, {"code": 0, "branch": "1.2."}], 1),
        ([{"code": 1, "branch": "1.1."}, {"code": 0, "branch": "2.2."}], 0),
    ],
)
def test_only_the_same_check_makes_a_failure_good(checks, failures):
    journal = Journal()
    for check in checks:
        journal.check(**check)
    page = page_of(journal.report("All is well."))
    assert ("Nothing needs you." in page) == (not failures)
    assert ("1 check or task failed and never passed later" in page) == bool(failures)


def test_a_pass_is_qualified_and_bookkeeping_shows_only_if_it_failed():
    journal = Journal()
    journal.check(0, guarded=False)
    journal.do(
        fx.AgentRequest("Look.", access="read", model={"ann": "small"}),
        {"approved": False, "findings": ["Odd."]},
    )
    journal.do(fx.AgentRequest("Edit."), "Done.")
    journal.do(fx.StepRequest("quiet"), 1)
    journal.do(fx.StepRequest("loud"), Failure("failed", "It broke."))
    journal.do(
        fx.BreakpointRequest("Go?"),
        {"approved": True, "option": None, "feedback": None},
        channel="mcp",
    )
    page = page_of(journal.report(None))

    assert "1 passed, unguarded, before later edits." in page
    assert "Look.: not approved\n  loud: It broke." in page and "quiet" not in page
    assert "The answer, from an agent: approved" in page


def test_a_formatter_that_passes_is_no_unguarded_check():
    journal = Journal()
    tidy = fx.ShellRequest("format", title="Tidy", guard=fx.Guard(protect=[], retry=False))
    journal.do(tidy, {"exitCode": 0, "stdout": "", "stderr": "", "ok": True, "guarded": False})
    journal.check(0)
    page = page_of(journal.report(None))
    assert "Checks, as each last ended: 1 passed." in page and "Tidy" not in page


def test_a_failure_in_a_worktree_that_gave_way_needs_nobody():
    journal = Journal()
    made = [journal.do(fx.WorktreeRequest("create"), f"/w/{n}") for n in (0, 1)]
    for n in (0, 1):
        journal.check(n, cwd=f"/w/{n}")
    journal.do(fx.WorktreeRequest("apply", made[0]), None)
    page = page_of(journal.report(None))
    assert "Nothing needs you." in page and "1 passed; 1 failed, set aside." in page


def test_what_a_reload_dropped_is_no_pass_but_was_paid_for():
    journal = Journal()
    kept = journal.do(fx.AgentRequest("First."), "Done.")
    journal.do(fx.AgentRequest("Second."), {"approved": True})
    journal.check(0)
    journal.add(ev.RunReloaded(ev.Source("flow.py", "process"), frozenset([kept])))
    page = page_of(journal.report(None))
    assert "Checks: none was run." in page and "approved" not in page
    assert "A reload dropped 2 effects" in page and "Cost: $0.50" in page


@pytest.mark.parametrize("more", ["\na line" * 40, " some words" * 100], ids=["tall", "wide"])
def test_a_long_question_gets_one_line_beside_another_and_is_whole_below(more):
    journal = Journal()
    journal.ask(fx.BreakpointRequest(f"Go?{more} Finished."))
    alone = page_of(journal.report())
    assert "Finished." in alone.partition("## In short")[0] and "in full" not in alone

    key = journal.ask(fx.BreakpointRequest("Stop?"))
    top, _, below = page_of(journal.report()).partition("## In short")
    assert "Go?" in top and "Stop?" in top and f"creche approve {key}" in top
    assert len(top.splitlines()) < 12
    in_full = below.partition("## Needs you, in full")[2].partition("##")[0]
    assert "Finished." in in_full and "Stop?" not in in_full
