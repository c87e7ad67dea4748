"""A run in one line. What matters most comes first, since a host cuts the end off."""

from collections.abc import Sequence

from creche.protocol.journal.effects import AgentRequest, Task
from creche.protocol.present.phrases import counted, dollars, duration, one_line, tokens
from creche.protocol.present.waits import WaitReason, needs_of, next_suspension
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState

_TITLE_CHARS = 48


def status_line(family: Family, now: float) -> str:
    run = family.head
    until = run.updated_at if run.finished else now
    parts = [
        f"creche {_short(run.process)}: {_state(family, now)}",
        duration(max(until - run.start.at, 0)),
    ]
    if spent := _spent(family):
        parts.append(spent)
    if family.warning_count:
        parts.append(counted(family.warning_count, "warning"))
    return " · ".join(parts)


def at_work(family: Family) -> str | None:
    """The first task that is under way, and who does it."""
    external = list(family.external)
    launched = [effect for effect in external if effect.launched]
    return _first(launched or external) if external else None


def _state(family: Family, now: float) -> str:
    run = family.head
    if run.finished:
        return family.status
    if needs := needs_of(family):
        return f"NEEDS YOU: {_first_need(needs)}"
    if run.ending:
        return "cleaning up"
    if family.host_work:
        return _first([*family.host_work, *family.external])
    if family.status == "waiting" and (wait := next_suspension(family)) and wait.until:
        left = duration(max(wait.until - now, 0))
        return f"{_first(family.suspended)} waits {left} for {wait.awaited}"
    if task := at_work(family):
        return task
    queued = [effect for effect in family.effects if effect.route == "queue"]
    return _first(queued) if queued else "running"


def _spent(family: Family) -> str | None:
    if not (figure := dollars(family.cost)):
        return tokens(family.cost)
    return f"{figure} or more" if family.is_cost_partial else figure


def _first_need(needs: Sequence[WaitReason]) -> str:
    first = needs[0]
    if first.effect_id is None:  # It holds up the whole run, so the others must wait for it.
        return first.title
    return _one_of(_short(first.title), len(needs))


def _first(effects: Sequence[EffectState]) -> str:
    name = _short(effects[0].title)
    if who := _who_does(effects[0]):
        name += f" ({one_line(who)})"
    return _one_of(name, len(effects))


def _one_of(name: str, count: int) -> str:
    return f"{name} +{count - 1}" if count > 1 else name


def _who_does(effect: EffectState) -> str | None:
    request = effect.request
    if not isinstance(request, Task):
        return None
    if effect.route != "external":
        return effect.route
    return effect.adapter or (request.adapter if isinstance(request, AgentRequest) else None)


def _short(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _TITLE_CHARS else f"{line[: _TITLE_CHARS - 1]}…"
