"""What the supervisor needs from an agent CLI. It knows no agent by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, get_args

from creche.actors.system.spawner import Site
from creche.protocol.cost import Cost
from creche.protocol.errors import Cause
from creche.protocol.events import Thread
from creche.protocol.parties import AgentInfo, Discovery
from creche.protocol.record import Record
from creche.protocol.tasks import Access
from creche.protocol.values import Schema


class AgentJob(Record, frozen=True):
    """What an adapter is asked to do."""

    prompt: str  # Already says what shape the answer must have.
    access: Access = "edit"
    schema: Schema | None = None  # For an agent that can enforce it. We check it either way.
    model: str | None = None
    provider: str | None = None
    max_turns: int | None = None
    thread: Thread | None = None  # The conversation to continue.
    keeps_thread: bool = False  # The task names a thread, which a later one may continue.


@dataclass
class AgentReport:
    """Filled in as the agent works, so that a timeout or a cancellation loses none of it."""

    text: str = ""  # The final answer, or as much of it as there is.
    model: str | None = None
    cost: Cost = Cost()  # noqa: RUF009  # Of this job alone, even within a thread.
    thread: Thread | None = None
    denied: tuple[str, ...] = ()
    left_running: int = 0


class AgentError(Exception):
    """An agent could not do a job. The message names the remedy."""

    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.cause: Cause = cause if cause in get_args(Cause) else "crashed"


class Adapter(Protocol):
    """How to find, launch and read one agent CLI."""

    @property
    def name(self) -> str: ...

    @property
    def display_name(self) -> str: ...

    @property
    def capabilities(self) -> tuple[str, ...]: ...

    async def probe(self, site: Site) -> AgentInfo:
        """Say whether the agent is usable, without calling a model."""

    async def run(self, job: AgentJob, site: Site, report: AgentReport) -> None:
        """Do the job once, or raise AgentError. Timeouts and retries are the supervisor's."""


class Agents(Protocol):
    """The agents that a supervisor may dispatch to."""

    @property
    def adapters(self) -> Mapping[str, Adapter]: ...

    async def discover(self, site: Site, force: bool = False) -> Discovery: ...
