"""Wide runs and long journals, and the limits beyond which they are refused."""

import contextvars
import cProfile
import gc
import pstats

import pytest
import trio

from creche import Agent, Shell, TaskFailed
from creche.actors.adapter.interface import AgentReport
from creche.actors.api.sources import Sources
from creche.actors.run import children
from creche.actors.system.command import Capture
from creche.actors.worker import bundle
from creche.protocol import wire
from creche.protocol.base.limits import MAX_BRANCHES
from creche.protocol.present.tree import abridged, nodes_of
from creche.protocol.process import context, driver
from tests.lab import FakeAgent


def echo(value):
    return value


async def test_a_wide_run_gives_every_result_once_and_in_order(lab):
    async def wide(inputs, ctx):
        return await ctx.parallel(*(ctx.step(echo, n) for n in range(450)))

    async with lab.open():
        view = await lab.run(wide)
        assert view.output == list(range(450))
        assert len(await lab.events(view, "effect_resolved")) == 450


async def test_too_many_branches_are_refused_before_any_starts(lab):
    async def too_wide(inputs, ctx):
        await ctx.parallel(*(ctx.sleep(1) for _ in range(MAX_BRANCHES + 1)))

    async with lab.open():
        view = await lab.run(too_wide)
        assert "at most 100,000 branches at once. Give `ctx.parallel` a `limit`" in view.error
        assert await lab.events(view, "effect_requested") == []


async def test_the_limit_counts_live_branches_and_spares_a_run_that_is_past_it(lab, monkeypatch):
    async def process(inputs, ctx):
        for _ in range(3):
            await ctx.parallel(*(ctx.step(echo, n) for n in range(9)), limit=4)
        return await ctx.parallel(*(ctx.task(Agent(f"Task {n}")) for n in range(2)))

    monkeypatch.setattr(driver, "MAX_BRANCHES", 4)
    async with lab.open():
        view = await lab.start(process)
    monkeypatch.setattr(driver, "MAX_BRANCHES", 1)
    async with lab.open():
        view = await lab.ask(wire.Resume(view.run_id, caller=lab.caller("s")), process)
        assert (await lab.post(await lab.post(view))).output == ["done", "done"]


async def test_too_many_live_children_are_refused(lab, monkeypatch):
    async def nested(depth, ctx):
        try:
            return await ctx.subprocess(nested, depth + 1)
        except TaskFailed as refusal:
            return [depth, "child runs may be alive" in str(refusal)]

    async def twice(inputs, ctx):
        return [await ctx.subprocess(nested, 1) for _ in range(2)]

    monkeypatch.setattr(children, "MAX_LIVE_CHILDREN", 3)
    async with lab.open():
        assert (await lab.run(twice)).output == [[3, True]] * 2


async def test_a_parallel_of_too_many_children_starts_none(lab, monkeypatch):
    async def child(inputs, ctx):
        return 1

    async def crowd(count, ctx):
        return await ctx.parallel(*(ctx.subprocess(child) for _ in range(count)))

    monkeypatch.setattr(context, "MAX_LIVE_CHILDREN", 3)
    async with lab.open():
        assert "Give `ctx.parallel` a `limit`" in (view := await lab.run(crowd, 4)).error
        assert await lab.events(view, "effect_requested") == []
        assert (await lab.run(crowd, 3)).output == [1, 1, 1]


async def test_branches_that_catch_the_refusal_let_the_other_children_run(lab, monkeypatch):
    async def child(inputs, ctx):
        return 1

    async def crowd(count, ctx):
        async def attempt():
            try:
                return await ctx.subprocess(child)
            except TaskFailed:
                return "refused"

        return await ctx.parallel(*(attempt() for _ in range(count)))

    monkeypatch.setattr(context, "MAX_LIVE_CHILDREN", 3)
    async with lab.open():
        assert (await lab.run(crowd, 4)).output == [1, 1, 1, "refused"]


async def refused_in_one_branch(inputs, ctx):
    async def guarded():
        async with ctx.slot("one"):
            return await ctx.step(echo, "free")

    async def tidy():
        try:
            await ctx.task(Agent("Fresh"))
        finally:
            await ctx.step(echo, "tidied")

    async def too_wide():
        await ctx.parallel(*(ctx.sleep(1) for _ in range(9)))

    async def later():
        await ctx.step(echo, "first")
        await ctx.parallel(guarded(), tidy(), too_wide())

    try:
        await ctx.parallel(ctx.task(Agent("Begun")), later())
    except ValueError:
        ctx.log("Refused.")
        await ctx.task(Agent("Go on"))
    return await guarded()


