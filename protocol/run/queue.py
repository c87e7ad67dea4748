"""Shared work: what a run offers to a queue, and who may take it."""

from collections.abc import Collection

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.record import Record
from creche.protocol.journal import events as ev
from creche.protocol.journal.effects import (
    AgentRequest,
    BreakpointRequest,
    Shared,
    Task,
    beyond_a_host,
)
from creche.protocol.run.pending import EffectState
from creche.protocol.run.rules import cut_off
from creche.protocol.run.state import RunState


class Offer(Record, frozen=True):
    """A queued effect, as the store lists it. The run's journal decides who holds it."""

    effect: EffectState
    open: bool  # False while its run is paused or ending.

    @property
    def request(self) -> Shared:
        assert isinstance(self.effect.request, Shared)
        return self.effect.request

    @property
    def needs(self) -> list[str]:
        """What a member must be able to do. A name that begins with "@" says what it must be."""
        request = self.request
        if isinstance(request, BreakpointRequest):
            return ["@person" if request.by == "person" else "@session"]
        if not isinstance(request, AgentRequest):
            return ["@worker"] if request.external else []
        needs = list(request.needs)
        if request.adapter:
            needs.append(f"@adapter:{request.adapter}")
        if request.external or request.adapter or beyond_a_host(request):
            needs.append("@worker")
        return sorted(needs)


def abilities(capabilities: Collection[str], worker_adapter: str | None = None) -> frozenset[str]:
    """What a member can meet of `Offer.needs`: a session, or a worker with that adapter."""
    role = ["@session"] if worker_adapter is None else ["@worker", f"@adapter:{worker_adapter}"]
    return frozenset([*capabilities, *role])


def offers_of(run: RunState) -> dict[str, Offer]:
    is_open = not (run.paused or run.ending)
    return {e.id: Offer(e, is_open) for e in run.pending.non_routine() if e.route == "queue"}


def claimed(
    run: RunState, effect: EffectState, member: str, able: frozenset[str]
) -> list[ev.Event]:
    """The events that give `member` a queued effect. Raises CrecheError if it may not have it."""
    if effect.route != "queue":
        raise CrecheError(f"{effect.id} is not shared work. `creche queue` lists what is.")
    if effect.claim and effect.claim.session_id == member:
        return []
    if effect.claim:
        raise CrecheError(f"{effect.id} is claimed by {effect.claim.session_id}.", "conflict")
    if run.paused or run.ending:
        raise CrecheError(f"The run of {effect.id} is paused or ending.", "conflict")
    if lacking := sorted(set(Offer(effect, open=True).needs) - able):
        names = ", ".join(name.replace("@", "a ").replace("a adapter:", "") for name in lacking)
        raise CrecheError(f"{effect.id} needs {names}. Leave it to another member.", "forbidden")
    return [ev.EffectClaimed(effect.id, member, by_worker="@worker" in able)]


def lapsed(effect: EffectState, why: str) -> list[ev.Event]:
    """The events of a lost claim. A worker may have spent money, so its task counts as cut off."""
    assert effect.claim
    member = effect.claim.session_id
    released = ev.ClaimReleased(effect.id, member, why)
    if not (effect.claim.by_worker and isinstance(effect.request, Task)):
        return [released]
    return [released, *cut_off([effect], f"worker {member} was lost")]
