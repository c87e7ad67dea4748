"""Rounds, what an author may end with, and what keeps a work from going on."""

import pytest

from creche import Agent, Answer, BudgetExceeded, TaskFailed, TaskTimeout
from creche.work import Passes, Work
from tests.work.stage import (
    APPROVED,
    CHECKED,
    EDIT,
    EDIT_TEST,
    GREEN,
    IDLE,
    RED,
    REVIEWED,
    TASK,
    WEAKENED,
    Round,
    ending,
    finding,
    lacking,
    steps,
    titled,
    verdicts,
)

NOTHING_TO_DO = Round("Outcome: nothing-to-do\nSummary: It rounds so already.", writes=())
REFUSED = Round("I was not allowed.", writes=(), denied=("npm install",))


def test_an_answer_in_plain_text_is_done_and_the_gates_run(stage):
    run = stage.play(REVIEWED, Round("All good now."))

    assert steps(run) == ["Implement", "pytest", "Review"]
    assert (ending(run), run.warnings) == ("accepted", [])
    assert run.output == "1 file changed (+1 -0): price.py."
    assert titled(run, "pytest")[0].request.external


def test_the_first_objection_goes_back_and_every_gate_judges_the_next_round(stage):
    run = stage.play(
        REVIEWED, EDIT, EDIT, EDIT, check=[RED, GREEN, GREEN], review=[finding("No docs"), APPROVED]
    )

    assert steps(run) == [
        *("Implement", "pytest"),
        *("Fix", "pytest", "Review"),
        *("Fix", "pytest", "Review"),
    ]
    first, second = titled(run, "Fix")
    assert "2 failed" in first.prompt
    assert "No docs" in second.prompt and "2 failed" not in second.prompt


@pytest.mark.parametrize(("most", "said"), [(1, "after 1 round."), (3, "after 3 rounds.")])
def test_a_work_fails_with_its_last_objection_once_its_rounds_are_used(stage, most, said):
    run = stage.play(REVIEWED, *[EDIT] * most, most=most, check=RED)

    assert not lacking(run.error, said, "2 failed")
    assert ending(run) == "failed" and not titled(run, "Review")


def test_rounds_for_changed_tests_and_for_the_person_are_not_counted(stage):
    no = Answer(False, feedback="The test is right.")
    checks = [WEAKENED, WEAKENED, RED, GREEN]
    run = stage.play(CHECKED, EDIT_TEST, IDLE, EDIT, EDIT, most=2, check=checks, person=[no])

    assert (ending(run), run.verdicts[-1].round) == ("accepted", 4)


def test_a_work_that_is_judged_again_begins_with_its_gates_and_has_its_rounds_anew(stage):
    async def process(inputs, ctx):
        work = Work(ctx, Agent(TASK), rounds=1)
        await work.satisfy(CHECKED)
        await work.satisfy([Passes("lint")])

    run = stage.run(process, EDIT, EDIT, check=[GREEN, RED, RED])

    assert steps(run) == ["Implement", "pytest", "lint", "Fix", "lint"]
    assert [verdict.outcome for verdict in verdicts(run, "work")] == ["accepted", "failed"]


def test_nothing_to_do_is_unneeded_if_the_reviewer_agrees(stage):
    run = stage.play(REVIEWED, NOTHING_TO_DO)

    assert (ending(run), run.warnings) == ("unneeded", [])
    prompt = titled(run, "Review")[0].prompt
    assert not lacking(prompt, "has changed no file", "It rounds so already.")


def test_nothing_to_do_goes_back_if_the_reviewer_finds_something_to_do(stage):
    run = stage.play(REVIEWED, NOTHING_TO_DO, EDIT, review=[finding("It truncates."), APPROVED])

    assert ending(run) == "accepted" and "It truncates." in titled(run, "Fix")[0].prompt


@pytest.mark.parametrize(
    ("round", "says"), [(NOTHING_TO_DO, "It rounds so already."), (IDLE, "Done.")]
)
def test_with_no_reviewer_a_work_that_changes_nothing_is_a_warning(stage, round, says):
    run = stage.play(CHECKED, round)

    assert ending(run) == "unneeded"
    assert run.warnings == [f"No file was changed. The author says: {says}"]


def test_nothing_to_do_does_not_excuse_a_failing_check(stage):
    run = stage.play(REVIEWED, NOTHING_TO_DO, most=1, check=RED)
    assert ending(run) == "failed" and "2 failed" in run.error


