"""Edited code: what is kept, what runs again, and that no step gets another's result."""

import pytest

from creche import CrecheError
from creche.protocol import wire
from tests.lab import is_alive

EDITS = {
    "inserted": ("a x b c", "x b c", "x"),
    "removed": ("a c", "c", ""),
    "reordered": ("a c b", "c b", ""),
    "reworded": ("a B c", "B c", "B"),
    "appended": ("a b c d", "d", "d"),
}


def steps(words, last='await ctx.breakpoint("Done?")'):
    return f"""
        async def process(inputs, ctx):
            said = []
            for word in {words.split()}:
                done = await ctx.task(Shell(f"echo {{word}} | tee -a ran"))
                said.append(done.stdout.strip())
            {last}
            return " ".join(said)
    """


def ran(lab):
    words = (lab.project / "ran").read_text().split()
    (lab.project / "ran").write_text("")
    return " ".join(words)


async def at_question(lab, view):
    return await lab.ask(wire.Next(view.run_id, 60, caller=lab.caller()))


@pytest.mark.parametrize("keep_unchanged", [False, True])
@pytest.mark.parametrize("edit", EDITS)
async def test_a_reload_runs_again_what_follows_the_change(lab, edit, keep_unchanged):
    words, again, changed = EDITS[edit]
    async with lab.open():
        view = await at_question(lab, await lab.start(lab.write(steps("a b c")), hostless=True))
        assert ran(lab) == "a b c"
        lab.write(steps(words))
        view = await lab.resume(view, reload=True, keep_unchanged=keep_unchanged)
        assert view.notice.startswith("Kept 3 of 3" if edit == "appended" else "Kept 1 of 3")
        view = await at_question(lab, view)
        assert ran(lab) == (changed if keep_unchanged else again)
    async with lab.open():
        await lab.post(view, {"approved": True}, session=None)
        assert (await lab.until(view, "run_completed"))[0].output == words
        assert ran(lab) == ""


@pytest.mark.parametrize("keep_unchanged", [False, True])
async def test_a_fork_of_a_finished_run_does_the_same(lab, keep_unchanged):
    async with lab.open():
        first = await lab.run(lab.write(steps("a b c", "pass")))
        journal, _ = await lab.events(first), ran(lab)
        lab.write(steps("a x b c", "pass"))
        fork = await lab.ask(wire.Fork(first.run_id, keep_unchanged, caller=lab.caller()))
        assert (await lab.wait(fork)).output == "a x b c"
        assert ran(lab) == ("x" if keep_unchanged else "x b c")
        assert await lab.events(first) == journal


async def test_a_fork_tries_the_failed_step_again(lab):
    async with lab.open():
        failed = await lab.run(
            lab.write(steps("a b", 'await ctx.task(Shell("test -e fixed", check=True))'))
        )
        assert failed.status == "failed" and ran(lab) == "a b"
        with pytest.raises(CrecheError, match="creche fork"):
            await lab.resume(failed)
        (lab.project / "fixed").touch()
        fork = await lab.ask(wire.Fork(failed.run_id, caller=lab.caller()))
        assert (await lab.wait(fork)).output == "a b" and ran(lab) == ""


async def test_a_reload_ends_a_dispatch_that_the_edit_dropped_and_keeps_one_that_it_did_not(lab):
    kept, dropped = lab.gate("kept"), lab.gate("dropped")
    flow = """
        async def process(inputs, ctx):
            done = await ctx.parallel(ctx.task(Shell(inputs[0])), ctx.task(Shell(%s)))
            return [result.stdout for result in done]
    """
    async with lab.open():
        view = await lab.start(
            lab.write(flow % "inputs[1]"), [kept.command, dropped.command], hostless=True
        )
        pids = await kept.reached(), await dropped.reached()
        lab.write(flow % "'echo new'")
        await lab.resume(view, reload=True)
        assert list(map(is_alive, pids)) == [True, False]
        await kept.open()
        assert (await lab.wait(view)).output == ["go\n", "new\n"]


@pytest.mark.parametrize("edit", ["def broken(", "import nowhere", "process = 3"])
async def test_a_reload_of_a_broken_file_changes_nothing(lab, edit):
    async with lab.open():
        view = await at_question(lab, await lab.start(lab.write(steps("a")), hostless=True))
        journal = await lab.events(view)
        lab.write(edit)
        with pytest.raises(CrecheError):
            await lab.resume(view, reload=True)
        assert await lab.events(view) == journal
        await lab.post(view, {"approved": True}, session=None)
        assert (await lab.wait(view)).output == "a"


async def test_a_fork_tries_the_failed_step_again_though_others_followed_it(lab):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo before >> ran; false"))
            try:
                await ctx.task(Shell("test -e fixed", check=True))
            finally:
                await ctx.task(Shell("echo after >> ran"))
    """)
    async with lab.open():
        failed = await lab.run(flow)
        assert ran(lab) == "before after"
        (lab.project / "fixed").touch()
        fork = await lab.ask(wire.Fork(failed.run_id, caller=lab.caller()))
        assert (await lab.wait(fork)).status == "completed" and ran(lab) == "after"


@pytest.mark.parametrize("outcome", ["cannot", "objected"])
async def test_a_fork_does_again_what_a_verdict_says_that_the_work_failed_on(lab, outcome):
    flow = lab.write("""
        async def process(inputs, ctx):
            await ctx.task(Shell("echo before >> ran"))
            said = await ctx.task(Shell("echo judged >> ran; test -e fixed || echo No."))
            if said.stdout:
                effect_id = ctx.last_effect_id
                ctx.record(Verdict(work="w", gate="g", outcome=inputs, effect_id=effect_id))
                ctx.record(Verdict(work="w", gate="work", outcome="failed", text="It is no good."))
                await ctx.task(Shell("true"))
                raise TaskFailed("It is no good.")
    """)
    async with lab.open():
        view = await lab.run(flow, outcome)
        assert ran(lab) == "before judged"
        for status in ("failed", "completed"):
            view = await lab.wait(await lab.ask(wire.Fork(view.run_id, caller=lab.caller())))
            assert (view.status, ran(lab)) == (status, "judged")
            (lab.project / "fixed").touch()


async def test_a_slip_in_an_edit_and_a_second_edit_cost_no_result(lab):
    async with lab.open():
        view = await at_question(lab, await lab.start(lab.write(steps("a b")), hostless=True))
        assert ran(lab) == "a b"
        lab.write(steps("a b").replace("said = []", "said = tpyo"))
        with pytest.raises(CrecheError, match="nothing changed: NameError"):
            await lab.resume(view, reload=True)
        for question in ("First?", "Reworded?"):
            lab.write(
                steps("a b", "pass").replace(
                    "said = []", f"said = []; await ctx.breakpoint('{question}')"
                )
            )
            view = await lab.resume(view, keep_unchanged=True)
        await lab.post(view, {"approved": True}, session=None)
        assert (await lab.wait(view)).output == "a b" and ran(lab) == ""


async def test_a_fork_goes_on_inside_the_child_that_failed(lab):
    lab.write(steps("a b", 'await ctx.task(Shell("test -e fixed", check=True))'), "child.py")
    flow = lab.write("async def process(inputs, ctx): return await ctx.subprocess('child.py')")
    async with lab.open():
        failed = await lab.run(flow)
        assert failed.status == "failed" and ran(lab) == "a b"
        (lab.project / "fixed").touch()
        fork = await lab.ask(wire.Fork(failed.run_id, caller=lab.caller()))
        assert (await lab.wait(fork)).output == "a b" and ran(lab) == ""
