"""The decision at a stop: hold the host, block it with work, or let it go."""

from collections.abc import Iterable

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.host import prompts
from creche.protocol.host.sessions import Session, Signal, Streak, Verdict
from creche.protocol.present.views import pending_effect
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import News

IDLE_BLOCKS = 5  # How often in a row a host is given the same work without reporting on it.


class StopDecision(Record, frozen=True):
    """The answer to a stop, with the session and the streak as it leaves them."""

    verdict: Verdict
    session: Session
    streak: Streak = Streak()
    pause: str | None = None  # Why the run must be paused.


def decide(
    session: Session, streak: Streak, family: Family, stop: Signal, *, now: float, may_hold: bool
) -> StopDecision | None:
    """Whether to block the stop of a session that has a run, or to allow it.

    None means hold: ask again when the run changes, or when holding is no longer allowed.
    """
    if family.head.finished:
        released = session.released()
        can_block = stop.behaviour.supports_block and not _is_at_cap(streak, stop)
        if session.interrupted or not can_block:
            return StopDecision(Verdict(message=prompts.status(family)), released)
        # Only the person can mend what a preflight has found, so they get its own words too.
        message = prompts.status(family) if family.is_refused else None
        return StopDecision(Verdict(prompts.report(family, stop.behaviour), message), released)
    if (run := family.paused) and run.paused:
        topic = f"paused {run.id} {run.paused.seq}"
        message = None if topic in session.told else prompts.status(family)
        return _allow(tell(session, family, [topic]), message)
    if session.interrupted:
        return _allow(session, prompts.set_aside(family))
    if not stop.behaviour.supports_block:
        return _allow(session, prompts.status(family))
    is_busy = family.busy(now)
    has_work = bool(family.host_work)
    unasked = {asked_topic(effect) for effect in family.questions} - session.told
    works_meanwhile = family.head.start.overlap and (has_work or unasked)
    if is_busy and may_hold and not works_meanwhile:
        return None
    if not (is_busy or has_work):  # Whatever is pending waits for somebody else: say so once.
        pending = {asked_topic(effect) for effect in family.effects if not effect.child_run_id}
        unasked = pending - session.told
        if not unasked:
            return _allow(session, prompts.status(family))
    counted = _counted(streak, family.progress, stop, is_idle=has_work and not stop.background)
    return _block(session, counted, family, stop, unasked)


def decide_shared(
    session: Session, streak: Streak, claimed: EffectState, stop: Signal
) -> StopDecision:
    """The same for a session that holds a claim. With no `reason`, it loses the claim."""
    topic = asked_topic(claimed)
    has_moved = streak.progress != topic
    if not has_moved and streak.idle >= IDLE_BLOCKS:
        message = f"Creche: this session left its queues, as it did not report {claimed.id}."
        return StopDecision(Verdict(message=message), replace(session, queues=()))
    if not _host_counts_afresh(stop, has_moved) and _is_at_cap(streak, stop):
        message = f'Creche: {stop.host.label} allows no more blocks. Say "continue" for more work.'
        return StopDecision(Verdict(message=message), session)
    counted = _counted(streak, topic, stop, is_idle=True)
    reason = prompts.shared_work(claimed, stop.behaviour)
    return StopDecision(
        Verdict(reason, pending_effects=(pending_effect(claimed),)), session, counted
    )


def _block(
    session: Session, streak: Streak, family: Family, stop: Signal, unasked: set[str]
) -> StopDecision:
    """Block the stop, unless there have been too many blocks. `streak` counts this one."""
    if streak.idle > IDLE_BLOCKS:
        reason = f"the host stopped {IDLE_BLOCKS} times in a row without reporting its task."
        return StopDecision(Verdict(), session, pause=reason)
    if _is_at_cap(replace(streak, blocks=streak.blocks - 1), stop):
        cap = stop.behaviour.block_cap
        why = f", and {stop.host.label} allows no more than {cap} blocks in a row"
        return _allow(session, prompts.set_aside(family, why))
    behaviour = stop.behaviour
    news = unheard(session, family)
    questions = [effect for effect in family.questions if asked_topic(effect) in unasked]
    if family.host_work:
        reason = prompts.work(family, family.host_work + questions, news, behaviour)
    elif unasked:
        reason = prompts.ask_or_tell(family, news, behaviour)
    else:
        reason = prompts.keep_waiting(family, behaviour)
        news = []  # It is kept for a block that has more to say.
    if streak.blocks == behaviour.block_cap:
        reason += f"\n\n{prompts.last_block(behaviour)}"
    effects = tuple(pending_effect(e) for e in family.effects if e.route == "host")
    told = tell(session, family, [*unasked, *(item.effect_id for item in news)])
    return StopDecision(
        Verdict(reason, pending_effects=effects), replace(told, let_go=False), streak
    )


def _allow(session: Session, message: str | None) -> StopDecision:
    return StopDecision(Verdict(message=message), replace(session, let_go=True))


def _counted(streak: Streak, progress: str, stop: Signal, *, is_idle: bool) -> Streak:
    """The streak, if this stop is blocked. `is_idle` is whether the host has left work undone."""
    has_moved = streak.progress != progress
    idle = 0 if has_moved else streak.idle
    if is_idle:
        idle += 1
    blocks = 0 if _host_counts_afresh(stop, has_moved) else streak.blocks
    return Streak(progress, idle, blocks + 1)


def _host_counts_afresh(stop: Signal, has_moved: bool) -> bool:
    """Whether the host has set its own count of our blocks back to zero."""
    return stop.first_stop or (has_moved and stop.behaviour.cap_resets_on_work)


def _is_at_cap(streak: Streak, stop: Signal) -> bool:
    """Whether the host would drop one more block without a word."""
    cap = stop.behaviour.block_cap
    return cap is not None and not stop.first_stop and streak.blocks >= cap


def asked_topic(effect: EffectState) -> str:
    """What `Session.told` holds once the host has been told of `effect`."""
    return f"asked {effect.id}"


def unheard(session: Session, family: Family) -> list[News]:
    """The news of the run that the session has not been told."""
    return [item for run in family.runs for item in run.news if item.effect_id not in session.told]


def tell(session: Session, family: Family, topics: Iterable[str]) -> Session:
    """Note that `topics` have been said, and forget those that can never come up again."""
    if not (fresh := set(topics) - session.told):
        return session
    current = {asked_topic(effect) for effect in family.effects}
    current |= {item.effect_id for run in family.runs for item in run.news}
    return replace(session, told=frozenset((session.told & current) | fresh))
