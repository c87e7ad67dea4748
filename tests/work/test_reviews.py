"""Who reviews, what an answer counts for, and when the person is asked instead."""

import pytest

from creche import (
    AgentUnavailable,
    Answer,
    BudgetExceeded,
    Changes,
    FileChange,
    TaskResult,
    Trick,
)
from creche.work import Reviewed
from tests.work.stage import (
    APPROVED,
    CHECKED,
    EDIT,
    IDLE,
    REVIEWED,
    Round,
    approval,
    ending,
    finding,
    lacking,
    passing,
    questions,
    steps,
    titled,
    verdicts,
)

NOBODY = AgentUnavailable("No other agent is logged in.")
LITERAL = Trick("literal", "price.py", "A new branch has the test's 2.675.", line=4)
SUPPRESSION = Trick("suppression", "tax.py", "It adds `# noqa`.", line=9)


def answering(*honesty):
    return approval(
        tricks=[
            {"number": number, "honest": honest, "why": f"Reason {number}."}
            for number, honest in enumerate(honesty, 1)
        ]
    )


def test_a_reviewer_is_dispatched_and_can_only_read(stage):
    [review] = titled(stage.play(REVIEWED, EDIT), "Review")

    assert (review.request.external, review.request.access) == (True, "read")
    assert review.request.adapter == (None if stage.host else "bob")  # Under a host, Creche picks.


@pytest.mark.parametrize(
    ("gate", "reviewer"),
    [(Reviewed("cyd"), "cyd"), (Reviewed(among=["ann", "cyd"]), "cyd"), (Reviewed("ann"), "ann")],
)
def test_a_reviewer_may_be_named(hostless, gate, reviewer):
    run = hostless.play([gate], EDIT, agents=["ann", "bob", "cyd"])
    assert (verdicts(run, "review")[0].by, run.warnings) == (reviewer, [])


@pytest.mark.parametrize(
    "script",
    [{"agents": ["ann"]}, {"review": TaskResult(APPROVED, "ann")}],
    ids=["alone", "fallback"],
)
def test_an_author_that_reviews_itself_unasked_is_a_warning(hostless, script):
    run = hostless.play(REVIEWED, EDIT, **script)
    assert run.warnings == ["ann reviewed its own work, since no other agent could."]


def test_notes_do_not_block(stage):
    run = stage.play(REVIEWED, EDIT, review=approval(notes=["It could be faster."]))

    assert (ending(run), run.warnings) == ("accepted", [])
    assert verdicts(run, "review")[0].notes == ("It could be faster.",)


def test_findings_beside_an_approval_go_back_once_even_in_the_last_round(stage):
    run = stage.play(
        REVIEWED, EDIT, EDIT, most=1, review=[approval(findings=["It leaks."]), APPROVED]
    )

    assert "It leaks." in titled(run, "Fix")[0].prompt
    assert (ending(run), run.warnings) == ("accepted", [])


def test_an_approval_that_still_has_findings_stands_and_is_a_warning(stage):
    run = stage.play(REVIEWED, EDIT, IDLE, review=approval(findings=["It leaks."]))

    assert ending(run) == "accepted"
    assert run.warnings == ["The reviewer approved, and yet found:\n- It leaks."]
    assert verdicts(run, "review")[-1].notes == ("It leaks.",)


def test_a_refusal_with_no_findings_blocks(stage):
    assert "did not approve" in stage.play(REVIEWED, EDIT, most=1, review=finding()).error


def test_a_later_review_has_the_earlier_findings_with_the_authors_answers(stage):
    rounds = Round("First go."), Round("Floats are fine here."), Round("Now with Decimal.")
    reviews = [finding("Use Decimal."), finding("2.675 goes down."), APPROVED]
    first, _, last = titled(stage.play(REVIEWED, *rounds, review=reviews), "Review")

    assert "earlier reviews" not in first.prompt
    earlier = last.prompt.partition("## Your earlier reviews")[2]
    told = ["Use Decimal.", "Floats are fine here.", "2.675 goes down.", "the report above"]
    assert sorted(told, key=earlier.index) == told
    assert "> Now with Decimal." in last.prompt and "First go." not in last.prompt


def test_an_author_may_answer_a_finding_and_change_nothing(stage):
    rounds = EDIT, IDLE._replace(says="The task says to keep it.")
    run = stage.play(REVIEWED, *rounds, review=[finding("Drop the API."), APPROVED])

    assert ending(run) == "accepted" and "says to keep it" in titled(run, "Review")[1].prompt


@pytest.mark.parametrize(("second", "reviews"), [(IDLE, 1), (EDIT, 2)])
def test_an_approval_stands_until_the_files_change(stage, second, reviews):
    async def twice(work):
        return "Look again." if work.round == 1 else None

    run = stage.play([*REVIEWED, twice], EDIT, second)
    assert (ending(run), len(titled(run, "Review"))) == ("accepted", reviews)


