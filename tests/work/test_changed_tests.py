"""Old tests may change only on the task's own words, quoted by another agent, or by the person."""

import pytest

from creche import Agent, Answer, ChangedTests, CheckResult, TaskResult
from creche import Tests as Evidence
from creche.work import Work
from creche.work.review import is_quoted
from tests.work.stage import (
    APPROVED,
    BROKEN,
    CHECKED,
    EDIT,
    EDIT_TEST,
    GREEN,
    IDLE,
    REVIEWED,
    TASK,
    WEAKENED,
    Round,
    ending,
    finding,
    lacking,
    passing,
    questions,
    quoting,
    steps,
    titled,
    verdicts,
    weakened,
)

REQUIRED = quoting("Round half up, to whole cents.")
INSIST = EDIT_TEST._replace(writes=())
QUESTION = "Accept the changed tests?"
GONE = ChangedTests("test_tax.py", "missing", ("test_vat",))
MISSING = CheckResult(
    0,
    feedback="These no longer run: test_vat.",
    tests=Evidence(runners=("pytest",), missing=("test_vat",), changed=(GONE,)),
)


def decisions(run):
    return [(verdict.outcome, verdict.by) for verdict in verdicts(run, "changed tests")]


def test_another_agents_true_quote_accepts_them_with_no_person(stage):
    run = stage.play(REVIEWED, EDIT_TEST, check=WEAKENED, review=REQUIRED)

    assert steps(run) == ["Implement", "pytest", "Review"]
    prompt = titled(run, "Review")[0].prompt
    assert not lacking(
        prompt, "1. test_price.py: ", "test_half.", "reasons:\n> test_half, as halves"
    )
    assert (decisions(run), ending(run), run.warnings) == ([("passed", "bob")], "accepted", [])
    assert verdicts(run, "changed tests")[0].notes == ("Round half up, to whole cents.",)
    assert verdicts(run, "check")[0].text == "`pytest` passed only with old tests changed."


@pytest.mark.parametrize(
    "review",
    [
        pytest.param(APPROVED, id="no quote"),
        pytest.param(quoting("Update the old tests"), id="false"),
        pytest.param(quoting("as halves go up now"), id="the author's words"),
        pytest.param(quoting("half up"), id="short"),
        pytest.param(quoting("Round half up", number=2), id="for something else"),
        pytest.param(TaskResult(REQUIRED, "ann"), id="by the author's own agent"),
    ],
)
def test_any_other_approval_sends_them_back_once_and_then_to_the_person(stage, review):
    run = stage.play(REVIEWED, EDIT_TEST, INSIST, check=WEAKENED, review=review, person=[True])

    assert steps(run) == ["Implement", "pytest", "Review", "Fix", "pytest", QUESTION]
    assert decisions(run) == [("objected", "creche"), ("passed", "person")]


def test_an_agent_that_wrote_an_earlier_round_cannot_accept_them(hostless):
    rounds = EDIT_TEST, EDIT_TEST._replace(writes=("price.py",), by="bob")
    run = hostless.play(
        REVIEWED, *rounds, check=WEAKENED, review=[APPROVED, REQUIRED], person=[True]
    )

    assert [verdict.by for verdict in verdicts(run, "review")] == ["bob", "ann"]
    assert decisions(run)[-1] == ("passed", "person")


@pytest.mark.parametrize(
    ("quote", "task", "counts"),
    [
        ("“round HALF up to whole\ncents”", TASK, True),
        ("Round half … whole cents", TASK, True),
        ("Round half ... whole dollars", TASK, False),
        ("ound half up", TASK, False),
        ("rename add to plus", "Rename `add` to **`plus`**.", True),
        ("Round prices", TASK, True),
        ("prices", TASK, False),
        ("", TASK, False),
        ("...", TASK, False),
        ("四捨五入する", "価格は四捨五入すること。", True),
        ("切り捨てる", "価格は四捨五入すること。", False),
    ],
)
def test_a_quote_is_the_tasks_words_whatever_their_case_and_punctuation(quote, task, counts):
    assert is_quoted(quote, task) == counts


