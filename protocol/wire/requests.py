"""What a client sends to a supervisor: the requests, and their frame."""

import enum
from typing import Annotated, Any, ClassVar, get_args

import msgspec
from msgspec import UNSET, Meta, UnsetType

from creche.protocol.base.record import Message, R, Record
from creche.protocol.host.sessions import Signal, Verdict
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.effects import QueueName
from creche.protocol.journal.events import Channel, Event
from creche.protocol.journal.failure import Failure
from creche.protocol.journal.parties import Discovery, Host, HostBehaviour
from creche.protocol.present.tree import RunTree
from creche.protocol.present.views import RunSummary, RunView
from creche.protocol.run.family import Status
from creche.protocol.run.sender import PERSONS_CHANNELS, Sender
from creche.protocol.wire.replies import (
    Assignment,
    Attachment,
    ColouredChunk,
    DiffChunk,
    LogChunk,
    Reported,
    RunChange,
    SupervisorStatus,
    TaskList,
    TranscriptChunk,
)


class Caller(Record, frozen=True, omit_defaults=True):
    """Who asks. Over MCP, a hook has told the supervisor all but the session or the ticket."""

    channel: Channel = "api"
    session_id: str | None = None
    ticket: str | None = None
    workspace: str | None = None
    env: dict[str, str] | None = None
    host: Host | None = None
    behaviour: HostBehaviour | None = msgspec.field(default=None, name="manners")

    @property
    def is_person(self) -> bool:
        return self.channel in PERSONS_CHANNELS

    @property
    def sender(self) -> Sender:
        """The part of it that a run is told."""
        return Sender(self.channel, self.session_id)


class Trait(enum.Flag):
    """What must be known of a request before it is served."""

    NONE = 0
    REPEAT = enum.auto()  # Sending it twice does no harm, so a client may after a lost reply.
    OWNER = enum.auto()  # The supervisor that has its run must serve it.
    DASHBOARD = enum.auto()  # The dashboard's token allows it.


class Request(
    Message[R],
    frozen=True,
    kw_only=True,
    tag_field="type",
    omit_defaults=True,
    forbid_unknown_fields=True,
):
    """Each kind states its reply type as `R`, and its `traits`. A stream's `R` is of one item.

    Where a `run_id` may be None, that means the run of the caller's session.
    """

    traits: ClassVar[Trait]
    reply_type: ClassVar[Any]
    caller: Caller = Caller()

    def __init_subclass__(cls) -> None:
        assert "traits" in vars(cls), f"{cls.__name__} must state its traits"
        [cls.reply_type] = get_args(vars(cls)["__orig_bases__"][0])


class Start(Request[RunView], frozen=True, tag="start"):
    traits = Trait.NONE
    process: str
    inputs: Any = None
    hostless: bool = False  # The supervisor does every task itself.
    adapter: str | None = None
    overlap: bool = False
    budget: Budget = Budget()


class Next(Request[RunView], frozen=True, tag="next"):
    """The present work, after waiting up to `wait_s` for some."""

    traits = Trait.REPEAT | Trait.OWNER
    run_id: str | None = None
    wait_s: Annotated[float, Meta(ge=0)] = 0


class Show(Request[RunView], frozen=True, tag="show"):
    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    run_id: str | None = None


class Wait(Request[RunView], frozen=True, tag="wait"):
    """Answers when the run has ended or paused, or needs an environment and was given none."""

    traits = Trait.REPEAT | Trait.OWNER
    run_id: str


class Post(Request[RunView], frozen=True, tag="post"):
    """A value or an error for any pending effect of a view, be it a task or a question."""

    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    effect_id: str
    value: Any | UnsetType = UNSET
    error: str | None = None
    key: str | None = None  # Unique to this post, so that an error sent twice costs one retry.


class CancelEffect(Request[RunView], frozen=True, tag="cancelEffect"):
    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    effect_id: str
    reason: str = ""


class AnswerQuestion(Request[RunView], frozen=True, tag="answer"):
    """Answers a question from `ctx.ask`, or from an agent."""

    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    effect_id: str
    value: Any
    key: str | None = None  # Unique to this answer, so that a repeat answers no later question.


class Tell(Request[RunView], frozen=True, tag="tell"):
    """A person's message to whichever agent has a task."""

    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    effect_id: str
    text: str
    key: str | None = None  # Unique to this message, so that a repeat is not delivered again.


