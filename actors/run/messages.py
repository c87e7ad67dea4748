"""The messages about a run's jobs and its process. `protocol.run.messages` has all others."""

from dataclasses import dataclass

import trio

from creche.actors.adapter.gate import Updates
from creche.actors.kernel.mailbox import Mailbox
from creche.actors.worker.execution import Abandon, Execution
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Message
from creche.protocol.run import messages as msg
from creche.protocol.run.pending import EffectState

Result = msg.FromJob | msg.Adopted | CrecheError | None
# The most jobs that a run starts, or commands that it obeys, before other runs get their turn.
AT_ONCE = 100


@dataclass(eq=False, slots=True)
class Job:
    """One piece of slow work that a run's actor has begun."""

    key: str
    effect: EffectState | None = None  # As it was when the job began.
    execution: Execution | None = None  # For a step: the process that it runs in.
    verdict: msg.Verdict | None = None  # Stands if it is stopped before it has an outcome.
    result: Result = None
    is_ready: bool = False  # For a service: it has passed its `ready`.
    updates: Updates | None = None  # For an agent's task.
    life: trio.CancelScope | None = None  # Of its task, if it has one.
    abandon: Abandon | None = None  # For a step that has none.


class JobEnded(Message[None], frozen=True):
    """A job has ended, with a result or without."""

    job: Job


class Wake(Message[None], frozen=True):
    """The run may have something to do: it is new, or has been given what it lacked.

    It is answered once all that came before it is committed and published.
    """


class LoadProcess(Message[Execution | None], frozen=True):
    """Asks for the run's process, which is replayed if need be. None if it cannot be."""


RunMessage = msg.FromCaller | msg.FromJob | msg.Reload | JobEnded | Wake | LoadProcess
RunMailbox = Mailbox[RunMessage]