def test_changed_files_are_judged_as_work_whatever_the_author_calls_them(stage):
    run = stage.play(REVIEWED, NOTHING_TO_DO._replace(writes=("price.py",)))
    assert ending(run) == "accepted" and "+a line of price.py" in titled(run, "Review")[0].prompt


def test_what_a_check_writes_is_not_the_authors_change(stage):
    def littering(effect):
        stage.folder.writes.append("report.txt")
        return GREEN if len(stage.folder.writes) > 1 else RED

    assert ending(stage.play(CHECKED, IDLE, IDLE, check=littering)) == "unneeded"


def test_cannot_ends_the_work_at_once_with_the_authors_words_first(stage):
    run = stage.play(REVIEWED, Round("Outcome: cannot\nSummary: test_half says the opposite."))

    assert steps(run) == ["Implement"]
    assert [verdict.outcome for verdict in run.verdicts] == ["cannot", "failed"]
    assert run.verdicts[-1].text.startswith("test_half says the opposite.")
    assert "test_half says the opposite." in run.error


def test_a_check_that_hangs_goes_back_to_the_author(stage):
    hang = TaskTimeout("It took over 600 s.", partial="test_a PASSED\ntest_loop")
    run = stage.play(REVIEWED, EDIT, EDIT, check=[hang, GREEN])

    assert not lacking(titled(run, "Fix")[0].prompt, "did not end", "600 s", "> test_loop")
    assert [verdict.outcome for verdict in verdicts(run, "check")] == ["objected", "passed"]
    assert ending(run) == "accepted"


@pytest.mark.parametrize("failure", [TaskFailed("It crashed."), BudgetExceeded("It is spent.")])
def test_an_author_that_fails_ends_the_work(stage, failure):
    run = stage.play(REVIEWED, failure)
    assert ending(run) == "failed" and str(failure) in run.error


def test_a_refused_round_that_gets_nowhere_ends_the_work(hostless):
    run = hostless.play(CHECKED, REFUSED, check=RED)
    assert not lacking(run.error, "`npm install`", "-i access=full", "2 failed")


def test_a_refused_round_that_changes_nothing_is_not_reviewed_as_unneeded(hostless):
    run = hostless.play(REVIEWED, REFUSED)
    assert "`npm install`" in run.error and not titled(run, "Review")


def test_a_refused_round_that_changes_files_goes_on_and_the_reviewer_is_told(hostless):
    busy = REFUSED._replace(writes=("price.py",))
    run = hostless.play(REVIEWED, busy, busy, busy, check=[RED, RED, GREEN])

    assert ending(run) == "accepted"
    assert "was refused these: npm install" in titled(run, "Review")[0].prompt


def test_outside_git_only_the_same_refusal_again_ends_the_work(hostless):
    other = REFUSED._replace(denied=("curl",))
    run = hostless.play(CHECKED, other, REFUSED, REFUSED, most=5, check=RED, checkpoint=None)

    assert "`npm install`" in run.error and len(titled(run, "Fix")) == 2


@pytest.mark.parametrize(
    ("author", "rounds", "said"),
    [(Agent(TASK, output=int), 1, "drop `output`"), (Agent(TASK), 0, "at least one round")],
)
def test_a_work_that_cannot_be_done_so_is_refused_before_anyone_is_paid(
    hostless, author, rounds, said
):
    async def process(inputs, ctx):
        await Work(ctx, author, rounds).satisfy(CHECKED)

    run = hostless.run(process)
    assert said in run.error and not steps(run)


@pytest.mark.parametrize("outcome", ["not done", "**Blocked**", "partially done", "done (partly)"])
def test_an_author_that_says_it_has_not_finished_is_not_taken_to_be_done(stage, outcome):
    halfway = Round(f"Outcome: {outcome}\nSummary: Only prices above zero round.")

    assert steps(stage.play(CHECKED, halfway, EDIT)) == ["Implement", "Fix", "pytest"]
    assert "Only prices above zero" in stage.play(CHECKED, halfway, most=1).error


def test_an_author_that_twice_finds_nothing_to_do_is_paid_no_more(stage):
    run = stage.play(CHECKED, NOTHING_TO_DO, NOTHING_TO_DO, check=RED, most=10)

    assert run.error.startswith("TaskFailed: It rounds so already.") and "2 failed" in run.error
