"""A store written by any release opens whole, and its runs go on."""

import shutil
from pathlib import Path

import pytest

from creche.actors.store.sql import MIGRATIONS
from creche.protocol import wire
from tests.lab import FakeAgent


@pytest.mark.parametrize("number", range(1, len(MIGRATIONS) + 1))
async def test_every_run_goes_on_with_nothing_repeated(lab, number):
    lab.home.create()
    shutil.copy(Path(__file__).with_name(f"format-{number}.sqlite"), lab.home.store)
    async with lab.open(agent := FakeAgent("fake", "It must not be asked again.")):
        finished, child, queued, cut_off = runs = (await lab.ask(wire.ListRuns()))[::-1]
        assert [run.status for run in runs] == ["completed", "waiting", "waiting", "paused"]
        for run in (child, queued, cut_off):
            await lab.resume(run)
        for session in ("child", "member", "cut off"):
            await lab.post(await lab.hook(session=session), session=session)
        for run in runs:
            view = await lab.wait(run)
            assert (view.output, view.cost.tokens) == ([True, 42, "done"], 120)
            assert [event.error for event in await lab.events(run, "cleanup_finished")] == [
                None
            ] * 2
        assert (await lab.ask(wire.Tree(finished.run_id))).nodes and not agent.jobs
