"""The right code runs in the right folder, and a result that is less than clean says so."""

import shutil

import pytest

from creche import Agent, CrecheError, Shell
from creche.protocol import wire
from tests.lab import FakeAgent

WHERE = """
    import os

    async def process(waits, ctx):
        if waits:
            await ctx.task(Agent("Wait."))
        here = await ctx.step(os.getcwd)
        return here, (await ctx.task(Shell("pwd -P", external=True))).stdout.strip()
"""


async def test_after_a_workspace_is_replaced_old_and_new_runs_work_in_the_new_one(lab):
    async with lab.open():
        old = await lab.start(flow := lab.write(WHERE), True)
        shutil.copytree(lab.project.rename(lab.project.with_name("backup")), lab.project)
        assert (await lab.run(flow, False)).output == [str(lab.project)] * 2
        await lab.post(old)
        assert (await lab.wait(old)).output == [str(lab.project)] * 2


@pytest.mark.parametrize(
    "effect",
    [
        "ctx.task(Shell('true', external=True))",
        "ctx.task(Agent('Go.', external=True))",
        "ctx.step(int)",
        "ctx.service(Shell('sleep 1000'))",
    ],
)
async def test_a_moved_workspace_pauses_the_run_until_it_is_back(lab, effect):
    flow = lab.write(f"""
        async def process(inputs, ctx):
            await ctx.task(Agent("Wait."))
            await {effect}
    """)
    async with lab.open(FakeAgent("fake", "fine")):
        view = await lab.start(flow)
        moved = lab.project.rename(lab.project.with_name("moved"))
        await lab.post(view)
        assert f"{lab.project} has been moved" in (await lab.wait(view)).waiting_for[0]
        assert not await lab.events(view, "dispatch_started")
        moved.rename(lab.project)
        assert (await lab.wait(await lab.resume(view))).status == "completed"


@pytest.mark.parametrize("deaths", ["once", "always"])
async def test_a_fork_never_runs_the_old_code_when_its_worker_dies_loading_the_edit(lab, deaths):
    flow = """
        import os, pathlib
        %s
        async def process(inputs, ctx):
            await ctx.task(Shell("test -e ok", check=True))
            return "%s"
    """
    dies = "pathlib.Path('died').touch(); os._exit(3)"
    dies = f"if not os.path.exists('died'): {dies}" if deaths == "once" else dies
    async with lab.open():
        failed = await lab.run(lab.write(flow % ("", "old")))
        (lab.project / "ok").touch()
        lab.write(flow % (dies, "new"))
        fork = wire.Fork(failed.run_id, caller=lab.caller())
        if deaths == "once":
            assert (await lab.wait(await lab.ask(fork))).output == "new"
        else:
            with pytest.raises(CrecheError, match="nothing changed: its worker exited with 3"):
                await lab.ask(fork)
            assert len(await lab.ask(wire.ListRuns())) == 1


async def test_a_built_in_is_stored_by_its_name(lab):
    async with lab.open():
        view = await lab.start("until", {"goal": "A goal", "check": "true"})
        assert (await lab.events(view))[0].source.path == "<built-in>/until.py"
        assert (await lab.resume(view, session="s", reload=True)).process == "until"


async def test_a_warning_reaches_the_view_and_the_host_also_from_a_child(lab):
    async def child(inputs, ctx):
        await ctx.step(list.append, [], "changed")
        await ctx.task(Shell("echo $API_KEY", external=True))
        await ctx.task(Shell("echo harmless", external=True))

    async def parent(inputs, ctx):
        await ctx.subprocess(child)
        await ctx.task(Agent("Go.", external=True))

    lab.env["API_KEY"] = secret = "sk-4f9Xq7Lm2Zr8"
    async with lab.open(FakeAgent("fake", f"It is {secret}.")):
        view = await lab.wait(await lab.start(parent))
        changed, hidden, by_agent = view.warnings
        assert "list.append" in changed and "changed" in changed
        assert '"echo $API_KEY": a secret' in hidden and by_agent.startswith('"Go.": a secret')
        assert f"Warning: {by_agent}" in (await lab.hook()).reason


EVEN = """
    import msgspec

    class Even(msgspec.Struct):
        n: int

        def __post_init__(self):
            if self.n % 2:
                raise ValueError("n must be even")

    async def process(inputs, ctx):
        return await ctx.task(Agent("Count.", output=Even, queue="q", retries=1))
"""


async def test_a_queue_workers_report_must_fit_the_type_or_it_costs_an_attempt(lab):
    worker = wire.Caller("worker", "w")
    async with lab.open():
        view = await lab.start(lab.write(EVEN))
        for n in (1, 2):
            effect_id = (await lab.ask(wire.Take(("q",), wait_s=60, caller=worker))).effect_id
            await lab.ask(wire.ReportResult(effect_id, {"n": n}, caller=worker))
        assert (await lab.wait(view)).output == {"n": 2}
        assert "n must be even" in (await lab.events(view, "attempt_failed"))[0].error.message


def test_a_queue_worker_repairs_an_answer_that_does_not_fit_the_type(machine, background):
    script = machine.write(
        "agent.sh", """grep -q 'must be even' && echo '{"n":2}' || echo '{"n":1}'"""
    )
    machine.configure(f'[agents.counter]\ntype = "command"\ncommand = ["sh", "{script}"]')
    background("worker", "--queue", "q", "--adapter", "counter")
    view = machine.json("run", machine.process(EVEN))
    assert view["output"] == {"n": 2} and not machine.events(view["runId"], "attempt_failed")


def test_show_prints_warnings(machine):
    flow = machine.process("async def process(inputs, ctx): await ctx.step(list.append, [], 1)")
    shown = machine.creche("show", machine.json("run", flow)["runId"]).stdout
    assert 'Warning: "list.append"' in shown
