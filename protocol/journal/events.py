"""The journal's events. They are stored for ever: add fields with defaults, and remove none."""

import hashlib
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from creche.protocol.base.record import Record
from creche.protocol.base.values import encode
from creche.protocol.journal.changes import FileChange
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.defaults import Defaults
from creche.protocol.journal.effects import Request, Route, ShellRequest, SubprocessSupport
from creche.protocol.journal.failure import Failure
from creche.protocol.journal.parties import Host
from creche.protocol.journal.sandbox_settings import SandboxSettings
from creche.protocol.journal.verdicts import Verdict

DRIVER = 1  # Of the order in which the driver steps coroutines. A replay needs the same.
Ending = Literal["completed", "failed", "cancelled"]
# How an answer arrived. "agent-shell" is the CLI run by an agent.
Channel = Literal["mcp", "agent-shell", "cli", "dashboard", "elicitation", "api", "worker"]


class Source(Record, frozen=True):
    """A process's code. With no `files` it is a function of the embedding program."""

    path: str
    function: str
    files: dict[str, str] = {}
    data: dict[str, bytes] = {}  # The files that the code reads beside itself.
    listings: dict[str, list[str]] = {}  # What it finds there, by glob pattern.
    dependencies: tuple[str, ...] = ()  # From the files' PEP 723 headers.
    projects: tuple[str, ...] = ()  # The folders above the workspace that have processes.
    # The files of `creche.work`, if the code imports that. They are not the user's, as `files` are.
    work: dict[str, str] | UnsetType = UNSET

    @property
    def digest(self) -> str:
        """A digest of the bundle. A child run that shares its parent's has the same."""
        shared = [self.files, self.data, self.listings, self.dependencies, self.projects]
        if self.work:
            shared.append(self.work)
        return hashlib.sha256(msgspec.json.encode(shared, order="sorted")).hexdigest()

    @property
    def bare(self) -> "Source":
        """Only where it begins, without the bundle, which is large."""
        return Source(self.path, self.function)

    @property
    def name(self) -> str:
        stem = self.path.rpartition("/")[2].removesuffix(".py")
        return stem if self.function == "process" else f"{stem}:{self.function}"


class Thread(Record, frozen=True):
    """An external agent's conversation, and what the agent has counted for it so far."""

    adapter: str
    conversation_id: str
    total: Cost = Cost()


class _Event(Record, frozen=True, kw_only=True, tag_field="type"):
    """One entry of a run's journal."""

    seq: int = 0
    at: float = 0  # Seconds since the Unix epoch.


class EffectEvent(_Event, frozen=True):
    """An event that is about one effect."""

    effect_id: str


class RunStarted(_Event, frozen=True, tag="run_started"):
    """The first event, with all that the process is given."""

    run_id: str
    source: Source
    inputs: Any
    workspace: str
    subprocess_support: SubprocessSupport
    seed: int
    host: Host | None = None
    adapter: str | None = None
    overlap: bool = False
    budget: Budget = Budget()
    ancestors: tuple[str, ...] = ()  # Root first.
    forked_from: str | None = None
    driver: int = 1
    half_done: frozenset[str] = frozenset()  # In a fork: the tasks that the forked run left so.
    told: dict[str, tuple[str, ...]] = {}  # And what the person had told those that it failed at.
    topic: str | None = None  # A name that it shares with the runs that it follows up on.
    threads: dict[str, Thread] = {}  # The conversations that it begins with, by their names.
    awaited_s: float = 0.0  # So long its starter waits for its end, which then needs no alert.
    sandbox: SandboxSettings | None = None  # None if it is off, as in a run older than the sandbox.
    needs_prices: bool = False  # Its root has a budget in dollars, and has promised to keep to it.
    defaults: Defaults | None = None  # The project's, as they were when its root began.

    def belongs_to(self, folder: str) -> bool:
        """Whether it is that folder's run. A project's settings may have moved it up from there."""
        is_below = folder.startswith(f"{self.workspace}/")
        return folder == self.workspace or (is_below and self.defaults is not None)


class SessionBound(_Event, frozen=True, tag="session_bound"):
    """A host's session now drives the run."""

    session_id: str
    host: str


class SecretNoted(_Event, frozen=True, tag="secret_noted"):
    """A text that the journal holds anyway, as in an input, is a secret. No reader may see it."""

    name: str  # Of its variable.
    value: str


class EffectRequested(EffectEvent, frozen=True, tag="effect_requested"):
    """The process asked for an effect."""

    kind: str
    title: str
    external_dispatch: bool
    route: Route
    place: str
    fingerprint: str
    request: Request
    location: str = ""
    child_run_id: str | None = None


