"""A run in one line. What matters most comes first, since a host cuts the end off."""

from creche.protocol.journal.effects import Task
from creche.protocol.present.phrases import counted, duration, one_line, price
from creche.protocol.run import suspension
from creche.protocol.run.family import Family
from creche.protocol.run.pending import EffectState

_TITLE_CHARS = 48


def status_line(family: Family, now: float) -> str:
    run = family.head
    seconds = (run.updated_at if run.finished else now) - run.start.at
    dollars, _, tokens = price(family.cost).partition(", ")
    parts = [
        f"creche {_short(run.process)}: {_state(family, now)}",
        duration(max(seconds, 0)),
        tokens if family.cost.usd is None else dollars + " or more" * family.is_cost_partial,
        counted(family.warning_count, "warning") if family.warning_count else "",
    ]
    return " · ".join(filter(None, parts))


def at_work(family: Family) -> str:
    """The first task that is under way, and who does it."""
    external = list(family.external)
    return _first([effect for effect in external if effect.launched] or external)


def _state(family: Family, now: float) -> str:
    run = family.head
    if run.finished:
        return family.status
    if family.paused:
        return "NEEDS YOU: paused"
    if family.lacks_environment:
        return f"NEEDS YOU: `creche resume {run.id}`"
    if asked := family.questions or [e for e in family.effects if e.is_attached]:
        return f"NEEDS YOU: {_first(asked)}"
    if run.ending:
        return "cleaning up"
    if family.host_work:
        return _first([*family.host_work, *family.external])
    if family.status == "waiting" and family.suspended and (why := family.suspended[0].suspended):
        left = duration(max(why.resumes_at - now, 0))
        return f"{_first(family.suspended)} waits {left} for {suspension.awaited(why)}"
    return at_work(family) or _first([e for e in family.effects if e.route == "queue"]) or "running"


def _first(effects: list[EffectState]) -> str:
    if not effects:
        return ""
    effect, more = effects[0], len(effects) - 1
    agent = effect.adapter or getattr(effect.request, "adapter", None)
    who = agent if effect.route == "external" else effect.route
    who = who if isinstance(effect.request, Task) else None
    return _short(effect.title) + (f" ({one_line(who)})" if who else "") + f" +{more}" * bool(more)


def _short(text: str) -> str:
    line = one_line(text)
    return line if len(line) <= _TITLE_CHARS else f"{line[: _TITLE_CHARS - 1]}…"
