"""Restarts, crashed actors and a failing store: nothing is lost, and nothing is paid for twice."""

import pytest
import trio
import trio.testing

from creche import Agent, CrecheError, Shell
from creche.actors.run import staging
from creche.protocol import wire
from creche.protocol.run.messages import Turned
from tests.lab import is_alive

GATED = """
    async def process(inputs, ctx):
        await ctx.task(Shell("echo once >> ran", external=True))
        task = Shell(inputs["command"], external=True, retries=inputs["retries"])
        return (await ctx.task(task)).stdout
"""


async def one_task(inputs, ctx):
    return await ctx.task(Agent("Go."))


@pytest.mark.parametrize("retries", [0, 1])
async def test_a_dispatch_that_is_cut_off_runs_again_only_with_permission(lab, retries):
    gate = lab.gate()
    async with lab.open():
        view = await lab.start(lab.write(GATED), {"command": gate.command, "retries": retries})
        pid = await gate.reached()
    assert not is_alive(pid)
    await gate.open()
    async with lab.open():
        if not retries:
            assert "goes on only if you resume" in (await lab.hook()).message
            assert (await lab.ask(wire.Wait(view.run_id, caller=lab.caller()))).status == "paused"
            assert len(await lab.events(view, "dispatch_started")) == 2
            await lab.resume(view)
        assert "Result: go" in (await lab.hook()).reason
    assert (lab.project / "ran").read_text() == "once\n"


async def test_a_run_waits_for_its_environment_and_says_so(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Go."))
            return (await ctx.task(Shell("echo $WORD", external=True))).stdout
    """)
    async with lab.open():
        view = await lab.start(flow)
    async with lab.open():
        view = await lab.post(view, session=None)
        assert view.status == "waiting" and "environment" in view.waiting_for[0]
        assert lab.root.is_idle and not await lab.events(view, "dispatch_started")
        lab.env = lab.env | {"WORD": "fresh"}
        assert "Result: fresh" in (await lab.hook()).reason


async def test_a_run_that_has_only_to_record_its_change_needs_no_environment(lab):
    await trio.run_process(["git", "init", "-q"], cwd=lab.project, env=lab.env)
    flow = lab.write("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Go."))
    """)
    async with lab.open():
        view = await lab.start(flow)
    async with lab.open():
        view = await lab.post(view, session=None)
        assert (view.status, view.output) == ("completed", "done")


async def test_a_replay_gives_the_same_values_and_repeats_no_step(lab):
    flow = lab.write("""
        def count() -> int:
            with open("steps", "a") as file:
                file.write("x")
                return file.tell()

        async def process(inputs, ctx):
            ctx.log("begun")
            seen = [ctx.random.random(), str(await ctx.now()), await ctx.step(count), *set("abc")]
            await ctx.task(Agent(str(seen)))
            return str(seen)
    """)
    async with lab.open():
        view = await lab.start(flow)
        verdict = await lab.hook()
    (lab.project / flow).write_text("The host has edited this away.")
    async with lab.open():
        await lab.post(verdict)
        assert (await lab.wait(view)).output == verdict.pending_effects[0].prompt
        assert len(await lab.events(view, "logged")) == 1
    assert (lab.project / "steps").read_text() == "x"


async def test_a_timer_that_came_due_meanwhile_fires(lab, clock):
    flow = lab.write("async def process(inputs, ctx): await ctx.sleep(86400)")
    async with lab.open():
        view = await lab.start(flow)
    clock.jump(86400)
    async with lab.open():
        await lab.until(view, "run_completed")


async def test_an_embedded_function_goes_on_when_it_is_given_again(lab):
    async def parent(inputs, ctx):
        return await ctx.subprocess(one_task)

    async with lab.open():
        view = await lab.start(parent)
    async with lab.open():
        view = await lab.resume(view, parent, session="s")
        await lab.post(view)
        assert (await lab.wait(view)).output == "done"


async def test_a_crashed_actor_is_rebuilt_and_repeated_crashes_pause_only_its_run(lab, monkeypatch):
    decide, crashes = staging.decide, []

    def faulty(run, message, situation):
        if crashes and run.id == crashes[0] and isinstance(message, Turned):
            raise ZeroDivisionError(crashes.pop())
        return decide(run, message, situation)

    async def post_despite_crashes(view):
        with pytest.raises(CrecheError, match="Ask again"):
            await lab.post(view, session=None)

    monkeypatch.setattr(staging, "decide", faulty)
    async with lab.open():
        once, often, bystander = [await lab.start(one_task, session=name) for name in "abc"]
        crashes[:] = [once.run_id]
        await post_despite_crashes(once)
        assert (await lab.post(once, session=None)).output == "done"
        crashes[:] = [often.run_id] * 100
        await post_despite_crashes(often)
        assert "crashed 3 times" in (await lab.wait(often)).waiting_for[0]
        assert (await lab.post(bystander, session=None)).output == "done"
        crashes.clear()
        assert (await lab.post(await lab.resume(often), session=None)).output == "done"


