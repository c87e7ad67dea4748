"""What each built-in process adds to `creche.work`, simulated. tests/work has the loop's rules."""

import pytest

from creche import (
    AgentUnavailable,
    Answer,
    BudgetExceeded,
    Changes,
    CheckResult,
    CrecheError,
    FileChange,
    ShellResult,
    TaskFailed,
    TaskResult,
    TaskTimeout,
)
from creche.testing import After, InTurn, simulate
from tests.work.stage import APPROVED, approval, questions, steps, titled, verdicts

GOAL = {"goal": "Add a flag", "check": "pytest"}
RED = ShellResult(1, "2 failed")
WEAKENED = CheckResult(1, "2 failed", weakened=True, guarded=True, protected=("tests/test_a.py",))
START = "pytest, before any work"
SHIP = {"": "Done.", "Plan": "1. Do it", "Go ahead": True, "pytest": 0, "Review": APPROVED}
WITH_A_CHECK = {
    "until": (GOAL, {"": "Done.", START: RED}),
    "ship": (GOAL, SHIP),
    "each": ({"task": "Add a flag", "items": ["a"], "check": "pytest"}, {"": "Done."}),
    "best-of": (GOAL | {"agents": ["a"]}, {"": "Done.", "Apply": True}),
}


def simulate_checked(name, answers, **inputs):
    usual_inputs, usual_answers = WITH_A_CHECK[name]
    return simulate(name, usual_inputs | inputs, usual_answers | answers)


def work_in(run):
    return [e for e in run.effects if e.kind == "agent" and e.title not in ("Plan", "Review")]


@pytest.mark.parametrize("name", WITH_A_CHECK)
def test_each_built_in_hands_its_options_to_the_loop(name):
    given = {"protect": ["golden/"], "junit": "*.xml", "access": "full", "model": "big"}
    run = simulate_checked(name, {"pytest": 0}, **given)

    [check, *_] = [effect for effect in titled(run, "pytest") if effect.title != START]
    assert (check.request.guard.protect, check.request.guard.junit) == (["golden/"], ["*.xml"])
    assert work_in(run)[0].request.access == "full"
    assert verdicts(run, "work")[-1].outcome == "accepted"


@pytest.mark.parametrize("name", ["until", "ship", "each"])
def test_each_built_in_gives_up_after_its_rounds(name):
    run = simulate_checked(name, {"pytest": RED}, rounds=2)

    assert "not done after 2 rounds" in run.error and len(work_in(run)) == 2
    with pytest.raises(CrecheError, match="rounds"):
        simulate_checked(name, {}, rounds=0)


def test_until_tells_the_first_attempt_what_fails_and_counts_the_attempts():
    run = simulate_checked("until", {START: ShellResult(1, "9 failed"), "pytest": InTurn(RED, 0)})

    assert steps(run) == [START, "Attempt 1", "pytest", "Attempt 2", "pytest"]
    assert "9 failed" in work_in(run)[0].prompt
    assert run.output.startswith("1 file changed (+1 -0): file.txt.\n")
    assert run.output.endswith("\n`pytest` passed after attempt 2.")


def test_until_says_that_a_check_which_passed_before_any_work_shows_nothing():
    run = simulate_checked("until", {START: 0, "pytest": 0})

    prompt = work_in(run)[0].prompt
    assert "does not show that the goal is met" in prompt and "done when" not in prompt
    assert run.output.endswith("`pytest` passed before any work, and after attempt 1.")


def test_until_is_no_clean_success_if_nothing_has_changed():
    run = simulate_checked("until", {START: 0, "pytest": 0, "changes": []})
    assert run.warnings == ["No file was changed. The author says: Done."]


def test_until_goes_on_if_the_check_hangs_before_any_work():
    run = simulate_checked("until", {START: TaskTimeout("Too long."), "pytest": 0})
    assert run.status == "completed" and "`pytest` hangs" in work_in(run)[0].prompt