class DispatchStarted(EffectEvent, frozen=True, tag="dispatch_started"):
    """A dispatch is about to be launched, or continued."""

    adapter: str | None = None
    afresh: bool = False  # Work on the task has begun, and its conversation cannot be continued.
    reason: str = ""  # Why it is not the task's first choice.
    log_offset: int = 0  # Where its output begins.


class DispatchSuspended(EffectEvent, frozen=True, tag="dispatch_suspended"):
    """A dispatch has no process until `resumes_at`, and then goes on. It costs no retry."""

    adapter: str  # The agent that it waits for.
    cause: Failure
    resumes_at: float
    account: str | None = None  # A digest of the one whose usage limit it waits for.
    seconds: float = 0  # Of its `timeout`, which that agent has used.
    repair: str | None = None  # The request for a repair that the agent has yet to answer.
    has_worked: bool = False  # The files may hold part of the work.
    others: str = ""  # Why no other agent can do it meanwhile.


class DispatchYielded(EffectEvent, frozen=True, tag="dispatch_yielded"):
    """A dispatch has no process, because a person has a word for it, or it has one for them.

    It goes on in its conversation once nothing holds it. It costs no retry.
    """

    adapter: str
    seconds: float = 0  # Of its `timeout`, which that agent has used.
    has_worked: bool = False  # The files may hold part of the work.
    was_stopped: bool = False  # Otherwise it had ended its turn.
    question: str | None = None


class MessageSent(EffectEvent, frozen=True, tag="message_sent"):
    """A person's words for the agent that has a task."""

    text: str
    is_answer: bool = False  # To the agent's question.
    channel: Channel | None = None
    key: str | None = None  # Of the request that brought it.
    log_offset: int = 0  # How far the agent's output had got.


class MessagesDelivered(EffectEvent, frozen=True, tag="messages_delivered"):
    """An agent's model has got the first `count` of a task's messages."""

    count: int
    adapter: str | None = None  # None for a host, or a member of a queue.
    key: str | None = None  # Of the post that was turned back with them.


class TaskAttached(EffectEvent, frozen=True, tag="task_attached"):
    """A person takes over a task's conversation."""


class TaskDetached(EffectEvent, frozen=True, tag="task_detached"):
    """A person hands a task's conversation back."""

    was_opened: bool = True


class AttemptFailed(EffectEvent, frozen=True, tag="attempt_failed"):
    """One try failed, and the effect stays open."""

    error: Failure
    key: str | None = None  # Of the post that reported it.


class EffectRerouted(EffectEvent, frozen=True, tag="effect_rerouted"):
    """No agent was available, and the task falls back on the host."""

    reason: str
    has_worked: bool = False  # The files may hold part of the work.


class EffectClaimed(EffectEvent, frozen=True, tag="effect_claimed"):
    """A member of a queue took the task."""

    session_id: str  # Or a worker's name.
    by_worker: bool = False


class ClaimReleased(EffectEvent, frozen=True, tag="claim_released"):
    """The task went back to its queue."""

    session_id: str
    reason: str


class CostRecorded(EffectEvent, frozen=True, tag="cost_recorded"):
    """What a launch or a child run spent, and where the launch left its conversation."""

    cost: Cost
    adapter: str | None = None
    model: str | None = None
    thread: Thread | None = None
    has_task: bool = True  # Otherwise the agent may have ended before its model got the task.
    denied: tuple[str, ...] = ()
    is_partial: bool = False  # The child run had an attempt of unknown cost.
    warnings: tuple[str, ...] = ()


class DispatchProgressed(EffectEvent, frozen=True, tag="dispatch_progressed"):
    """Where a running agent stands. If it is cut off, the latest `so_far` is recorded."""

    so_far: CostRecorded


class EffectResolved(EffectEvent, frozen=True, tag="effect_resolved"):
    """An effect gave a result."""

    value: Any
    adapter: str | None = None
    model: str | None = None
    cost: Cost = Cost()  # For the process to read. Only `cost_recorded` counts towards totals.
    seconds: float = 0
    denied: tuple[str, ...] = ()
    left_running: int = 0
    channel: Channel | None = None
    session_id: str | None = None
    kept_from: str | None = None  # The effect whose result this is, after a reload or a fork.
    warnings: tuple[str, ...] = ()  # What is less than clean about this result.
    worktree: str | None = None  # In a fork: the effect that first made the worktree that it gives.
    told: tuple[str, ...] = ()  # The person's messages and answers to its agent.
    files: tuple[FileChange, ...] = ()  # Those that a landed commit changes.


class EffectFailed(EffectEvent, frozen=True, tag="effect_failed"):
    """An effect failed, and will not be tried again."""

    error: Failure
    channel: Channel | None = None
    session_id: str | None = None
    warnings: tuple[str, ...] = ()  # Of a child run.


class EffectCancelled(EffectEvent, frozen=True, tag="effect_cancelled"):
    """An effect was called off."""

    reason: str
    withdrawn: bool = False  # The run itself no longer wants it, as with the loser of a race.
    warnings: tuple[str, ...] = ()  # Of a child run.


