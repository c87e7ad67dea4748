"""Users' code runs in workers, where its faults pause only its own run."""

import os
import signal

import pytest
import trio

from creche import CrecheError
from creche.protocol import wire

FAULTY = """
    import ctypes, os, sys, time

    async def process(fault, ctx):
        await ctx.task(Agent("First"))
        if fault == "spins":
            while True: pass
        if fault == "blocks":
            time.sleep(1000)
        if fault == "exits":
            sys.exit(0)
        if fault == "dies":
            os._exit(7)
        if fault == "crashes":
            ctypes.string_at(0)
        if fault == "eats":
            hoard = b"x" * 300 * 2**20; time.sleep(1000)
        if fault == "ignores":
            while True:
                try: time.sleep(1000)
                except BaseException: pass
        return await ctx.task(Agent("Second"))
"""
REASONS = {
    "spins": "flow.py:8 ran for 1 s",
    "blocks": "flow.py:10 ran for 1 s",
    "exits": "flow.py:12 called exit",
    "dies": "got past flow.py:6, but its worker exited with 7",
    "crashes": "signal 11 at flow.py:16",
    "eats": "more than 200 MiB",
    "ignores": "hung at flow.py:21",
}


@pytest.mark.parametrize("fault", REASONS)
async def test_a_fault_pauses_its_run_with_file_and_line_and_spares_its_neighbour(lab, fault):
    async with lab.open(
        timeouts={"turn": 60 if fault in ("eats", "crashes") else 1}, worker_memory_mib=200
    ):
        flow = lab.write(FAULTY)
        faulty, neighbour = await lab.start(flow, fault), await lab.start(flow, "none", "other")
        await lab.post(faulty)
        assert REASONS[fault] in (await lab.wait(faulty)).waiting_for[0]
        await lab.post(neighbour, session="other")
        assert (await lab.post(await lab.hook(session="other"), session="other")).output == "done"
        assert (await lab.ask(wire.Cancel(faulty.run_id))).status == "cancelled"


async def test_runs_share_a_worker_which_print_cannot_harm_and_a_kill_does_not_stop(lab):
    flow = lab.write("""
        import os

        async def process(inputs, ctx):
            print("noise\\n" * 100_000)
            await ctx.task(Agent(str(await ctx.step(os.getpid))))
            return await ctx.step(os.getcwd)
    """)
    async with lab.open():
        views = [await lab.start(flow, session=name) for name in "ab"]
        [pid] = {int((await lab.hook(session=name)).pending_effects[0].prompt) for name in "ab"}
        assert pid != os.getpid()
        os.kill(pid, signal.SIGKILL)
        for name, view in zip("ab", views, strict=True):
            await lab.post(await lab.hook(session=name), session=name)
            assert (await lab.wait(view)).output == str(lab.project)


async def test_a_hung_turn_is_interrupted_while_a_neighbours_frame_fills_the_pipe(lab):
    flow = lab.write("""
        import os, subprocess

        async def process(inputs, ctx):
            if "gate" in inputs:
                await ctx.step(os.getpid)
                subprocess.run(inputs["gate"], shell=True)
            return os.getpid(), await ctx.step(str.upper, inputs["text"])
    """)
    gate = lab.gate()
    outputs = []

    async def neighbour():
        outputs.append((await lab.run(flow, {"text": "x" * 2**20})).output)

    async with lab.open(timeouts={"turn": 1000}), trio.open_nursery() as nursery:
        hung = await lab.start(flow, {"gate": gate.command}, None, hostless=True)
        await gate.reached()
        [step] = await lab.until(hung, "effect_resolved")
        [worker] = lab.root.workers._shared.values()
        nursery.start_soon(neighbour)
        while not worker._is_child_writing:
            await trio.lowlevel.checkpoint()
        assert (await lab.ask(wire.Cancel(hung.run_id))).status == "cancelled"

    assert outputs == [[step.value, "X" * 2**20]]


async def test_a_process_that_strays_on_replay_pauses_until_it_is_reloaded(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Agent(open("word").read()))
            return await ctx.task(Agent("Second"))
    """)
    (lab.project / "word").write_text("old")
    async with lab.open():
        view = await lab.post(await lab.start(flow))
    (lab.project / "word").write_text("new")
    async with lab.open():
        await lab.post(view)
        assert 'flow.py:4 now asks for agent "new"' in (await lab.wait(view)).waiting_for[0]
        assert (await lab.resume(view, reload=True)).pending_effects[0].prompt == "new"


async def test_local_imports_are_part_of_the_bundle(lab):
    (lab.project / "gates").mkdir()
    (lab.project / "gates/__init__.py").write_text("from .words import WORD")
    (lab.project / "gates/words.py").write_text("WORD = 'strict'")
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Go."))
            from gates import WORD
            return WORD
    """)
    async with lab.open():
        view = await lab.start(flow)
        (lab.project / "gates/words.py").write_text("WORD = 'lax'")
        assert (await lab.post(view)).output == "strict"


async def test_steps_may_be_plain_or_for_either_event_loop(lab):
    lab.write(
        "import trio\nasync def under_trio():\n    await trio.sleep(0)\n    return 't'", "other.py"
    )
    flow = lab.write("""
        import asyncio, pathlib
        from other import under_trio

        async def under_asyncio():
            await asyncio.sleep(0)
            return "a"

        def typed() -> pathlib.Path:
            return pathlib.Path("p.py")

        async def process(inputs, ctx):
            try:
                await ctx.step(lambda: 1 / 0)
            except TaskFailed as error:
                failure = str(error)
            steps = map(ctx.step, (under_trio, under_asyncio, typed))
            *letters, path = await ctx.parallel(*steps)
            return [*letters, path.stem, failure]
    """)
    async with lab.open():
        *letters, failure = (await lab.run(flow)).output
        assert (
            letters == ["t", "a", "p"]
            and "ZeroDivisionError" in failure
            and "flow.py:15" in failure
        )


@pytest.mark.parametrize(
    ("text", "inputs", "said"),
    [
        ("def process(:", None, r"flow.py:2: .*Fix the file"),
        ("import nowhere", None, r"No module named 'nowhere'.*pip install"),
        ("raise SystemExit", None, "Cannot load"),
        ("async def proces(inputs, ctx): ...", None, "Did you mean `proces`"),
        ("def process(inputs, ctx): ...", None, "async def process"),
        ("async def process(inputs: dict[str, int], ctx): ...", {"n": "x"}, "do not fit"),
    ],
)
async def test_a_process_that_cannot_start_is_refused_and_nothing_is_stored(
    lab, text, inputs, said
):
    async with lab.open():
        with pytest.raises(CrecheError, match=said):
            await lab.start(lab.write(text), inputs)
        assert not await lab.ask(wire.ListRuns()) and lab.root.is_idle
        assert not list(lab.home.bound.iterdir())
