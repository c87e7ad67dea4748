"""Who holds `ctx.slot`, and whose turn is next.

A holder is a branch of the process, so all that it awaits has a place with one beginning. While
all of that waits for a person or a usage limit, the holder lends its slot to another.
"""

from collections.abc import Iterator

from creche.protocol import events as ev
from creche.protocol.effects import Question, SlotRequest
from creche.protocol.pending import Effect
from creche.protocol.state import Holder, RunState

# Those that borrow tend to meet the same limit, and would all begin without a bound.
MOST_LENT_FOR_LIMITS = 16


def granted(run: RunState) -> Iterator[ev.EffectResolved]:
    """The requests that can be answered now, in the order of asking. Giving back comes first."""
    asked = [(e.id, e.request) for e in run.pending.notable() if isinstance(e.request, SlotRequest)]
    if returned := [effect_id for effect_id, request in asked if not request.limit]:
        yield from (ev.EffectResolved(effect_id, None) for effect_id in returned)
        return
    taken = {name: _taken(run, name) for name in {request.name for _, request in asked}}
    for effect_id, request in asked:
        if taken[request.name] < request.limit:
            taken[request.name] += 1
            yield ev.EffectResolved(effect_id, None)


def has_room(run: RunState, effect: Effect) -> bool:
    """A holder that has lent its slot starts no dispatch while too many others have one running."""
    for own in (holder for holder in run.holders if effect.place.startswith(holder.branch)):
        others = [holder for holder in run.holders if holder.name == own.name and holder != own]
        if len(others) >= own.limit:
            running = (any(e.launched for e in _awaited(run, holder)) for holder in others)
            if sum(running) >= own.limit:
                return False
    return True


def _taken(run: RunState, name: str) -> int:
    working = limited = 0
    for holder in (holder for holder in run.holders if holder.name == name):
        awaited = _awaited(run, holder)
        rest = [effect for effect in awaited if not _needs_a_person(effect)]
        if not (awaited and all(map(_is_limited, rest))):
            working += 1
        elif rest:
            limited += 1
    return working + max(limited - MOST_LENT_FOR_LIMITS, 0)


def _awaited(run: RunState, holder: Holder) -> list[Effect]:
    return [effect for effect in run.pending.values() if effect.place.startswith(holder.branch)]


def _needs_a_person(effect: Effect) -> bool:
    return isinstance(effect.request, Question) or (effect.is_held and not effect.launched)


def _is_limited(effect: Effect) -> bool:
    return bool(effect.suspended and effect.suspended.cause.cause == "rate_limited")
