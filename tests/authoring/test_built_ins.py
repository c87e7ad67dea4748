"""The built-in processes, simulated."""

import pytest

from creche import (
    AgentUnavailable,
    Answer,
    BudgetExceeded,
    CrecheError,
    ShellResult,
    TaskFailed,
    TaskResult,
)
from creche.testing import After, InTurn, simulate

GOAL = {"goal": "Add a flag", "check": "pytest"}
RED = ShellResult(1, "2 failed")
APPROVED = {"approved": True, "findings": []}
SHIP = {
    "": "Done.",
    "Plan": "1. Do it",
    "Go ahead": True,
    "pytest": 0,
    "git": 0,
    "Review": APPROVED,
}


def titled(run, start):
    return [effect for effect in run.effects if effect.title.startswith(start)]


def test_until_feeds_each_failure_back_until_creche_sees_the_check_pass():
    run = simulate("until", GOAL, {"Attempt": "It passes, honestly.", "pytest": InTurn(RED, 0)})

    assert run.output == "`pytest` passed after attempt 2."
    assert "2 failed" in titled(run, "Attempt 2")[0].prompt
    assert all(effect.request.external for effect in titled(run, "pytest"))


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

    assert run.output.approved
    assert [title for title in run.titles if not title.startswith("git")] == [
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
    assert run.effects[-1].request.by == "person"
    assert not titled(run, "Fix")


def by_agent(**answers):
    return lambda effect: answers[effect.request.adapter]


def findings(*spots):
    return {"findings": [dict(zip(("file", "line", "problem"), s, strict=True)) for s in spots]}


DIFF = {"git diff": ShellResult(0, "+a bug"), "git ls-files": ShellResult(0, "new.py")}


def test_review_merges_findings_from_agents_that_work_at_once():
    reviews = by_agent(
        a=After(60, findings(("a.py", 1, "typo"), ("z.py", 9, "leak"))),
        b=After(60, findings(("./z.py", 9, "never closed"))),
        c=TaskFailed("crashed"),
    )
    run = simulate("review", {}, DIFF | {"Review": reviews}, agents=["a", "b", "c"])

    assert [(f.file, f.found_by) for f in run.output.findings] == [
        ("z.py", {"a": ["leak"], "b": ["never closed"]}),
        ("a.py", {"a": ["typo"]}),
    ]
    assert (run.output.failed, run.seconds) == ({"c": "crashed"}, 60)
    for effect in titled(run, "Review"):
        assert effect.request.access == "read"
        assert "new.py\n+a bug" in effect.prompt


def test_review_pays_for_nothing_without_a_change():
    assert simulate("review", {}, {"git": 0}, agents=["a"]).output.findings == []


def test_review_fails_rather_than_report_nothing_when_nobody_reviewed():
    assert "no agent is usable" in simulate("review", {}, DIFF).error
    run = simulate("review", {"agents": ["a"]}, DIFF | {"Review": TaskFailed("crashed")})
    assert "crashed" in run.error


def best_of(agents="abc", **answers):
    usual = {"Attempt": "Done.", "pytest": 0, "Apply": True}
    patches = {
        "worktree: patch": answers.pop("patch", InTurn("+long patch", "+short", "+longer patch"))
    }
    return simulate("best-of", GOAL, usual | patches | answers, agents=list(agents))


def test_best_of_applies_the_passing_attempt_that_a_blind_judge_chooses():
    run = best_of(pytest=InTurn(RED, 0, 0), Judge={"winner": 2, "reason": "Neat."})

    assert (run.output.winner, run.output.reason) == ("c", "Neat.")
    folders = {effect.request.adapter: effect.cwd for effect in titled(run, "Attempt")}
    assert len(set(folders.values())) == 3
    assert [effect.cwd for effect in titled(run, "pytest")] == list(folders.values())
    assert [effect.cwd for effect in titled(run, "worktree: apply")] == [folders["c"]]
    assert titled(run, "Judge")[0].prompt.endswith(
        "## Attempt 1\n+long patch\n\n## Attempt 2\n+short"
    )
    assert len(titled(run, "remove a worktree")) == 3


def test_best_of_applies_nothing_that_the_person_rejects():
    run = best_of("a", Apply=False)

    assert run.error.startswith("Rejected")
    assert titled(run, "Apply")[0].request.by == "person"
    assert not titled(run, "worktree: apply") + titled(run, "Judge")


def test_best_of_offers_the_smallest_patch_when_the_judge_fails():
    assert best_of(Judge=TaskFailed("down")).output.winner == "b"


def test_best_of_says_why_each_attempt_is_out():
    run = best_of("ab", Attempt=by_agent(a=TaskFailed("crashed"), b="Done."), patch="")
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
        "c": "`lint` exited with 1",
        "e": "the budget was spent",
    }
    assert [e.at for e in run.effects if e.kind == "agent"] == [0, 0, 10, 10, 20]
    assert run.effects[0].prompt == "Port a {x}"


def test_each_takes_the_files_that_match(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "src/deep").mkdir(parents=True)
    for name in ("src/deep/b.py", "src/a.py"):
        (tmp_path / name).touch()

    run = simulate("each", {"task": "Tidy", "files": "src/**"}, {"": "Done."})

    assert run.titles == ["matching", "src/a.py", "src/deep/b.py"]
    assert run.effects[1].prompt.endswith("Do it for: src/a.py")
    assert "nothing to do" in simulate("each", {"task": "Tidy", "files": "*.rs"}).error
