"""A user's own gates, the options of `Passes`, and the verdicts that gates leave."""

import pytest

from creche import Agent, Shell, Trick
from creche.work import Gate, Objection, Passes, Work
from tests.work.stage import (
    APPROVED,
    CHECKED,
    EDIT,
    GREEN,
    RED,
    REVIEWED,
    TASK,
    Round,
    approval,
    ending,
    finding,
    passing,
    steps,
    titled,
    verdicts,
)


async def has_changelog(work):
    return None if "CHANGELOG" in work.files.authored else "Add it to the CHANGELOG."


def test_any_async_function_is_a_gate_and_has_its_verdicts_recorded(stage):
    run = stage.play([has_changelog, *CHECKED], EDIT, Round(writes=("CHANGELOG",)))

    assert steps(run) == ["Implement", "Fix", "pytest"]
    assert "Fix this. Add it to the CHANGELOG." in titled(run, "Fix")[0].prompt
    assert [(v.outcome, v.text) for v in verdicts(run, "has changelog")] == [
        ("objected", "Add it to the CHANGELOG."),
        ("passed", ""),
    ]


def test_a_gate_may_give_a_commands_output_which_is_no_objection_when_empty(stage):
    async def tidy(work):
        return (await work.ctx.check("lint")).feedback

    run = stage.play([tidy], EDIT, EDIT, check=[RED, GREEN])
    assert (steps(run), ending(run)) == (["Implement", "lint", "Fix", "lint"], "accepted")


def test_an_objection_may_name_its_round_and_leave_it_uncounted(stage):
    async def polished(work):
        return Objection("Polish it.", "Polish", is_counted=False) if work.round < 3 else None

    run = stage.play([polished], EDIT, EDIT, EDIT, most=1)
    assert (steps(run), ending(run)) == (["Implement", "Polish", "Polish"], "accepted")


def test_a_gate_with_terms_tells_them_beforehand_and_records_for_itself(stage):
    class Small(Gate):
        def terms(self, work):
            return "The build must stay under 1 MB."

        async def __call__(self, work):
            size = await work.ctx.task(Shell("du", external=True))
            work.record("size", "passed", text=size.stdout)

    run = stage.play([Small()], EDIT, check={"exitCode": 0, "stdout": "2 kB"})

    assert "must stay under 1 MB" in titled(run, "Implement")[0].prompt
    assert [(v.gate, v.text) for v in run.verdicts[1:-1]] == [("size", "2 kB")]


@pytest.mark.parametrize("said", [True, False])
def test_a_gate_that_answers_yes_or_no_is_told_what_to_give(hostless, said):
    async def ambiguous(work):
        return said

    assert "the text of an objection, or None" in hostless.play([ambiguous], EDIT).error


def test_each_decision_is_a_verdict_on_a_tree_with_who_decided(stage):
    checks = [RED, GREEN, GREEN]
    run = stage.play(REVIEWED, EDIT, EDIT, EDIT, check=checks, review=[finding("No"), APPROVED])

    author = stage.author
    assert [(v.round, v.tree, v.gate, v.outcome, v.by) for v in run.verdicts] == [
        (1, "1", "author", "done", author),
        (1, "1", "check", "objected", "creche"),
        (2, "2", "author", "done", author),
        (2, "2", "check", "passed", "creche"),
        (2, "2", "review", "objected", "bob"),
        (3, "3", "author", "done", author),
        (3, "3", "check", "passed", "creche"),
        (3, "3", "review", "passed", "bob"),
        (3, "3", "work", "accepted", "creche"),
    ]
    assert {(v.work, v.title) for v in run.verdicts} == {("Round prices", "Round prices")}
    assert len({v.effect_id for v in run.verdicts[:-1]} - {None}) == 8


def test_verdicts_hold_the_evidence_and_each_agents_words_whole(stage):
    trick = Trick("literal", "price.py", "It has a test's literal.")
    result = passing(trick, proof="tests", proven_by=("test_half",))
    report = "Outcome: done\nSummary: " + "It rounds. " * 3000
    honest = {"number": 1, "honest": True, "why": "A rate."}
    review = approval(notes=["Slow."], tricks=[honest])

    run = stage.play(REVIEWED, Round(report), check=result, review=review)

    author, check, review, work = run.verdicts
    assert author.text == report
    assert (check.tests, check.tricks, work.tests) == (result.tests, (trick,), result.tests)
    assert review.notes == ("Slow.", "price.py: It has a test's literal. It is honest: A rate.")


@pytest.mark.parametrize(
    ("tests", "said"),
    [
        ({"proof": "tests", "proven_by": ("test_half",)}, "and pass now: test_half."),
        ({"proof": "new-names"}, "a name that the old code lacks"),
        ({"proof": "none"}, "No test shows the change"),
        ({"runners": ()}, "it went by the exit code"),
        ({"failed_before": ("test_old",)}, "as they did before: test_old."),
    ],
)
def test_evidence_informs_the_reviewer_and_the_summary_and_does_not_block(hostless, tests, said):
    run = hostless.play(REVIEWED, EDIT, check=passing(**tests))
    assert said in run.output and said in titled(run, "Review")[0].prompt


def test_a_flake_of_any_round_is_named_in_the_end(stage):
    checks = [passing(flaky=("test_clock",)), GREEN]
    run = stage.play(REVIEWED, EDIT, EDIT, check=checks, review=[finding("No"), APPROVED])

    assert "test_clock" in run.output and run.verdicts[-1].tests.flaky == ("test_clock",)


def test_every_check_has_the_gates_options_and_is_guarded_from_the_works_start(stage):
    gate = Passes("make", protect=["golden/"], env={"CI": "1"}, junit="*.xml", allow_failing=True)
    run = stage.play([gate], EDIT, EDIT, check=[RED, GREEN])

    for check in titled(run, "make"):
        guard = check.request.guard
        assert (guard.since.trees[""].id, check.request.env) == ("0", {"CI": "1"})
        assert (guard.protect, guard.junit, guard.allow_failing) == (["golden/"], ["*.xml"], True)


def test_files_that_have_passed_are_neither_proven_nor_reviewed_again(stage):
    async def process(inputs, ctx):
        work = Work(ctx, Agent(TASK))
        await work.satisfy(REVIEWED)
        await work.satisfy(REVIEWED)
        return work.summary

    run = stage.run(process, EDIT, check=[passing(proof="tests", proven_by=("test_half",)), GREEN])

    guards = [check.request.guard for check in titled(run, "pytest")]
    assert [(guard.reuse, guard.prove) for guard in guards] == [(True, True), (True, False)]
    assert len(titled(run, "Review")) == 1 and "test_half" in run.output


def test_a_proof_is_of_the_files_that_it_was_found_on(stage):
    checks = [passing(proof="tests", proven_by=("test_half",)), passing(proof="none")]
    run = stage.play(REVIEWED, EDIT, EDIT, check=checks, review=[finding("No"), APPROVED])

    assert run.verdicts[-1].tests.proof == "none"


def test_in_a_worktree_all_happens_there_and_what_the_check_writes_is_taken_back(hostless):
    async def process(inputs, ctx):
        await Work(ctx, Agent(TASK), name="7", worktree=await ctx.worktree()).satisfy(REVIEWED)

    run = hostless.run(process, EDIT)

    done = [e for e in run.effects if e.kind in ("agent", "shell", "worktree")]
    assert [effect.title for effect in done] == [
        *("worktree: create", "7: Implement", "pytest", "worktree: restore", "7: Review")
    ]
    assert len({effect.cwd for effect in done}) == 1
    assert {(v.work, v.title) for v in run.verdicts} == {("7", "Round prices")}
