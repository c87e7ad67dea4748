"""Effects as the journal knows them: the request, its fingerprint, and who must answer it."""

import hashlib
import shlex
from abc import abstractmethod
from typing import Annotated, Any, ClassVar, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from creche.protocol.base.limits import DIFF_CHARS
from creche.protocol.base.record import Record
from creche.protocol.base.text import shorten
from creche.protocol.base.values import Schema
from creche.protocol.journal.changes import Changes, Snapshot
from creche.protocol.journal.tasks import Access

Text = Annotated[str, Meta(pattern=r"\S")]
QueueName = Annotated[str, Meta(pattern=r"^[^\s\x00]{1,100}$")]
Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
SubprocessSupport = Literal["plugin-local", "agent-platform", "disabled"]
Route = Literal["host", "person", "external", "queue"]


class _Request(Record, frozen=True, tag_field="kind", omit_defaults=True):
    """One kind of effect. Its traits are class variables, which the journal does not hold."""

    is_news: ClassVar[bool] = False  # The host is told what became of it.
    is_lasting: ClassVar[bool] = False  # It leaves something alive, so it cannot serve elsewhere.

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @abstractmethod
    def label(self) -> str:
        """What listings call it."""


class AgentRequest(_Request, frozen=True, tag="agent"):
    is_news = True
    prompt: Text
    title: str | None = None
    schema: Schema | None = None
    external: bool = False
    adapter: Text | None = None
    model: Text | dict[Text, Text] | None = None
    provider: Text | None = None
    timeout: Seconds | UnsetType | None = UNSET
    access: Access = "edit"
    cwd: str | None = None
    max_turns: Annotated[int, Meta(gt=0)] | None = None
    retries: Count = 0
    fallback: list[Text] = []
    needs: list[Text] = []
    thread: Text | None = None
    queue: QueueName | None = None
    wait: Annotated[float, Meta(ge=0)] | UnsetType | None = UNSET
    effort: Text | None = None
    may_ask: bool = False
    check: Text | None = None

    def label(self) -> str:
        return self.title or self.prompt

    def model_for(self, agent: str, *, is_fallback: bool = False) -> str | None:
        """The model that it names for an agent. A lone model is for its first choice only."""
        if isinstance(self.model, dict):
            return self.model.get(agent)
        return None if is_fallback else self.model


class Guard(Record, frozen=True, omit_defaults=True):
    """What makes a command a check. `ctx.check` says what each option means."""

    since: Snapshot | None = None  # By default, the start of the run or the worktree.
    protect: list[Text] | None = None
    junit: list[Text] = []
    retry: bool = True
    reuse: bool = False
    prove: bool = False
    allow_failing: bool = False
    dry_run: bool = False


class ShellRequest(_Request, frozen=True, tag="shell"):
    is_news = True
    command: Text | Annotated[list[str], Meta(min_length=1)]
    title: str | None = None
    external: bool = False
    timeout: Seconds | UnsetType | None = UNSET
    cwd: str | None = None
    env: dict[str, str] = {}
    check: bool = False
    retries: Count = 0
    queue: QueueName | None = None
    guard: Guard | None = None

    @property
    def argv(self) -> list[str]:
        return ["/bin/sh", "-c", self.command] if isinstance(self.command, str) else self.command

    @property
    def line(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)

    def label(self) -> str:
        return self.title or self.line


class BreakpointRequest(_Request, frozen=True, tag="breakpoint"):
    is_news = True
    question: Text
    options: list[Text] = []
    by: Literal["host", "person"] = "host"
    queue: QueueName | None = None
    changes: Changes | None = None  # Without its `diff`, since the patch has that whole.
    required: bool | Literal["feedback"] | None = None  # For whoever answers. None is unknown.

    def label(self) -> str:
        return self.question


class QuestionRequest(_Request, frozen=True, tag="question"):
    """Its answer is text or a value, where a breakpoint's is a yes or a no."""

    is_news = True
    question: Text
    schema: Schema | None = None
    by: Literal["host", "person"] = "person"
    asked_by: str | None = None  # The agent, if it is not the process that asks,
    task: str | None = None  # and the title of its task.

    def label(self) -> str:
        return self.question


class SleepRequest(_Request, frozen=True, tag="sleep"):
    seconds: Annotated[float, Meta(ge=0)]

    def label(self) -> str:
        return f"sleep {self.seconds:g} s"


class WatchRequest(_Request, frozen=True, tag="watch"):
    path: Text
    since: str | None = None  # The stamp that it waits to see the end of.

    def label(self) -> str:
        return f"stamp of {self.path}" if self.since is None else f"watch of {self.path}"


class StepRequest(_Request, frozen=True, tag="step"):
    function: str
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    # A digest of the function's text. Only a reload compares it, since a library may change.
    code: str = ""
    # It reads values that the request does not show, as a closure or a method does.
    opaque: bool = False

    def label(self) -> str:
        return self.function


