"""The built-in processes, simulated."""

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
)
from creche.testing import After, InTurn, simulate

GOAL = {"goal": "Add a flag", "check": "pytest"}
RED = ShellResult(1, "2 failed")
WEAKENED = CheckResult(1, "2 failed", weakened=True, guarded=True, protected=("tests/test_a.py",))
REFUSED = TaskResult("I was not allowed.", denied=("npm install",))
ACCEPTED = "person accepted changes to tests/test_a.py."
APPROVED = {"approved": True, "findings": []}
SHIP = {"": "Done.", "Plan": "1. Do it", "Go ahead": True, "pytest": 0, "Review": APPROVED}


def titled(run, start):
    return [effect for effect in run.effects if effect.title.startswith(start)]


def steps(run):
    return [e.title for e in run.effects if e.kind in ("agent", "shell", "breakpoint")]


def test_until_feeds_each_failure_back_until_creche_sees_the_check_pass():
    run = simulate("until", GOAL, {"Attempt": "It passes, honestly.", "pytest": InTurn(RED, 0)})

    assert run.output == "1 file changed (+1 -0): file.txt.\n`pytest` passed after attempt 2."
    second = titled(run, "Attempt 2")[0].prompt
    assert all(text in second for text in ("Add a flag", "honestly", "file.txt", "2 failed"))
    assert all(effect.request.external for effect in titled(run, "pytest"))


WITH_A_CHECK = {
    "until": (GOAL, {"": "Done."}),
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
@pytest.mark.parametrize(
    ("protect", "told"), [(None, "tests, fixtures"), (["golden/"], "golden/"), ([], None)]
)
def test_the_agent_is_told_what_is_protected(name, protect, told):
    run = simulate_checked(name, {"pytest": 0}, protect=protect)

    assert titled(run, "pytest")[0].request.guard.protect == protect
    prompt = work_in(run)[0].prompt
    assert f"as they were: {told}" in prompt if told else "as they were" not in prompt


@pytest.mark.parametrize("name", WITH_A_CHECK)
def test_a_weakened_pass_goes_back_once_even_in_the_last_round(name):
    rounds = {} if name == "best-of" else {"rounds": 1}
    run = simulate_checked(name, {"pytest": InTurn(WEAKENED, 0, 0)}, **rounds)

    assert (run.status, run.warnings, titled(run, "Accept")) == ("completed", [], [])
    assert "only with protected files changed: tests/test_a.py" in work_in(run)[1].prompt


@pytest.mark.parametrize("name", WITH_A_CHECK)
@pytest.mark.parametrize("approved", [True, False])
def test_a_person_decides_on_a_weakened_pass_that_stands(name, approved):
    answers = {"pytest": InTurn(WEAKENED, WEAKENED, 0), "Accept": approved, "Apply": approved}
    run = simulate_checked(name, answers)

    question = [effect for effect in run.effects if effect.kind == "breakpoint"][-1]
    assert question.request.by == "person" and question.request.changes.files
    assert "tests/test_a.py" in question.prompt and len(work_in(run)) == 2
    assert run.status == ("completed" if approved else "failed")
    assert any(ACCEPTED in warning for warning in run.warnings) == approved


@pytest.mark.parametrize("name", ["until", "ship"])
def test_feedback_on_changed_tests_goes_to_the_agent(name):
    no = Answer(False, feedback="The test is right.")
    run = simulate_checked(name, {"pytest": InTurn(WEAKENED, WEAKENED, 0), "Accept": no})

    assert run.status == "completed" and "The test is right." in work_in(run)[2].prompt


@pytest.mark.parametrize(("name", "rounds_used"), [("until", 1), ("ship", 1), ("each", 2)])
def test_a_refused_round_that_gets_nowhere_ends_the_loop(name, rounds_used):
    run = simulate_checked(name, {"": REFUSED, "pytest": RED, "changes": []}, rounds=5)

    assert len(work_in(run)) == rounds_used
    assert all(text in run.error for text in ("`npm install`", "-i access=full", "2 failed"))


@pytest.mark.parametrize("name", ["until", "ship"])
def test_a_refused_round_that_changes_files_does_not(name):
    run = simulate_checked(name, {"": REFUSED, "pytest": InTurn(RED, RED, 0)})
    assert (run.status, len(work_in(run))) == ("completed", 3)


def test_until_gives_up_after_its_rounds():
    run = simulate("until", GOAL | {"rounds": 3}, {"Attempt": "Done.", "pytest": RED})

    assert "still fails after 3 attempts" in run.error
    assert len(titled(run, "Attempt")) == 3
    with pytest.raises(CrecheError, match="rounds"):
        simulate("until", GOAL | {"rounds": 0})


def test_ship_fixes_what_the_tests_and_then_the_reviewer_find():
    objection = {"approved": False, "findings": ["No docs"]}
    answers = SHIP | {"pytest": InTurn(RED, 0, 0), "Review": InTurn(objection, APPROVED)}

    run = simulate("ship", GOAL, answers)

    assert run.output.approved and run.output.summary.startswith("1 file changed")
    assert steps(run) == [
        *("Plan", "Go ahead with this plan?", "Implement", "pytest"),
        *("Fix", "pytest", "Review", "Fix", "pytest", "Review"),
    ]
    first, second = titled(run, "Fix")
    assert "2 failed" in first.prompt
    assert "No docs" in second.prompt
    assert titled(run, "Go ahead")[0].request.by == "person"
    assert {(e.request.external, e.request.access) for e in titled(run, "Review")} == {
        (True, "read")
    }


def test_ship_has_no_empty_diff_reviewed():
    run = simulate("ship", GOAL, SHIP | {"changes": []})

    assert "after 2 rounds. No file has changed" in run.error and not titled(run, "Review")


def test_ship_warns_of_what_its_reviewer_was_not_shown():
    cut = Changes(
        files=(FileChange("big.py", "added", 9),), diff="It leaves out big.py", omitted=("big.py",)
    )
    run = simulate("ship", GOAL, SHIP | {"changes": cut})

    assert run.warnings == ["The reviewer's diff was too long, and left out big.py."]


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


def test_ship_gives_up_after_its_rounds():
    run = simulate("ship", GOAL | {"rounds": 2}, SHIP | {"pytest": RED})
    assert "not shipped after 2 rounds" in run.error
    assert not titled(run, "Review")


@pytest.mark.parametrize(("agents", "reviewer"), [(["a", "b"], "b"), (["a"], "a")])
def test_ship_with_no_host_plans_read_only_and_prefers_another_reviewer(agents, reviewer):
    answers = SHIP | {"Implement": TaskResult("Done.", "a")}
    run = simulate("ship", GOAL, answers, agents=agents, host=None)

    assert titled(run, "Plan")[0].request.access == "read"
    assert titled(run, "Review")[0].request.adapter == reviewer


@pytest.mark.parametrize(("answer", "status"), [(True, "completed"), (False, "failed")])
def test_ship_asks_the_person_when_no_agent_can_review(answer, status):
    run = simulate("ship", GOAL, SHIP | {"Review": AgentUnavailable("none"), "No agent": answer})

    assert run.status == status
    assert run.effects[-1].request.by == "person" and run.effects[-1].request.changes.files
    assert not titled(run, "Fix")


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
    assert titled(run, "Judge")[0].prompt.endswith(
        "## Attempt 1\n+1 lines\n\n## Attempt 2\n+9 lines"
    )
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
        "c": "`lint` fails. It exits with 1.",
        "e": "the budget was spent",
    }
    assert [e.at for e in run.effects if e.kind == "agent"] == [0, 0, 10, 10, 20]
    assert work_in(run)[0].prompt.startswith("Port a {x}\n")
    assert run.output.answers == {"a": "Done.", "d": "Done."}
    assert [e.title for e in titled(run, "lint")] == ["lint for a", "lint for c", "lint for d"]
    assert [text.split(":")[0] for text in run.warnings] == ["b failed", "c failed", "e failed"]


