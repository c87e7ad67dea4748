"""What is less than a clean success shows in every view, and no text is cut in silence."""

import re

import pytest

from creche import Agent, Changes, FileChange, Shell, TaskFailed
from creche.protocol import wire
from creche.protocol.base.text import shorten
from creche.protocol.journal.parties import HostBehaviour
from creche.testing import simulate
from tests.lab import FakeAgent

WARNS = """
    async def process(inputs, ctx):
        ctx.warn("always")
        ctx.warn("{word}")
        await ctx.task(Agent("First", adapter="fake"))
        await ctx.task(Agent("{word}", adapter="fake"))
        {end}
"""


async def refused(job, context, report):
    report.denied = ("Bash: npm test", "Bash: npm test")
    return "done"


def refusal(title):
    return (
        f'"{title}": the agent was refused `Bash: npm test`. '
        "If the task needs that, raise its `access`."
    )


async def test_warnings_refusals_and_failed_cleanups_are_in_the_view_and_counted(lab):
    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("echo out; echo err >&2; exit 3", title="Tidy"))
        ctx.log("only a line")
        ctx.warn("item 3 failed")
        await ctx.task(Agent("Fix", adapter="fake"))

    async with lab.open(FakeAgent("fake", refused)):
        view = await lab.run(process)
        log = f"`creche logs {view.run_id}-cleanup`"
        assert view.status == "completed"
        assert view.warnings == (
            "item 3 failed",
            refusal("Fix"),
            f'The cleanup "Tidy" failed ({log}): exited with 3: out\nerr',
        )
    async with lab.open():
        assert (await lab.show(view)).warnings == view.warnings
        assert [run.warnings for run in await lab.ask(wire.ListRuns())] == [3]


async def test_a_queue_workers_refusal_is_a_warning(lab):
    async def process(inputs, ctx):
        await ctx.task(Agent("Fix", queue="team"))

    async with lab.open():
        view = await lab.start(process)
        effect_id, member = f"{view.run_id}-1", lab.caller("member")
        await lab.ask(wire.Claim(effect_id, caller=member))
        await lab.ask(
            wire.ReportResult(effect_id, "done", denied=("Bash: npm test",), caller=member)
        )
        assert (await lab.wait(view)).warnings == (refusal("Fix"),)


@pytest.mark.parametrize("how", ["reload", "fork"])
async def test_edited_code_keeps_only_the_warnings_that_still_apply(lab, how):
    end = 'await ctx.breakpoint("Go?")' if how == "reload" else "1 / 0"
    async with lab.open(FakeAgent("fake", refused)):
        view = await lab.start(lab.write(WARNS.format(word="old", end=end)))
        await lab.until(view, "effect_resolved", 2)
        view = await (lab.show if how == "reload" else lab.wait)(view)
        assert view.warnings == ("always", "old", refusal("First"), refusal("old"))
        lab.write(WARNS.format(word="new", end=""))
        if how == "reload":
            view = await lab.resume(view, reload=True)
        else:
            view = await lab.ask(wire.Fork(view.run_id, caller=lab.caller()))
        warnings = (await lab.wait(view)).warnings
        assert sorted(warnings) == sorted(["always", "new", refusal("First"), refusal("new")])


async def test_the_host_and_its_person_hear_of_warnings_and_of_those_left_out(lab):
    async def process(inputs, ctx):
        await ctx.task(Shell(gate.command, external=True))
        for n in range(150):
            ctx.warn(f"item {n} failed {'badly ' * 10}")
        return {"items": ["x" * 100] * 150, "summary": "None passed.", "z": "z" * 9000}

    async def finished():
        """It ends only after the reply to its start, so its host has yet to hear of that."""
        view = await lab.start(process)
        await gate.open()
        return await lab.wait(view)

    gate = lab.gate()
    async with lab.open():
        view = await finished()
        assert len(view.warnings) == 101
        assert view.warnings[-1] == f"and 50 more: see `creche events {view.run_id} --json`"
        assert len(await lab.events(view, "logged")) == 150
        assert [run.warnings for run in await lab.ask(wire.ListRuns())] == [150]
        show = f"`creche show {view.run_id}`"

        report = (await lab.hook()).reason
        assert len(report) <= HostBehaviour().max_reason_chars
        assert "completed. None passed. Result:" in report
        assert f'left out: see run_status with the runId "{view.run_id}" and part 1' in report
        assert "Warning: item 0 failed" in report
        assert f"more: see {show}\nTell the person how it went, and of its 150 warnings" in report

        await finished()
        message = (await lab.hook(behaviour=HostBehaviour(supports_block=False))).message
        assert "None passed." in message
        assert "It has 150 warnings: `creche show" in message

        await finished()
        told = await lab.ask(wire.Next(caller=lab.caller("s")))
        assert "150 warnings" in told.instructions


