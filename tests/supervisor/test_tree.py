"""A failure stays with the child that had it."""

import dataclasses
import errno
import subprocess
from functools import partial

import psutil
import pytest
import trio
import trio.testing

from creche import Agent, CrecheError, Shell, TaskFailed
from creche.actors.kernel import supervision
from creche.actors.kernel.mailbox import Mailbox
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.kernel.supervision import Child, Restart, supervise
from creche.adapters import AgentError
from creche.protocol import wire
from creche.protocol.run import messages
from tests.lab import FakeAgent, is_alive

BYSTANDER = """
    async def process(command, ctx):
        shell, agent = Shell(command), Agent("Go.", adapter="slow")
        done, answer = await ctx.parallel(ctx.task(shell), ctx.task(agent))
        return done.stdout.strip(), answer
"""
EVERYTHING = """
    async def child(inputs, ctx):
        await ctx.sleep(1000 * inputs)

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("true"))
        service = await ctx.service(Shell("sleep 1000"))
        try:
            await ctx.step(int, "Only a step that fails has a task.")
        except TaskFailed:
            pass
        await ctx.agents()
        await ctx.worktree()
        await ctx.race(ctx.subprocess(child, 0), ctx.subprocess(child, 1))
        await ctx.task(Agent("Go.", adapter="quick", retries=1))
        await ctx.task(Shell("true", retries=1))
        await service.stop()
        return "done"
"""
LASTING = ["guardian", "journal", "sessions", "adapter", "worker", "notifier"]
OF_A_CLUSTER = ["watchdog", "census", "peers"]
PASSING = ["run", "replay", "timer", "step", "query", "worktree", "subprocess", "child", "agent"]
PASSING += ["shell", "service", "stop", "cleanup", "conclusion", "alert"]


class Saboteur:
    """Runs beside every child in the tree, and can raise an exception inside it."""

    def __init__(self, monkeypatch):
        self.seen, self.crashed = set(), set()
        self._fuses = {}
        self._armed = None
        self._change = trio.Event()
        crash_of = supervision._crash_of

        async def with_a_bomb(child):
            return await crash_of(dataclasses.replace(child, serve=partial(self._serve, child)))

        monkeypatch.setattr(supervision, "_crash_of", with_a_bomb)

    def crash_running(self, kind):
        for fuse in [fuse for fuse, its in self._fuses.items() if its == kind]:
            fuse.set()

    def crash_next(self, kind):
        self._armed = kind

    async def until_crashed(self, kind):
        while kind not in self.crashed:
            await self._change.wait()

    async def _serve(self, child):
        kind, fuse = child.name.split()[0], trio.Event()
        self.seen.add(kind)
        if self._armed == kind:
            self._armed = None
            self._explode(kind)
        self._fuses[fuse] = kind
        try:
            async with nursery_until_exit() as nursery:
                nursery.start_soon(self._burn, fuse, kind)
                await child.serve()
        finally:
            del self._fuses[fuse]

    async def _burn(self, fuse, kind):
        await fuse.wait()
        self._explode(kind)

    def _explode(self, kind):
        self.crashed.add(kind)
        self._change.set()
        self._change = trio.Event()
        raise ZeroDivisionError(kind)


async def test_each_kind_of_child_crashes_in_turn_and_a_bystander_is_untouched(
    lab, store_url, monkeypatch
):
    async def slow(job, context, report):
        async with context.spawn(["sh", "-c", gates[1].command]) as program:
            return (await program.stdout.receive_some()).decode().strip()

    async def run_everything():
        view = await lab.run(everything)
        if view.status == "paused":  # A dispatch's job is never started again unasked.
            assert "ZeroDivisionError" in view.waiting_for[0]
            view = await lab.wait(await lab.resume(view))
        return view.output

    subprocess.run(["git", "init", "-q", lab.project], check=True)
    saboteur, gates = Saboteur(monkeypatch), [lab.gate("shell"), lab.gate("agent")]
    lab.store_url, everything = store_url, lab.write(EVERYTHING, "everything.py")
    async with lab.open(FakeAgent("slow", slow), FakeAgent("quick", "fine")):
        bystander = await lab.start(lab.write(BYSTANDER), gates[0].command, hostless=True)
        pids = [await gate.reached() for gate in gates]
        for kind in LASTING + OF_A_CLUSTER * bool(store_url):
            saboteur.crash_running(kind)
            await saboteur.until_crashed(kind)
            assert await run_everything() == "done", kind
            await lab.ask(wire.JoinQueue(kind, caller=lab.caller("member")))
        for kind in PASSING:
            saboteur.crash_next(kind)
            assert await run_everything() == "done", kind
            await saboteur.until_crashed(kind)
        assert saboteur.crashed == saboteur.seen, "a new kind of child belongs in this test"
        assert all(map(is_alive, pids))
        for gate in gates:
            await gate.open()
        assert (await lab.wait(bystander)).output == ["go", "go"]
        types = await lab.types(bystander)
        assert types.count("dispatch_started") == 2 and "attempt_failed" not in types


