"""Finds a project's list of tickets, and says what to do next with it."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from creche.protocol.present.phrases import counted
from creche.tickets import read_tickets

# Where people and their tools keep one.
_PLACES = (
    *("[Tt][Oo][Dd][Oo].md", "[Tt][Aa][Ss][Kk][Ss].md", "[Bb][Aa][Cc][Kk][Ll][Oo][Gg].md"),
    *("specs/*/tasks.md", ".kiro/specs/*/tasks.md", "openspec/changes/*/tasks.md"),
    *(".taskmaster/tasks/tasks.json", ".beads/issues.jsonl", "backlog/tasks"),
    *("prd.json", "scripts/ralph/prd.json", "*fix_plan.md", ".ralph/*fix_plan.md"),
    *("IMPLEMENTATION_PLAN.md", "docs/[Tt][Oo][Dd][Oo].md"),
)
_PLAN = '`creche backlog plan "what you want"`'


class Choice(NamedTuple):
    """The value of `tickets`, and the person's next step."""

    tickets: str
    advice: str


def choose(folder: Path) -> Choice:
    """The first kind of list that has open tickets, committed or not, or else a name for one."""
    new = "TICKETS.md" if (folder / "TODO.md").exists() else "TODO.md"  # `plan` overwrites nothing.
    remarks = []
    for pattern in _PLACES:
        found = [str(path.relative_to(folder)) for path in sorted(folder.glob(pattern))]
        lists = {path: _read(folder, path) for path in found}
        usable = [path for path, reading in lists.items() if reading.is_usable]
        if len(usable) == 1:
            return Choice(usable[0], lists[usable[0]].advice)
        if usable:
            return Choice(new, f"Next: set `tickets` there to one of {', '.join(usable)}.")
        remarks += [reading.advice for reading in lists.values()]
    return Choice(new, "\n".join([*remarks[:1], advice_on(folder, new)]))


def advice_on(folder: Path, tickets: str) -> str:
    if (folder / tickets).exists():
        return _read(folder, tickets).advice
    return f"Next: list your tickets in {tickets}, or have them written: {_PLAN}."


class _Reading(NamedTuple):
    is_usable: bool
    advice: str


def _read(folder: Path, tickets: str) -> _Reading:
    try:
        with contextlib.chdir(folder):
            count = len(read_tickets(tickets).tickets)
    except ValueError as error:
        return _Reading(False, str(error))
    if not count:
        return _Reading(False, f"{tickets} has no open ticket.")
    next_step = "Next: `creche backlog` shows the plan, and `creche backlog start` begins."
    return _Reading(True, f"{tickets} has {counted(count, 'open ticket')}. {next_step}")
