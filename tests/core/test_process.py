"""The rules of a process's code, with no supervisor."""

import asyncio
import dataclasses
import math

import msgspec
import pydantic
import pytest

from creche import Agent, Shell
from creche.actors.worker.execution import name_child
from creche.protocol.base.values import plain
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import StepRequest, SubprocessRequest, fingerprint
from creche.protocol.process.driver import RequestEffect
from creche.protocol.process.history import History, PastEffect
from creche.protocol.process.replay import LiveProcess
from creche.protocol.process.requests import task_request
from creche.testing import simulate


def first_commands(process, inputs=None, entries=()):
    start = ev.RunStarted("r", ev.Source("p.py", "process"), inputs, "/", "plugin-local", 0)
    live = LiveProcess(process, start, name_child)
    try:
        return live.replay(History(start, list(entries))).commands
    finally:
        live.close()


def test_a_fingerprint_is_stable_and_leaves_out_defaults():
    assert fingerprint(task_request(Agent("Go."))) == "1:fa621f82c1804a6ce40fdf6bf9711757"
    assert (
        fingerprint(task_request(Agent("Go.", retries=0, access="edit")))
        == "1:fa621f82c1804a6ce40fdf6bf9711757"
    )
    assert (
        fingerprint(task_request(Agent("Go.", timeout=None)))
        != "1:fa621f82c1804a6ce40fdf6bf9711757"
    )


@pytest.mark.parametrize(
    ("act", "said"),
    [
        (lambda ctx: asyncio.sleep(0), "may await only"),
        (lambda ctx: ctx.task("text"), "takes Agent"),
        (lambda ctx: ctx.task(Agent(" ")), "not empty"),
        (lambda ctx: ctx.task(Agent("Go.", access="root")), "`access`"),
        (lambda ctx: ctx.task(Agent("Go.", queue="a\0b")), "`queue`"),
        (lambda ctx: ctx.task(Agent("Go.", output={"type": "thing"})), "JSON Schema"),
        (lambda ctx: ctx.task(Shell("ls", timeout=-1)), "`timeout`"),
        (lambda ctx: ctx.parallel([1]), "unpack a list"),
        (lambda ctx: ctx.step(len, object()), "not JSON"),
        (lambda ctx: ctx.subprocess("child.py", {"n": math.nan}), "nan (at `$.n`)"),
    ],
)
def test_a_misuse_fails_the_run_with_its_line(act, said):
    async def process(inputs, ctx):
        await act(ctx)

    [ending] = first_commands(process)
    assert ending.status == "failed" and said in ending.error and "test_process.py:" in ending.error


def test_inputs_take_the_annotated_type():
    @dataclasses.dataclass
    class Inputs:
        count: int

    async def process(inputs: Inputs, ctx):
        return inputs.count + 1

    assert first_commands(process, {"count": "2"})[0].output == 3


def test_a_limit_holds_branches_back():
    async def process(inputs, ctx):
        await ctx.parallel(*(ctx.task(Agent(str(n))) for n in range(9)), limit=3)

    assert [
        command.request.prompt
        for command in first_commands(process)
        if isinstance(command, RequestEffect)
    ] == ["0", "1", "2"]


@pytest.mark.parametrize(
    ("value", "said"),
    [("x" * 9 * 2**20, "the limit is"), (msgspec.json.decode("[" * 150 + "]" * 150), "nested")],
    ids=["size", "depth"],
)
def test_a_value_beyond_a_limit_is_refused(value, said):
    with pytest.raises(ValueError, match=said):
        plain(value)


@dataclasses.dataclass
class Score:
    value: float


class Model(pydantic.BaseModel):
    value: float


@pytest.mark.parametrize(
    ("value", "said"),
    [
        (math.nan, "nan (at `$`)"),
        ([None, (1, -math.inf)], "-inf (at `$[1][1]`)"),
        ({"a": Score(math.inf)}, "inf (at `$.a.value`)"),
        (Model(value=math.nan), "nan (at `$.value`)"),
        ({math.inf}, "inf (at `$[0]`)"),
    ],
)
def test_a_number_that_json_lacks_is_refused_with_its_place(value, said):
    async def process(inputs, ctx):
        return value

    [ending] = first_commands(process)
    assert said in ending.error and "use None or a string" in ending.error


def test_none_is_not_taken_for_such_a_number():
    value = [None, "null", 1e308, 10**30, {1: b"a"}, msgspec.Raw(b"null")]
    assert plain(value) == [None, "null", 1e308, 10**30, {"1": "YQ=="}, None]


def test_an_infinite_timeout_is_none():
    assert task_request(Shell("ls", timeout=math.inf)) == task_request(Shell("ls", timeout=None))


@pytest.mark.parametrize(
    ("act", "journaled"),
    [
        (lambda ctx: ctx.step(abs, math.nan), StepRequest("abs", [None], opaque=True)),
        (lambda ctx: ctx.subprocess("c.py", [math.inf]), SubprocessRequest("c.py", [None])),
    ],
)
def test_a_journal_that_holds_none_for_such_a_number_replays(act, journaled):
    async def process(inputs, ctx):
        return await act(ctx)

    asked = ev.EffectRequested(
        "r-1", "", "", False, "external", "1", fingerprint(journaled), journaled
    )
    [ending] = first_commands(process, entries=[PastEffect(asked, ev.EffectResolved("r-1", 7))])
    assert ending.output == 7


def test_a_refusal_that_the_process_catches_is_repeated_on_replay():
    async def child(limit, ctx):
        return "done"

    async def process(inputs, ctx):
        try:
            return await ctx.subprocess(child, math.inf)
        except ValueError:
            return "then " + await ctx.subprocess(child, None)

    assert simulate(process).output == "then done"
