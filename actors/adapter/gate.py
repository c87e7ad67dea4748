"""What a dispatch is given by whoever asked for it: a run, or a queue worker."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from creche.actors.system.spawner import Site
from creche.protocol import events as ev
from creche.protocol.effects import ShellRequest
from creche.protocol.pending import Effect
from creche.protocol.tasks import ShellResult

Run = Callable[[ShellRequest, Site], Awaitable[ShellResult]]
# Runs a command as often as it must, and gives its result and its warnings.
Guard = Callable[[ShellRequest, Site, Run], Awaitable[tuple[ShellResult, tuple[str, ...]]]]


class Gate(Protocol):
    """A dispatch's line to the journal."""

    async def wait(self) -> None:
        """Until its run is not paused."""

    async def launch(self, start: ev.DispatchStarted) -> bool:
        """Whether the start is journaled, so may go ahead."""

    def charge(self, cost: ev.CostRecorded | ev.DispatchProgressed) -> None:
        """Called even if the dispatch is cancelled."""

    async def type_error(self, value: object) -> str | None:
        """Why the process could not take `value`, though it fits the schema."""


@dataclass(frozen=True)
class Dispatch:
    """A task, with what its run adds to it."""

    effect: Effect
    root_id: str
    workspace: str
    env: Mapping[str, str]
    log_path: Path
    gate: Gate
    default_adapter: str | None = None
    host: str | None = None
    has_host: bool = False
    thread: ev.Thread | None = None  # Of the task's named `thread`, if that has begun.
    # Gives what to add to the environment, for a task that may be in a worktree.
    redirect: Callable[[Mapping[str, str]], dict[str, str]] | None = None
    guard: Guard | None = None  # For a check.
