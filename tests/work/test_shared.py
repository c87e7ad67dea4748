"""Works that are done in one folder, where each one's check sees the others' changes too."""

import contextlib

from creche import Agent, ChangedTests, Rejected, Trick
from creche.work import Shared, Work
from tests.work.stage import (
    CHECKED,
    EDIT,
    EDIT_TEST,
    IDLE,
    RED,
    WEAKENED,
    Round,
    passing,
    questions,
    titled,
    verdicts,
)

OTHER = Round(writes=("tax.py",))


async def a_then_b(inputs, ctx):
    shared = Shared(await ctx.checkpoint())
    for name in "ab":
        with contextlib.suppress(Rejected):
            await Work(ctx, Agent(f"Do {name}"), name=name, shared=shared).satisfy(CHECKED)


def endings(run):
    return {verdict.work: verdict.outcome for verdict in verdicts(run, "work")}


def test_all_are_guarded_from_one_start_and_told_of_each_other(stage):
    run = stage.run(a_then_b, EDIT, OTHER)

    assert [check.request.guard.since.trees[""].id for check in titled(run, "pytest")] == ["0", "0"]
    assert "Others work on other tasks here" in titled(run, "b: Implement")[0].prompt


def test_anothers_change_is_not_this_ones_work(stage):
    run = stage.run(a_then_b, EDIT, IDLE)

    assert endings(run) == {"a": "accepted", "b": "unneeded"}
    assert run.warnings == ["b: No file was changed. The author says: Done."]


def test_anothers_edit_or_trick_is_not_held_against_this_one(stage):
    edited = ChangedTests("test_price.py", "edited", ("test_half",))
    check = passing(Trick("literal", "price.py", "A literal."), changed=(edited,))
    run = stage.run(a_then_b, EDIT_TEST, IDLE, OTHER, check=check, person=[False])

    assert endings(run) == {"a": "declined", "b": "accepted"}
    assert len(questions(run)) == 1 and not run.warnings


def test_a_pass_that_rests_on_anothers_declined_change_is_in_doubt(stage):
    run = stage.run(a_then_b, EDIT_TEST, IDLE, OTHER, IDLE, check=WEAKENED, person=[False, False])

    assert endings(run) == {"a": "declined", "b": "declined"}
    assert questions(run)[1].prompt.startswith('b, "Do b": Accept the changed tests?')


def test_what_was_accepted_for_one_is_not_asked_again_for_the_next(stage):
    run = stage.run(a_then_b, EDIT_TEST, IDLE, OTHER, check=WEAKENED, person=[True])
    assert endings(run) == {"a": "accepted", "b": "accepted"}


def test_a_further_edit_of_an_accepted_file_goes_to_the_person_and_is_not_undone(stage):
    run = stage.run(a_then_b, EDIT_TEST, IDLE, EDIT_TEST, check=WEAKENED, person=[True, False])

    assert endings(run) == {"a": "accepted", "b": "declined"} and not titled(run, "b: Fix")


def test_the_same_refusal_again_ends_a_work_though_files_have_changed(hostless):
    refused = Round(denied=("npm install",))
    run = hostless.run(a_then_b, refused, refused, check=RED)

    assert "was refused `npm install`" in run.error


def test_a_trick_in_what_git_ignores_may_be_anybodys(stage):
    check = passing(Trick("installed", ".venv/rates.py", "It is edited."))
    run = stage.run(a_then_b, EDIT, OTHER, check=check)

    assert [warning[:2] for warning in run.warnings] == ["a:", "b:"]


def test_a_neighbours_write_does_not_hide_that_an_author_found_nothing_to_do(stage):
    run = stage.run(a_then_b, EDIT, Round("Outcome: nothing-to-do", writes=("tax.py",)))

    assert endings(run)["b"] == "unneeded" and "No file was changed" in run.warnings[0]
