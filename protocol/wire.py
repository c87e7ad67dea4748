"""The messages between a client and a supervisor. Embedded callers use the same requests."""

from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, UnsetType

from creche.protocol.cost import Budget, Cost
from creche.protocol.effects import QueueName, Task
from creche.protocol.errors import ErrorCode, Failure
from creche.protocol.events import Channel
from creche.protocol.family import Status
from creche.protocol.parties import Host, Manners
from creche.protocol.record import Record
from creche.protocol.sessions import Signal
from creche.protocol.views import PendingEffect, RunSummary

VERSION = 1
RELEASE = "0.2.0"


class Caller(Record, frozen=True, omit_defaults=True):
    """Who asks. Over MCP, a hook has told the supervisor all but the session or the ticket."""

    channel: Channel = "api"
    session_id: str | None = None
    ticket: str | None = None
    workspace: str | None = None
    env: dict[str, str] | None = None
    host: Host | None = None
    manners: Manners | None = None

    @property
    def is_person(self) -> bool:
        return self.channel in ("cli", "dashboard", "elicitation", "api")


class _Request(
    Record,
    frozen=True,
    kw_only=True,
    tag_field="type",
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    caller: Caller = Caller()


# These answer with a RunView. Where `run_id` may be None, it means the caller's session's run.


class Start(_Request, frozen=True, tag="start"):
    process: str
    inputs: Any = None
    hostless: bool = False  # The supervisor does every task itself.
    adapter: str | None = None
    overlap: bool = False
    budget: Budget = Budget()


class Next(_Request, frozen=True, tag="next"):
    """The present work, after waiting up to `wait_s` for some."""

    run_id: str | None = None
    wait_s: Annotated[float, Meta(ge=0)] = 0


class Show(_Request, frozen=True, tag="show"):
    run_id: str | None = None


class Wait(_Request, frozen=True, tag="wait"):
    """Answers when the run has ended or paused, or needs an environment and was given none."""

    run_id: str


class Post(_Request, frozen=True, tag="post"):
    effect_id: str
    value: Any | UnsetType = UNSET
    error: str | None = None
    key: str | None = None  # Unique to this post, so that an error sent twice costs one retry.


class CancelEffect(_Request, frozen=True, tag="cancelEffect"):
    effect_id: str
    reason: str = ""


class Pause(_Request, frozen=True, tag="pause"):
    run_id: str | None = None
    reason: str = ""
    interrupt: bool = False  # End the running dispatches. They run again on a resume.


class Resume(_Request, frozen=True, tag="resume"):
    run_id: str | None = None
    reload: bool = False
    keep_unchanged: bool = False


class Fork(_Request, frozen=True, tag="fork"):
    run_id: str
    keep_unchanged: bool = False
    budget: Budget | None = None  # The same as before, by default.


class Cancel(_Request, frozen=True, tag="cancel"):
    run_id: str | None = None
    reason: str = ""


class Join(_Request, frozen=True, tag="join"):
    queue: QueueName
    leave: bool = False


class Claim(_Request, frozen=True, tag="claim"):
    effect_id: str


# These answer with what their docstrings say.


class Tasks(_Request, frozen=True, tag="tasks"):
    """A TaskList."""

    queues: tuple[str, ...] = ()  # Those that the caller has joined, by default, or else all.


class Take(_Request, frozen=True, tag="take"):
    """For a worker: an Assignment, or null if there was none within `wait_s`."""

    queues: Annotated[tuple[QueueName, ...], Meta(min_length=1)]
    adapter: str = ""
    capabilities: tuple[str, ...] = ()
    wait_s: Annotated[float, Meta(ge=0)] = 0


class Renew(_Request, frozen=True, tag="renew"):
    """Null, if the caller still holds the claim."""

    effect_id: str


class Report(_Request, frozen=True, tag="report"):
    """Null. A worker's post, which says more than a session's can."""

    effect_id: str
    value: Any = None
    error: Failure | None = None
    adapter: str | None = None
    model: str | None = None
    cost: Cost = Cost()
    seconds: float = 0


class Tree(_Request, frozen=True, tag="tree"):
    """A RunTree."""

    run_id: str


class Runs(_Request, frozen=True, tag="runs"):
    """A list of RunSummary, the newest first."""

    workspace: str | None = None
    statuses: tuple[Status, ...] = ()
    limit: Annotated[int, Meta(gt=0)] = 1000


class Prune(_Request, frozen=True, tag="prune"):
    """The ids of the finished runs that were deleted."""

    older_than_s: Annotated[float, Meta(ge=0)]
    dry_run: bool = False


class Agents(_Request, frozen=True, tag="agents"):
    """A Discovery."""

    force: bool = False


class Identify(_Request, frozen=True, tag="identify"):
    """The Caller, with what its hooks have said of it."""


class Hook(_Request, frozen=True, tag="hook"):
    """A Verdict."""

    signal: Signal


class Inspect(_Request, frozen=True, tag="inspect"):
    """A SupervisorStatus."""


class Shutdown(_Request, frozen=True, tag="shutdown"):
    """Null. Every run stays resumable."""


class Dashboard(_Request, frozen=True, tag="dashboard"):
    """The dashboard's address, or null once it is closed. Only a daemon's own socket takes it."""

    port: Annotated[int, Meta(ge=0, lt=65536)] = 0
    close: bool = False


# These answer with a stream of items.


class Events(_Request, frozen=True, tag="events"):
    """Lists of the events after `after`. With `follow`, until the run ends."""

    run_id: str
    after: Annotated[int, Meta(ge=0)] = 0
    follow: bool = False


class Changes(_Request, frozen=True, tag="changes"):
    """Lists of Change: every unfinished run at first, and then those that have changed."""


class Logs(_Request, frozen=True, tag="logs"):
    """A dispatch's output from byte `offset`, as LogChunk. With `follow`, until it ends."""

    effect_id: str
    offset: int = 0  # Negative counts from the end.
    follow: bool = False


Question = (
    Start
    | Next
    | Show
    | Wait
    | Post
    | CancelEffect
    | Pause
    | Resume
    | Fork
    | Cancel
    | Join
    | Claim
    | Tasks
    | Take
    | Renew
    | Report
    | Tree
    | Runs
    | Prune
    | Agents
    | Identify
    | Hook
    | Inspect
    | Shutdown
)
Subscription = Events | Changes | Logs


class Change(Record, frozen=True):
    run: RunSummary
    questions: tuple[PendingEffect, ...]
    waiting_for: tuple[str, ...]


class TaskList(Record, frozen=True):
    pending_effects: tuple[PendingEffect, ...] = ()  # Of the caller's own run.
    shared: tuple[PendingEffect, ...] = ()


class Assignment(Record, frozen=True):
    effect_id: str
    request: Task
    lease_s: float  # The claim lapses unless it is renewed so often.


class LogChunk(Record, frozen=True):
    text: str
    offset: int  # Where the next chunk begins.


class SupervisorStatus(Record, frozen=True):
    pid: int | None
    version: str
    home: str
    live_runs: int = 0
    store: str | None = None


class Call(Record, frozen=True):
    """A client's frame. With no `request`, it abandons the call of that id."""

    id: int
    request: Question | Subscription | Dashboard | None = None


class Problem(Record, frozen=True):
    code: ErrorCode
    message: str


class Reply(Record, frozen=True, omit_defaults=True):
    """A supervisor's frame. Any number of "item" come before a call's "result" or "error"."""

    id: int | None
    type: Literal["item", "result", "error"]
    value: Any = None
    error: Problem | None = None