@pytest.mark.parametrize("was_journaled", [False, True], ids=["now", "in an older journal"])
async def test_a_refusal_drops_only_what_had_not_begun_and_replays(lab, monkeypatch, was_journaled):
    monkeypatch.setattr(driver, "MAX_BRANCHES", 9)
    with monkeypatch.context() as patch:
        if was_journaled:
            patch.setattr(driver.Driver, "_refuse", lambda d, s, error: d._wake(s, None, error))
        async with lab.open():
            await lab.until(view := await lab.start(refused_in_one_branch), "logged")
    async with lab.open():
        resume = wire.Resume(view.run_id, caller=lab.caller("s"))
        view = await lab.ask(resume, refused_in_one_branch)
        assert (await lab.post(view)).output == "free"
        titles = {e.effect_id: e.title for e in await lab.events(view, "effect_requested")}
        cancelled = [titles[e.effect_id] for e in await lab.events(view, "effect_cancelled")]
        values = [event.value for event in await lab.events(view, "effect_resolved")]
    assert ("Fresh" in titles.values()) == ("Fresh" in cancelled) == was_journaled
    assert "Begun" in cancelled and values.count("tidied") == 1


async def test_a_refusal_in_a_parallel_that_a_reload_let_through_replays(lab):
    flow = """
        from creche.protocol.process import context, driver

        driver.MAX_BRANCHES, context.MAX_LIVE_CHILDREN = 3, 2  # In the worker.

        async def child(inputs, ctx):
            return 1

        async def process(inputs, ctx):
            try:
                await ctx.parallel(*%s)
            except TaskFailed:
                ctx.log("Refused.")
                return await ctx.task(Agent("Go on"))
    """
    async with lab.open():
        view = await lab.start(lab.write(flow % "[ctx.parallel(ctx.task(Agent('Old')))]"))
        lab.write(flow % "(ctx.subprocess(child) for _ in range(4))")
        await lab.resume(view, reload=True)
        await lab.until(view, "logged")
        view = await lab.resume(view)
    async with lab.open():
        assert (await lab.post(view)).output == "done"


@pytest.mark.parametrize("after_restart", ["as it was", "changed"])
async def test_large_values_are_replayed_whole_though_not_all_at_once(lab, after_restart):
    flow = lab.write("""
        import os

        def make(text, n):
            if n == 3:
                raise ValueError("1" * 3000)
            return text[:9] + str(n) * (200_000 if n % 2 else 1)

        async def process(inputs, ctx):
            text, lengths = "x" * 5000, []
            for n in range(8):
                try:
                    text = await ctx.step(make, text + os.environ["TAIL"] * (n == 6), n)
                except TaskFailed as failure:
                    lengths.append(str(failure).count("1") > 2900)
                lengths.append(len(text))
                ctx.log(text[:2000])
            await ctx.task(Agent("Go on"))
            return lengths
    """)
    lab.env["TAIL"] = "a"
    async with lab.open():
        view = await lab.start(flow)
        logged = len(await lab.events(view, "logged"))
        assert lab.store.page(view.run_id, 0).has_more
    lab.env["TAIL"] = "a" if after_restart == "as it was" else "b"
    async with lab.open():
        view = await lab.post(view)
        assert len(await lab.events(view, "logged")) == logged == 8
    if after_restart == "changed":
        assert (view.status, "with other values" in view.waiting_for[0]) == ("paused", True)
    else:
        assert view.output == [10, 200_009, 10, True, 10, 10, 200_009, 10, 200_009]


async def test_a_finished_dispatch_frees_its_output_without_the_collector(lab):
    async def process(inputs, ctx):
        for _ in range(3):
            await ctx.task(Shell("echo out"))
            await ctx.task(Agent("Go.", adapter="quick"))

    def outputs():
        return sum(type(thing) in (Capture, AgentReport) for thing in gc.get_objects())

    gc.collect()
    gc.disable()
    of_other_tests = outputs()
    try:
        async with lab.open(agent := FakeAgent("quick", "An answer.")):
            assert (await lab.run(process)).status == "completed"
            agent.contexts.clear()  # The fake's own hold on them.
            assert outputs() <= of_other_tests
    finally:
        gc.enable()


async def test_a_tree_is_the_same_without_the_middle_of_long_results(lab):
    text = "".join(f'"{n}"\n' for n in range(9000))

    async def process(inputs, ctx):
        for value in (text, [text], {"a": 1, "b": {"c": text}, "d": text[:300]}):
            await ctx.step(echo, value)
        await ctx.task(Shell("seq 9000; false"))

    async with lab.open():
        events = await lab.events(await lab.run(process))
    assert nodes_of(short := list(map(abridged, events))) == nodes_of(events)
    assert max(len(str(getattr(event, "value", ""))) for event in short) < 2000


