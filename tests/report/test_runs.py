"""Reports of real runs, as they go on and once they have ended."""

import json

import trio

from creche import Agent
from creche.adapters import AgentError, Cost
from creche.protocol import wire
from tests.lab import FakeAgent
from tests.supervisor.test_suspension import working


async def reported(lab, view):
    return await lab.ask(wire.ReportOn(view.run_id))


def costing(cost):
    async def launch(job, context, report):
        report.cost = cost
        return "Done."

    return launch


async def test_a_question_needs_a_person_until_it_is_answered(lab):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Paint it.", may_ask=True))

    ann = FakeAgent("ann", working("QUESTION FOR THE PERSON: Which colour?"), working("Painted."))
    async with lab.open(ann):
        view = await lab.start(process, None, None, hostless=True)
        await lab.until(view, "dispatch_yielded")
        [need] = (waiting := await reported(lab, view)).report.needs
        assert f"`creche answer {need.effect_id} TEXT`" in need.text
        assert waiting.markdown.count("Which colour?") == 2  # Also as where its task stands.

        await lab.ask(wire.Tell(need.effect_id, "Be neat.", caller=lab.caller()))
        await lab.ask(wire.AnswerQuestion(need.effect_id, "Red.", caller=lab.caller()))
        await lab.wait(view)
        page = (await reported(lab, view)).markdown
    assert page.splitlines()[2] == "Nothing needs you."
    assert "Which colour?\n  ```\n  The answer, from a person: Red." in page
    assert 'The agent of "Paint it." was told:\n  ```\n  Be neat.' in page


async def test_a_limit_needs_nobody_but_a_restart_does(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            return await ctx.task(Agent("Go."))
    """)
    began = trio.Event()

    async def hang(job, context, report):
        began.set()
        await trio.sleep_forever()

    ann = FakeAgent("ann", AgentError("rate_limited", "Limited.", lab.now() + 3600), hang, "Done.")
    async with lab.open(ann):
        view = await lab.start(flow, None, None, hostless=True)
        await lab.until(view, "dispatch_suspended")
        page = (await reported(lab, view)).markdown
        assert "Nothing needs you so far." in page and "waits for ann's usage limit, until" in page
        await lab.resume(view, ends_waits=True)
        await began.wait()
    async with lab.open(ann):
        paused = (await reported(lab, view)).report
        assert (
            paused.status == "paused" and f"`creche resume {view.run_id}`" in paused.needs[0].text
        )
        await lab.wait(await lab.resume(view))
        ended = await reported(lab, view)
    assert [incident.kind for incident in ended.report.incidents] == ["wait", "cut-off", "pause"]
    assert "s for ann's usage limit" in ended.markdown
    assert "cut off may have cost more" in ended.markdown


async def test_cost_takes_in_children_and_keeps_a_fork_apart(lab):
    lab.write("async def process(i, ctx): return await ctx.task(Agent('Inner.'))", "child.py")
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.subprocess("child.py")
            await ctx.task(Agent("Unpriced."))
            return await ctx.task(Agent("Last."))
    """)
    estimate, crash = Cost(usd=2.0, estimated=True), AgentError("crashed", "It broke.")
    async with lab.open(
        FakeAgent("ann", costing(estimate), "Done.", crash, costing(Cost(usd=0.5)))
    ):
        view = await lab.run(flow)
        failed = (await reported(lab, view)).markdown
        fork = await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
        forked = await reported(lab, fork)

    assert f"It failed. To keep its results and do the rest: `creche fork {view.run_id}`." in failed
    assert (
        "$2.00 (estimate), 240 tokens. That includes 1 child run. It leaves out 2 tasks" in failed
    )
    assert "- Cost: $0.50.\n" in forked.markdown
    assert f"leave out `{view.run_id}` ($2.00 (estimate), 240 tokens)" in forked.markdown
    assert [work.title for work in forked.report.work if not work.kept] == ["Last."]
    assert forked.report.spending["ann"].cost == Cost(usd=0.5) and not forked.report.needs


async def test_what_others_have_yet_to_do_and_a_cancellation_are_not_passed_over(lab):
    async def process(inputs, ctx):
        await ctx.parallel(ctx.task(Agent("Mine.")), ctx.task(Agent("Anybody's.", queue="q")))

    async with lab.open():
        view = await lab.start(process)
        host, queue = (await reported(lab, view)).report.needs
        assert "creche resume" in host.text and "creche queue" in queue.text
        await lab.ask(wire.Cancel(view.run_id, "Enough.", caller=lab.caller()))
        await lab.wait(view)
        [need] = (await reported(lab, view)).report.needs
    assert "creche fork" in need.text and "Enough." in need.detail


def test_a_cleanup_gets_the_ending_and_the_files(machine, git):
    git("config", "user.name", "T")
    git("config", "user.email", "t@localhost")
    flow = machine.process("""
        async def process(inputs, ctx):
            ctx.on_cleanup(Shell('creche report $(creche runs | cut -c -12) > "$HOME/body.md"'))
            worktree = await ctx.worktree(branch="side")
            await ctx.task(Shell("echo new > b.txt", cwd=worktree.path))
            await worktree.commit("Add b")
            await ctx.task(Shell("echo two >> a.txt"))
            return {"summary": "It is done.\\x1b[2J"}
    """)
    run_id = machine.json("run", flow)["runId"]

    body = (machine.home / "body.md").read_text()
    assert body.startswith(f"# flow `{run_id}`: completed\n\nNothing needs you.\n")
    assert "It is done.\\x1b[2J" in body and "only its cleanups were left" in body
    assert "| `a.txt` | modified | +1 -0 |" in body
    assert f"| `{git('rev-parse', 'side')[:12]}` | `side` | Add b |" in body
    report = json.loads(machine.creche("report", run_id[:6], "--json").stdout)
    assert (report["status"], report["finished"], report["needs"]) == ("completed", True, [])
    assert "There is no run" in machine.creche("report", "nothing").stderr
