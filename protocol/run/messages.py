"""What can happen to a run. `decisions.decide` takes each of these, and says what follows."""

from collections.abc import Sequence
from typing import Any

from msgspec import UNSET, UnsetType

from creche.protocol.base.errors import Cause
from creche.protocol.base.record import Message
from creche.protocol.journal import events as ev
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.failure import Failure
from creche.protocol.process.driver import Command
from creche.protocol.process.history import History, ReusableResults
from creche.protocol.process.replay import Turn
from creche.protocol.run.pending import EffectState
from creche.protocol.run.sender import Sender

Verdict = ev.EffectCancelled | ev.AttemptFailed  # What is journaled once a stopped job has ended.


class _Settle(Message[bool], frozen=True):
    """Ends an effect from outside. The reply says whether it was still pending."""

    effect_id: str
    sender: Sender


class SettleByPost(_Settle, frozen=True, kw_only=True):
    """A value or an error from a host, a person or a script."""

    value: Any | UnsetType = UNSET
    error: str | None = None
    key: str | None = None  # Unique to this post, so that an error sent twice costs one retry.
    type_error: str | None = None  # What the task's `output` type finds wrong with the value.


class SettleByReport(_Settle, frozen=True, kw_only=True):
    """A queue worker's value or failure, with what it knows of the work."""

    value: Any
    error: Failure | None
    type_error: str | None
    adapter: str | None
    model: str | None
    cost: Cost
    seconds: float
    warnings: tuple[str, ...]
    denied: tuple[str, ...]


class SettleByCancel(_Settle, frozen=True):
    reason: str


class _ForAgent(Message[bool], frozen=True):
    """A person's words for a task's agent. The reply says whether the task was still pending."""

    effect_id: str
    sender: Sender
    key: str | None  # Unique to these words, so that a repeat is not delivered again.
    log_offset: int  # How long the task's log is now, which places them in its transcript.


class TellAgent(_ForAgent, frozen=True, kw_only=True):
    text: str


class AnswerAgent(_ForAgent, frozen=True, kw_only=True):
    question_id: str  # The task's own id stands for whichever question is open.
    value: Any


class AttachTask(Message[None], frozen=True):
    """A person takes over a task's conversation."""

    effect_id: str


class DetachTask(Message[None], frozen=True):
    effect_id: str
    was_opened: bool = True


class Delivered(Message[None], frozen=True):
    """An agent's model has got so many of a task's messages."""

    effect_id: str
    count: int
    adapter: str | None = None


class PauseRun(Message[None], frozen=True):
    reason: str
    interrupt: bool = False  # End the running dispatches, too.


class ResumeRun(Message[None], frozen=True):
    ends_waits: bool = False


class CancelRun(Message[None], frozen=True):
    reason: str


class BindSession(Message[None], frozen=True):
    session_id: str
    host: str


class _AboutClaim(Message[EffectState | None], frozen=True, tag_field="type", tag=True):
    """About a queued effect, which is the reply unless it has ended. Peers exchange these."""

    effect_id: str


class GrantClaim(_AboutClaim, frozen=True):
    member: str
    able: frozenset[str]


class RenewClaim(_AboutClaim, frozen=True):
    sender: Sender


class ReleaseClaim(_AboutClaim, frozen=True):
    sender: Sender
    reason: str


class Turned(Message[None], frozen=True):
    """The process has run until it had to wait again."""

    commands: Sequence[Command]


class Reload(Message[str], frozen=True):
    """Go on with edited code. The reply says in words what was kept."""

    source: ev.Source
    keep_unchanged: bool
    reusable: ReusableResults = {}  # What the run that was forked had not used.
    keep_within: tuple[str, ...] = ()  # `keep_unchanged`, but only for places that begin so.


class Adopted(Message[str | None], frozen=True):
    """Edited code has been replayed. Send it until the reply is not None: jobs must end first."""

    reload: Reload
    history: History
    turn: Turn


class LaunchDispatch(Message[bool], frozen=True):
    """A dispatch is about to start. The reply says whether that is journaled, so that it may."""

    start: ev.DispatchStarted


class Charged(Message[None], frozen=True):
    """What a dispatch has spent."""

    cost: ev.CostRecorded | ev.DispatchProgressed


class Performed(Message[None], frozen=True):
    """What a job found. `effect` is as it was when the job began."""

    effect: EffectState
    events: Sequence[ev.Event]


class Interrupted(Message[None], frozen=True):
    """A job could not do its work, through no fault of the task's."""

    key: str
    problem: str
    is_crash: bool = False
    cause: Cause | None = None


class Stopped(Message[None], frozen=True):
    """A job that a decision asked to stop has ended."""

    verdict: Verdict


class ServiceChanged(Message[None], frozen=True):
    """A service is ready, or has failed for good."""

    effect_id: str
    failure: str | None = None


class Cleaned(Message[None], frozen=True):
    """A cleanup has ended, well or not."""

    error: str | None
    backup: str | None = None  # The branch that has a worktree's work.
    warnings: tuple[str, ...] = ()


class Recovered(Message[None], frozen=True):
    """The run was read from its journal, so none of its dispatches is running."""


class WindDown(Message[None], frozen=True):
    """Take an ending run as far as it can go."""

    can_clean: bool  # It has its environment, and its process is not in a turn.
    can_finish: bool = True  # Nothing is left to record of its files.


Settle = SettleByPost | SettleByReport | SettleByCancel
AboutClaim = GrantClaim | RenewClaim | ReleaseClaim
Steering = TellAgent | AnswerAgent | AttachTask | DetachTask | Delivered
FromCaller = Settle | Steering | PauseRun | ResumeRun | CancelRun | BindSession | AboutClaim
FromJob = Turned | LaunchDispatch | Charged | Performed | Interrupted | ServiceChanged | Cleaned
Decidable = FromCaller | FromJob | Adopted | Stopped | Recovered | WindDown