async def test_a_full_disk_acknowledges_nothing_starts_nothing_and_loses_no_result(lab, clock):
    gate = lab.gate()

    async def process(inputs, ctx):
        paid = await ctx.task(Shell(f"{gate.command}; seq 50000", external=True))
        await ctx.task(Shell("touch started", external=True))
        return len(paid.stdout)

    async with lab.open():
        view = await lab.start(process)
        await gate.reached()
        lab.store.query("PRAGMA max_page_count = 1")
        await gate.open()
        assert "disk is full" in (await lab.alerted.receive()).message
        with pytest.raises(CrecheError, match="disk is full"):
            await lab.hook()
        with pytest.raises(CrecheError, match="disk is full"):
            await lab.start(one_task, "x" * 100_000, session="other")
        assert not (lab.project / "started").exists()
        await lab.root.journal.call(lab.store.query, "PRAGMA max_page_count = 99999")
        clock.jump(1)
        assert (await lab.until(view, "run_completed"))[0].output > 250_000
        assert len(await lab.ask(wire.ListRuns())) == 1


async def test_nobody_hears_of_an_event_and_nothing_starts_before_its_commit(lab, monkeypatch):
    async def process(inputs, ctx):
        await ctx.task(Agent("Go."))
        await ctx.task(Shell("touch started", external=True))

    def slow_commit(writes):
        types = [
            event.__struct_config__.tag for w in writes for event, _ in getattr(w, "events", ())
        ]
        trio.from_thread.run(trio.testing.wait_all_tasks_blocked, 0.05)
        seen.append((types, bool(acknowledged), (lab.project / "started").exists()))
        return commit(writes)

    seen, acknowledged = [], []
    async with lab.open():
        view, commit = await lab.start(process), lab.store.commit
        assert lab.store.query("PRAGMA synchronous") == [(2,)]
        assert lab.store.query("PRAGMA journal_mode") == [("wal",)]
        monkeypatch.setattr(lab.store, "commit", slow_commit)
        acknowledged.append(await lab.post(view))
        await lab.wait(view)
    assert seen[0] == (["effect_resolved", "effect_requested"], False, False)
    assert (seen[1][0], seen[1][2]) == (["dispatch_started"], False)


async def test_runs_share_commits(lab, monkeypatch):
    async with lab.open():
        views = [await lab.start(one_task, session=None) for _ in range(50)]
        commit, batches = lab.store.commit, []
        monkeypatch.setattr(
            lab.store, "commit", lambda writes: batches.append(writes) or commit(writes)
        )
        async with trio.open_nursery() as nursery:
            for view in views:
                nursery.start_soon(lab.post, view, "done", None)
        assert sum(map(len, batches)) == 50 > len(batches)


async def test_one_damaged_journal_harms_no_other_run(lab):
    flow = lab.write("async def process(inputs, ctx): return await ctx.task(Agent('Go.'))")
    async with lab.open():
        damaged, whole = [await lab.start(flow, session=name) for name in "ab"]
        lab.store.query("DELETE FROM events WHERE run = ? AND seq = 2", damaged.run_id)
    async with lab.open():
        with pytest.raises(CrecheError, match="is damaged"):
            await lab.hook(session="a")
        assert (await lab.post(whole, session="b")).output == "done"


async def test_prune_deletes_only_old_finished_runs_with_their_children_and_logs(lab, clock):
    async def child(inputs, ctx):
        await ctx.task(Shell("echo something"))

    async def parent(inputs, ctx):
        await ctx.subprocess(child)

    async with lab.open():
        old, unfinished = await lab.run(parent), await lab.start(one_task)
        clock.jump(1000)
        recent = await lab.run(child)
        assert len(await lab.ask(wire.Prune(500, dry_run=True))) == 2
        assert len(await lab.ask(wire.ListRuns())) == 3
        assert old.run_id in await lab.ask(wire.Prune(500))
        assert [run.run_id for run in await lab.ask(wire.ListRuns())] == [
            recent.run_id,
            unfinished.run_id,
        ]
        assert [folder.name for folder in (lab.home.path / "runs").iterdir()] == [recent.run_id]
        with pytest.raises(CrecheError, match="There is no run"):
            await lab.show(old)


async def test_a_start_is_answered_though_its_actor_crashes_just_after_the_commit(lab):
    def crash_once(root_id):
        lab.published.listeners.remove(crash_once)
        raise ZeroDivisionError

    async with lab.open():
        lab.published.listeners.append(crash_once)
        assert (await lab.post(await lab.start(one_task))).output == "done"
