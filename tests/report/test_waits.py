"""Every surface has the same words for a wait or an event, and the same need comes first."""

import pytest

from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.failure import Failure
from creche.protocol.present.report.summary import Circumstances, report_of
from creche.protocol.present.status_line import status_line
from creche.protocol.present.transcript import event_entry
from creche.protocol.present.tree import nodes_of
from creche.protocol.present.views import summary_of
from creche.protocol.present.waits import needs_of, waiting_for
from creche.protocol.process.tracebacks import raised_in
from creche.protocol.run.family import Family
from creche.protocol.run.state import fold
from tests.report.journals import RUN, Journal

NOW = 1.8e9 + 100


def family_of(journal, has_environment=True):
    return Family((fold(journal.events),), has_environment)


def crowded():
    """A run whose waits were asked for in the opposite order to their rank."""
    journal = Journal()
    journal.ask(fx.ShellRequest("make"))
    journal.add(ev.TaskAttached(journal.ask(fx.AgentRequest("Paint it."))))
    journal.ask(fx.BreakpointRequest("Merge?"))
    return journal


def test_needs_come_first_and_in_one_order_everywhere():
    journal = crowded()
    family = family_of(journal)
    report = journal.report()

    assert [wait.kind for wait in needs_of(family)] == ["answer", "hand-back"]
    assert [need.kind for need in report.needs] == ["answer", "hand-back"]
    assert "NEEDS YOU: Merge? +1" in status_line(family, NOW)
    answer, hand_back, work = waiting_for(family)
    assert answer.startswith('An answer to "Merge?"') and answer.endswith(report.needs[0].text)
    assert hand_back.startswith('The person who has attached to "Paint it."')
    assert report.waiting_for == [work]


def test_what_holds_up_the_whole_run_outranks_its_questions():
    journal = crowded()
    restarted = family_of(journal, has_environment=False)
    assert [wait.kind for wait in needs_of(restarted)] == ["environment", "answer", "hand-back"]
    assert f"NEEDS YOU: `creche resume {RUN}` ·" in status_line(restarted, NOW)

    journal.add(ev.RunPaused("it was late."))
    paused = family_of(journal, has_environment=False)
    assert [wait.kind for wait in needs_of(paused)] == ["pause", "answer", "hand-back"]
    assert waiting_for(paused) == [f"Paused: it was late. To go on: `creche resume {RUN}`."]


def test_a_question_is_listed_however_much_else_is_pending():
    journal = Journal()
    for n in range(30):
        journal.ask(fx.ShellRequest(f"make {n}"))
    journal.ask(fx.BreakpointRequest("Merge?"))
    lines = waiting_for(family_of(journal))
    assert "Merge?" in lines[0] and lines[-1].startswith("11 more effects")


def test_a_wait_that_quotes_a_command_is_not_taken_for_a_need():
    journal = Journal()
    journal.ask(fx.AgentRequest(f"Explain `creche resume {RUN}`."))
    report = journal.report()
    assert len(report.waiting_for) == 1 and not report.needs


def test_a_run_that_lost_its_environment_while_being_cancelled_is_never_told_to_resume():
    journal = Journal()
    journal.add(ev.CleanupRegistered("tidy", shell=fx.ShellRequest("true")))
    journal.add(ev.RunEnding("cancelled", error="Enough."))
    family = family_of(journal, has_environment=False)
    report = report_of([journal.events], Circumstances(NOW, lacks_environment=True))
    for text in (*waiting_for(family), status_line(family, NOW), report.needs[0].text):
        assert f"`creche cancel {RUN}`" in text and "resume" not in text


def test_a_suspension_reads_the_same_in_the_tree_the_transcript_and_the_report():
    journal = Journal()
    key = journal.ask(fx.AgentRequest("Go."))
    limit = Failure("unavailable", "Limited.", "rate_limited")
    journal.add(ev.DispatchStarted(key, "ann"), ev.DispatchSuspended(key, "ann", limit, NOW))
    _, asked, _, suspended = journal.events

    [node] = nodes_of(journal.events)
    [incident] = journal.report().incidents
    assert node.result.startswith("It waits for ann's usage limit, until ")
    assert node.result == incident.text == event_entry(suspended, asked).text
    assert node.waits_for == summary_of(family_of(journal)).waits_for == "ann's usage limit"


@pytest.mark.parametrize(
    ("approved", "option", "outcome"),
    [
        (True, None, "It was approved."),
        (True, "a", '"a" was chosen.'),
        (False, None, "It was rejected."),
    ],
)
def test_a_node_says_how_a_breakpoint_was_answered(approved, option, outcome):
    journal = Journal()
    answer = {"approved": approved, "option": option, "feedback": "Well."}
    journal.do(fx.BreakpointRequest("Go?", ["a"]), answer)
    [node] = nodes_of(journal.events)
    assert (node.outcome, node.is_rejected) == (outcome, not approved)


@pytest.mark.parametrize(
    ("ending", "is_declined"),
    [
        (ev.RunEnding("failed", error="No.", raised=(ev.Raised("Rejected", "No."),)), True),
        (ev.RunEnding("failed", error="Rejected: a", raised=(ev.Raised("KeyError"),)), False),
        (ev.RunEnding("cancelled", error="Rejected: by the board"), False),
        # As older journals have it.
        (ev.RunEnding("failed", error="Rejected: No. (flow.py:3)"), True),
        (ev.RunEnding("failed", error="RejectedLogin: No. (flow.py:3)"), False),
    ],
)
def test_a_run_is_declined_only_by_a_rejection(ending, is_declined):
    journal = Journal()
    journal.add(ending)
    assert summary_of(family_of(journal)).is_declined == is_declined


def test_the_exceptions_of_a_group_are_kept_apart():
    with pytest.raises(ExceptionGroup) as caught:
        raise ExceptionGroup("", [KeyError(), ValueError("Bad: (a.py:1)"), KeyError()])
    first, second = raised_in(caught.value)
    assert (first.name, first.message) == ("KeyError", "")
    assert (second.name, second.message) == ("ValueError", "Bad: (a.py:1)")
    assert second.location.startswith("test_waits.py:")