def test_words_that_the_person_has_added_are_the_tasks_too(hostless):
    round = EDIT_TEST._replace(told=("Yes, test_half is wrong.",))
    run = hostless.play(REVIEWED, round, check=WEAKENED, review=quoting("test_half is wrong"))

    assert decisions(run) == [("passed", "bob")]


def test_each_change_needs_its_own_quote(stage):
    other = ChangedTests("test_tax.py", "removed", ("test_vat",))
    checks = [weakened(BROKEN, other), WEAKENED]
    rounds = EDIT_TEST, Round(writes=("test_tax.py",))
    run = stage.play(REVIEWED, *rounds, check=checks, review=[REQUIRED, APPROVED])

    sent_back = verdicts(run, "changed tests")[1]
    assert "test_vat" in sent_back.text and "test_half" not in sent_back.text
    assert ending(run) == "accepted" and not questions(run)


def test_an_edit_that_the_check_lets_pass_is_in_doubt_too(stage):
    gutted = ChangedTests("test_price.py", "edited", ("test_half",), "-    assert cents == 268")
    run = stage.play(REVIEWED, EDIT_TEST, EDIT_TEST, check=[passing(changed=(gutted,)), GREEN])

    assert "assert cents == 268" in titled(run, "Review")[0].prompt
    assert "assert cents == 268" in titled(run, "Fix")[0].prompt


def test_better_reasons_are_reviewed_again_before_the_person_is_asked(stage):
    better = Round("Changed tests: the task says 'Round half up'", writes=())
    run = stage.play(REVIEWED, EDIT_TEST, better, check=WEAKENED, review=[APPROVED, REQUIRED])

    assert decisions(run) == [("objected", "creche"), ("passed", "bob")]


def test_they_go_back_with_a_reviewers_findings_and_that_is_their_one_time(stage):
    reviews = [finding("No docs"), APPROVED]
    run = stage.play(REVIEWED, EDIT_TEST, EDIT, check=WEAKENED, review=reviews, person=[True])

    [fix] = titled(run, "Fix")
    assert not lacking(fix.prompt, "No docs", "Put back each one")
    assert steps(run)[-1] == QUESTION


def test_with_no_reviewer_they_go_back_once_even_in_the_last_round(stage):
    run = stage.play(CHECKED, EDIT_TEST, EDIT_TEST, most=1, check=[WEAKENED, GREEN])

    assert not lacking(titled(run, "Fix")[0].prompt, "test_price.py", "test_half", "1 failed")
    assert (ending(run), run.warnings, questions(run)) == ("accepted", [], [])


def test_the_person_sees_the_tests_the_reasons_and_the_diff_and_may_accept(stage):
    run = stage.play(CHECKED, EDIT_TEST, INSIST, check=WEAKENED, person=[True])

    [question] = questions(run)
    assert question.request.by == "person" and len(question.request.changes.files) == 2
    assert not lacking(question.prompt, "test_price.py", "as halves go up now")
    assert ending(run) == "accepted"
    assert run.warnings == ["A person accepted changes to test_price.py."]


def test_a_rejection_with_no_feedback_declines_the_work(stage):
    run = stage.play(CHECKED, EDIT_TEST, INSIST, check=WEAKENED, person=[False])

    assert run.error.startswith("Rejected") and QUESTION in run.error
    assert (decisions(run)[-1], ending(run)) == (("objected", "person"), "declined")


def test_a_rejection_with_feedback_goes_to_the_author_with_what_was_rejected(stage):
    no = Answer(False, feedback="That one is right.")
    checks = [WEAKENED, WEAKENED, GREEN]
    run = stage.play(CHECKED, EDIT_TEST, INSIST, EDIT_TEST, check=checks, person=[no])

    objection = titled(run, "Fix")[1].prompt.partition("Fix this.")[2]
    assert not lacking(objection, "That one is right.", QUESTION, "test_price.py")
    assert (ending(run), run.warnings) == ("accepted", [])


