"""What the supervisor needs from the built-in processes. It knows none of them by name."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from creche.actors.adapter.choice import Candidate
from creche.actors.run.registry import RunRegistry
from creche.actors.store.actor import Journal
from creche.protocol import wire
from creche.protocol.journal import events as ev
from creche.protocol.journal.defaults import Defaults
from creche.protocol.present.views import RunSummary, RunView
from creche.protocol.process.context import Process
from creche.protocol.run.state import RunState

StartRun = Callable[[wire.Start], Awaitable[RunView]]
_NO_LIMIT = 2**31 - 1


@dataclass(frozen=True)
class Archive:
    """Lets a library read the runs that there have been, and change none."""

    _runs: RunRegistry
    _journal: Journal

    async def find(self, run_id: str) -> RunState | None:
        return await self._runs.find(run_id)

    async def events(self, run_id: str) -> list[ev.Event]:
        return await self._journal.events(run_id)

    async def started_in(self, workspace: str) -> list[RunSummary]:
        """The root runs of exactly this folder, the latest first."""
        found = await self._journal.call(self._journal.store.summaries, workspace, (), _NO_LIMIT)
        return [summary for summary in found if summary.workspace == workspace]


class Library(Protocol):
    """The built-in processes, and what they need that a process cannot do for itself."""

    @property
    def folder(self) -> Path:
        """Where their files are."""

    async def prepare(
        self, start: ev.RunStarted, function: Process | None, archive: Archive
    ) -> ev.RunStarted:
        """A new root run's first event, with what it needs from its project and from earlier runs.

        `function` is an embedding program's own process. Raises CrecheError to refuse the run.
        """

    async def defaults_now(self, start: ev.RunStarted) -> Defaults | None:
        """The project's defaults as its file has them now. Raises CrecheError for a fault in it."""

    def agents_named(self, start: ev.RunStarted) -> Sequence[Candidate]:
        """The agents that a start names: its default one, and those in a built-in's inputs."""

    async def serve(self, request: wire.Shorthand, start: StartRun, archive: Archive) -> RunView:
        """Serve a request that stands for the start of a built-in process."""
