"""A new run's files are recorded while its process loads."""

import shutil
import subprocess

import pytest
import trio
import trio.testing

from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.workspace import whole_change
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError, StoreOutage

FLOW = "async def process(inputs: int, ctx):\n    await ctx.task(Agent('Go.'))"


def left_by_starts(lab):
    return list(lab.home.path.glob("records/*"))


@pytest.fixture(autouse=True)
def repository(lab):
    subprocess.check_call(["git", "init", "-q"], cwd=lab.project, env=lab.env)


@pytest.mark.parametrize("text", ["import nowhere", FLOW], ids=["code", "inputs"])
async def test_a_run_that_is_refused_leaves_no_record(lab, text):
    async with lab.open():
        with pytest.raises(CrecheError, match=r"Cannot load|do not fit"):
            await lab.start(lab.write(text), "no number")
    assert left_by_starts(lab) == []


async def test_nothing_is_recorded_until_the_process_has_loaded(lab, monkeypatch):
    gate, is_read, read = lab.gate(), trio.Event(), whole_change._start_of

    async def start_of(*arguments):
        try:
            return await read(*arguments)
        finally:
            is_read.set()

    monkeypatch.setattr(whole_change, "_start_of", start_of)
    flow = lab.write(f"import os\nos.system({gate.command!r})\n{FLOW}")
    async with lab.open():
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lab.start, flow, 1)
            await gate.reached()
            await is_read.wait()
            early = list(lab.home.path.glob("records/*/change"))
            await gate.open()
        assert not early and list(lab.home.path.glob("records/*/change"))


async def test_a_refusal_does_not_wait_for_git(lab, tmp_path, monkeypatch):
    monkeypatch.setattr(whole_change, "_PATIENCE_S", 10_000)
    (slow := tmp_path / "slow").mkdir()
    (slow / "git").write_text(f"#!/bin/sh\nexec {shutil.which('sleep')} 10000")
    (slow / "git").chmod(0o700)
    lab.env["PATH"] = f"{slow}:{lab.env['PATH']}"
    async with lab.open():
        with pytest.raises(CrecheError, match="Cannot load"):
            await lab.start(lab.write("import nowhere"))


async def test_a_run_whose_first_commit_lands_unanswered_keeps_its_record(lab):
    async with lab.open():
        commit = lab.store.commit

        def unanswered(writes):
            commit(writes)
            raise StoreOutage("The connection was lost.")

        lab.store.commit = unanswered
        with pytest.raises(CrecheError, match="connection was lost"):
            await lab.start(lab.write(FLOW), 1, None, hostless=True)
    (lab.project / "new.txt").write_text("new")
    async with lab.open():
        [run] = await lab.ask(wire.ListRuns())
        changes = await lab.root.workspaces.whole_change(await lab.root.runs.state(run.run_id))
    assert [file.path for file in changes.files] == ["new.txt"]


async def test_a_refusal_whose_caller_has_gone_leaves_the_supervisor_idle(lab):
    gate = lab.gate()
    flow = lab.write(f"import os\nos.system({gate.command!r})\nimport nowhere")
    async with lab.open():
        async with nursery_until_exit() as nursery:
            nursery.start_soon(lab.run, flow)
            await gate.reached()
        assert not lab.root.is_idle
        change = lab.published.next_change()
        await gate.open()
        await change.wait()
        await trio.testing.wait_all_tasks_blocked()  # The notifier hears of that change too.
        assert lab.root.is_idle
