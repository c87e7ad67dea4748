"""`creche.testing` itself."""

import asyncio
import itertools
import math
import random
import sys
from datetime import timedelta
from pathlib import Path

import msgspec
import pytest

from creche import (
    Agent,
    AgentUnavailable,
    Answer,
    BudgetExceeded,
    Cost,
    CrecheError,
    Shell,
    ShellResult,
    TaskCancelled,
    TaskFailed,
    TaskResult,
    TaskTimeout,
)
from creche.testing import After, InTurn, Stall, UsageLimit, simulate


class Plan(msgspec.Struct):
    steps: list[str]


def doing(*tasks, **options):
    async def process(inputs, ctx):
        return [await ctx.task(task, **options) for task in tasks]

    return process


def statuses(run):
    return [(effect.title, effect.status) for effect in run.effects]


def test_answers_reach_the_process_with_their_types():
    async def process(inputs: Plan, ctx) -> tuple[Plan, ShellResult, Answer]:
        ctx.log(f"planning {inputs.steps}")
        plan = await ctx.task(Agent("Plan it", output=Plan))
        return plan, await ctx.task(Shell("make")), await ctx.breakpoint("Which?", ["a", "b"])

    run = simulate(process, Plan(["x"]), {"Plan": {"steps": ["y"]}, "make": 2, "Which": "b"})

    assert run.output == (Plan(["y"]), ShellResult(2), Answer(True, "b"))
    assert run.logs == ["planning ['x']"]
    assert [effect.prompt for effect in run.effects] == ["Plan it", "make", "Which?"]


def test_the_longest_key_answers_and_a_function_sees_the_effect():
    process = doing(Agent("Fix a"), Agent("Fix all"), Agent("Other", adapter="codex"))
    answers = {"": lambda effect: effect.request.adapter, "Fix all": "all", "Fix": "one"}
    assert simulate(process, answers=answers).output == ["one", "all", "codex"]


def test_a_script_can_be_used_again():
    answers = {"Say": InTurn("a", "b")}
    for _ in range(2):
        assert simulate(doing(Agent("Say"), Agent("Say")), answers=answers).output == ["a", "b"]


@pytest.mark.parametrize(
    ("answers", "complaint"),
    [
        ({"Plot": "x"}, r"agent \"Plan\" has no answer.*\['Plot'\]"),
        ({"Plan": {"steps": [1]}}, r"does not fit.*steps"),
        ({"Plan": InTurn()}, "asked for again after 0 answers"),
        ({"Plan": After(math.inf)}, 'waits for ever, for "Plan"'),
    ],
)
def test_a_bad_script_fails_the_test_even_if_the_process_catches_everything(answers, complaint):
    async def process(inputs, ctx):
        try:
            return await ctx.task(Agent("Plan", output=Plan))
        except Exception:
            return "swallowed"

    with pytest.raises(AssertionError, match=complaint):
        simulate(process, answers=answers)


def test_wrong_inputs_and_unknown_processes_are_refused():
    with pytest.raises(CrecheError, match="no input `gaol`"):
        simulate("until", {"gaol": "x"})
    with pytest.raises(CrecheError, match="Did you mean `until`"):
        simulate("untill")
    with pytest.raises(CrecheError, match="has no `other`"):
        simulate("until:other")


def test_a_failed_run_has_no_output():
    run = simulate(doing(Shell("make", check=True)), answers={"make": ShellResult(2, "", "oh")})

    assert run.status == "failed"
    with pytest.raises(AssertionError, match="exited with 2: oh"):
        _ = run.output


@pytest.mark.parametrize(
    "kind", [TaskFailed, TaskCancelled, TaskTimeout, AgentUnavailable, BudgetExceeded]
)
def test_a_scripted_failure_is_raised_in_the_process(kind):
    run = simulate(doing(Agent("Try")), answers={"Try": kind("why")})
    assert run.error.startswith(f"{kind.__name__}: why")


