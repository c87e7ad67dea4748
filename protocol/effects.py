"""Effects as the journal knows them: the request, its fingerprint, and who must answer it."""

import hashlib
import shlex
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

from creche.protocol.record import Record
from creche.protocol.tasks import Access
from creche.protocol.values import Schema, shorten

Text = Annotated[str, Meta(pattern=r"\S")]
QueueName = Annotated[str, Meta(pattern=r"^[^\s\x00]{1,100}$")]
Seconds = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]
SubprocessSupport = Literal["plugin-local", "agent-platform", "disabled"]
Route = Literal["host", "person", "external", "queue"]


class _Request(Record, frozen=True, tag_field="kind", omit_defaults=True):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)


class AgentRequest(_Request, frozen=True, tag="agent"):
    prompt: Text
    title: str | None = None
    schema: Schema | None = None
    external: bool = False
    adapter: Text | None = None
    model: Text | None = None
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


class ShellRequest(_Request, frozen=True, tag="shell"):
    command: Text | Annotated[list[str], Meta(min_length=1)]
    title: str | None = None
    external: bool = False
    timeout: Seconds | UnsetType | None = UNSET
    cwd: str | None = None
    env: dict[str, str] = {}
    check: bool = False
    retries: Count = 0
    queue: QueueName | None = None

    @property
    def argv(self) -> list[str]:
        return ["/bin/sh", "-c", self.command] if isinstance(self.command, str) else self.command

    @property
    def line(self) -> str:
        return self.command if isinstance(self.command, str) else shlex.join(self.command)


class BreakpointRequest(_Request, frozen=True, tag="breakpoint"):
    question: Text
    options: list[Text] = []
    by: Literal["host", "person"] = "host"
    queue: QueueName | None = None


class SleepRequest(_Request, frozen=True, tag="sleep"):
    seconds: Annotated[float, Meta(ge=0)]


class StepRequest(_Request, frozen=True, tag="step"):
    function: str
    arguments: list[Any] = []
    keywords: dict[str, Any] = {}
    # A digest of the function's text. Only a reload compares it, since a library may change.
    code: str = ""
    # It reads values that the request does not show, as a closure or a method does.
    opaque: bool = False


class SubprocessRequest(_Request, frozen=True, tag="subprocess"):
    process: Text
    inputs: Any = None
    code: str = ""


class WorktreeRequest(_Request, frozen=True, tag="worktree"):
    action: Literal["create", "patch", "apply"]
    worktree: str | None = None  # The effect that made it.


class ServiceRequest(_Request, frozen=True, tag="service"):
    program: ShellRequest
    ready: ShellRequest | None = None


class StopRequest(_Request, frozen=True, tag="stop"):
    service: str  # The effect that started it.


class QueryRequest(_Request, frozen=True, tag="query"):
    about: Literal["now", "agents"]


Request = (
    AgentRequest
    | ShellRequest
    | BreakpointRequest
    | SleepRequest
    | StepRequest
    | SubprocessRequest
    | WorktreeRequest
    | ServiceRequest
    | StopRequest
    | QueryRequest
)
Task = AgentRequest | ShellRequest
Shared = Task | BreakpointRequest  # What a queue can hold.


def fingerprint(request: Request) -> str:
    """Options at their defaults are left out, so that adding one changes no fingerprint."""
    if isinstance(request, StepRequest | SubprocessRequest):
        request = msgspec.structs.replace(request, code="")
    encoded = msgspec.json.encode(request, order="sorted")
    return "1:" + hashlib.sha256(encoded).hexdigest()[:32]


def identity(request: Request) -> str:
    """What must be the same for a result to outlive an edit: the request, and its code."""
    code = request.code if isinstance(request, StepRequest | SubprocessRequest) else ""
    return fingerprint(request) + code


def title_of(request: Request) -> str:
    match request:
        case AgentRequest():
            text = request.title or request.prompt
        case ShellRequest():
            text = request.title or request.line
        case BreakpointRequest():
            text = request.question
        case SleepRequest():
            text = f"sleep {request.seconds:g} s"
        case StepRequest():
            text = request.function
        case SubprocessRequest():
            text = request.process.rpartition("/")[2]
        case WorktreeRequest():
            text = f"worktree: {request.action}"
        case ServiceRequest():
            text = title_of(request.program)
        case StopRequest():
            text = "stop a service"
        case QueryRequest():
            text = request.about
    return shorten(text.strip().partition("\n")[0], 100)


def route_of(request: Request, support: SubprocessSupport) -> Route:
    hostless = support == "agent-platform"
    match request:
        case AgentRequest(queue=str()) | ShellRequest(queue=str()) | BreakpointRequest(queue=str()):
            return "queue"
        case BreakpointRequest():
            return "person" if hostless or request.by == "person" else "host"
        case AgentRequest(external=False, adapter=None) | ShellRequest(external=False):
            return "external" if hostless else "host"
        case _:
            return "external"


def beyond_a_host(request: AgentRequest) -> list[str]:
    """The options of `request` that no host can be made to honour."""
    names = [n for n in ("model", "provider", "max_turns", "thread") if getattr(request, n)]
    return names if request.access == "edit" else [*names, "access"]