async def test_a_crashed_actor_cuts_off_its_own_dispatch_and_no_other(lab, monkeypatch):
    async def process(command, ctx):
        return (await ctx.task(Shell(command))).stdout

    saboteur, gate = Saboteur(monkeypatch), lab.gate()
    async with lab.open():
        view = await lab.start(process, gate.command, hostless=True)
        pid = await gate.reached()
        saboteur.crash_running("run")
        [paused] = await lab.until(view, "run_paused")
        assert "only if you resume" in paused.reason and not is_alive(pid)


async def test_children_stop_in_reverse_and_too_many_crashes_escalate(autojump_clock):
    async def stays(name):
        try:
            await trio.sleep_forever()
        finally:
            with trio.CancelScope(shield=True):
                await trio.sleep(
                    len(name)
                )  # If they stopped together, the shortest would be first.
            stopped.append(name)

    async def crashes():
        starts.append(trio.current_time())
        await trio.sleep(100 if len(starts) <= 3 else 1)
        raise ZeroDivisionError

    stopped, starts = [], []
    with pytest.raises(ZeroDivisionError):
        async with supervise(
            Child("a", partial(stays, "a")),
            Child("bad", crashes, Restart(times=2, within_s=10)),
            Child("last", partial(stays, "last")),
        ):
            await trio.sleep_forever()
    assert starts == [0, 100, 200, 300, 301] and stopped == ["last", "a"]


async def test_a_crash_fails_the_calls_that_were_taken_and_keeps_the_rest():
    async def call():
        try:
            answers.append(await mailbox.ask(messages.ResumeRun()))
        except CrecheError as error:
            answers.append(error.code)

    mailbox, answers = Mailbox(), []
    async with trio.open_nursery() as nursery:
        nursery.start_soon(call)
        with pytest.raises(ZeroDivisionError), mailbox.serving():
            await mailbox.take()
            nursery.start_soon(call)
            await trio.testing.wait_all_tasks_blocked()
            raise ZeroDivisionError
        await trio.testing.wait_all_tasks_blocked()
        [(_, reply)] = await mailbox.take()
        reply.keep("answered")
    assert answers == ["moved", "answered"]


@pytest.mark.parametrize("field", ["text", "cost", "denied", "model", "thread"])
async def test_an_adapter_that_reports_nonsense_fails_its_task_and_spares_its_sibling(lab, field):
    async def nonsense(job, context, report):
        await gate.reached()
        setattr(report, field, 7)
        return 7 if field == "text" else "fine"

    async def process(command, ctx):
        async def optional():
            try:
                return await ctx.task(Agent("Go."))
            except TaskFailed as error:
                return error.cause

        done, cause = await ctx.parallel(ctx.task(Shell(command)), optional())
        return done.stdout, cause

    gate = lab.gate()
    async with lab.open(FakeAgent("fake", nonsense)):
        view = await lab.start(process, gate.command, hostless=True)
        await lab.until(view, "effect_failed")
        await gate.open()
        assert (await lab.wait(view)).output == ["go\n", "crashed"]


async def test_a_job_that_keeps_crashing_pauses_its_run_with_the_cause(lab):
    async def process(inputs, ctx):
        return len((await ctx.agents()).agents)

    async def broken(context, force=False):
        raise ZeroDivisionError("the bug")

    async with lab.open():
        agents = lab.root.dispatcher.agents
        sound, agents.discover = agents.discover, broken
        view = await lab.run(process)
        assert view.status == "paused" and "the bug" in view.waiting_for[0]
        agents.discover = sound
        assert (await lab.wait(await lab.resume(view))).output == 0


async def test_a_worker_outlives_a_shortage_in_its_memory_watch(lab, monkeypatch):
    def no_descriptors(process):
        failed.set()
        raise OSError(errno.EMFILE, "Too many open files")

    flow = lab.write("""
        import os

        async def process(inputs, ctx):
            before = await ctx.step(os.getpid)
            await ctx.task(Agent("Go."))
            return before == await ctx.step(os.getpid)
    """)
    failed = trio.Event()
    monkeypatch.setattr(psutil.Process, "memory_info", no_descriptors)
    async with lab.open():
        view = await lab.start(flow)
        await failed.wait()
        assert (await lab.post(view)).output is True