class SubprocessRequest(_Request, frozen=True, tag="subprocess"):
    is_news = True
    process: Text
    inputs: Any = None
    code: str = ""

    def label(self) -> str:
        return self.process.rpartition("/")[2]


class CheckpointRequest(_Request, frozen=True, tag="checkpoint"):
    cwd: str | None = None
    at: Text | None = None
    title: str | None = None

    def label(self) -> str:
        return self.title or (f"checkpoint at {self.at}" if self.at else "checkpoint")


class ChangesRequest(_Request, frozen=True, tag="changes"):
    since: Snapshot
    to: Snapshot | None = None
    relative: bool = False
    limit: Annotated[int, Meta(ge=1000, le=2**20)] = DIFF_CHARS

    def label(self) -> str:
        return "changes"


class StraysRequest(_Request, frozen=True, tag="strays"):
    since: Snapshot
    to: Snapshot

    def label(self) -> str:
        return "strays"


class WorktreeRequest(_Request, frozen=True, tag="worktree"):
    is_lasting = True
    action: Literal[
        "create",
        "patch",
        "apply",
        "revert",
        "commit",
        "restore",
        "update",
        "land",
        "conventions",
        "hooks",
        "remove",
    ]
    worktree: str | None = None  # The effect that made it.
    base: Text | None = None
    branch: Text | None = None
    setup: ShellRequest | None = None
    copy: list[Text] = []
    at: Snapshot | None = None
    message: Text | None = None
    backup: Text | None = None
    without: list[Text] = []
    allow_secrets: list[Text] = []
    own_hooks: bool = False
    lock: ShellRequest | None = None
    keep: list[Text] = []

    def label(self) -> str:
        return f"worktree: {self.action}"


class ServiceRequest(_Request, frozen=True, tag="service"):
    is_lasting = True
    program: ShellRequest
    ready: ShellRequest | None = None

    def label(self) -> str:
        return self.program.label()


class StopRequest(_Request, frozen=True, tag="stop"):
    is_lasting = True
    service: str  # The effect that started it.

    def label(self) -> str:
        return "stop a service"


class SlotRequest(_Request, frozen=True, tag="slot"):
    name: Text
    limit: Count = 0  # 0 gives the slot back.

    def label(self) -> str:
        return f"slot: {self.name}"


class QueryRequest(_Request, frozen=True, tag="query"):
    about: Literal["now", "agents", "availability", "obstacles", "earlier runs"]
    branch: Text | None = None  # The one that the obstacles are to a commit on.
    tasks: list[AgentRequest] = []  # Those for which an agent must be available.

    def label(self) -> str:
        return self.about


Request = (
    AgentRequest
    | ShellRequest
    | BreakpointRequest
    | QuestionRequest
    | SleepRequest
    | WatchRequest
    | StepRequest
    | SubprocessRequest
    | CheckpointRequest
    | ChangesRequest
    | StraysRequest
    | WorktreeRequest
    | ServiceRequest
    | StopRequest
    | SlotRequest
    | QueryRequest
)
Task = AgentRequest | ShellRequest
Question = BreakpointRequest | QuestionRequest
Shared = Task | BreakpointRequest  # What a queue can hold.


def fingerprint(request: Request) -> str:
    """A digest by which a replay knows a request.

    Options at their defaults are left out, so that adding one changes no fingerprint.
    """
    if isinstance(request, StepRequest | SubprocessRequest):
        request = msgspec.structs.replace(request, code="")
    elif isinstance(request, BreakpointRequest):
        request = msgspec.structs.replace(request, required=None)
    elif isinstance(request, AgentRequest):
        request = msgspec.structs.replace(request, check=None)
    encoded = msgspec.json.encode(request, order="sorted")
    return "1:" + hashlib.sha256(encoded).hexdigest()[:32]


def identity(request: Request) -> str:
    """What must be the same for a result to outlive an edit: the request, and its code."""
    code = request.code if isinstance(request, StepRequest | SubprocessRequest) else ""
    return fingerprint(request) + code


def title_of(request: Request) -> str:
    return shorten(request.label().strip().partition("\n")[0], 100)


def route_of(request: Request, support: SubprocessSupport) -> Route:
    """Who must answer a request. "external" is the supervisor itself."""
    hostless = support == "agent-platform"
    match request:
        case AgentRequest(queue=str()) | ShellRequest(queue=str()) | BreakpointRequest(queue=str()):
            return "queue"
        case BreakpointRequest() | QuestionRequest():
            return "person" if hostless or request.by == "person" else "host"
        case AgentRequest(external=False, adapter=None) | ShellRequest(external=False):
            return "external" if hostless else "host"
        case _:
            return "external"


def beyond_a_host(request: AgentRequest) -> list[str]:
    """The options of `request` that no host can be made to honour."""
    options = ("model", "provider", "effort", "max_turns", "thread")
    names = [name for name in options if getattr(request, name)]
    return names if request.access == "edit" else [*names, "access"]