def test_ship_builds_the_approved_plan_and_has_it_reviewed():
    run = simulate("ship", GOAL, SHIP | {"Review": TaskResult(approval(notes=["Slow."]), "b")})

    assert steps(run) == ["Plan", "Go ahead with this plan?", "Implement", "pytest", "Review"]
    assert titled(run, "Go ahead")[0].request.by == "person"
    assert all("1. Do it" in titled(run, title)[0].prompt for title in ("Implement", "Review"))
    assert (run.output.approved, run.output.findings) == (True, ["Slow."])
    assert run.output.summary.endswith("`pytest` passed, and b approved the change.")


def test_ship_says_so_if_it_has_shipped_nothing():
    run = simulate("ship", GOAL, SHIP | {"changes": []})

    [warning] = run.warnings
    assert warning.startswith("Nothing was shipped") and run.output.summary.endswith(warning)


def test_ship_names_the_person_if_they_were_the_reviewer():
    run = simulate("ship", GOAL, SHIP | {"Review": AgentUnavailable("none"), "No agent": True})
    assert run.output.summary.endswith("and a person approved the change.")


def test_ship_plans_again_on_feedback():
    answers = InTurn(Answer(False, feedback="Smaller"), Answer(True, feedback="Be quick"))
    run = simulate("ship", GOAL, SHIP | {"Go ahead": answers})

    assert "Smaller" in titled(run, "Plan")[1].prompt
    assert "Be quick" in titled(run, "Implement")[0].prompt


@pytest.mark.parametrize(("answer", "plans"), [(False, 1), (Answer(False, feedback="No"), 5)])
def test_ship_builds_nothing_without_an_approved_plan(answer, plans):
    run = simulate("ship", GOAL, SHIP | {"Go ahead": answer})

    assert run.error.startswith("Rejected")
    assert (len(titled(run, "Plan")), titled(run, "Implement")) == (plans, [])


def test_ship_with_no_host_plans_read_only():
    run = simulate("ship", GOAL | {"reviewer": "b"}, SHIP, agents=["a", "b"], host=None)

    assert titled(run, "Plan")[0].request.access == "read"
    assert titled(run, "Review")[0].request.adapter == "b"


def by_agent(**answers):
    return lambda effect: answers[effect.request.adapter]


def findings(*spots):
    return {"findings": [dict(zip(("file", "line", "problem"), s, strict=True)) for s in spots]}


def test_review_merges_findings_from_agents_that_work_at_once():
    reviews = by_agent(
        a=After(60, findings(("a.py", 1, "typo"), ("z.py", 9, "leak"))),
        b=After(60, findings(("./z.py", 11, "never closed"), ("z.py", 30, "slow"))),
        c=TaskFailed("crashed"),
    )
    run = simulate("review", {}, {"Review": reviews}, agents=["a", "b", "c"])

    assert [(f.file, f.found_by) for f in run.output.findings] == [
        ("z.py", {"a": ["leak"], "b": ["Line 11: never closed"]}),
        ("a.py", {"a": ["typo"]}),
        ("z.py", {"b": ["slow"]}),
    ]
    assert (run.output.failed, run.seconds) == ({"c": "crashed"}, 60)
    assert "c gave no review: crashed" in run.warnings
    assert "Reviewed by a, b.\n\nz.py:9\n  a: leak" in run.output.summary
    for effect in titled(run, "Review"):
        assert effect.request.access == "read"
        assert "+A change." in effect.prompt


def test_review_pays_for_nothing_without_a_change():
    run = simulate("review", {}, {"changes": []}, agents=["a"])
    assert run.output.findings == [] and run.warnings == [run.output.summary]


def test_review_fails_rather_than_report_nothing_when_nobody_reviewed():
    assert "no agent is usable" in simulate("review", {}).error
    run = simulate("review", {"agents": ["a"]}, {"Review": TaskFailed("crashed")})
    assert "crashed" in run.error


def change(lines):
    return Changes(
        files=(FileChange("a.py", "modified", lines),),
        diff=f"+{lines} lines",
        patch_path="/the.patch",
    )


