"""A test's answers, and the outcomes that they stand for."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from msgspec import UNSET
from msgspec.structs import replace

from creche.actors.settings import Timeouts
from creche.protocol.base import errors
from creche.protocol.base.values import plain, typed
from creche.protocol.guard.evidence import ChangedTests
from creche.protocol.guard.strays import Stray
from creche.protocol.journal import effects as fx
from creche.protocol.journal import events as ev
from creche.protocol.journal.changes import Changes, FileChange, GitTree, Snapshot
from creche.protocol.journal.failure import Failure, FailureKind
from creche.protocol.journal.tasks import Answer, CheckResult, ShellResult, TaskResult
from creche.protocol.run import pending, posts, suspension
from creche.protocol.run.suspension import Obstacle

_DIFF = "diff --git a/{0} b/{0}\n--- a/{0}\n+++ b/{0}\n@@ -0,0 +1 @@\n+A change.\n"
_FAILURES: dict[type[Exception], FailureKind] = {
    errors.TaskTimeout: "timeout",
    errors.AgentUnavailable: "unavailable",
    errors.BudgetExceeded: "budget",
}


@dataclass
class Effect:
    """One thing that a process asked for."""

    kind: str
    title: str
    at: float  # Seconds since the run began.
    request: Any = None  # It has the options as attributes, such as `adapter` and `access`.
    cwd: str | None = None  # For a worktree's effects, its path.
    status: Literal["pending", "done", "failed", "cancelled"] = "pending"

    @property
    def prompt(self) -> str:
        """The task, the command or the question."""
        texts = (getattr(self.request, name, "") for name in ("prompt", "line", "question"))
        return next(filter(None, texts), self.title)


@dataclass(frozen=True)
class After:
    """An answer that takes so many seconds on the virtual clock."""

    seconds: float
    answer: Any = None


@dataclass(frozen=True)
class UsageLimit:
    """An answer for a dispatched agent: its account is limited for so many seconds."""

    seconds: float


@dataclass(frozen=True)
class Stall:
    """An answer for a dispatched agent: it falls silent."""


class InTurn:
    """Answers for an effect that is asked for again and again, one for each time."""

    def __init__(self, *answers: Any) -> None:
        self.answers = answers


class Script:
    """Finds each effect's answer by its title, and keeps a record of the effects."""

    def __init__(self, answers: Mapping[str, Any], max_effects: int) -> None:
        self.effects: list[Effect] = []
        self._answers = answers
        self._max_effects = max_effects
        self._asked = 0
        self._turns: Counter[InTurn] = Counter()

    def answer(self, effect: Effect) -> After:
        """Record an effect, and give its answer: UNSET if it has none and can do without."""
        self.effects.append(effect)
        return self.answer_again(effect)

    def answer_again(self, effect: Effect) -> After:
        """The next answer for an effect that is recorded, as after a dispatch's suspension."""
        self._asked += 1
        if self._asked > self._max_effects:
            raise AssertionError(
                f"The process has asked for more than {self._max_effects} effects, the last being "
                f'"{effect.title}". Give its loop a bound, or raise `max_effects`.'
            )
        needs_answer = effect.kind in ("agent", "shell", "breakpoint", "question")
        matches = [key for key in self._answers if effect.title.startswith(key)]
        longest = max(matches, key=len, default=None)
        # The empty key matches every title, so it is only for the effects that need an answer.
        if longest is not None and (longest or needs_answer):
            return self._unwrap(self._answers[longest], effect)
        if needs_answer:
            raise AssertionError(
                f'The {effect.kind} "{effect.title}" has no answer. Add the beginning of its title '
                f"to `answers`, which has {list(self._answers)}."
            )
        return After(0, UNSET)

    def _unwrap(self, answer: Any, effect: Effect) -> After:
        if isinstance(answer, After):
            inner = self._unwrap(answer.answer, effect)
            return After(answer.seconds + inner.seconds, inner.answer)
        if isinstance(answer, InTurn):
            turn = self._turns[answer]
            if turn == len(answer.answers):
                raise AssertionError(f'"{effect.title}" is asked for again after {turn} answers.')
            self._turns[answer] += 1
            return self._unwrap(answer.answers[turn], effect)
        if callable(answer):
            return self._unwrap(answer(effect), effect)
        return After(0, answer)