@pytest.mark.parametrize("limit", [300, 301, 4000])
def test_a_shortened_text_keeps_both_ends_and_counts_what_it_lost(limit):
    text = "A" + "x" * 20_000 + "Z"
    short = shorten(text, limit, "the log")
    found = re.fullmatch(r"(Ax+) \[([\d,]+) characters are left out: see the log\] (x+Z)", short)
    assert len(short) <= limit
    assert len(found[1]) + int(found[2].replace(",", "")) + len(found[3]) == len(text)


async def test_a_failed_command_keeps_the_end_of_both_streams(lab):
    async def process(inputs, ctx):
        try:
            await ctx.task(Shell("seq 9999; echo noise >&2; exit 1", check=True))
        except TaskFailed as failure:
            errors = [str(failure)]
        try:
            await ctx.service(Shell("echo port taken; echo noise >&2; exit 1"), Shell("false"))
        except TaskFailed as failure:
            return [*errors, str(failure)]

    async with lab.open():
        view = await lab.run(process)
    command, service = view.output
    assert command.endswith("9998\n9999\nnoise")
    assert f"earlier characters are in `creche logs {view.run_id}-1`" in command
    assert "exited with 1 (port taken\nnoise)" in service


async def test_news_that_is_too_old_to_tell_is_pointed_to(lab):
    async def process(inputs, ctx):
        for n in range(15):
            await ctx.task(Agent(f"Part {n}", adapter="fake"))
        await ctx.task(Agent("Join them"))

    async with lab.open(FakeAgent("fake", "done")):
        view = await lab.start(process)
        reason = (await lab.hook(wait_s=60)).reason
    assert f"- Earlier ones: `creche show {view.run_id}`\n- Part 6 (done" in reason


async def test_two_verdicts_that_disagree_get_a_repair(lab):
    async def process(inputs, ctx):
        return await ctx.task(Agent("Review.", adapter="fake", output=dict[str, bool]))

    agent = FakeAgent("fake", '```{"ok": false}``` Later: ```{"ok": true}```', '{"ok": false}')
    async with lab.open(agent):
        assert (await lab.run(process)).output == {"ok": False}
    assert "two answers that disagree" in agent.jobs[1].prompt


def asks(question, files, times=1):
    changes = Changes(
        files=tuple(FileChange(f"src/file{n}.py", "modified", 1) for n in range(files))
    )

    async def process(inputs, ctx):
        asked = [ctx.breakpoint(question, by="person", changes=changes) for _ in range(times)]
        await ctx.parallel(*asked)

    return process


async def test_a_question_names_every_file_that_it_carries(lab):
    async with lab.open():
        view = await lab.start(asks("Accept?", 60), session=None)
        started = await lab.start(asks("Accept?", 60))
        for run, text in [(view, view.waiting_for[0]), (started, started.instructions)]:
            assert all(f"src/file{n}.py" in text for n in range(60))
            assert f"`creche diff {run.run_id}-1` shows the whole change" in text


async def test_a_question_too_long_for_the_host_says_so_and_how_to_answer(lab):
    async with lab.open():
        run_id = (await lab.start(asks("Start " + "plan " * 9000 + "end.", 2000, 3))).run_id
        text = (await lab.ask(wire.Next(caller=lab.caller("s")))).instructions
    assert len(text) <= HostBehaviour().max_reason_chars
    assert f"characters are left out: see `creche next {run_id}`" in text
    named = len(re.findall(r"src/file\d+", text))
    assert f"and {2000 - named:,} more: see `creche diff {run_id}-1 --stat`" in text
    assert f"`creche approve {run_id}-1`" in text
    assert text.endswith(f"and 2 more: see `creche next {run_id}`")


@pytest.mark.parametrize("end", ["completes", "fails", "is cancelled", "loses its parent"])
async def test_a_childs_warnings_reach_its_parent_however_it_ends(lab, end):
    async def child(inputs, ctx):
        ctx.warn("careful")
        if end == "fails":
            raise ValueError
        if end != "completes":
            await ctx.task(Agent("Wait"))

    async def process(inputs, ctx):
        await ctx.subprocess(child)

    async with lab.open():
        view = await lab.start(process)
        [asked] = await lab.events(view, "effect_requested")
        if end in ("is cancelled", "loses its parent"):
            run_id = asked.child_run_id if end == "is cancelled" else view.run_id
            await lab.ask(wire.Cancel(run_id, caller=lab.caller()))
        assert (await lab.wait(view)).warnings == (f'"{asked.title}": careful',)


def test_a_simulation_has_the_warnings():
    async def process(inputs, ctx):
        ctx.warn("careful")
        await ctx.sleep(1)

    assert simulate(process).warnings == ["careful"]
