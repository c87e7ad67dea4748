"""A step gets copies, always answers, and says why it failed."""

import collections
import dataclasses
import functools
import math
import os
import queue
import threading

import pydantic
import pytest

from creche import Shell
from creche.actors.worker.threads import StepCall, Threads
from creche.protocol.process.steps import Step
from creche.testing import simulate


def call(function, *arguments, **keywords):
    outcomes = []
    StepCall(Step(function, arguments, keywords), outcomes.append).run()
    [returned] = outcomes
    return returned


def collect(found):
    found.append("bug.py")
    return len(found)


@dataclasses.dataclass
class Plan:
    steps: list


class Model(pydantic.BaseModel):
    steps: list


@pytest.mark.parametrize(
    "ask",
    [
        lambda ctx, found: ctx.step(collect, found),
        lambda ctx, found: ctx.step(collect, found=found),
        lambda ctx, found: ctx.step(functools.partial(collect, found)),
        lambda ctx, found: ctx.step(functools.partial(collect, found=found)),
        lambda ctx, found: ctx.step(lambda deep: collect(deep["a"][0][0]), {"a": [(found,)]}),
        lambda ctx, found: ctx.step(lambda plan: collect(plan.steps), Plan(found)),
    ],
)
def test_the_process_does_not_see_what_a_step_does_to_an_argument(ask):
    async def process(inputs, ctx):
        found = []
        return await ask(ctx, found), found

    assert simulate(process).output == [1, []]


@pytest.mark.parametrize("kind", ["step", "child", "task"])
def test_what_the_process_changes_after_asking_does_not_reach_an_effect(kind):
    async def child(words, ctx):
        return " ".join(words)

    async def process(inputs, ctx):
        words = ["echo"]
        ask = {
            "step": lambda: ctx.step(" ".join, words),
            "child": lambda: ctx.subprocess(child, words),
            "task": lambda: ctx.task(Shell(words)),
        }[kind]

        async def meddle():
            words.append("late")

        said, _ = await ctx.parallel(ask(), meddle())
        return getattr(said, "stdout", said)

    answers = {"echo": lambda effect: {"exitCode": 0, "stdout": effect.request.line}}
    assert simulate(process, answers=answers).output == "echo"


def test_a_result_and_the_inputs_are_fresh_in_each_replay():
    async def process(inputs, ctx):
        found = await ctx.step(list)
        found.append(1)
        inputs.append(2)
        await ctx.sleep(1)
        return found, inputs

    assert simulate(process, [0]).output == [[1], [0, 2]]


@pytest.mark.parametrize(
    "value", [Plan([1]), Model(steps=[1]), {1}, (1,), collections.Counter("a"), {1: math.inf}]
)
def test_a_copy_keeps_its_type_and_brings_no_warning(value):
    returned = call(lambda copy: type(copy) is type(value) and copy == value, value)
    assert (returned.value, returned.warnings) == (True, ())


def test_an_argument_that_cannot_be_copied_is_still_passed(tmp_path):
    (tmp_path / "a").touch()
    assert call(lambda entries: entries[0].name, list(os.scandir(tmp_path))).value == "a"


async def collect_under_asyncio(found):
    return collect(found)


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (collect, "`found`"),
        (collect_under_asyncio, "`found`"),
        (lambda *lists: lists[0].append(object()), "number 1"),
    ],
)
def test_changing_an_argument_brings_a_warning(function, name):
    [warning] = call(function, []).warnings
    assert f"`{function.__name__}` changed its argument {name}. A step gets copies" in warning


def test_a_step_that_is_called_again_starts_from_the_same_arguments():
    step = Step(collect, [[]], {})
    assert (step(), step()) == (1, 1)


FOUND = []


@pytest.mark.parametrize("where", ["closure", "method", "random", "global"])
def test_a_simulation_catches_a_step_that_changes_the_process(where):
    async def process(inputs, ctx):
        more = []
        steps = {
            "closure": lambda: more.append("x"),
            "method": functools.partial(more.append, "x"),
            "random": ctx.random.random,
            "global": lambda: FOUND.append("x"),
        }
        await ctx.step(steps[where])
        await ctx.breakpoint("Go?")
        return len(more), len(FOUND), ctx.random.random()

    with pytest.raises(AssertionError, match="A replay differs"):
        simulate(process, answers={"Go?": True})


