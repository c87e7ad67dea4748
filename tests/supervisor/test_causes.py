"""A failure names its cause, costs no neighbour its worker, and tells a fork what to do again."""

import pytest
import trio
from msgspec.structs import replace

from creche import CrecheError
from creche.protocol import wire
from creche.protocol.journal import events as ev
from creche.protocol.process.forks import inheritance
from creche.protocol.process.history import history_of

ODD_TYPES = """
    import dataclasses, os, sys

    @dataclasses.dataclass
    class Odd:
        fault: str = ""
        def __post_init__(self):
            while self.fault == "hangs": pass
            if self.fault == "exits": sys.exit(1)
            if self.fault == "raises": raise KeyError("odd")

    async def process(inputs: Odd, ctx):
        before = await ctx.step(os.getpid)
        await ctx.task(Agent("Go.", output=Odd))
        return before == await ctx.step(os.getpid)
"""


async def asked(lab, view, session="s"):
    return await lab.ask(wire.Next(view.run_id, 60, caller=lab.caller(session)))


@pytest.mark.parametrize(
    ("fault", "said"), [("hangs", "9 ran for 1 s"), ("exits", "10 called exit")]
)
async def test_a_type_that_hangs_or_exits_on_an_answer_pauses_only_its_run(lab, fault, said):
    async with lab.open(timeouts={"turn": 1}):
        flow = lab.write(ODD_TYPES)
        faulty = await asked(lab, await lab.start(flow))
        neighbour = await asked(lab, await lab.start(flow, session="other"), "other")
        await lab.post(faulty, {"fault": fault})
        assert f"flow.py:{said}" in (await lab.wait(faulty)).waiting_for[0]
        await lab.post(neighbour, {}, "other")
        assert (await lab.wait(neighbour)).output is True


@pytest.mark.parametrize(("fault", "line"), [("hangs", 9), ("exits", 10), ("raises", 11)])
async def test_a_type_that_fails_on_the_inputs_refuses_only_its_run(lab, fault, line):
    async with lab.open(timeouts={"turn": 1}):
        flow = lab.write(ODD_TYPES)
        neighbour = await asked(lab, await lab.start(flow))
        with pytest.raises(CrecheError, match=f"flow.py:{line}"):
            await lab.start(flow, {"fault": fault}, "other")
        await lab.post(neighbour, {})
        assert (await lab.wait(neighbour)).output is True


async def test_a_workers_text_that_is_not_utf8_arrives_escaped(lab):
    flow = lab.write(r"""
        class Unspeakable(Exception):
            def __str__(self): return self.message

        def fail(): raise ValueError("caf\udce9")

        async def process(inputs, ctx):
            ctx.log("th\udce9")
            try:
                await ctx.step(fail)
            except TaskFailed as error:
                ctx.log(error)
            raise Unspeakable()
    """)
    async with lab.open():
        view = await lab.run(flow)
        first, second = (event.text for event in await lab.events(view, "logged"))
        assert first == r"th\udce9" and r"ValueError: caf\udce9" in second
        assert view.error == "Unspeakable: its `__str__` raised AttributeError (flow.py:14)"


async def test_each_names_a_file_whose_name_is_not_utf8(lab):
    for name in ("a.txt", "caf\udce9.txt"):
        (lab.project / name).touch()
    async with lab.open():
        view = await lab.run("each", {"task": "Read it.", "files": "*.txt"})
        assert r"'caf\udce9.txt'" in view.error and "rename the file" in view.error


async def test_an_embedded_step_for_trio_answers_whatever_it_raises(lab):
    class Odd(BaseException):
        pass

    async def step():
        await trio.lowlevel.checkpoint()
        raise Odd("why")

    async def process(inputs, ctx):
        await ctx.step(step)

    async with lab.open():
        assert "Odd: why (test_causes.py:" in (await lab.run(process)).error


FAILING = """
    def number() -> int: return "one"

    async def process(inputs, ctx):
        def run(title, check=False):
            return ctx.task(Shell("false", title=title, check=check))

        await run("before")
        try:
            await {act}
        except Exception as error:
            await run("after")
            {end}
"""
CHECK = "run('culprit', True)"


async def dropped(lab, view, **changes):
    """The titles of the effects that a fork would not inherit."""
    history = history_of(await lab.events(view))
    [ending] = await lab.events(view, "run_ending")
    inherited = inheritance(history, replace(ending, **changes), "fork")
    kept = {event.place for event in inherited if isinstance(event, ev.EffectRequested)}
    return [entry.asked.title for entry in history.entries if entry.asked.place not in kept]


@pytest.mark.parametrize(
    ("act", "end", "culprit"),
    [
        (CHECK, "raise", "culprit"),
        (CHECK, "raise ValueError('reworded') from error", "culprit"),
        (CHECK, "raise ValueError('it does not fit its type')", "culprit"),
        (CHECK, "raise ExceptionGroup('all', [KeyError(), error]) from None", "culprit"),
        (CHECK, "raise ValueError('a new matter') from None", "after"),
        (f"ctx.parallel({CHECK})", "raise ValueError('reworded')", "culprit"),
        ("ctx.step(number)", "raise", "number"),
    ],
)
async def test_a_fork_does_again_the_effect_that_the_failure_came_from(lab, act, end, culprit):
    async with lab.open():
        view = await lab.run(lab.write(FAILING.format(act=act, end=end)))
        assert await dropped(lab, view) == [culprit]


async def test_a_fork_asks_a_rejected_question_again(lab):
    flow = FAILING.format(act="ctx.breakpoint('Go?')", end="raise ValueError('refused')")
    async with lab.open():
        view = await asked(lab, await lab.start(lab.write(flow), hostless=True), None)
        await lab.post(view, {"approved": False}, None)
        assert await dropped(lab, await lab.wait(view)) == ["Go?"]


@pytest.mark.parametrize("end", ["raise", "raise ValueError(f'It failed: {error}')"])
async def test_an_ending_that_names_no_effect_is_judged_by_what_it_quotes(lab, end):
    async with lab.open():
        view = await lab.run(lab.write(FAILING.format(act=CHECK, end=end)))
        assert await dropped(lab, view, caused_by=None) == ["culprit"]
