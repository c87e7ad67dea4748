"""What a dispatch is given by whoever asked for it: a run, or a queue worker."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from creche.actors.home import Home
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult
from creche.protocol.run.pending import Effect, Note

Run = Callable[[ShellRequest, ExecContext], Awaitable[ShellResult]]
# Runs a command as often as it must, and gives its result and its warnings.
Guard = Callable[[ShellRequest, ExecContext, Run], Awaitable[tuple[ShellResult, tuple[str, ...]]]]


class Gate(Protocol):
    """A dispatch's line to the journal."""

    async def wait(self) -> None:
        """Until its run is not paused."""

    async def launch(self, start: ev.DispatchStarted) -> bool:
        """Whether the start is journaled, so may go ahead."""

    def charge(self, cost: ev.CostRecorded | ev.DispatchProgressed) -> None:
        """Called even if the dispatch is cancelled."""

    def confirm(self, count: int, adapter: str) -> None:
        """An agent's model has got so many of the task's messages."""

    async def type_error(self, value: object) -> str | None:
        """Why the process could not take `value`, though it fits the schema."""


@dataclass
class Updates:
    """Brings a job what a person does to its task, once that is in the journal."""

    messages: tuple[Note, ...] = ()
    is_attached: bool = False
    _listener: Callable[[], None] | None = None

    @contextlib.contextmanager
    def heard_by(self, listener: Callable[[], None]) -> Iterator[None]:
        """Only for the block, since a cycle would keep the job's output until a collection."""
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None

    def take(self, effect: Effect) -> None:
        if effect.is_attached or len(effect.messages) > len(self.messages):
            self.messages, self.is_attached = effect.messages, effect.is_attached
            if self._listener:
                self._listener()


@dataclass(frozen=True)
class Dispatch:
    """A task, with what its run adds to it."""

    effect: Effect
    root_id: str
    context: ExecContext  # At the top of the workspace.
    home: Home
    gate: Gate
    default_adapter: str | None = None
    host: str | None = None
    has_host: bool = False
    thread: ev.Thread | None = None  # Of the task's named `thread`, if that has begun.
    # Gives what to add to the environment, for a task that may be in a worktree.
    redirect: Callable[[Mapping[str, str]], dict[str, str]] | None = None
    guard: Guard | None = None  # For a check.
    updates: Updates = field(default_factory=Updates)

    @property
    def workspace(self) -> str:
        return self.context.cwd

    @property
    def log_path(self) -> Path:
        return self.home.log_of(self.effect.id)
