"""What the supervisor needs from an agent CLI. It knows no agent by name."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, get_args

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch
from creche.actors.system.placeholders import Placeholders
from creche.protocol.base.errors import Cause
from creche.protocol.base.record import Record
from creche.protocol.base.values import Schema
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from creche.protocol.journal.parties import AgentInfo, Discovery
from creche.protocol.journal.tasks import Access
from creche.protocol.present.transcript import Entry

DISCOVERY_TIMEOUT_S = 5
_LATEST_RESET = 10**10  # In seconds since the Unix epoch. A later one is in another unit.


class AgentCheck(NamedTuple):
    """The command that will judge a job's work."""

    command: str
    ports: trio.Lock  # Held while it runs outside a sandbox, where its ports are the machine's.


class AgentJob(Record, frozen=True):
    """What an adapter is asked to do."""

    prompt: str  # Already says what shape the answer must have.
    access: Access = "edit"
    schema: Schema | None = None  # For an agent that can enforce it. It is validated anyway.
    model: str | None = None
    provider: str | None = None
    max_turns: int | None = None
    thread: Thread | None = None  # The conversation to continue.
    keeps_thread: bool = False  # The task names a thread, which a later one may continue.
    effort: str | None = None  # The reasoning effort.
    check: AgentCheck | None = None  # For an agent that has no shell to run it with.


@dataclass
class AgentReport:
    """Filled in as the agent works. It is read after each output, so that a crash loses little."""

    text: str = ""  # The final answer, or as much of it as there is.
    model: str | None = None
    cost: Cost = Cost()  # noqa: RUF009  # Of this job alone, even within a thread.
    thread: Thread | None = None  # With this, a job that is cut off is continued.
    denied: tuple[str, ...] = ()
    left_running: int = 0
    calls: tuple[Cost, ...] = ()  # The model calls in `cost` that are known one by one.
    is_untouched: bool = False  # The agent is known to have said and done nothing so far.
    tools_running: int | None = None  # Only an agent that tells this is watched for a stall.
    early_answer: str = ""  # It has said this, and now only waits for its background commands.
    send: Callable[[str], None] | None = None  # Set while it can take a message as it works.
    heard: int | None = None  # How many of those its model has got. None until it has the prompt.
    warnings: tuple[str, ...] = ()  # For the run to show, however the task ends.
    # How often it has shown that it is at work. Without this, any output is taken to show that.
    signs_of_life: int | None = field(default=None, compare=False)


class AgentError(Exception):
    """An agent could not do a job. The message names the remedy, if a person has one.

    A usage limit may say when it resets, and that it holds for every model of the account.
    """

    def __init__(
        self,
        cause: Cause,
        message: str,
        resets_at: float | None = None,
        is_for_all_models: bool = False,
    ) -> None:
        super().__init__(message)
        self.cause: Cause = cause if cause in get_args(Cause) else "crashed"
        is_a_time = isinstance(resets_at, int | float) and 0 < resets_at < _LATEST_RESET
        self.resets_at = resets_at if is_a_time else None
        self.is_for_all_models = is_for_all_models


class Adapter(ABC):
    """How to find, launch and read one agent CLI. Only `probe` and `run` have no default."""

    name: str
    display_name: str
    capabilities: tuple[str, ...]
    reports_cost = True  # In tokens or in dollars. Otherwise no budget can limit it.
    login_depends_on_model = False  # It may work with a task's model, though its probe fails.

    @abstractmethod
    async def probe(self, context: ExecContext) -> AgentInfo:
        """Say whether the agent is usable, without calling a model."""

    @abstractmethod
    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        """Do the job once, or raise AgentError. Timeouts and retries are the supervisor's."""

    def account(self, context: ExecContext) -> object:
        """A value that is equal for jobs that share their usage limits.

        By default they share them only if their whole environments are equal.
        """
        return sorted(context.env.items())

    def capabilities_at(self, access: Access, context: ExecContext) -> tuple[str, ...]:
        """The capabilities that `access` leaves the agent."""
        return self.capabilities

    def model_to_price(self, model: str | None, context: ExecContext) -> str | None:
        """The model whose price gives the dollars of a job that asks for `model`.

        None if the agent may report dollars itself, or if that model is known only once it runs.
        """
        return None

    def sandbox_placeholders(self, access: Access, context: ExecContext) -> Placeholders:
        """The empty files and folders that its sandbox may make. They are no part of its work."""
        return Placeholders()

    def instruction_files(self, context: ExecContext) -> Sequence[str]:
        """Glob patterns for the instructions that the agent reads in any folder of a project."""
        return ("AGENTS.md",)

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch | None:
        """How a person opens `job.thread` in the agent's own terminal interface, if it has one."""
        return None

    async def remembers(self, thread: Thread, text: str, context: ExecContext) -> bool:
        """Whether a prompt with `text` is known to be in what the conversation's model will get."""
        return False

    @property
    def prints_events(self) -> bool:
        """Whether the agent's output is lines for `transcribe`, and not plain text."""
        return False

    def transcribe(self, line: bytes) -> Sequence[Entry] | None:
        """What a line of output adds to the transcript. None if it is not one of its events."""
        return None


class Agents(Protocol):
    """The agents that a supervisor may dispatch to."""

    @property
    def adapters(self) -> Mapping[str, Adapter]: ...

    async def discover(
        self, context: ExecContext, force: bool = False, timeout_s: float = DISCOVERY_TIMEOUT_S
    ) -> Discovery: ...
