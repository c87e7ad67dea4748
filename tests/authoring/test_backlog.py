"""What `backlog` adds to `creche.work`, simulated. tests/workspace has it on real repositories."""

from pathlib import Path

import pytest

from creche import CheckResult, TaskFailed, TaskResult
from creche import Tests as Evidence
from creche._cli.ticket_lines import calls_for
from creche.testing import After, InTurn, simulate
from creche.tickets import Progress
from tests.work.stage import (
    APPROVED,
    GREEN,
    RED,
    approval,
    finding,
    lacking,
    passing,
    steps,
    titled,
)

TWO = "- Add taxes\n- Add totals (after 1)\n"
NOTHING_TO_DO = "Outcome: nothing-to-do\nSummary: Taxes are there already."


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Simulates a backlog. `landed` has the commits of the tickets that an earlier run has done."""
    monkeypatch.chdir(tmp_path)

    def night(tickets, answers=None, landed=None, **inputs):
        (tmp_path / "TODO.md").write_text(tickets)

        def usual(effect):
            if effect.kind == "shell":
                return GREEN
            if effect.request.access == "read":
                return APPROVED
            return TaskResult("Done.", effect.request.adapter or "ann")

        progress = Progress(branch="night", tip="0" * 40, commits=landed or {}, behind=0)
        script = {"": usual, "find_progress": progress, "find_landed": {}} | (answers or {})
        inputs = {"tickets": "TODO.md", "check": "pytest"} | inputs
        return simulate("backlog", inputs, script, agents=["ann", "bob"], host=None)

    return night


def statuses(run):
    return [ticket.status for ticket in run.output.tickets]


def test_a_result_has_the_proof_the_authors_summary_and_the_reviewers_notes(night):
    answers = {
        "1: Implement": "Outcome: done\nSummary: It adds 20%.",
        "1: Check": passing(proof="tests", proven_by=("test_vat",)),
        "1: Review": approval(notes=["Slow."]),
        "2: Check": passing(proof="none", flaky=("test_clock",)),
    }
    run = night(TWO, answers)

    first, second = run.output.tickets
    assert (first.proof, first.summary, first.notes) == ("tests", "It adds 20%.", ["Slow."])
    assert (second.proof, statuses(run)) == ("none", ["merged", "merged"])
    assert not lacking(run.output.summary, "No test shows the change of 2.", "flaky: test_clock")


def test_a_refused_command_that_gets_a_ticket_nowhere_costs_no_more_rounds(night):
    refused = TaskResult("I was not allowed.", "ann", denied=("npm install",))
    run = night(TWO, {"1: Implement": refused, "1: Check": RED, "changes": []})

    assert statuses(run) == ["failed", "blocked"] and not titled(run, "1: Fix")
    assert not lacking(run.output.tickets[0].reason, "`npm install`", "-i access=full")


def test_a_ticket_that_cannot_be_done_fails_with_its_authors_words_first(night):
    run = night(TWO, {"1: Implement": "Outcome: cannot\nSummary: test_vat wants no taxes."})

    assert steps(run) == ["Check the start", "1: Implement"]
    assert statuses(run) == ["failed", "blocked"]
    assert run.output.tickets[0].reason.startswith("test_vat wants no taxes.")


def test_the_followers_of_an_unneeded_ticket_start(night):
    def changes(effect):
        return ["file.txt"] if started else []

    def implement(effect):
        started.append(effect)
        return "Done."

    started = []
    run = night(TWO, {"1: Implement": NOTHING_TO_DO, "2: Implement": implement, "changes": changes})

    assert (statuses(run), run.warnings) == (["unneeded", "merged"], [])
    unneeded = run.output.tickets[0]
    assert (unneeded.commit, unneeded.summary) == (None, "Taxes are there already.")
    assert len(titled(run, "worktree: land")) == 1
    assert not lacking(run.output.summary, "1 of 2 tickets are merged", "needed no change: 1.")


def test_a_run_that_has_changed_nothing_is_no_clean_success(night):
    run = night("- Add taxes", {"1: Implement": NOTHING_TO_DO, "changes": []}, finish="push")

    assert "changed nothing" in run.warnings[0] and not titled(run, "Finish")
    assert "passed" not in run.output.summary


def test_tests_that_fail_at_the_start_are_named_and_only_new_failures_count(night):
    tests = Evidence(runners=("pytest",), failed_before=("test_old",))
    result = CheckResult(0, tests=tests)
    run = night("- Add taxes", {"Check the start": result, "1: Check": result})

    assert statuses(run) == ["merged"]
    assert run.warnings == ["Only new failures count, as these fail already: test_old."]
    assert "was begun: test_old" in titled(run, "1: Implement")[0].prompt
    assert titled(run, "1: Check")[0].request.guard.allow_failing
    assert "`pytest` had no new failure" in run.output.summary
    assert "passed" not in run.output.summary


def test_old_failures_that_still_fail_the_command_may_hide_its_later_stages(night):
    result = CheckResult(1, tests=Evidence(runners=("junit",), failed_before=("old",)))

    [warning] = night("- Add taxes", {"Check the start": result}).warnings

    assert warning.endswith("its later stages may not run.")


def test_after_a_clean_start_no_failure_is_excused(night):
    assert not titled(night("- Add taxes"), "1: Check")[0].request.guard.allow_failing


def test_the_summary_speaks_of_the_check_only_for_this_runs_commits(night):
    some = night(TWO, landed={"1": "a" * 40}).output.summary
    none = night(TWO, landed={"1": "a" * 40, "2": "b" * 40}).output.summary

    assert "Each was reviewed, and `pytest` passed" in night(TWO).output.summary
    assert "Each that this run landed was reviewed, and `pytest` passed" in some
    assert none == "2 of 2 tickets are merged into night."


def test_an_author_is_told_what_the_tickets_before_it_did(night):
    tickets = "- Add taxes\n- Add a logo\n- Break it\n- Add totals (after 1)\n"
    answers = {
        "1: Implement": "Summary: `tax_of` gives the VAT.",
        "3: Implement": TaskFailed("No."),
    }
    run = night(tickets, answers, limit=1)

    prompt = titled(run, "4: Implement")[0].prompt
    assert not lacking(prompt, "Add taxes", "`tax_of` gives the VAT.", "Add a logo")
    assert "Break it" not in prompt


def test_the_text_around_the_tickets_reaches_the_author_and_the_reviewer(night):
    run = night("# Shop\n\nAll prices are in cents.\n\n- [ ] Add taxes\n")

    for title in ("1: Implement", "1: Review"):
        assert "All prices are in cents." in titled(run, title)[0].prompt


@pytest.mark.parametrize(
    ("theirs", "ours", "status"),
    [
        ({}, None, "failed"),
        ({"branch": "a"}, None, "failed"),
        ({"branch": "a"}, "a", "failed"),
        ({"branch": "a"}, "b", "completed"),
        ({"tickets": "OTHER.md"}, None, "completed"),
    ],
)
def test_a_second_run_needs_a_list_or_a_branch_of_its_own(night, theirs, ours, status):
    run = night("- A", {"earlier runs": {"3fa9": theirs}}, branch=ours)

    assert run.status == status


def test_a_failed_ticket_that_was_reworded_and_then_landed_is_not_left_to_do(night):
    def fail_and_reword(effect):
        Path("TODO.md").write_text("- Add VAT")
        return TaskFailed("Which taxes?")

    answers = {"1: Implement": fail_and_reword, "stamp of": InTurn("a", "a", "b", "b")}
    run = night("- Add taxes", answers | {"watch of": InTurn(After(10**6), "b", After(10**6))})

    assert statuses(run) == ["failed", "merged"]
    assert run.output.summary.endswith("1 failed. Those have left the list.")


def test_the_previews_figures_are_those_of_a_smooth_ticket_and_of_one_that_uses_every_round(night):
    def calls(run):
        assert statuses(run) == ["merged"]
        return sum(effect.kind == "agent" for effect in run.effects)

    no = finding("Not yet.")
    answers = {
        "1: Review": InTurn(no, no, APPROVED, no, no, APPROVED),
        "worktree: land": InTurn(None, "c" * 40),  # The branch has moved,
        "worktree: update": InTurn([], [], [], ["a.py"], [], [], []),  # and brings a conflict.
    }

    assert (calls(night("- A")), calls(night("- A", answers))) == calls_for(1, rounds=3)
