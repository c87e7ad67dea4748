"""What a dispatch is given by whoever asked for it: a run, or a queue worker."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import trio

from creche.actors.home import Home
from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.sandbox_settings import SandboxSettings
from creche.protocol.journal.tasks import ShellResult
from creche.protocol.run.pending import EffectState

# Runs a command as often as it must, and gives its result and its warnings.
Guard = Callable[
    [ShellRequest, ExecContext, Execute], Awaitable[tuple[ShellResult, tuple[str, ...]]]
]


class DispatchGate(Protocol):
    """A dispatch's line to the journal."""

    @property
    def effect(self) -> EffectState:
        """The task, as the journal has it now."""

    async def wait(self) -> None:
        """Wait until its run may launch it."""

    async def launch(self, start: ev.DispatchStarted) -> bool:
        """Journal a start. False if it was refused, and must not go ahead."""

    def charge(self, cost: ev.CostRecorded | ev.DispatchProgressed) -> None:
        """Send a cost to the journal. It does not wait, so a cancelled dispatch can call it."""

    def confirm(self, count: int, adapter: str) -> None:
        """Send word to the journal that an agent's model has got so many of the messages."""

    async def flush(self) -> None:
        """Wait until `effect` shows all that `charge` and `confirm` have sent."""

    async def type_error(self, value: object) -> str | None:
        """Why the process could not take `value`, though it fits the schema."""


@dataclass
class Updates:
    """Tells a job that its task has changed in the journal, perhaps by a person's doing."""

    _listener: Callable[[], None] | None = None

    @contextlib.contextmanager
    def heard_by(self, listener: Callable[[], None]) -> Iterator[None]:
        """Listen only for the block, as a cycle would keep the job's output until a collection."""
        self._listener = listener
        try:
            yield
        finally:
            self._listener = None

    def notify(self) -> None:
        if self._listener:
            self._listener()


@dataclass(frozen=True)
class Dispatch:
    """A task, with what its run adds to it."""

    root_id: str
    context: ExecContext  # At the top of the workspace.
    home: Home
    gate: DispatchGate
    default_adapter: str | None = None
    needs_prices: bool = False  # For a budget in dollars.
    host: str | None = None  # The name of the agent that began the run.
    has_host: bool = False  # Whether the task can fall back on a host.
    thread: ev.Thread | None = None  # Of the task's named `thread`, if that has begun.
    # Gives the context to run in, for a task that may be in a worktree.
    redirect: Callable[[ExecContext], Awaitable[ExecContext]] | None = None
    guard: Guard | None = None  # For a check.
    sandbox: SandboxSettings | None = None  # The project's, unless it is off.
    ports: trio.Lock = field(default_factory=trio.Lock)  # For a check outside a sandbox.
    updates: Updates = field(default_factory=Updates)

    @property
    def effect(self) -> EffectState:
        return self.gate.effect

    @property
    def workspace(self) -> str:
        return self.context.cwd

    @property
    def log_path(self) -> Path:
        return self.home.log_of(self.effect.id)
