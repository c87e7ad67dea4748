"""The exceptions that a process or a caller catches. A daemon's launch waits for these imports."""

import reprlib
from typing import Literal, TypeVar

_E = TypeVar("_E", bound=Exception)
Cause = Literal[
    "not_installed",
    "not_authenticated",
    "rate_limited",
    "timed_out",
    "crashed",
    "bad_answer",
    "unsupported",
    "no_credit",
    "overloaded",
    "stalled",
    "disk_full",
]
# After "moved" or "disconnected", the same request may be sent again.
ErrorCode = Literal[
    "invalid",
    "not_found",
    "conflict",
    "forbidden",
    "unavailable",
    "moved",
    "disconnected",
    "internal",
]


class CrecheError(Exception):
    """A request that Creche refused or could not serve. The text names cause and remedy."""

    def __init__(self, message: str, code: ErrorCode = "invalid") -> None:
        super().__init__(message)
        self.code: ErrorCode = code


class StoreOutage(CrecheError):
    """The store cannot be used just now. Trying again may help."""


class RunFailed(CrecheError):
    """A run that a caller waited for failed, was cancelled or paused."""

    def __init__(self, message: str, run_id: str, status: str) -> None:
        super().__init__(message, "conflict")
        self.run_id = run_id
        self.status = status


class OwnFailure(CrecheError):
    """Creche failed, or the machine under it: neither a task nor its program is to blame.

    It never reaches a process. The work is done again, or its run pauses with this clause.
    """

    cause: Cause | None = None

    def __init__(self, message: str) -> None:
        super().__init__(message, "unavailable")


class PassingFailure(OwnFailure):
    """A failure of the machine's that another try may not meet."""

    pauses_s: tuple[float, ...] = (0.1, 0.5, 2, 5)

    def pause_before(self, retry: int) -> float:
        """The seconds to wait before a retry, counted from 0. Raises itself after the last."""
        if retry >= len(self.pauses_s):
            raise self
        return self.pauses_s[retry]


class DiskFull(OwnFailure):
    """A disk or a quota is full. No retry helps until somebody has made room."""

    cause = "disk_full"

    def __init__(self, evidence: str) -> None:
        super().__init__(f"a disk is full ({evidence}). Free some space")


class TaskFailed(Exception):
    """An effect gave no result. `cause` sorts an agent's errors; `partial` is what it said."""

    def __init__(self, message: str, cause: Cause | None = None, partial: str = "") -> None:
        super().__init__(message)
        self.cause = cause
        self.partial = partial


class TaskCancelled(TaskFailed):
    """The host or a person cancelled the task."""


class TaskTimeout(TaskFailed):
    """The task outlasted its timeout."""


class AgentUnavailable(TaskFailed):
    """No agent can do the task. `resets_at` is when a usage limit ends, if that is known."""

    def __init__(
        self,
        message: str,
        cause: Cause | None = None,
        partial: str = "",
        resets_at: float | None = None,
    ) -> None:
        super().__init__(message, cause, partial)
        self.resets_at = resets_at


class BudgetExceeded(TaskFailed):
    """The run's budget is spent, so the dispatch did not start."""


class Rejected(Exception):
    """A required breakpoint was rejected."""

    def __init__(self, feedback: str = "") -> None:
        super().__init__(feedback or "the breakpoint was rejected")
        self.feedback = feedback


class SubprocessDisabled(Exception):
    """The run was started outside any session, where child runs are not supported."""


_BRIEFLY = reprlib.Repr()  # It also survives a `__repr__` that fails.
_BRIEFLY.maxstring = 500
_BRIEFLY.maxother = 500


def causes(error: BaseException) -> list[BaseException]:
    """The exceptions in a group, however deep, or `error` itself."""
    if isinstance(error, BaseExceptionGroup):
        return [cause for member in error.exceptions for cause in causes(member)]
    return [error]


def first_cause(error: BaseException) -> BaseException:
    return causes(error)[0]


def message_of(error: BaseException) -> str:
    """`str(error)`, for a user's exception, whose `__str__` may itself fail."""
    try:
        return str(error)
    except (Exception, SystemExit) as failure:
        arguments = "".join(f"{_BRIEFLY.repr(argument)}, " for argument in error.args)
        return f"{arguments}its `__str__` raised {type(failure).__name__}"


def raised_by(effect_id: str, error: _E) -> _E:
    """`error`, marked with the effect for which `ctx` raises it."""
    vars(error)["_effect_id"] = effect_id
    return error


def effect_behind(error: BaseException) -> str | None:
    """The effect that `error` was raised for, or else the nearest one in its traceback's chain."""
    chain = [error]
    seen = set()
    for link in chain:
        if effect_id := vars(link).get("_effect_id"):
            return str(effect_id)
        if id(link) not in seen:
            seen.add(id(link))
            if isinstance(link, BaseExceptionGroup):
                chain += link.exceptions
            earlier = link.__cause__ if link.__suppress_context__ else link.__context__
            if earlier is not None:
                chain.append(earlier)
    return None


def workspace_gone(workspace: str) -> OwnFailure:
    return OwnFailure(f"its workspace {workspace} has been moved or deleted. Put it back")


def no_run(run_id: str) -> CrecheError:
    return CrecheError(f"There is no run `{run_id}`. `creche runs` lists them.", "not_found")


def run_moved(run_id: str) -> CrecheError:
    return CrecheError(f"Run {run_id} has left this supervisor. Ask again.", "moved")


def no_effect(effect_id: str) -> CrecheError:
    remedy = "`creche next` and `creche queue` list the open ones."
    return CrecheError(f"There is no effect `{effect_id}`. {remedy}", "not_found")