async def test_starts_share_a_bundle_only_if_it_was_begun_after_they_asked(lab, monkeypatch):
    flow, sources, take = lab.write("FIRST = 1"), Sources(lab.project / "none"), bundle.make
    taken, texts, first_is_read, all_have_asked = [], [], trio.Event(), trio.Event()

    def slowly(*where):
        taken.append(source := take(*where))
        trio.from_thread.run_sync(first_is_read.set)
        trio.from_thread.run(all_have_asked.wait)
        return source

    async def start():
        texts.extend((await sources.take(flow, str(lab.project))).files.values())

    monkeypatch.setattr(bundle, "make", slowly)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(start)
        await first_is_read.wait()
        lab.write("LATER = 1")
        for _ in range(5):
            nursery.start_soon(start)
        await trio.testing.wait_all_tasks_blocked()
        all_have_asked.set()
    assert ["LATER" in text for text in texts] == [False, *[True] * 5]
    assert len(taken) == 2


async def test_an_embedded_step_sees_its_callers_context(lab):
    user = contextvars.ContextVar("user", default="nobody")

    async def under_trio():
        await trio.lowlevel.checkpoint()
        return user.get()

    async def process(inputs, ctx):
        return [await ctx.step(lambda: user.get()), await ctx.step(under_trio)]

    async with lab.open():
        user.set("ann")
        assert (await lab.run(process)).output == ["ann", "ann"]


async def in_turn(count, ctx):
    for n in range(count):
        await ctx.step(echo, n)


async def asleep(inputs, ctx):
    await ctx.sleep(1000)


async def sharing_a_slot(count, ctx):
    async def branch():
        # One holder: steps that happen to end together share a commit, which varies the count.
        async with ctx.slot("one"):
            await ctx.step(echo, 1)

    await ctx.parallel(*(branch() for _ in range(count)))


async def beside_sleeps(count, ctx):
    await ctx.race(in_turn(count, ctx), *(ctx.sleep(1000) for _ in range(count)))


async def beside_children(count, ctx):
    await ctx.race(in_turn(count, ctx), *(ctx.subprocess(asleep) for _ in range(count)))


async def children_withdrawn_at_once(count, ctx):
    async def at_once():
        pass

    await ctx.race(*(ctx.subprocess(asleep) for _ in range(count)), at_once())


@pytest.mark.parametrize(
    "process", [sharing_a_slot, beside_sleeps, beside_children, children_withdrawn_at_once]
)
async def test_what_only_waits_adds_no_calls_to_each_event(lab, process, caplog):
    calls = []
    async with lab.open():
        await lab.run(process, 2)  # First imports would swell the smaller count.
        for count in (100, 400):
            with cProfile.Profile() as profile:
                assert (await lab.run(process, count)).status == "completed"
            calls.append(pstats.Stats(profile).total_calls)
    assert calls[1] < 4.6 * calls[0]  # One scan of all that is pending for each step makes it 5.
    assert "crashed" not in caplog.text


async def test_a_fork_reads_its_journals_once_for_all_its_children(lab, monkeypatch):
    flow = lab.write("""
        import os

        async def child(number, ctx):
            pid = await ctx.step(os.getpid)
            await ctx.task(Agent("Go."))
            return pid

        async def process(inputs, ctx):
            return await ctx.parallel(*(ctx.subprocess(child, n) for n in range(20)))
    """)
    async with lab.open():
        view = await lab.start(flow)
        while len(view.pending_effects) < 20:
            view = await lab.ask(wire.Next(wait_s=60, caller=lab.caller("s")))
        await lab.ask(wire.Cancel(view.run_id, caller=lab.caller("s")))
        read, events = [], lab.root.journal.events
        monkeypatch.setattr(lab.root.journal, "events", lambda i: read.append(i) or events(i))
        fork = await lab.ask(wire.Fork(view.run_id, caller=lab.caller("other")))
        while len(fork.pending_effects) < 20:
            fork = await lab.ask(wire.Next(wait_s=60, caller=lab.caller("other")))
        children = [run for run in lab.published.live.values() if run.start.ancestors]
    assert [bool(child.start.forked_from) for child in children] == [True] * 20
    assert (read.count(view.run_id), read.count(fork.run_id)) == (2, 1)


async def test_a_replay_has_a_turns_time_for_each_effect(lab):
    flow = lab.write("""
        import os, time

        async def process(inputs, ctx):
            for _ in range(8):
                await ctx.step(str, "long" * 1000)
                await ctx.step(int)
            for _ in range(8):
                await ctx.step(int)
                time.sleep(float(os.environ["PAUSE"]))
            return await ctx.task(Agent("Go on"))
    """)
    lab.env["PAUSE"] = "0"
    async with lab.open():
        view = await lab.start(flow)
    lab.env["PAUSE"] = "0.2"
    async with lab.open(timeouts={"turn": 1}):
        await lab.resume(view, session="s")
        await lab.post(view)
        assert (await lab.wait(view)).output == "done"