def test_retries_and_timeouts_follow_the_virtual_clock():
    answers = {"Try": InTurn(After(99, "late"), TaskFailed("no"), After(5, "yes"))}
    run = simulate(doing(Agent("Try", timeout=10, retries=2)), answers=answers)

    assert (run.output, run.seconds) == (["yes"], 15)
    assert [(e.at, e.status) for e in run.effects] == [(0, "failed"), (10, "failed"), (10, "done")]


def test_only_a_dispatch_has_a_timeout_by_default():
    slow = {"": After(7200, "done")}
    assert simulate(doing(Agent("Try")), answers=slow).output == ["done"]
    assert simulate(doing(Agent("Try")), answers=slow, host=None).error.startswith("TaskTimeout")


def test_a_detailed_result_can_be_scripted():
    told = TaskResult("x", "codex", "big", Cost(usd=0.5), 3, ("rm",))
    [result] = simulate(doing(Agent("Try"), detailed=True), answers={"Try": told}).output
    assert (result["adapter"], result["cost"]["usd"], result["denied"]) == ("codex", 0.5, ["rm"])


def test_a_month_of_sleep_passes_at_once():
    async def process(inputs, ctx) -> timedelta:
        began = await ctx.now()
        await ctx.sleep(30 * 86400)
        return await ctx.now() - began

    assert simulate(process).output == timedelta(days=30)


def test_parallel_work_overlaps_within_its_limit_and_a_race_cancels_its_loser():
    async def process(inputs, ctx):
        await ctx.parallel(*(ctx.task(Agent(f"Item {n}")) for n in range(3)), limit=2)
        return await ctx.race(ctx.breakpoint("Go?"), ctx.sleep(60))

    run = simulate(process, answers={"Item": After(10, "ok"), "Go?": After(math.inf)})

    assert [effect.at for effect in run.effects] == [0, 0, 10, 20, 20]
    assert statuses(run)[3:] == [("Go?", "cancelled"), ("sleep 60 s", "done")]
    assert (run.output, run.seconds) == (None, 80)


def test_a_step_runs_once_despite_the_replays_unless_it_is_scripted():
    calls = []

    def double(n):
        calls.append(n)
        return 2 * n

    async def later():
        await asyncio.sleep(0)
        return "async"

    async def process(inputs, ctx):
        return [await ctx.step(double, 1), await ctx.step(later), await ctx.step(double, 2)]

    assert simulate(process, answers={"": "not for steps"}).output == [2, "async", 4]
    assert simulate(process, answers={"double": 7}).output == [7, "async", 7]
    assert calls == [1, 2]


def test_the_host_the_agents_and_randomness_are_the_same_every_time():
    async def process(inputs, ctx):
        usable = [agent.name for agent in (await ctx.agents()).agents if agent.usable]
        return ctx.host and ctx.host.name, usable, ctx.random.random()

    first, second = simulate(process, agents=["a"]).output, simulate(process, host=None).output
    assert (first[:2], second[:2], first[2]) == (["generic", ["a"]], [None, []], second[2])


async def strays_in_a_request(inputs, ctx):
    await ctx.task(Agent(f"Use {random.random()}"))


async def strays_in_its_output(inputs, ctx):
    return random.random()


async def strays_through_a_step(inputs, ctx):
    seen = []
    await ctx.step(lambda: seen.append(1))
    if not seen:
        await ctx.task(Agent("Again"))


async def strays_in_a_child(inputs, ctx):
    await ctx.subprocess(strays_in_a_request)


@pytest.mark.parametrize(
    "process", [strays_in_a_request, strays_in_its_output, strays_through_a_step, strays_in_a_child]
)
def test_a_process_that_is_not_deterministic_fails_the_test(process):
    with pytest.raises(AssertionError, match="A replay differs"):
        simulate(process, answers={"": "ok"})


def test_an_endless_loop_and_an_exit_fail_the_test():
    async def endless(inputs, ctx):
        for _ in itertools.count():
            await ctx.sleep(1)

    async def exits(inputs, ctx):
        sys.exit(3)

    with pytest.raises(AssertionError, match="more than 20 effects"):
        simulate(endless, max_effects=20)
    with pytest.raises(AssertionError, match=r"would pause.*called exit"):
        simulate(exits)