class Attach(Request[Attachment], frozen=True, tag="attach"):
    """Holds a task for a person until `detach`. Answers once its agent has stopped."""

    traits = Trait.REPEAT
    effect_id: str


class Detach(Request[RunView], frozen=True, tag="detach"):
    traits = Trait.REPEAT | Trait.OWNER
    effect_id: str
    was_opened: bool = True  # If not, the task goes on as if nobody had attached.


class Ask(Request[RunView], frozen=True, tag="ask"):
    """Starts the built-in `ask`, with no host."""

    traits = Trait.NONE
    agents: Annotated[tuple[str, ...], Meta(min_length=1)]
    prompt: str
    thread: str | None = None


class Pause(Request[RunView], frozen=True, tag="pause"):
    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    run_id: str | None = None
    reason: str = ""
    interrupt: bool = False  # End the running dispatches. They run again on a resume.
    cancels_preflight: bool = False  # Cancel the run instead, if it is still in its preflight.


class Resume(Request[RunView], frozen=True, tag="resume"):
    # A repeat could pass for permission to run again a dispatch that the first one began.
    traits = Trait.OWNER | Trait.DASHBOARD
    run_id: str | None = None
    reload: bool = False
    keep_unchanged: bool = False
    ends_waits: bool = False  # Try the suspended dispatches at once, whatever limits are known.


class Fork(Request[RunView], frozen=True, tag="fork"):
    traits = Trait.NONE
    run_id: str
    keep_unchanged: bool = False
    budget: Budget | None = None  # The same as before, by default.


class Cancel(Request[RunView], frozen=True, tag="cancel"):
    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    run_id: str | None = None
    reason: str = ""


class JoinQueue(Request[RunView], frozen=True, tag="join"):
    traits = Trait.REPEAT
    queue: QueueName
    leave: bool = False


class Claim(Request[RunView], frozen=True, tag="claim"):
    traits = Trait.REPEAT
    effect_id: str


class ValidateAnswer(Request[str | None], frozen=True, tag="validate"):
    """What the task's `output` type finds wrong with an answer, or null. It changes nothing."""

    traits = Trait.REPEAT | Trait.OWNER
    effect_id: str
    value: Any


class Tasks(Request[TaskList], frozen=True, tag="tasks"):
    traits = Trait.REPEAT | Trait.DASHBOARD
    queues: tuple[str, ...] = ()  # Those that the caller has joined, by default, or else all.


class Take(Request[Assignment | None], frozen=True, tag="take"):
    """For a worker: an Assignment, or null if there was none within `wait_s`."""

    traits = Trait.REPEAT
    queues: Annotated[tuple[QueueName, ...], Meta(min_length=1)]
    adapter: str = ""
    capabilities: tuple[str, ...] = ()
    wait_s: Annotated[float, Meta(ge=0)] = 0


class Renew(Request[None], frozen=True, tag="renew"):
    """Renews a claim's lease. It is refused unless the caller still holds the claim."""

    traits = Trait.REPEAT | Trait.OWNER
    effect_id: str


class ReportResult(Request[None], frozen=True, tag="report"):
    """A worker's post, which says more than a session's can."""

    traits = Trait.REPEAT | Trait.OWNER
    effect_id: str
    value: Any = None
    error: Failure | None = None
    adapter: str | None = None
    model: str | None = None
    cost: Cost = Cost()
    seconds: float = 0
    warnings: tuple[str, ...] = ()
    denied: tuple[str, ...] = ()


class Tree(Request[RunTree], frozen=True, tag="tree"):
    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    run_id: str


class ReportOn(Request[Reported], frozen=True, tag="reportOn"):
    """What a run has done so far, and what needs a person. It does not wait for the run."""

    traits = Trait.REPEAT | Trait.OWNER | Trait.DASHBOARD
    run_id: str


class Render(Request[list[Any]], frozen=True, tag="render"):
    """Markdown as elements: each is text, or a list of a tag, its attributes and its children."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    markdown: Annotated[str, Meta(max_length=200_000)]


class ListRuns(Request[list[RunSummary]], frozen=True, tag="runs"):
    """Lists runs, the newest first."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    workspace: str | None = None
    statuses: tuple[Status, ...] = ()
    limit: Annotated[int, Meta(gt=0)] = 1000


