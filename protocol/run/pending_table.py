"""A run's pending effects, kept so that an event costs about the same however many there are.

Every state of a run is a new value, and one dict would be copied whole at each event. So effects
lie in blocks of a hundred, and a new table shares all blocks but one with the old. Shared blocks
also tell quickly what has changed between two states, and keep what has been worked out of them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from creche.protocol.journal.effects import AgentRequest, ServiceRequest, SlotRequest, StopRequest
from creche.protocol.run.pending import EffectState

T = TypeVar("T")
Digest = Callable[[Iterable[EffectState]], T]


def is_routine(effect: EffectState) -> bool:
    """Whether it waits for nobody, so that only its own run need look at it."""
    request = effect.request
    return effect.route == "external" and not (
        effect.suspension
        or effect.is_held
        or effect.tries
        or isinstance(request, (ServiceRequest, StopRequest))
        or (isinstance(request, AgentRequest) and request.thread)
    )


class _Block(dict[str, EffectState]):
    """Effects whose ids differ only in the last two digits. It never changes once in a table."""

    @cached_property
    def digests(self) -> dict[Digest[Any], Any]:
        return {}


class PendingTable(Mapping[str, EffectState]):
    """The pending effects by id, in the order of asking."""

    __slots__ = ("_blocks", "is_plain")

    def __init__(self, blocks: dict[str, _Block] | None = None, is_plain: bool = True) -> None:
        self._blocks = blocks or {}  # No block is empty.
        # Since it was last empty, all have been routine, and none a child run or a slot's request.
        self.is_plain = is_plain or not blocks

    def plus(self, effect: EffectState) -> "PendingTable":
        """With a new effect, or a new state of one."""
        name = effect.id[:-2]
        block = _Block(self._blocks.get(name, _EMPTY))
        block[effect.id] = effect
        is_simple = not (effect.child_run_id or isinstance(effect.request, SlotRequest))
        is_plain = self.is_plain and is_simple and is_routine(effect)
        return PendingTable({**self._blocks, name: block}, is_plain)

    def minus(self, effect_id: str) -> "PendingTable":
        name = effect_id[:-2]
        blocks = self._blocks.copy()
        block = _Block(blocks[name])
        del block[effect_id]
        if block:
            blocks[name] = block
        else:
            del blocks[name]
        return PendingTable(blocks, self.is_plain)

    def digests(self, digest: Digest[T]) -> Iterator[T]:
        """What a function makes of each block, in order. It is called once for a block."""
        for block in self._blocks.values():
            known = block.digests
            if digest not in known:
                known[digest] = digest(block.values())
            yield known[digest]

    def non_routine(self) -> list[EffectState]:
        """Those that are not routine. It is quick however many others there are."""
        return [] if self.is_plain else [*chain.from_iterable(self.digests(_non_routine))]

    def child_run_ids(self) -> list[str]:
        return [] if self.is_plain else [*chain.from_iterable(self.digests(_child_run_ids))]

    def changed_since(self, earlier: "PendingTable") -> list[str]:
        """The ids of the effects that have come, gone or changed."""
        found = []
        for name in {**earlier._blocks, **self._blocks}:
            old = earlier._blocks.get(name, _EMPTY)
            new = self._blocks.get(name, _EMPTY)
            if old is not new:
                found += [key for key in {**old, **new} if old.get(key) is not new.get(key)]
        return found

    # Mapping has the rest too, but slower.

    def __getitem__(self, effect_id: str) -> EffectState:
        return self._blocks.get(effect_id[:-2], _EMPTY)[effect_id]

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(self._blocks.values())

    def __len__(self) -> int:
        return sum(map(len, self._blocks.values()))

    def __bool__(self) -> bool:
        return bool(self._blocks)

    def get(self, effect_id: str, default: Any = None) -> EffectState | None:  # type: ignore[override]
        return self._blocks.get(effect_id[:-2], _EMPTY).get(effect_id, default)

    def values(self) -> Iterator[EffectState]:  # type: ignore[override]
        return chain.from_iterable(map(dict.values, self._blocks.values()))


_EMPTY = _Block()


def _non_routine(effects: Iterable[EffectState]) -> list[EffectState]:
    return [effect for effect in effects if not is_routine(effect)]


def _child_run_ids(effects: Iterable[EffectState]) -> list[str]:
    return [effect.child_run_id for effect in effects if effect.child_run_id]
