"""What somebody should hear of while no hook is there to tell them, and who that is."""

from collections.abc import Hashable, Set
from typing import Literal, NamedTuple

from creche.protocol.host import prompts
from creche.protocol.host.sessions import Alert, Session
from creche.protocol.present.waits import WaitKind, kind_of
from creche.protocol.run.family import LONG_WAIT_S, Family
from creche.protocol.run.pending import EffectState


class Topic(NamedTuple):
    """Something about a run that is worth one alert, however long it lasts."""

    kind: Literal[WaitKind, "end", "trouble"]
    key: Hashable = None  # What tells it from others of its kind.


def topics_of(family: Family) -> frozenset[Topic]:
    head = family.head
    if head.finished:
        is_awaited = head.start.awaited_s and head.updated_at - head.start.at < head.start.awaited_s
        return frozenset() if is_awaited else frozenset([Topic("end")])
    topics = [
        Topic("suspension", effect.suspension.adapter)
        for effect in family.non_routine
        if effect.suspension and _has_waited_long(effect) and effect.id not in family.held
    ]
    if (run := family.paused) and run.paused:
        topics.append(Topic("pause", (run.id, run.paused.seq)))
    else:
        effects = family.host_work + family.questions
        topics += [Topic(kind_of(effect), (effect.id, effect.failures)) for effect in effects]
    return frozenset(topics)


def alert_for(session: Session | None, family: Family, topics: Set[Topic]) -> Alert | None:
    """The alert for new `topics`. None if nobody need hear of them, or the next stop will tell."""
    run_id = family.head.id
    if all(topic.kind == "suspension" for topic in topics):  # Nobody need act.
        return Alert(run_id, prompts.limited(family)) if family.suspended else None
    message = prompts.status(family)
    if session is None or not session.let_go:
        for_person = any(effect.route == "person" for effect in family.questions)
        is_urgent = for_person or family.paused or family.head.finished
        return Alert(run_id, message) if is_urgent else None
    if session.interrupted or family.paused:
        return Alert(run_id, message, session)
    wake = f"{prompts.MARK} Run {run_id} can go on: call {session.behaviour.tool_prefix}run_next."
    return Alert(run_id, message, session, wake)


def _has_waited_long(effect: EffectState) -> bool:
    """Whether a dispatch's suspension is worth an alert. That lasts through its retries."""
    if effect.route != "external" or not effect.suspension:
        return False
    return bool(effect.suspension.cause.resets_at) or effect.waited_s > LONG_WAIT_S
