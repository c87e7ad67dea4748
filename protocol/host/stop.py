"""The decision at a stop: hold the host, block it with work, or let it go."""

from collections.abc import Iterable, Set

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.host import prompts
from creche.protocol.host.sessions import Alert, Session, Signal, Streak, Verdict
from creche.protocol.present.views import pending_effect
from creche.protocol.run.family import LONG_WAIT_S, Family
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import News

IDLE_BLOCKS = 5
_WAIT = "waits for "  # Begins a topic that needs nobody to act.


class Decision(Record, frozen=True):
    verdict: Verdict
    session: Session
    streak: Streak = Streak()
    pause: str | None = None  # Why the run must be paused.


def decide(
    session: Session, streak: Streak, family: Family, stop: Signal, now: float, may_hold: bool
) -> Decision | None:
    """None means hold: ask again when the run changes, or when holding is no longer allowed."""
    if family.head.finished:
        released = session.released()
        if session.interrupted or not stop.behaviour.supports_block or _capped(streak, stop):
            return Decision(Verdict(message=prompts.status(family)), released)
        return Decision(Verdict(prompts.report(family, stop.behaviour)), released)
    if (run := family.paused) and run.paused:
        topic = f"paused {run.id} {run.paused.seq}"
        message = None if topic in session.told else prompts.status(family)
        return _allow(tell(session, family, [topic]), message)
    if session.interrupted:
        return _allow(session, prompts.set_aside(family))
    if not stop.behaviour.supports_block:
        return _allow(session, prompts.status(family))
    busy, has_work = family.busy(now), bool(family.host_work)
    unasked = {f"asked {e.id}" for e in family.questions} - session.told
    if busy and may_hold and not (family.head.start.overlap and (has_work or unasked)):
        return None
    if not (busy or has_work):
        unasked = {f"asked {e.id}" for e in family.effects if not e.child_run_id} - session.told
        if not unasked:
            return _allow(session, prompts.status(family))
    return _block(session, _counted(streak, family, stop), family, stop, unasked)


def decide_shared(session: Session, streak: Streak, claimed: EffectState, stop: Signal) -> Decision:
    """For a session that holds a claim. With no `reason`, it is let go and loses the claim."""
    topic = f"asked {claimed.id}"
    same = streak.progress == topic
    afresh = stop.first_stop or (not same and stop.behaviour.cap_resets_on_work)
    if same and streak.idle >= IDLE_BLOCKS:
        message = f"Creche: this session left its queues, as it did not report {claimed.id}."
        return Decision(Verdict(message=message), replace(session, queues=()))
    if not afresh and _capped(streak, stop):
        message = f'Creche: {stop.host.label} allows no more blocks. Say "continue" for more work.'
        return Decision(Verdict(message=message), session)
    counted = Streak(topic, streak.idle * same + 1, (0 if afresh else streak.blocks) + 1)
    reason = prompts.shared_work(claimed, stop.behaviour)
    return Decision(Verdict(reason, pending_effects=(pending_effect(claimed),)), session, counted)


def _block(
    session: Session, streak: Streak, family: Family, stop: Signal, unasked: set[str]
) -> Decision:
    if streak.idle > IDLE_BLOCKS:
        reason = f"the host stopped {IDLE_BLOCKS} times in a row without reporting its task."
        return Decision(Verdict(), session, pause=reason)
    if _capped(replace(streak, blocks=streak.blocks - 1), stop):
        cap = stop.behaviour.block_cap
        why = f", and {stop.host.label} allows no more than {cap} blocks in a row"
        return _allow(session, prompts.set_aside(family, why))
    news, behaviour = unheard(session, family), stop.behaviour
    questions = [e for e in family.questions if f"asked {e.id}" in unasked]
    if family.host_work:
        reason = prompts.work(family, family.host_work + questions, news, behaviour)
    elif unasked:
        reason = prompts.ask_or_tell(family, news, behaviour)
    else:
        reason, news = prompts.keep_waiting(family, behaviour), []
    if streak.blocks == behaviour.block_cap:
        reason += f"\n\n{prompts.last_block(behaviour)}"
    effects = tuple(pending_effect(e) for e in family.effects if e.route == "host")
    told = tell(session, family, [*unasked, *(item.effect_id for item in news)])
    return Decision(Verdict(reason, pending_effects=effects), replace(told, let_go=False), streak)


def _allow(session: Session, message: str | None) -> Decision:
    return Decision(Verdict(message=message), replace(session, let_go=True))


def _counted(streak: Streak, family: Family, stop: Signal) -> Streak:
    """The streak, if this stop is blocked."""
    moved = streak.progress != family.progress
    afresh = stop.first_stop or (moved and stop.behaviour.cap_resets_on_work)
    counts = bool(family.host_work) and not stop.background
    return Streak(
        family.progress,
        (0 if moved else streak.idle) + counts,
        (0 if afresh else streak.blocks) + 1,
    )


def _capped(streak: Streak, stop: Signal) -> bool:
    """Whether the host would drop one more block without a word."""
    cap = stop.behaviour.block_cap
    return cap is not None and not stop.first_stop and streak.blocks >= cap


def unheard(session: Session, family: Family) -> list[News]:
    return [item for run in family.runs for item in run.news if item.effect_id not in session.told]


def tell(session: Session, family: Family, topics: Iterable[str]) -> Session:
    """Note that `topics` have been said, and forget those that can never come up again."""
    if not (fresh := set(topics) - session.told):
        return session
    current = {f"asked {effect.id}" for effect in family.effects}
    current |= {item.effect_id for run in family.runs for item in run.news}
    return replace(session, told=frozenset((session.told & current) | fresh))


def needs_attention(family: Family) -> frozenset[str]:
    """The things about a run that somebody should hear of."""
    if family.head.finished:
        is_awaited = family.head.start.topic and family.head.updated_at - family.head.start.at < 60
        return frozenset(() if is_awaited else {"ended"})  # A quick `ask` needs no notification.
    waits = (
        f"{_WAIT}{effect.suspension.adapter}"
        for effect in family.non_routine
        if effect.suspension and effect.route == "external" and effect.id not in family.held
        if _has_waited_long(effect)
    )
    if (run := family.paused) and run.paused:
        return frozenset((f"paused {run.id} {run.paused.seq}", *waits))
    work = (f"{e.id} {e.failures}" for e in family.host_work + family.questions)
    return frozenset((*work, *waits))


def _has_waited_long(effect: EffectState) -> bool:
    """It stays so while the task is tried again, so that the person is told once."""
    last = effect.suspension
    return bool(last and (last.cause.resets_at or effect.waited_s > LONG_WAIT_S))


def alert(session: Session | None, family: Family, topics: Set[str]) -> Alert | None:
    """Who must hear of new `topics` in `needs_attention`, when no hook is there to tell them."""
    if all(topic.startswith(_WAIT) for topic in topics):
        return Alert(family.head.id, prompts.limited(family)) if family.suspended else None
    message = prompts.status(family)
    if session is None or not session.let_go:
        for_person = any(effect.route == "person" for effect in family.questions)
        urgent = for_person or family.paused or family.head.finished
        return Alert(family.head.id, message) if urgent else None
    if session.interrupted or family.paused:
        return Alert(family.head.id, message, session)
    tool = f"{session.behaviour.tool_prefix}run_next"
    wake = f"{prompts.MARK} Run {family.head.id} can go on: call {tool}."
    return Alert(family.head.id, message, session, wake)