def best_of(agents="abc", **answers):
    usual = {"Attempt": "Done.", "pytest": 0, "Apply": True}
    usual["changes"] = InTurn(change(5), change(1), change(9))
    return simulate("best-of", GOAL, usual | answers, agents=list(agents))


def test_best_of_applies_the_passing_attempt_that_a_blind_judge_chooses():
    run = best_of(pytest=InTurn(RED, 0, 0, 0), Judge={"winner": 2, "reason": "Neat."})

    assert (run.output.winner, run.output.reason) == ("c", "Neat.")
    folders = {effect.request.adapter: effect.cwd for effect in titled(run, "Attempt")}
    assert len(set(folders.values())) == 3
    assert [effect.cwd for effect in titled(run, "pytest")] == [*folders.values(), None]
    assert [effect.cwd for effect in titled(run, "worktree: apply")] == [folders["c"]]
    _, first, second = titled(run, "Judge")[0].prompt.split("\n\n## Attempt ")
    assert first.endswith("\n+1 lines") and second.endswith("\n+9 lines")
    assert [v.outcome for v in verdicts(run, "work")] == ["failed", "unneeded", "accepted"]
    assert titled(run, "Apply")[0].request.changes.files == change(9).files
    assert len(titled(run, "remove a worktree")) == 3


@pytest.mark.parametrize("failure", [RED, TaskFailed("2 failed")])
def test_best_of_takes_back_what_fails_in_the_workspace(failure):
    run = best_of("a", pytest=InTurn(0, failure))

    assert all(text in run.error for text in ("taken back", "/the.patch", "2 failed"))
    assert titled(run, "worktree: revert")


def test_best_of_pays_nobody_if_a_setup_fails():
    run = best_of(**{"worktree: create": InTurn("/a", "/b", TaskFailed("npm ci exited with 1"))})
    assert "npm ci" in run.error and not titled(run, "Attempt")


def test_best_of_applies_nothing_that_the_person_rejects():
    run = best_of("a", Apply=False)

    assert run.error.startswith("Rejected")
    assert titled(run, "Apply")[0].request.by == "person"
    assert not titled(run, "worktree: apply") + titled(run, "Judge")


@pytest.mark.parametrize(
    ("judge", "winner"), [({"winner": 1, "reason": "It had to."}, "a"), (TaskFailed("down"), "b")]
)
def test_best_of_has_the_judge_weigh_an_attempt_that_changes_old_tests(judge, winner):
    checks = InTurn(WEAKENED, 0, WEAKENED, 0)
    run = best_of("ab", pytest=checks, changes=change(1), Judge=judge)

    assert "Old tests are changed" in titled(run, "Judge")[0].prompt
    assert run.output.winner == winner


def test_in_best_of_to_apply_an_attempt_is_to_accept_its_changed_tests():
    run = best_of("a", pytest=InTurn(WEAKENED, WEAKENED, 0))

    [question] = questions(run)
    assert question.title.startswith("Apply") and "tests/test_a.py" in question.prompt
    assert verdicts(run, "changed tests")[-1].by == "person"
    assert run.warnings == ["attempt 1: A person accepted changes to tests/test_a.py."]


def test_best_of_says_that_feedback_with_its_approval_is_only_a_note():
    run = best_of("a", Apply=Answer(True, feedback="Rename it."))
    assert run.output.summary.endswith("no agent has acted: Rename it.")


def test_best_of_offers_the_smallest_patch_when_the_judge_fails():
    assert best_of(Judge=TaskFailed("down")).output.winner == "b"


def test_best_of_says_why_each_attempt_is_out():
    run = best_of("ab", Attempt=by_agent(a=TaskFailed("crashed"), b="Done."), changes=[])
    assert "a: crashed b changed nothing" in run.error
    assert "no agent is usable" in best_of("").error