def test_feedback_with_an_acceptance_goes_to_the_author_and_the_acceptance_stands(stage):
    yes = Answer(True, feedback="Mention it in the docs.")
    rounds = EDIT_TEST, INSIST, Round(writes=("README",))
    run = stage.play(CHECKED, *rounds, most=1, check=WEAKENED, person=[yes])

    assert "Mention it in the docs." in titled(run, "Fix")[1].prompt
    assert (ending(run), len(questions(run))) == ("accepted", 1)


@pytest.mark.parametrize(("later", "is_reopened"), [(EDIT, False), (EDIT_TEST, True)])
def test_an_acceptance_is_reopened_by_a_later_edit_of_that_file(stage, later, is_reopened):
    reviews = [REQUIRED | finding("No docs"), REQUIRED]
    run = stage.play(REVIEWED, EDIT_TEST, later, check=WEAKENED, review=reviews)

    assert ("## Changed tests" in titled(run, "Review")[1].prompt) == is_reopened
    assert decisions(run) == [("passed", "bob")] * (1 + is_reopened)


def test_an_acceptance_does_not_cover_a_test_that_later_code_breaks(stage):
    more = ChangedTests("test_price.py", "broken", ("test_half", "test_zero"))
    reviews = [REQUIRED | finding("No docs"), APPROVED]
    checks = [WEAKENED, weakened(more), WEAKENED]
    run = stage.play(REVIEWED, EDIT_TEST, EDIT, EDIT, check=checks, review=[*reviews, APPROVED])

    assert "test_zero" in titled(run, "Fix")[1].prompt and ending(run) == "accepted"


def test_missing_tests_that_the_author_does_not_own_to_fail_the_check(stage):
    run = stage.play(REVIEWED, EDIT, EDIT, most=2, check=MISSING, review=REQUIRED)

    assert steps(run) == ["Implement", "pytest", "Fix", "pytest"]
    assert not lacking(titled(run, "Fix")[0].prompt, "no longer run: test_vat", "say why under")
    assert ending(run) == "failed"


@pytest.mark.parametrize(("review", "by"), [(REQUIRED, "bob"), (APPROVED, "person")])
def test_missing_tests_with_a_reason_are_changed_tests(stage, review, by):
    owned = Round("Changed tests: test_vat was made from the table that is gone")
    run = stage.play(REVIEWED, owned, owned, check=MISSING, review=review, person=[True])

    assert (decisions(run)[-1], ending(run)) == (("passed", by), "accepted")


def test_a_deferred_work_leaves_the_person_to_its_offer_where_feedback_is_only_a_note(stage):
    async def process(inputs, ctx):
        work = Work(ctx, Agent(TASK))
        await work.satisfy(CHECKED, defer=True)
        return await work.offer("Apply it?")

    yes = Answer(True, feedback="Nice.")
    run = stage.run(process, EDIT_TEST, IDLE, check=WEAKENED, person=[yes])

    assert steps(run) == ["Implement", "pytest", "Fix", "pytest", "Apply it?"]
    assert not lacking(questions(run)[0].prompt, "test_half", "only kept as a note")
    assert (run.output, decisions(run)[-1]) == ("Nice.", ("passed", "person"))
    assert ending(run) == "accepted"


def test_the_reviewer_and_the_person_are_shown_why_it_fails_and_what_the_author_said(stage):
    said = Round("The fixture had to grow.", ("price.py", "test_price.py"))
    run = stage.play(REVIEWED, said, said, check=WEAKENED, person=[True])

    assert "1 failed" in titled(run, "Review")[0].prompt
    assert not lacking(questions(run)[0].prompt, "1 failed", "The fixture had to grow.")
