"""The rules for a dispatch that cannot go on just now: whether it waits, and until when.

A suspended dispatch has no process and no permit. It goes on in its own conversation.
"""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from creche.protocol.base.errors import Cause
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.failure import Failure
from creche.protocol.run import agent_prompts
from creche.protocol.run.pending import EffectState

# The waits before each further try, by cause.
_BACKOFFS_S = {"overloaded": (5, 15, 45, 135, 300, 600, 600, 600), "stalled": (0,)}
_INTERRUPTIONS: dict[Cause | None, str] = {
    "rate_limited": "a usage limit was reached, and has now passed",
    "overloaded": "the model's service could not be reached",
    "stalled": "nothing was heard from you for a long time",
}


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


def task_of(effect: EffectState, heard: int = 0) -> str:
    """An agent's task, for one that has not seen what was done on it before."""
    request = effect.request
    assert isinstance(request, AgentRequest)
    parts = [request.prompt]
    if effect.has_worked and request.access != "read":
        parts.append(
            "An earlier try at this task did not finish, so the files may hold "
            "part of its work. Look at them first, and do only what is left."
        )
    return "\n\n".join([*parts, *agent_prompts.in_words(effect, heard)])


def continuation(effect: EffectState, is_behind: bool, heard: int) -> str:
    """What to tell an agent that has the task, and the first `heard` of its messages."""
    news = agent_prompts.in_words(effect, heard)
    yielded = effect.yielded
    was_taken_over = any(note.kind == "handback" for note in effect.messages[heard:])
    if was_taken_over or (news and yielded and not yielded.was_stopped):
        return "\n\n".join([*news, agent_prompts.FINISH])
    meanwhile = " Another agent may have changed the files meanwhile." if is_behind else ""
    interruption = (
        f"Your work was interrupted: {_why_interrupted(effect)}.{meanwhile} "
        "Go on from where you stopped, and repeat nothing that is done. Your last tool call may "
        "have run in part or in whole, even if it is shown as rejected or aborted, so look before "
        "you make it again. End with your whole final answer."
    )
    return "\n\n".join([interruption, *news])


def _why_interrupted(effect: EffectState) -> str:
    if effect.yielded:
        return "the person has a message for you"
    cause = effect.suspension.cause.cause if effect.suspension else None
    return _INTERRUPTIONS.get(cause, "your program was stopped")


def joined(obstacles: Sequence[Obstacle]) -> str:
    return " ".join(dict.fromkeys(obstacle.failure.message for obstacle in obstacles))


def moment(at: float) -> str:
    """A time for a person to read, in this machine's time zone."""
    return datetime.fromtimestamp(at).astimezone().strftime("%a %d %b %H:%M:%S %Z")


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