def outcome_of(effect: pending.EffectState, answer: Any) -> ev.Outcome:
    """The event that an answer stands for. It is validated as a host's or an agent's would be."""
    if isinstance(answer, errors.TaskCancelled):
        return ev.EffectCancelled(effect.id, str(answer))
    if isinstance(answer, errors.TaskFailed):
        failure = Failure(
            kind=_FAILURES.get(type(answer), "failed"),
            message=str(answer),
            cause=answer.cause,
            partial=answer.partial,
            resets_at=answer.resets_at if isinstance(answer, errors.AgentUnavailable) else None,
        )
        return ev.EffectFailed(effect.id, failure)
    request = effect.request
    if isinstance(answer, TaskResult):
        result = answer
    else:
        adapter = request.adapter if isinstance(request, fx.AgentRequest) else None
        result = TaskResult(value=answer, adapter=adapter)
    try:
        value = _value(request, result.value)
    except ValueError as error:
        raise AssertionError(f'The answer to "{effect.title}" does not fit: {error}.') from None
    return ev.EffectResolved(
        effect.id,
        value,
        adapter=result.adapter,
        model=result.model,
        cost=result.cost,
        seconds=result.seconds,
        denied=result.denied,
        left_running=result.left_running,
        told=result.told,
    )


def after_obstacle(
    effect: pending.EffectState, answer: UsageLimit | Stall, now: float
) -> ev.DispatchSuspended | ev.EffectFailed:
    """What becomes of a dispatch that meets a limit or stalls."""
    request = effect.request
    if not (isinstance(request, fx.AgentRequest) and effect.route == "external"):
        raise AssertionError(
            f'"{effect.title}" cannot meet {answer}, since it is not dispatched to an agent. '
            "Make it `external`, or simulate with `host=None`."
        )
    name = request.adapter or "the agent"
    if isinstance(answer, UsageLimit):
        until = now + answer.seconds
        failure = Failure("unavailable", f"{name} is limited.", "rate_limited", resets_at=until)
    else:
        until = None
        failure = Failure("timeout", f"{name} stalled.", "stalled")
    return suspension.verdict(effect, [Obstacle(name, failure, until)], now, Timeouts().limit)


def _value(request: fx.Request, value: Any) -> Any:
    """An answer as the journal would hold it, with its shorthand spelled out."""
    if isinstance(request, fx.ShellRequest) and type(value) is int:
        value = ShellResult(value)
    if isinstance(request, fx.ShellRequest) and request.guard:
        if not isinstance(value, CheckResult):
            shell = typed(posts.answer_to(request, value), ShellResult)
            is_guarded = request.guard.protect != []
            value = CheckResult(shell.exit_code, shell.stdout, shell.stderr, guarded=is_guarded)
        if value.weakened and not value.tests.changed:
            changed = tuple(ChangedTests(path, "broken") for path in value.protected or [""])
            value = replace(value, tests=replace(value.tests, changed=changed))
        return plain(value)
    if isinstance(request, fx.ChangesRequest):
        if not isinstance(value, Changes):
            files = [FileChange(path, "modified", 1) for path in typed(value, list[str])]
            diff = "".join(_DIFF.format(file.path) for file in files)
            value = Changes(files=tuple(files), diff=diff)
        return plain(value)
    if isinstance(request, fx.StraysRequest):
        return plain(typed(plain(value), list[Stray]))
    if isinstance(request, fx.WorktreeRequest) and request.action == "update":
        base = Snapshot("", "", {"": GitTree(request.branch or "", "")})
        return plain([base, typed(value, list[str])])
    if isinstance(request, fx.BreakpointRequest):
        if isinstance(value, bool):
            value = Answer(approved=value)
        elif isinstance(value, str):
            value = Answer(approved=True, option=value)
    if isinstance(request, fx.Shared | fx.QuestionRequest):
        return posts.answer_to(request, value)
    return plain(value)
