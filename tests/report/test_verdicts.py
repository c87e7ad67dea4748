"""The report, the tree and the events read verdicts, and a check's status is its `ok`."""

import re

import msgspec
import pytest

import creche
from creche._cli import reports
from creche.protocol import wire
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.present.report.page import page_of
from creche.protocol.present.tree import nodes_of
from creche.protocol.process.blame import culprit_of
from creche.protocol.process.history import history_of
from creche.protocol.run import state
from tests.report.journals import RUN, Journal, tickets

CHANGED = creche.Tests(
    runners=("pytest",),
    total=3,
    passed=3,
    changed=(creche.ChangedTests("tests/test_a.py", "broken", ("test_rate",)),),
)
YES = {"approved": True, "option": None, "feedback": None}


def section(page, title):
    return page.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def authored(journal, text="Done.", cwd=None, **more):
    key = journal.do(fx.AgentRequest("Do it.", cwd=cwd), text)
    journal.judge("author", "done", key, by="ann", text=text, **more)


def weakened(journal):
    key = journal.check(1, weakened=True, protected=["tests/test_a.py"])
    journal.judge("check", "passed", key, tests=CHANGED)
    return key


def reviewed(journal, outcome, **more):
    key = journal.do(fx.AgentRequest("Review.", adapter="bob", access="read"), {"approved": True})
    journal.judge("review", outcome, key, by="bob", **more)
    return key


def statuses(journal):
    return {node.effect_id: node.status for node in nodes_of(journal.events)}


@pytest.mark.parametrize(
    ("code", "tests", "feedback", "gist"),
    [
        (0, {}, "", "exit 0"),
        (0, {"passed": 40, "flaky": ["a"]}, "", "40 tests pass, 1 flaky"),
        (1, {"passed": 1, "failedBefore": ["a", "b"]}, "", "1 test passes, 2 failing as before"),
        (0, {"missing": ["a", "b"]}, "Gone.", "2 tests are missing"),
        (1, {"total": 40, "failed": ["a", "b", "c"]}, "No.", "3 of 40 tests fail"),
        (1, {"total": 2000, "failed": ["a", "and 1,200 more"]}, "No.", "1,201 of 2,000 tests fail"),
        (0, {}, "It cannot fail.\nA test that must fail has passed.", "It cannot fail"),
        (2, {}, None, "exit 2"),  # As the first releases stored it.
    ],
)
def test_a_checks_status_is_its_ok_everywhere(code, tests, feedback, gist):
    journal = Journal()
    stored = {} if feedback is None else {"feedback": feedback}
    key = journal.check(code, tests=tests and {"runners": ["pytest"], **tests}, **stored)
    is_ok = feedback == ""

    [node] = nodes_of(journal.events)
    assert (node.status, node.result) == ("done" if is_ok else "failed", gist)
    [news] = state.fold(journal.events).news
    assert ("did not pass" in news.text) != is_ok
    culprit = culprit_of(history_of(journal.events).entries, ev.RunEnding("failed", error="No."))
    assert (culprit and culprit.asked.effect_id) == (None if is_ok else key)
    assert ("Nothing needs you." in page_of(journal.report(None))) == is_ok


def test_an_approval_after_a_weakened_check_does_not_accept_it():
    journal = Journal()
    journal.check(1, weakened=True, protected=["tests/test_a.py"])
    journal.do(fx.BreakpointRequest("Send a postcard?"), YES)
    report = journal.report(None)
    assert [need.kind for need in report.needs] == ["failures"]
    assert "accepted" not in page_of(report)


def test_changed_tests_pass_once_a_verdict_accepts_them():
    journal = Journal()
    authored(journal)
    first = weakened(journal)
    journal.judge("changed tests", "objected", text="test_rate")
    authored(journal)
    second = weakened(journal)
    assert statuses(journal)[second] == "failed"
    assert "tests/test_a.py (passing only as changed)\n    test_rate" in page_of(journal.report())
    review = reviewed(journal, "passed")
    journal.judge("changed tests", "passed", review, by="bob", notes=("Raise the rate",))
    journal.judge("work", "accepted", tests=CHANGED)
    at_landing = weakened(journal)

    assert [statuses(journal)[key] for key in (first, second, at_landing)] == [
        "failed",
        "done",
        "done",
    ]
    page = page_of(journal.report(None))
    assert "Nothing needs you." in page and "changed by the work on T1." in page
    assert "1 passed with changed tests, which were accepted." in page
    assert re.search(r"bob accepted the changed tests\. On these words.*\s+```\s+Raise the", page)


def test_an_acceptance_does_not_cover_tests_that_are_changed_later():
    journal = Journal()
    weakened(journal)
    journal.judge("changed tests", "passed", by="person")
    authored(journal)
    key = journal.check(1, weakened=True, protected=["tests/test_b.py"])
    other = creche.ChangedTests("tests/test_b.py", "removed")
    journal.judge("check", "passed", key, tests=creche.Tests(changed=(*CHANGED.changed, other)))
    assert list(statuses(journal).values()) == ["done", "done", "failed"]


