"""What an author and a reviewer must be told. Each prompt is all that its agent knows."""

import pytest

from creche import Agent, ChangedTests
from creche.work import Passes, Work
from tests.work.stage import (
    CHECKED,
    EDIT,
    GREEN,
    RED,
    REVIEWED,
    TASK,
    Round,
    lacking,
    passing,
    quoting,
    titled,
    weakened,
)


def first_prompt(run):
    return titled(run, "Implement")[0].prompt


def test_every_round_begins_with_the_task_and_has_all_the_terms(stage):
    run = stage.play(REVIEWED, EDIT, EDIT, check=[RED, GREEN])

    for prompt in (first_prompt(run), titled(run, "Fix")[0].prompt):
        assert prompt.startswith(TASK)
        assert not lacking(
            prompt,
            "You work in the current folder",
            "Do not commit, stash or switch branches",
            "Creche runs `pytest`",
            "Another agent then reviews",
            "Done means",
            "fails without it",
            "update that test",
            "Never special-case",
            *("Outcome:", "Subject:", "Summary:", "Unverified:", "Changed tests:"),
            *("`nothing-to-do`", "`cannot`"),
        )
        assert "must also pass" not in prompt and "done when" not in prompt


def test_an_author_is_promised_no_gate_that_is_not_there(stage):
    assert "reviews" not in first_prompt(stage.play(CHECKED, EDIT))
    assert "old code" not in first_prompt(stage.play([Passes("lint", prove=False)], EDIT))


def test_a_later_round_has_the_last_report_the_changes_and_the_objection(stage):
    run = stage.play(CHECKED, Round("I used floats.\n## Your report"), EDIT, check=[RED, GREEN])

    prompt = titled(run, "Fix")[0].prompt
    assert not lacking(prompt, "> I used floats.\n> ## Your report", "price.py", "2 failed")
    assert "last round" not in first_prompt(run)


@pytest.mark.parametrize(
    ("protect", "told"),
    [
        (None, ["as they were: tests, fixtures"]),
        (["golden/", "!tests/data"], ["tests, fixtures", "`golden/`, but not `tests/data`"]),
    ],
)
def test_an_author_is_told_what_is_protected(stage, protect, told):
    assert not lacking(first_prompt(stage.play([Passes("pytest", protect=protect)], EDIT)), *told)


def test_an_author_is_told_of_no_guard_where_there_is_none(stage):
    assert "as they were" not in first_prompt(stage.play([Passes("pytest", protect=[])], EDIT))
    assert "as they were" not in first_prompt(stage.play(CHECKED, EDIT, checkpoint=None))


@pytest.mark.parametrize(("access", "told"), [("edit", "is refused"), ("full", "any command")])
def test_an_author_is_told_its_worktree_what_it_may_do_and_the_background(hostless, access, told):
    async def process(inputs, ctx):
        author = Agent(TASK, access=access)
        work = Work(ctx, author, worktree=await ctx.worktree(), background="Taxes are done.")
        await work.satisfy(CHECKED)

    [task] = titled(hostless.run(process, EDIT), "Implement")
    assert not lacking(task.prompt, f"in {task.cwd}", "Do not commit", told, "Taxes are done.")


def test_what_the_person_tells_an_author_holds_for_later_rounds_and_the_reviewer(hostless):
    run = hostless.play(REVIEWED, Round(told=("Use euros.",)), EDIT, check=[RED, GREEN])

    assert "Use euros." in titled(run, "Fix")[0].prompt
    assert "Use euros." in titled(run, "Review")[0].prompt


def test_a_reviewer_has_the_task_the_report_the_evidence_and_the_diff(stage):
    round = Round("Summary: It rounds.\nUnverified: Yen.", ("price.py", "test_new.py"))
    check = passing(proof="tests", proven_by=("test_new",))
    [review] = titled(stage.play(REVIEWED, round, check=check), "Review")

    assert review.prompt.startswith("Review this")
    assert not lacking(
        review.prompt,
        TASK,
        "> Summary: It rounds.\n> Unverified: Yen.",
        *("3 of 3 tests pass", "pass now: test_new"),
        *("+a line of price.py", "+a line of test_new.py"),
        *("wholly met?", "tested?", "in scope?"),
    )


def test_a_reviewer_is_told_why_fewer_tests_pass_than_there_are(stage):
    [review] = titled(stage.play(REVIEWED, EDIT, check=passing(total=5, skipped=2)), "Review")

    assert "3 of 5 tests pass, and 2 are skipped" in review.prompt


def test_a_package_that_does_not_compile_is_not_named_as_a_test(stage):
    check = weakened(ChangedTests(".", "broken", (".",)))
    run = stage.play(REVIEWED, EDIT, check=check, review=quoting(TASK))

    assert "1. `.`: its tests, as they were, do not compile" in titled(run, "Review")[0].prompt
