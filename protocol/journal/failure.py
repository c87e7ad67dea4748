"""A failure as journal data, and the exception that a process gets for it."""

from typing import Literal

from creche.protocol.base.errors import (
    AgentUnavailable,
    BudgetExceeded,
    Cause,
    TaskCancelled,
    TaskFailed,
    TaskTimeout,
)
from creche.protocol.base.record import Record

FailureKind = Literal["failed", "cancelled", "timeout", "unavailable", "budget", "interrupted"]

_EXCEPTIONS: dict[FailureKind, type[TaskFailed]] = {
    "cancelled": TaskCancelled,
    "timeout": TaskTimeout,
    "budget": BudgetExceeded,
}


class Failure(Record, frozen=True, omit_defaults=True):
    """Why an effect, or one attempt at it, gave no result."""

    kind: FailureKind
    message: str
    cause: Cause | None = None
    partial: str = ""
    resets_at: float | None = None  # Of a usage limit, if the agent named it.


def exception_for(failure: Failure) -> TaskFailed:
    if failure.kind == "unavailable":
        return AgentUnavailable(failure.message, failure.cause, failure.partial, failure.resets_at)
    kind = _EXCEPTIONS.get(failure.kind, TaskFailed)
    return kind(failure.message, failure.cause, failure.partial)