def test_changed_tests_are_not_accepted_by_their_work_being_unneeded():
    journal = Journal()
    key = weakened(journal)
    journal.judge("work", "unneeded", text="Another attempt was chosen.")
    assert statuses(journal)[key] == "failed"


def test_a_check_that_failed_before_the_work_is_made_good_by_the_works_own():
    journal = Journal()
    journal.check(1, "Before any work")
    authored(journal)
    journal.judge("check", "passed", journal.check(0))
    journal.judge("work", "accepted")
    assert not journal.report(None).needs


def test_an_approval_that_did_not_count_is_no_pass():
    journal = Journal()
    authored(journal)
    review = reviewed(journal, "objected", text="It did not answer for the trick.")
    journal.judge("work", "failed", text="It has used up its rounds.", title="Add a flag")
    report = journal.report(None)
    assert statuses(journal)[review] == "failed"
    assert [(n.kind, n.detail) for n in report.needs] == [("unaccepted", "T1 (failed): Add a flag")]
    assert "Reviews, as each last ended: 1 not approved." in page_of(report)


def test_a_later_round_makes_a_failure_good_whatever_its_title_but_other_work_does_not():
    journal = Journal()
    for work in ("T1", "T2"):
        authored(journal, work=work)
        journal.judge("check", "objected", journal.check(1, "Check"), work=work)
    authored(journal)
    journal.judge("check", "passed", journal.check(0, "Check what lands"))
    journal.judge("check", "passed", journal.check(0, "Check"), work="T3")
    assert [w.part_of for w in journal.report().work if w.is_open_failure] == ["T2"]


@pytest.mark.parametrize(
    ("verdicts", "standing"),
    [
        ("author:done check:passed", "unfinished"),
        ("author:done work:accepted check:passed", "accepted"),
        ("author:done work:accepted check:objected", "unfinished"),
        ("author:done work:accepted work:failed", "failed"),
        ("author:nothing-to-do review:passed work:unneeded", "unneeded"),
        ("author:done work:declined", "declined"),
    ],
)
def test_the_last_end_stands_until_the_work_goes_back(verdicts, standing):
    journal = Journal()
    for verdict in verdicts.split():
        journal.judge(*verdict.split(":"))
    page = page_of(journal.report())
    assert f"### T1: {standing}\n" in page and f"Verdicts: 1 {standing}." in page


@pytest.mark.parametrize(
    ("tests", "words"),
    [
        (creche.Tests(proof="tests", proven_by=("test_new",)), "A test shows the change"),
        (creche.Tests(proof="new-names"), "a name that the old code lacks"),
        (creche.Tests(proof="none"), "No test shows the change"),
        (creche.Tests(), "went by its exit code"),
        (None, "No test shows the change"),
    ],
)
def test_the_proof_is_in_plain_words_and_its_lack_is_at_the_top(tests, words):
    journal = Journal()
    journal.judge("work", "accepted", tests=tests)
    page = page_of(journal.report(None))
    is_proven = bool(tests) and tests.proof in ("tests", "new-names")
    assert words in section(page, "Verdicts")
    assert ("test shows the change of T1" in page.partition("\n## ")[0]) != is_proven


def test_evidence_from_before_the_last_round_says_so():
    journal = Journal()
    journal.judge("check", "passed", tests=creche.Tests(proof="tests"))
    assert "earlier files" not in page_of(journal.report())
    authored(journal)
    journal.judge("check", "objected", text="It hangs.")
    assert "earlier files" in page_of(journal.report())


def test_what_a_person_says_at_a_gate_is_told_as_theirs():
    journal = Journal()
    journal.judge("clean", "objected", by="creche", text="It holds a secret.")
    journal.judge("clean", "objected", by="person", text="Use a made-up key.")
    journal.judge("clean", "passed", by="person")

    said = section(page_of(journal.report()), "Verdicts")

    assert said.count('the gate "clean" objected') == 1
    assert 'a person objected at the gate "clean"' in said
    assert 'a person approved at the gate "clean"' in said