class Logged(_Event, frozen=True, tag="logged"):
    """A line from `ctx.log` or `ctx.warn`."""

    text: str
    is_warning: bool = False
    retry: str | None = None  # How the places begin in the branch that a fork is to do again.


class Judged(_Event, frozen=True, tag="judged"):
    """A verdict from `ctx.record`."""

    verdict: Verdict


class PreflightStarted(_Event, frozen=True, tag="preflight_started"):
    """The process has entered `ctx.preflight`."""


class PreflightPassed(_Event, frozen=True, tag="preflight_passed"):
    """The process has left `ctx.preflight`, and not by an exception."""


class CleanupRegistered(_Event, frozen=True, tag="cleanup_registered"):
    """Something to do when the run ends."""

    title: str
    # Among those that the present code has registered.
    position: int | None = msgspec.field(default=None, name="slot")
    shell: ShellRequest | None = None
    worktree: str | None = None  # The effect that made it.


class CleanupStarted(_Event, frozen=True, tag="cleanup_started"):
    """The latest of the remaining cleanups began."""

    title: str


class CleanupFinished(_Event, frozen=True, tag="cleanup_finished"):
    """The cleanup that had begun has ended, well or not."""

    title: str
    error: str | None = None


class RunPaused(_Event, frozen=True, tag="run_paused"):
    """Nothing new starts until the run is resumed."""

    reason: str


class RunResumed(_Event, frozen=True, tag="run_resumed"):
    """The pause is over."""

    ends_waits: bool = False  # Its suspended dispatches go on at once.


class RunReloaded(_Event, frozen=True, tag="run_reloaded"):
    """The run adopts edited code. The process goes on as if only `kept` had been asked for."""

    source: Source
    kept: frozenset[str]
    # Results that a later request may take if it is the same, by `identity`, the oldest first.
    reusable: dict[str, list[EffectResolved]] = msgspec.field(default={}, name="spares")


class Raised(Record, frozen=True):
    """An exception that a process did not catch."""

    name: str  # Of its class.
    message: str = ""
    location: str | None = None  # The last of the user's lines in its traceback.


class RunEnding(_Event, frozen=True, tag="run_ending"):
    """The outcome is fixed. What is pending is cancelled, cleanups run, and the run ends."""

    status: Ending
    output: Any = None
    error: str | None = None
    caused_by: str | None = None  # The effect whose exception led to the failure, if one did.
    raised: tuple[Raised, ...] = ()  # The exceptions that `error` tells of.


class RunCompleted(_Event, frozen=True, tag="run_completed"):
    """The last event of a run whose process returned."""

    output: Any


class RunFailedEvent(_Event, frozen=True, tag="run_failed"):
    """The last event of a run that failed."""

    error: str


class RunCancelled(_Event, frozen=True, tag="run_cancelled"):
    """The last event of a run that was cancelled."""

    reason: str


Final = RunCompleted | RunFailedEvent | RunCancelled
Outcome = EffectResolved | EffectFailed | EffectCancelled
Event = (
    RunStarted
    | SessionBound
    | SecretNoted
    | EffectRequested
    | DispatchStarted
    | DispatchProgressed
    | DispatchSuspended
    | DispatchYielded
    | MessageSent
    | MessagesDelivered
    | TaskAttached
    | TaskDetached
    | AttemptFailed
    | EffectRerouted
    | EffectClaimed
    | ClaimReleased
    | CostRecorded
    | Outcome
    | Logged
    | Judged
    | PreflightStarted
    | PreflightPassed
    | CleanupRegistered
    | CleanupStarted
    | CleanupFinished
    | RunPaused
    | RunResumed
    | RunReloaded
    | RunEnding
    | Final
)

decode_event = msgspec.json.Decoder(Event).decode


class Encoded(NamedTuple):
    """An event, and the JSON that the journal keeps of it."""

    event: Event
    body: bytes


def encoded(event: Event) -> Encoded:
    """An event with its JSON. Text that is not UTF-8 is escaped in both, so that they agree."""
    try:
        return Encoded(event, msgspec.json.encode(event))
    except UnicodeEncodeError:
        body = encode(event)
        return Encoded(decode_event(body), body)


def removal_of(worktree: str) -> CleanupRegistered:
    return CleanupRegistered("remove a worktree", worktree=worktree)


def run_of(effect_id: str) -> str:
    """The id of an effect's run. An effect's own id is that, a dash and a number."""
    return effect_id.rpartition("-")[0]


def task_behind(effect_id: str) -> str:
    """An effect's id, less the "q" and the number that an agent's question adds to its task's."""
    run_id, dash, number = effect_id.rpartition("-")
    return run_id + dash + number.partition("q")[0]