@pytest.mark.parametrize(
    ("answer", "status"),
    [("ok", "completed"), (TaskFailed("no"), "failed"), (After(9, "late"), "cancelled")],
)
def test_cleanups_run_once_at_any_end_the_childs_first_and_then_last_in_first_out(answer, status):
    calls = []

    def breaks():
        calls.append("breaks")
        raise OSError

    async def child(inputs, ctx):
        ctx.on_cleanup(lambda: calls.append("child"))
        return await ctx.task(Agent("Work"))

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("stop it"))
        ctx.on_cleanup(breaks)
        return await ctx.subprocess(child)

    run = simulate(process, answers={"Work": answer}, cancel_after=5)

    assert (run.status, calls) == (status, ["child", "breaks"])
    assert statuses(run)[2:] == [("<lambda>", "done"), ("breaks", "failed"), ("stop it", "done")]


def test_files_are_loaded_with_their_imports_and_a_child_can_be_scripted(tmp_path):
    (tmp_path / "words_of_flow.py").write_text("HELLO = 'hello'")
    (tmp_path / "child.py").write_text("async def greet(name, ctx): return name + '!'")
    (tmp_path / "flow.py").write_text(
        "from words_of_flow import HELLO\n"
        "async def process(inputs, ctx): return await ctx.subprocess('child.py:greet', HELLO)"
    )
    path = list(sys.path)

    assert simulate(tmp_path / "flow.py").output == "hello!"
    assert simulate(tmp_path / "flow.py", answers={"child.py": "hi"}).output == "hi"
    assert sys.path == path


def test_a_worktree_is_an_empty_folder_until_cleanup_and_a_service_starts_nothing():
    async def process(inputs, ctx):
        server = await ctx.service(Shell("serve"), ready=Shell("probe"))
        worktree = await ctx.worktree()
        there = await ctx.step(worktree.path.is_dir)
        patch = await worktree.patch()
        await server.stop()
        await worktree.apply()
        return there, patch

    run = simulate(process, answers={"worktree: patch": "diff"})

    assert run.output == [True, "diff"]
    assert run.titles[-1] == "remove a worktree"
    [folder] = {effect.cwd for effect in run.effects if "worktree" in effect.title}
    assert not Path(folder).exists()
    for title in ("serve", "worktree: apply"):
        assert "TaskFailed: no" in simulate(process, answers={title: TaskFailed("no")}).error


HOUR = 3600


@pytest.mark.parametrize(
    ("options", "script", "ending", "seconds"),
    [
        ({}, [UsageLimit(5 * HOUR), After(60, "Done.")], "Done.", 5 * HOUR + 60),
        ({"wait": HOUR}, [UsageLimit(5 * HOUR)], "AgentUnavailable", 0),
        ({}, [After(3000, UsageLimit(HOUR)), After(3000, "Done.")], "TaskTimeout", 2 * HOUR),
        ({}, [Stall(), "Done."], "Done.", 900),
        ({}, [Stall(), Stall()], "TaskTimeout", 1800),
    ],
)
def test_a_usage_limit_and_a_stall_can_be_scripted(options, script, ending, seconds):
    async def process(inputs, ctx):
        try:
            return await ctx.task(Agent("Go.", external=True, **options))
        except TaskFailed as error:
            return type(error).__name__

    run = simulate(process, answers={"Go": InTurn(*script)})

    assert (run.output, run.seconds, run.titles) == (ending, seconds, ["Go."])


def test_a_host_meets_no_usage_limit():
    async def process(inputs, ctx):
        await ctx.task(Agent("Go."))

    with pytest.raises(AssertionError, match="host=None"):
        simulate(process, answers={"Go": UsageLimit(60)})


def test_the_tasks_of_one_thread_go_one_at_a_time():
    async def process(inputs, ctx) -> dict[str, object]:
        tasks = (Agent(name, external=True, thread="t") for name in "ab")
        return {"answers": await ctx.parallel(*map(ctx.task, tasks))}

    run = simulate(process, answers={"": After(10, "Done.")})

    assert (run.output, run.seconds) == ({"answers": ["Done.", "Done."]}, 20)
