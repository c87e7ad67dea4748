"""Who holds `ctx.slot`, and whose turn is next.

A holder is a branch of the process, so all that it awaits has a place with one beginning. While
all of that waits for a person or a usage limit, the holder lends its slot to another.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import Question, SlotRequest
from creche.protocol.process.driver import branches_around
from creche.protocol.run.pending import EffectState
from creche.protocol.run.state import Holder, RunState

# Those that borrow tend to meet the same limit, and would all begin without a bound.
MOST_LENT_FOR_LIMITS = 16


class _Requests(NamedTuple):
    """The requests in one block of pending effects, so that a long line need not be read again."""

    asked: list[tuple[str, SlotRequest]]
    returned: list[str]
    limits: dict[str, int]  # The highest that is asked for, by name.


def granted(run: RunState) -> Iterator[ev.EffectResolved]:
    """The requests that can be answered now, in the order of asking. Giving back comes first."""
    blocks = list(run.pending.digests(_requests))
    if returned := [effect_id for block in blocks for effect_id in block.returned]:
        yield from (ev.EffectResolved(effect_id, None) for effect_id in returned)
        return
    names = {name for block in blocks for name in block.limits}
    taken = {name: _taken(run, name) for name in names}
    for block in blocks:
        if any(taken[name] < limit for name, limit in block.limits.items()):
            for effect_id, request in block.asked:
                if taken[request.name] < request.limit:
                    taken[request.name] += 1
                    yield ev.EffectResolved(effect_id, None)


def has_room(run: RunState, effect: EffectState) -> bool:
    """Whether a dispatch may start. One whose slot was lent waits until few enough others run."""
    for own in run.holders:
        if not effect.place.startswith(own.branch):
            continue
        others = [holder for holder in run.holders if holder.name == own.name and holder != own]
        if len(others) >= own.limit:
            running = (any(e.launched for e in _awaited(run, holder)) for holder in others)
            if sum(running) >= own.limit:
                return False
    return True


def _taken(run: RunState, name: str) -> int:
    """How many slots of a name are held and not lent."""
    working = 0
    limited = 0
    for holder in run.holders:
        if holder.name != name:
            continue
        awaited = _awaited(run, holder)
        rest = [effect for effect in awaited if not _needs_a_person(effect)]
        if not (awaited and all(map(_is_limited, rest))):
            working += 1
        elif rest:
            limited += 1
    return working + max(limited - MOST_LENT_FOR_LIMITS, 0)


def _requests(effects: Iterable[EffectState]) -> _Requests:
    asked = [(e.id, e.request) for e in effects if isinstance(e.request, SlotRequest)]
    limits: dict[str, int] = {}
    for _, request in asked:
        limits[request.name] = max(request.limit, limits.get(request.name, 0))
    returned = [effect_id for effect_id, request in asked if not request.limit]
    return _Requests(asked, returned, limits)


def _awaited(run: RunState, holder: Holder) -> list[EffectState]:
    return [e for block in run.pending.digests(_by_branch) for e in block.get(holder.branch, ())]


def _by_branch(effects: Iterable[EffectState]) -> dict[str, list[EffectState]]:
    found: dict[str, list[EffectState]] = {}
    for effect in effects:
        for branch in branches_around(effect.place):
            found.setdefault(branch, []).append(effect)
    return found


def _needs_a_person(effect: EffectState) -> bool:
    return isinstance(effect.request, Question) or (effect.is_held and not effect.launched)


def _is_limited(effect: EffectState) -> bool:
    return bool(effect.suspended and effect.suspended.cause.cause == "rate_limited")