async def test_a_write_that_the_store_refuses_fails_nobody_else_in_its_commit(lab, monkeypatch):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Go."))

    def fussy(writes):
        batches.append(len(writes))
        if any(write.root_id == views[0].run_id for write in writes):
            raise CrecheError("string or blob too big", "unavailable")
        return commit(writes)

    async def post(view):
        try:
            outcomes.append((await lab.post(view, session=None)).status)
        except CrecheError as error:
            outcomes.append(str(error))

    async with lab.open():
        views = [await lab.start(process, session=None) for _ in range(20)]
        commit, batches, outcomes = lab.store.commit, [], []
        monkeypatch.setattr(lab.store, "commit", fussy)
        async with trio.open_nursery() as nursery:
            for view in views:
                nursery.start_soon(post, view)
        assert max(batches) > 1
        assert sorted(outcomes) == ["completed"] * 19 + ["string or blob too big"]


async def test_text_that_is_not_utf_8_is_escaped_in_the_journal_or_refused(lab):
    async def process(inputs, ctx):
        ctx.log("caf\udce9")
        await ctx.task(Agent("Go."))

    async with lab.open(FakeAgent("fake", AgentError("crashed", "no file caf\udce9"))):
        view = await lab.run(process)
        assert r"no file caf\udce9" in view.error
        assert (await lab.events(view, "logged"))[0].text == r"caf\udce9"
        (lab.project / "caf\udce9").mkdir()
        lab.project /= "caf\udce9"
        with pytest.raises(CrecheError, match=r"caf\\udce9' is not UTF-8. Rename"):
            await lab.run(process)


HANGS = """
    import pathlib

    def hang(gate):
        pathlib.Path(gate + ".said").write_text("0\\n")
        while True: pass

    async def child(inputs, ctx):
        hang("gate")

    async def process(where, ctx):
        ctx.on_cleanup(lambda: pathlib.Path("cleaned").touch())
        await ctx.sleep(0)
        if where == "in a child's first turn":
            await ctx.subprocess(child)
        hang("gate")
"""


@pytest.mark.parametrize("where", ["in a turn", "in a child's first turn"])
async def test_a_run_whose_code_hangs_is_paused_and_cancelled_without_waiting_for_it(lab, where):
    gate = lab.gate()
    async with lab.open(timeouts={"turn": 100_000}):
        view = await lab.start(lab.write(HANGS), where, hostless=True)
        await gate.reached()
        assert (await lab.ask(wire.Pause(view.run_id))).status == "paused"
        assert (await lab.ask(wire.Cancel(view.run_id))).status == "cancelled"
        assert (lab.project / "cleaned").exists()


async def test_a_slow_turn_holds_the_host_though_its_outcome_is_committed(lab):
    gate = lab.gate()
    flow = lab.write("""
        async def slowly(ctx):
            await ctx.task(Agent("First"))
            open("gate.go").readline()
            await ctx.task(Agent("Second"))

        async def process(inputs, ctx):
            await ctx.parallel(slowly(ctx), ctx.breakpoint("Well?", by="person"))
    """)

    async def stop():
        verdicts.append(await lab.hook())

    async with lab.open():
        view, verdicts = await lab.start(flow), []
        await lab.hook()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lab.post, view)
            await lab.until(view, "effect_resolved")
            nursery.start_soon(stop)
            await trio.testing.wait_all_tasks_blocked(0.05)
            await gate.open()
        assert "Second" in verdicts[0].reason


async def test_a_limited_agent_holds_no_slot_and_a_task_with_a_fallback_leaves_at_once(lab):
    async def patient(inputs, ctx):
        await ctx.parallel(*(ctx.task(Agent(f"{n}", adapter="a")) for n in range(4)))

    async def hurried(inputs, ctx):
        return await ctx.task(Agent("Hurry.", adapter="a", fallback=["b"]))

    limited = FakeAgent("a", AgentError("rate_limited", "429"))
    async with lab.open(limited, FakeAgent("b", "from b")):
        await lab.until(await lab.start(patient, hostless=True), "cost_recorded", 4)
        assert (await lab.run(hurried)).output == "from b"
        assert "Hurry." not in [job.prompt for job in limited.jobs]