class Prune(Request[list[str]], frozen=True, tag="prune"):
    """Deletes old finished runs, and gives their ids."""

    traits = Trait.REPEAT
    older_than_s: Annotated[float, Meta(ge=0)]
    dry_run: bool = False


class ListAgents(Request[Discovery], frozen=True, tag="agents"):
    traits = Trait.REPEAT
    force: bool = False


class Identify(Request[Caller], frozen=True, tag="identify"):
    """The Caller, with what its hooks have said of it."""

    traits = Trait.REPEAT


class Hook(Request[Verdict], frozen=True, tag="hook"):
    traits = Trait.REPEAT | Trait.OWNER
    signal: Signal


class Inspect(Request[SupervisorStatus], frozen=True, tag="inspect"):
    traits = Trait.REPEAT


class Shutdown(Request[None], frozen=True, tag="shutdown"):
    """Stops the supervisor. Every run stays resumable."""

    traits = Trait.NONE
    if_unused: bool = False  # Refuse, unless it is a daemon that has nothing to do, and no client.


class ServeDashboard(Request[str | None], frozen=True, tag="dashboard"):
    """The dashboard's address, or null once it is closed. Only a daemon's own socket takes it."""

    traits = Trait.REPEAT
    port: Annotated[int, Meta(ge=0, lt=65536)] = 0
    close: bool = False


class Events(Request[list[Event]], frozen=True, tag="events"):
    """The events after `after`. With `follow`, until the run ends."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    run_id: str
    after: Annotated[int, Meta(ge=0)] = 0
    follow: bool = False


class WatchRuns(Request[list[RunChange]], frozen=True, tag="changes"):
    """Every unfinished run at first, and then those that have changed."""

    traits = Trait.REPEAT | Trait.DASHBOARD


class Logs(Request[LogChunk], frozen=True, tag="logs"):
    """A dispatch's output from byte `offset`. With `follow`, until it ends."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    effect_id: str
    offset: int = 0  # Negative counts from the end.
    follow: bool = False


class Transcript(Request[TranscriptChunk], frozen=True, tag="transcript"):
    """As `logs`, but in one form for all agents, and with what the journal says of each attempt."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    effect_id: str
    offset: int = 0
    after: Annotated[int, Meta(ge=0)] = 0
    follow: bool = False
    before: int | None = None  # With `after`, it picks out one attempt.


class Diff(Request[DiffChunk], frozen=True, tag="diff"):
    """The whole change of a run, or the one that an effect carries. Name one of the two."""

    traits = Trait.REPEAT | Trait.DASHBOARD
    run_id: str | None = None
    effect_id: str | None = None
    stat: bool = False  # Only the files.


class ColouredDiff(Request[ColouredChunk], frozen=True, tag="colouredDiff"):
    """As `diff`, for reading."""

    traits = Trait.DASHBOARD
    run_id: str | None = None
    effect_id: str | None = None


# The requests that get one reply.
OneShot = (
    Start
    | Next
    | Show
    | Wait
    | Post
    | CancelEffect
    | AnswerQuestion
    | Tell
    | Attach
    | Detach
    | Ask
    | Pause
    | Resume
    | Fork
    | Cancel
    | JoinQueue
    | Claim
    | ValidateAnswer
    | Tasks
    | Take
    | Renew
    | ReportResult
    | Tree
    | ReportOn
    | Render
    | ListRuns
    | Prune
    | ListAgents
    | Identify
    | Hook
    | Inspect
    | Shutdown
)
Subscription = Events | WatchRuns | Logs | Transcript | Diff | ColouredDiff
# The requests that stand for the start of a built-in process, and that its library serves.
Shorthand = Ask
# The requests that have a `run_id`, and those that have an `effect_id`.
AboutRun = (
    Next
    | Show
    | Wait
    | Pause
    | Resume
    | Fork
    | Cancel
    | Tree
    | ReportOn
    | Events
    | Diff
    | ColouredDiff
)
AboutEffect = (
    Post
    | CancelEffect
    | AnswerQuestion
    | Tell
    | Attach
    | Detach
    | Claim
    | ValidateAnswer
    | Renew
    | ReportResult
    | Logs
    | Transcript
    | Diff
    | ColouredDiff
)


class CallFrame(Record, frozen=True):
    """A client's frame. With no `request`, it abandons the call of that id."""

    id: int
    request: OneShot | Subscription | ServeDashboard | None = None
