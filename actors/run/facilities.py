"""What every run in a supervisor has the use of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from creche.actors.adapter.dispatch import Dispatcher
from creche.actors.home import Home
from creche.actors.run.published import Board
from creche.actors.settings import Settings
from creche.actors.store.actor import Journal
from creche.actors.worker.actor import Workers
from creche.actors.worker.execution import Execution
from creche.actors.workspace.worktrees import Worktrees
from creche.protocol.context import Process
from creche.protocol.state import Effect, RunState


@dataclass(frozen=True)
class Facilities:
    home: Home
    settings: Settings
    library: Path  # The folder of the built-in processes.
    clock: Callable[[], float]
    journal: Journal
    board: Board
    dispatcher: Dispatcher
    workers: Workers
    worktrees: Worktrees
    functions: dict[str, Process] = field(default_factory=dict)  # An embedder's own, by run.


class Children(Protocol):
    async def run_child(self, parent: RunState, effect: Effect, process: Execution) -> RunState:
        """Start the child unless it exists, and wait for its end. Raises CrecheError."""

    async def end_child(self, child_id: str) -> RunState | None:
        """Cancel the child, if it exists and has not ended, and wait for its end."""
