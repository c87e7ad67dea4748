"""Builds the supervision tree on a home, and takes it down in order."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable
from pathlib import Path

from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.adapter.interface import Roster
from creche.actors.api.router import Supervisor
from creche.actors.home import Home
from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.run.facilities import Facilities
from creche.actors.run.published import Board
from creche.actors.session.notifier import Deliver
from creche.actors.settings import Settings
from creche.actors.store.actor import Journal
from creche.actors.store.sql import Store
from creche.actors.system.spawner import open_spawner
from creche.actors.worker.actor import Workers
from creche.actors.workspace.worktrees import Worktrees


@contextlib.asynccontextmanager
async def supervise(
    home: Home,
    settings: Settings,
    store: Store,
    roster: Roster,
    library: Path,
    deliver: Deliver,
    clock: Callable[[], float] = time.time,
) -> AsyncIterator[Supervisor]:
    """On leaving, every OS process ends, and every run stays resumable. Hold the home's lock."""
    journal = Journal(store)
    async with (
        open_spawner(home.path, settings.timeouts.grace, settings.subreaper) as spawner,
        nursery_until_exit() as writer,
    ):
        # The journal outlives the runs, so that a commit under way is never left unanswered.
        writer.start_soon(journal.serve)
        try:
            async with nursery_until_exit() as nursery:
                dispatcher = Dispatcher(roster, spawner, settings)
                workers = Workers(nursery, spawner, settings)
                facilities = Facilities(
                    home,
                    settings,
                    library,
                    clock,
                    journal,
                    Board(),
                    dispatcher,
                    workers,
                    Worktrees(home),
                )
                supervisor = Supervisor(facilities, nursery, deliver)
                await supervisor.sessions.load()
                if not store.shared:
                    for run_ids in (await journal.call(store.unfinished)).values():
                        await supervisor.recover(run_ids)
                yield supervisor
        finally:
            journal.close()
