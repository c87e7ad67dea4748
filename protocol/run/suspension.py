"""The rules for a dispatch that cannot go on just now: whether it waits, and until when.

A suspended dispatch has no process and no permit. It goes on in its own conversation.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from creche.protocol.base.text import moment
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.failure import Failure
from creche.protocol.run.pending import EffectState

# The waits before each further try, by cause.
_BACKOFFS_S = {"overloaded": (5, 15, 45, 135, 300, 600, 600, 600), "stalled": (0,)}


class Obstacle(NamedTuple):
    """Why one agent cannot do the task now. Waiting, or another agent, may help."""

    adapter: str
    failure: Failure
    until: float | None = None  # For a usage limit: when to try again.
    account: str | None = None  # The one that is limited.
    seconds: float = 0  # Of the task's `timeout`, which this agent has used.
    repair: str | None = None  # The request for a repair that it has yet to answer.


def is_worth_staying(effect: EffectState, obstacle: Obstacle, usual_wait_s: float) -> bool:
    """Whether to keep to this agent, rather than go to a fallback that must begin again."""
    if obstacle.failure.cause == "overloaded" and (wait_s := _backoff_s(effect, obstacle)):
        conversation = effect.conversations.get(obstacle.adapter)
        patience_s, _ = _patience(effect, usual_wait_s)
        may_wait = effect.waited_s + wait_s <= patience_s
        return bool(may_wait and conversation and conversation.has_task)
    return obstacle.failure.cause == "stalled"


def verdict(
    effect: EffectState, obstacles: Sequence[Obstacle], now: float, usual_wait_s: float
) -> ev.DispatchSuspended | ev.EffectFailed:
    """Suspends a task that no agent can do now until the first is back, or else fails it."""
    if is_worth_staying(effect, obstacles[-1], usual_wait_s):
        obstacles = obstacles[-1:]
    waits = {
        until: obstacle
        for obstacle in reversed(obstacles)
        if (until := _until(effect, obstacle, now)) is not None
    }
    if not waits:
        return _failed(effect, obstacles, obstacles[0].failure, _remedy(effect, obstacles[0]))
    until = min(waits)
    obstacle = waits[until]
    patience_s, setting = _patience(effect, usual_wait_s)
    if effect.waited_s + until - now > patience_s:
        remedy = (
            f"It could go on at {moment(until)}, which is beyond {setting} ({patience_s:g} s). "
            "`creche fork` tries it again."
        )
        return _failed(effect, obstacles, obstacle.failure, remedy)
    return ev.DispatchSuspended(
        effect.id,
        adapter=obstacle.adapter,
        cause=replace(obstacle.failure, partial=""),
        resumes_at=until,
        account=obstacle.account,
        seconds=obstacle.seconds,
        repair=obstacle.repair,
        has_worked=effect.has_worked,
        others=joined([other for other in obstacles if other.failure != obstacle.failure]),
    )


def joined(obstacles: Sequence[Obstacle]) -> str:
    return " ".join(dict.fromkeys(obstacle.failure.message for obstacle in obstacles))


def _until(effect: EffectState, obstacle: Obstacle, now: float) -> float | None:
    wait_s = _backoff_s(effect, obstacle)
    return obstacle.until if wait_s is None else now + wait_s


def _backoff_s(effect: EffectState, obstacle: Obstacle) -> float | None:
    """How long to wait before the next try, unless there is to be none of this kind."""
    cause = obstacle.failure.cause or ""
    waits_s = _BACKOFFS_S.get(cause, ())
    times = effect.suspensions.get(cause, 0)
    return waits_s[times] if times < len(waits_s) else None


def _patience(effect: EffectState, usual_wait_s: float) -> tuple[float, str]:
    """How long a task may wait in all, and the setting that says so."""
    request = effect.request
    assert isinstance(request, AgentRequest)
    if request.wait is not UNSET:
        wait_s = math.inf if request.wait is None else request.wait
        return wait_s, "the task's `wait`"
    if request.timeout:
        return request.timeout, "the task's `timeout`"
    return usual_wait_s, "`timeouts.limit` in config.toml"


def _remedy(effect: EffectState, obstacle: Obstacle) -> str:
    if obstacle.failure.cause == "stalled":
        return "It had stalled once before. If it needs longer, raise `timeouts.silence`."
    if obstacle.failure.cause == "overloaded":
        return (
            f"It was tried {effect.suspensions['overloaded'] + 1} times. Go on with `creche fork`."
        )
    return ""


def _failed(
    effect: EffectState, obstacles: Sequence[Obstacle], failure: Failure, remedy: str
) -> ev.EffectFailed:
    cause = "timed_out" if failure.cause == "stalled" else failure.cause
    message = f"{joined(obstacles)} {remedy}".rstrip()
    return ev.EffectFailed(effect.id, replace(failure, message=message, cause=cause))
