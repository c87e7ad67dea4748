"""What a process asks for, and what it gets back.

A process may name a public struct as a task's `output`. Its docstring is then part of the task's
schema, and so of its fingerprint: to reword one would make such a run diverge. So would a new
field, unless it is declared as `added_fields.py` says.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar

import msgspec
from msgspec import UNSET, UnsetType

from creche.protocol.base.added_fields import ABSENT, Added, added_fields
from creche.protocol.base.record import Record
from creche.protocol.base.text import end_of_output
from creche.protocol.guard.evidence import Tests, Trick
from creche.protocol.journal.changes import named
from creche.protocol.journal.cost import Cost

Access = Literal["read", "edit", "full"]
T = TypeVar("T")
if TYPE_CHECKING:
    from types import UnionType
    from typing import _SpecialForm

    import typing_extensions  # Before Python 3.13, only its TypeVar takes a default.

    Output = typing_extensions.TypeVar("Output", default=Any)
    _Shape = type[Output] | Mapping[str, Any] | UnionType | _SpecialForm | None
else:
    Output = TypeVar("Output")
    _Shape = type[Output] | Any
_FEEDBACK_CHARS = 6000


class _AgentOptions(msgspec.Struct, Generic[Output], frozen=True, kw_only=True):
    title: str | None = None
    output: _Shape[Output] = None
    # Who does it.
    external: bool = False
    adapter: str | None = None
    fallback: Sequence[str] = ()
    queue: str | None = None
    needs: Sequence[str] = ()
    # With which model, and in which conversation.
    model: str | Mapping[str, str] | None = None  # The first choice's, or each agent's by name.
    provider: str | None = None
    effort: str | None = None
    thread: str | None = None
    # What it may do.
    cwd: str | PathLike[str] | None = None
    access: Access = "edit"
    may_ask: bool = False
    check: str | None = None  # A command that it can have Creche run, though it has no shell.
    # For how long, and how often.
    timeout: float | UnsetType | None = UNSET
    wait: float | UnsetType | None = UNSET
    max_turns: int | None = None
    retries: int = 0


class Agent(_AgentOptions[Output], frozen=True):
    """A task for an agent: the host, unless it is `external` or names an `adapter`."""

    prompt: str


class _ShellOptions(msgspec.Struct, frozen=True, kw_only=True):
    title: str | None = None
    external: bool = False
    timeout: float | UnsetType | None = UNSET
    cwd: str | PathLike[str] | None = None
    env: Mapping[str, str] = {}
    check: bool = False
    retries: int = 0
    queue: str | None = None


class Shell(_ShellOptions, frozen=True):
    """A command: a list is argv, and a string goes to `sh`."""

    command: str | Sequence[str | PathLike[str]]


class ShellResult(Record, frozen=True):
    exit_code: int
    stdout: str = ""
    stderr: str = ""

    @property
    def ok(self) -> bool:
        return self.exit_code == 0


@added_fields(tests=Tests(), tricks=(), mended=())
class CheckResult(ShellResult, frozen=True):
    """A check's result. If it is `weakened`, the exit code and output are of the second run."""

    weakened: bool = False  # It passes only with the protected paths changed.
    guarded: bool = False
    protected: tuple[str, ...] = ()  # The protected paths that changed.
    # Why it is not `ok`. It is journaled, so that a prompt which quotes it replays in any release.
    feedback: str = ""
    tests: Added[Tests] = ABSENT
    tricks: Added[tuple[Trick, ...]] = ABSENT
    mended: Added[tuple[str, ...]] = ABSENT  # Lock files that it updated, and work that it tidied.

    def __post_init__(self) -> None:
        is_excused = self.tests.failed_before and not self.tests.failed
        has_passed = self.exit_code == 0 or is_excused
        if not self.feedback and (self.weakened or not has_passed):
            msgspec.structs.force_setattr(self, "feedback", self._explain())

    def _explain(self) -> str:
        how = "It exits"
        if self.weakened:
            why = f"It passes only with protected files changed: {named(self.protected)}."
            how = f"{why} With them as they were, it exits"
        if said := end_of_output(self.stdout, self.stderr, _FEEDBACK_CHARS):
            return f"{how} with {self.exit_code}:\n{said}"
        return f"{how} with {self.exit_code}."

    @property
    def ok(self) -> bool:
        return not self.feedback


class Answer(Record, frozen=True):
    approved: bool
    option: str | None = None
    feedback: str | None = None


class TaskResult(Record, Generic[T], frozen=True):
    """A task's value with its story. `adapter` is None unless an external agent did it."""

    value: T
    adapter: str | None = None
    model: str | None = None
    cost: Cost = Cost()
    seconds: float = 0
    denied: tuple[str, ...] = ()
    left_running: int = 0  # Processes that outlived the task, and were ended with it.
    told: tuple[str, ...] = ()  # The person's messages and answers to its agent.