def test_each_keeps_to_its_limit_and_sums_up_the_failures():
    inputs = {"task": "Port {item} {x}", "items": list("abcdea"), "check": "lint", "limit": 2}
    answers = {
        "": After(10, "Done."),
        "b": After(10, TaskFailed("crashed")),
        "e": BudgetExceeded("spent"),
        "lint": lambda effect: int(effect.request.env["ITEM"] == "c"),
    }
    run = simulate("each", inputs, answers)

    assert run.output.done == 2
    assert run.output.failed == {
        "b": "crashed",
        "c": "It is not done after 1 round. `lint` fails. It exits with 1.",
        "e": "the budget was spent",
    }
    assert [e.at for e in run.effects if e.kind == "agent"] == [0, 0, 10, 10, 20]
    assert work_in(run)[0].prompt.startswith("Port a {x}\n")
    assert run.output.answers == {"a": "Done.", "d": "Done."}
    assert [e.title for e in titled(run, "lint")] == ["lint for a", "lint for c", "lint for d"]
    assert [text.split(":")[0] for text in run.warnings] == ["b failed", "c failed", "e failed"]


def test_each_fails_if_every_item_does():
    assert "every item failed" in simulate_checked("each", {"pytest": RED}).error


def test_each_gives_an_agents_whole_answer():
    answer = "It has two bugs.\n\nOutcome: done\nSummary: I mended them.\nUnverified: Speed."
    assert simulate_checked("each", {"": answer, "pytest": 0}).output.answers == {"a": answer}


def test_each_sends_the_feedback_of_a_rejection_to_the_items_agent():
    no = Answer(False, feedback="The test is right.")
    run = simulate_checked("each", {"pytest": InTurn(WEAKENED, WEAKENED, 0), 'a, "Add': no})

    assert run.output.done == 1 and "The test is right." in work_in(run)[2].prompt


def test_each_takes_the_files_that_match(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src/deep").mkdir(parents=True)
    for name in ("src/deep/b.py", "src/a.py"):
        (tmp_path / name).touch()

    run = simulate("each", {"task": "Tidy", "files": "src/**"}, {"": "Done."})

    assert steps(run) == ["src/a.py", "src/deep/b.py"]
    assert work_in(run)[0].prompt.endswith("Do it for: src/a.py")
    assert "nothing to do" in simulate("each", {"task": "Tidy", "files": "*.rs"}).error


@pytest.mark.parametrize("name", [*WITH_A_CHECK, "review"])
def test_each_built_in_takes_a_model_and_a_fallback_even_under_a_host(name):
    given = {"model": "big", "fallback": ["b"]}
    if name == "review":
        run = simulate(name, given, {"Review": findings()}, agents=["a"])
    else:
        run = simulate_checked(name, {"pytest": 0}, **given)

    tasks = [effect.request for effect in run.effects if effect.kind == "agent"]
    assert run.status == "completed" and tasks[0].model == "big"
    assert all(task.fallback == ["b"] and (task.external or task.adapter) for task in tasks)


def test_a_review_names_the_agents_that_really_gave_it():
    reviews = by_agent(a=TaskResult(findings(("a.py", 1, "typo")), "c"), b=findings())
    inputs = {"model": {"b": "big"}, "fallback": ["c"]}
    run = simulate("review", inputs, {"Review": reviews}, agents=["a", "b"])

    assert [effect.request.model for effect in titled(run, "Review")] == [{"b": "big"}] * 2
    assert "Reviewed by b, c.\n\na.py:1\n  c: typo" in run.output.summary


def test_best_of_tells_all_when_it_cannot_take_an_attempt_back():
    run = best_of("a", pytest=InTurn(0, RED), **{"worktree: revert": TaskFailed("Still applied.")})
    assert all(text in run.error for text in ("Still applied.", "/the.patch", "2 failed"))


def test_in_each_a_declined_item_fails_alone_and_all_are_guarded_from_one_start():
    answers = {
        "pytest": WEAKENED,
        'a, "Add': True,
        'b, "Add': False,
        "changes": ["tests/test_a.py"],
    }
    run = simulate_checked("each", answers, items=["a", "b"], limit=1)

    assert list(run.output.failed) == ["b"]
    assert len({str(effect.request.guard.since) for effect in titled(run, "pytest")}) == 1
    assert [effect.title for effect in work_in(run)] == ["a", "a", "b"]