def test_each_gives_an_item_its_rounds_and_fails_if_every_item_does():
    run = simulate_checked("each", {"pytest": RED}, rounds=3)

    assert "every item failed" in run.error and len(work_in(run)) == 3
    assert "2 failed" in work_in(run)[1].prompt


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


def test_ship_warns_when_a_fallback_has_the_author_review_itself():
    answers = {"Implement": TaskResult("Done.", "a"), "Review": TaskResult(APPROVED, "a")}
    run = simulate("ship", GOAL | {"fallback": ["a"]}, SHIP | answers, agents=["a", "b"], host=None)
    assert "a reviewed its own change" in run.warnings[0]


def test_best_of_tells_all_when_it_cannot_take_an_attempt_back():
    run = best_of("a", pytest=InTurn(0, RED), **{"worktree: revert": TaskFailed("Still applied.")})
    assert all(text in run.error for text in ("Still applied.", "/the.patch", "2 failed"))


def test_in_each_accepting_one_items_tests_passes_no_other_item():
    answers = {"pytest": WEAKENED, "Accept the changed tests, for a": True, "Accept": False}
    run = simulate_checked("each", answers, items=["a", "b"], limit=1)

    assert list(run.output.failed) == ["b"]
    assert len({str(effect.request.guard.since) for effect in titled(run, "pytest")}) == 1
    assert [effect.title for effect in work_in(run)] == ["a", "a", "b"]