class Unspeakable(Exception):
    def __str__(self):
        return self.message


class Unreadable(Exception):
    def __str__(self):
        raise KeyboardInterrupt


class Unstorable:
    def model_dump(self, **options):
        raise Unspeakable("no dump")


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("function", "said"),
    [
        (
            lambda: fail(Unspeakable(503)),
            "503, its `__str__` raised AttributeError (test_steps.py:",
        ),
        (lambda: fail(Unreadable()), "Unreadable"),
        (lambda: fail(SystemExit(3)), "SystemExit: 3"),
        (Unstorable, "cannot be stored: it is not JSON ('no dump'"),
        (lambda: {"loss": [0.5, math.nan]}, "it holds nan (at `$.loss[1]`)"),
        (lambda: ["caf\udce9.txt"], r"not UTF-8, 'caf\udce9.txt'. If that is a file's name"),
    ],
)
def test_a_step_answers_with_the_cause(function, said):
    assert said in call(function).error


def test_a_group_is_told_by_its_causes_and_their_lines():
    def first():
        raise ValueError("the real cause")

    def many():
        try:
            first()
        except ValueError as error:
            inner = ExceptionGroup("inner", [error, error])
        raise ExceptionGroup("outer", [inner, *map(KeyError, range(7))])

    error, line = call(many).error, first.__code__.co_firstlineno + 1
    assert error.startswith(f"ValueError: the real cause (test_steps.py:{line}); KeyError: 0 (")
    assert error.endswith("; and 3 more")


def test_a_step_answers_when_no_thread_can_start(monkeypatch):
    threads, outcomes = Threads(), queue.Queue()
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", lambda _: fail(RuntimeError("can't start")))
        threads.start(StepCall(Step(int, [], {}), outcomes.put))
    threads.start(StepCall(Step(int, [], {}), outcomes.put))
    assert "no thread could be started" in outcomes.get().error
    assert outcomes.get().value == 0


def load(text):
    module = {"__name__": "flow"}
    exec(compile(text, "/project/flow.py", "exec"), module)
    return module["step"]


BOTH = "import trio, asyncio as aio, anyio, sniffio\nfrom asyncio import sleep, iscoroutine, run\n"


@pytest.mark.parametrize(
    "text",
    [
        BOTH + "async def step(): await sleep(0.001)",
        BOTH + "async def step(): await aio.sleep(0.001)",
        BOTH + "async def step(): await trio.sleep(0.001)",
        BOTH + "async def step(): await trio.to_thread.run_sync(int)",
        BOTH + "async def step(): await anyio.sleep(0.001)",
        BOTH + "async def nap(): await sleep(0.001)\nasync def step(): await nap()",
        BOTH + "class A:\n async def nap(a): await sleep(0.001)\n async def go(a): await a.nap()\n"
        "step = A().go",
        BOTH + "naps = [trio.sleep]\nasync def step(): iscoroutine(1); await naps[0](0.001)",
        BOTH + "naps = [trio.sleep]\nasync def step(): run(sleep(0)); await naps[0](0.001)",
        BOTH + "async def step(): import asyncio; await asyncio.sleep(0.001)",
        "async def step(): import trio; await trio.sleep(0.001)",
        "from asyncio import sleep\nnaps = [sleep]\n"
        "async def step(): import trio; trio.run(trio.sleep, 0); await naps[0](0.001)",
    ],
)
def test_an_async_step_runs_under_the_loop_that_it_uses(text):
    assert call(load(text)).error is None


@pytest.mark.parametrize(
    ("head", "needed", "remedy"),
    [
        ("import trio", "asyncio", "lambda: asyncio.run(f(x))"),
        ("", "trio", "lambda: trio.run(f, x)"),
    ],
)
def test_a_wrong_guess_is_named_with_a_remedy_that_works(head, needed, remedy):
    step = load(
        f"{head}\nnaps = [__import__('{needed}').sleep]\nasync def step(x): await naps[0](x)"
    )
    error = call(step, 0.001).error
    assert f"it seems to need {needed}" in error and f"`ctx.step({remedy})`" in error
    assert call(eval(remedy, {needed: __import__(needed), "f": step, "x": 0.001})).error is None