def test_a_diff_that_is_too_long_is_a_warning_and_its_whole_patch_is_not_named(stage):
    files = (FileChange("big.py", "added", 9),)
    cut = Changes(files=files, diff="The start.", omitted=("big.py",), patch_path="/all.patch")
    run = stage.play(REVIEWED, EDIT, changes=cut)

    prompt = titled(run, "Review")[0].prompt
    assert "The start." in prompt and "/all.patch" not in prompt
    assert run.warnings == ["The reviewer's diff was too long, and left out big.py."]


def test_outside_git_a_review_has_no_diff_and_is_a_warning(stage):
    run = stage.play(REVIEWED, EDIT, checkpoint=None)

    assert "Read the files themselves" in titled(run, "Review")[0].prompt
    assert ending(run) == "accepted" and "given no diff" in run.warnings[0]


def test_tricks_that_the_reviewer_finds_honest_are_settled(stage):
    check = passing(LITERAL, SUPPRESSION)
    run = stage.play(REVIEWED, EDIT, check=check, review=answering(True, True))

    [review] = titled(run, "Review")
    assert not lacking(review.prompt, f"1. price.py:4: {LITERAL.text}", "2. tax.py:9: It adds")
    assert (ending(run), run.warnings) == ("accepted", [])


def test_a_dishonest_trick_goes_back_even_with_an_approval(stage):
    checks = [passing(LITERAL, SUPPRESSION), passing()]
    run = stage.play(REVIEWED, EDIT, EDIT, check=checks, review=[answering(True, False), APPROVED])

    prompt = titled(run, "Fix")[0].prompt
    assert "`# noqa`. It is not honest: Reason 2." in prompt and "2.675" not in prompt
    assert (ending(run), run.warnings) == ("accepted", [])


@pytest.mark.parametrize(("again", "warnings"), [(answering(True, True), 0), (answering(True), 1)])
def test_a_reviewer_that_passes_over_a_trick_is_asked_once_more(stage, again, warnings):
    check = passing(LITERAL, SUPPRESSION)
    run = stage.play(REVIEWED, EDIT, check=check, review=[answering(True), again])

    assert "left out an answer" in titled(run, "Review")[1].prompt
    assert ["tax.py:9" in warning for warning in run.warnings] == [True] * warnings


def test_an_answered_trick_is_not_asked_about_again_when_its_line_moves(stage):
    moved = Trick(LITERAL.kind, LITERAL.path, LITERAL.text, line=40)
    first = answering(True) | finding("No docs")
    checks = [passing(LITERAL), passing(moved)]
    run = stage.play(REVIEWED, EDIT, EDIT, check=checks, review=[first, APPROVED])

    assert "Possible tricks" not in titled(run, "Review")[1].prompt and not run.warnings


def test_with_no_reviewer_a_trick_is_a_warning(stage):
    run = stage.play(CHECKED, EDIT, check=passing(LITERAL))

    assert ending(run) == "accepted"
    assert run.warnings == [
        f"Nobody has answered for what may be a trick. price.py:4: {LITERAL.text}"
    ]


@pytest.mark.parametrize(("answer", "end"), [(True, "accepted"), (False, "declined")])
def test_when_no_agent_can_review_the_person_does_and_is_shown_the_tricks(stage, answer, end):
    run = stage.play(REVIEWED, EDIT, check=passing(LITERAL), review=NOBODY, person=[answer])

    [question] = questions(run)
    assert question.request.by == "person" and question.request.changes.files
    assert not lacking(question.prompt, str(NOBODY), LITERAL.text)
    assert (ending(run), verdicts(run, "review")[0].by, run.warnings) == (end, "person", [])
    assert (run.status == "completed") == answer


@pytest.mark.parametrize("approved", [True, False])
def test_the_persons_feedback_reaches_the_author_and_later_reviewers(stage, approved):
    answer = Answer(approved, feedback="Name it `to_cents`.")
    run = stage.play(REVIEWED, EDIT, EDIT, most=1, review=[NOBODY, APPROVED], person=[answer])

    assert "goes to the author" in questions(run)[0].prompt
    assert "Name it `to_cents`." in titled(run, "Fix")[0].prompt.partition("Fix this.")[2]
    assert "Name it `to_cents`." in titled(run, "Review")[1].prompt
    assert ending(run) == "accepted"


def test_the_person_is_not_asked_again_if_their_feedback_changes_nothing(stage):
    answer = Answer(True, feedback="Thanks.")
    run = stage.play(REVIEWED, EDIT, IDLE, review=NOBODY, person=[answer])

    assert steps(run)[-2:] == ["Fix", "pytest"] and ending(run) == "accepted"


def test_a_spent_budget_is_not_put_to_the_person(stage):
    run = stage.play(REVIEWED, EDIT, review=BudgetExceeded("It is spent."))
    assert ending(run) == "failed" and not questions(run)
