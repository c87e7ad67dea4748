"""What lands on a branch is what was judged. tests/workspace has it on real repositories."""

from creche import Agent, Answer, TaskFailed
from creche.testing import InTurn, simulate
from creche.work import Work, land
from tests.work.stage import APPROVED, GREEN, RED, REVIEWED, TASK, steps, titled, verdicts

COMMIT = "a" * 40
FIRST = ["Implement", "pytest", "Review"]


async def process(inputs, ctx):
    work = Work(ctx, Agent(TASK), rounds=1, worktree=await ctx.worktree("night"))
    return await land(work, REVIEWED, "night", "Round prices")


def landing(*tries, check=GREEN, update=(), **answers):
    """`tries` are what each attempt to land gives: None if the branch has moved."""
    usual = {"": "Done.", "pytest": check, "Review": APPROVED}
    worktree = {"worktree: land": InTurn(*tries), "worktree: update": update}
    return simulate(process, None, usual | worktree | answers, agents=["ann"], host=None)


def test_work_on_a_branch_that_has_not_moved_is_judged_once():
    run = landing(COMMIT)
    assert (run.output, steps(run)) == (COMMIT, FIRST)


def test_work_that_changes_nothing_does_not_land():
    assert landing(changes=[]).output is None


def test_if_the_branch_has_moved_the_merged_files_are_checked_and_not_reviewed_again():
    run = landing(None, COMMIT)

    assert (run.output, steps(run)) == (COMMIT, [*FIRST, "pytest"])
    assert [effect.request.branch for effect in titled(run, "worktree: update")] == [None, "night"]


def test_a_fix_for_what_has_landed_meanwhile_is_reviewed():
    run = landing(None, COMMIT, check=InTurn(GREEN, RED, GREEN))

    assert steps(run) == [*FIRST, "pytest", "Fix", "pytest", "Review"]
    assert "Other work has been merged" in titled(run, "Fix")[0].prompt


def test_a_conflict_goes_to_the_author_before_any_check_and_is_reviewed():
    run = landing(None, COMMIT, update=InTurn([], ["price.py"], []))

    assert steps(run) == [*FIRST, "Resolve conflicts", "pytest", "Review"]
    assert "These conflict: price.py" in verdicts(run, "up to date")[0].text


def test_work_that_fails_on_the_merged_files_does_not_land():
    run = landing(None, check=InTurn(GREEN, RED, RED))
    assert run.status == "failed" and verdicts(run, "work")[-1].outcome == "failed"


def test_feedback_on_work_that_cannot_land_goes_to_its_author():
    answer = {"It cannot land": Answer(True, feedback="Add a comment too.")}
    run = landing(TaskFailed("It is checked out."), COMMIT, **answer)

    assert run.output == COMMIT and "Add a comment too." in titled(run, "Fix")[0].prompt


def test_work_whose_file_a_merge_has_renamed_still_lands():
    paths = InTurn(["guide.md"], ["guide.md"], ["docs/guide.md"])
    assert landing(None, COMMIT, changes=paths).output == COMMIT