def test_every_rounds_words_are_whole_and_given_once():
    account, finding, note = ("\n".join(f"{w} {n}." for n in range(400)) for w in "ABC")
    journal = Journal()
    authored(journal, account)
    tests = creche.Tests(flaky=("test_clock",), failed_before=("test_old",))
    trick = creche.Trick("literal", "a.py", "It has a test's input.", 7)
    for _ in range(2):
        journal.judge("check", "passed", tests=tests, tricks=(trick,))
        reviewed(journal, "objected", text=finding, notes=(note,))
        authored(journal, "Mended.")
    reason = f"It has used up its rounds.\n{finding}"
    journal.judge("work", "failed", text=reason)
    journal.add(ev.Logged(f"T1 failed. {reason}", True))
    row = {
        "id": "T1",
        "reason": f"{reason}\nIt is on a branch.",
        "summary": f"{account[:600]} [… `creche report` has the rest …] {account[-1200:]}",
        "notes": [note],
    }
    page = page_of(journal.report({"tickets": [row]}))

    said = section(page, "Verdicts").replace("\n  ", "\n")
    assert all(text in said for text in (account, finding, note))
    for words in ("A 200.", "B 200.", "C 200.", "test_clock", "test_old", "a.py:7: It has a test"):
        assert page.count(words) == 1, words
    assert "It is on a branch." in page and "| summary" not in page


def test_a_page_with_no_room_leaves_whole_works_out_and_puts_those_that_failed_first():
    page = page_of(tickets(200, has_verdicts=True))
    assert len(page.encode()) < 65_536
    assert len(re.findall(r"(?m)^\| T\d+ +\| Handle case", page)) == 200
    verdicts = section(page, "Verdicts")
    shown = re.findall(r"(?m)^### (T\d+)", verdicts)
    assert shown[:10] == [f"T{n}0" for n in range(1, 11)]
    assert f"Left out here: {200 - len(shown)} more" in verdicts

    journal = Journal()
    authored(journal, "word " * 20_000)
    authored(journal, "It is short.", work="T2")
    verdicts = section(page_of(journal.report()), "Verdicts")
    assert "word" not in verdicts and "It is short." in verdicts and "here: 1 more" in verdicts


def test_an_attempt_that_gave_way_needs_nobody():
    journal = Journal()
    made = [journal.do(fx.WorktreeRequest("create"), f"/w/{n}") for n in (0, 1)]
    for n, end in enumerate(("accepted", "failed")):
        authored(journal, cwd=f"/w/{n}", work=str(n))
        journal.do(fx.WorktreeRequest("restore", made[n]), None)
        journal.judge("work", end, work=str(n))
    journal.do(fx.WorktreeRequest("apply", made[0]), None)
    page = page_of(journal.report(None))
    assert "Nothing needs you." in page and "Verdicts: 1 accepted; 1 failed, set aside." in page


def test_a_reload_takes_the_old_codes_verdicts_back():
    journal = Journal()
    review = reviewed(journal, "objected")
    journal.add(ev.RunReloaded(ev.Source("flow.py", "process"), frozenset([review])))
    assert statuses(journal)[review] == "done"
    journal.judge("review", "passed", review)
    assert [(v.run_id, v.outcome) for v in journal.report().verdicts] == [(RUN, "passed")]


def test_an_event_is_one_harmless_line():
    journal = Journal()
    reviewed(journal, "objected", text="It is\nodd.\x1b[2J")
    line = reports.event(journal.events[-1])
    assert line.endswith("judged  T1: the review by bob objected. It is odd.\\x1b[2J")


async def test_verdicts_of_a_family_go_through_the_store_a_fork_and_a_prune(lab):
    judge = """
        from creche import Verdict

        async def process(inputs, ctx):
            await ctx.task(Shell("true"))
            about = {"work": "T1", "effect_id": ctx.last_effect_id, "text": "word " * 5000}
            ctx.record(Verdict(gate="size", outcome="objected", **about))
    """
    lab.write(judge, "child.py")
    flow = lab.write(f"""{judge}
            await ctx.subprocess("child.py")
            ctx.record(Verdict(work="T1", gate="work", outcome="accepted"))
            await ctx.task(Shell("test -e ready", check=True))
    """)
    async with lab.open():
        view = await lab.run(flow)
        (lab.project / "ready").touch()
        fork = await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
        reported = await lab.ask(wire.ReportOn(fork.run_id))
        tree = await lab.ask(wire.Tree(fork.run_id, caller=lab.caller()))
        assert len(await lab.ask(wire.Prune(older_than_s=-60))) >= 2

    first, end, childs = msgspec.to_builtins(reported.report)["verdicts"]
    assert (first["effectId"], end["outcome"]) == (f"{fork.run_id}-1", "accepted")
    assert childs["runId"] != first["runId"] == fork.run_id
    assert "Verdicts: 1 accepted; 1 unfinished." in reported.markdown
    assert tree.nodes[0].status == "failed"
    assert tree.log[-1].text.startswith("T1: it is accepted. No test shows the change")


@pytest.mark.parametrize(("tree", "is_stale"), [("one", False), ("two", True)])
def test_a_review_is_before_later_edits_only_if_a_later_round_changed_the_files(tree, is_stale):
    journal = Journal()
    authored(journal, tree="one")
    reviewed(journal, "passed", tree="one")
    authored(journal, tree=tree)

    assert [work.stale for work in journal.report().work if work.kind == "review"] == [is_stale]
