"""What the hooks in a project's test runners write, and how that adds up to `Results`.

Each process appends lines of JSON to a file of its own, in the folder that `VARIABLE` names. It
writes each as it happens, so an early exit shows as a `Began` with no `End`. Paths are absolute,
in names too. A hook takes the variable away from its tests, so the runs that they start are silent.

If that folder holds a file named `LENIENT`, a runner exits with 0 when it has run all its tests and
nothing but tests has failed. The rest of the command then runs as if they had passed.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec

from creche.protocol.guard.results import Case, Outcome, Results

VARIABLE = "CRECHE_RESULTS"
LENIENT = "lenient"
_MESSAGE_CHARS = 200
COLOUR = re.compile(r"\x1b\[[0-9;]*m")


class _Event(msgspec.Struct, frozen=True, tag_field="event", rename="camel"):
    pass


class Began(_Event, frozen=True, tag="begin"):
    runner: str


class Tested(_Event, frozen=True, tag="test"):
    name: str
    outcome: Outcome
    file: str | None = None
    message: str | None = None
    lacks_name: bool = False


class Unloaded(_Event, frozen=True, tag="unloaded"):
    name: str
    file: str | None = None
    message: str | None = None
    lacks_name: bool = False


class End(_Event, frozen=True, tag="end"):
    has_run_all: bool = True


RunnerEvent = Began | Tested | Unloaded | End


def read(folder: Path) -> Iterator[RunnerEvent]:
    """The events in a folder, oldest file first. A line that is torn is left out."""
    decoder = msgspec.json.Decoder(RunnerEvent)
    files = filter(Path.is_file, folder.glob("*"))
    for path in sorted(files, key=lambda path: path.stat().st_mtime_ns):
        with path.open(errors="replace", encoding="utf-8") as lines:
            for line in lines:
                with contextlib.suppress(msgspec.DecodeError):
                    yield decoder.decode(line)


def add_up(events: Iterable[RunnerEvent], top: str, has_passed: bool) -> Results | None:
    """The results of a command in the checkout at `top`, or None if no runner began."""
    places = _Places(top)
    runners: list[str] = []
    ends: list[End] = []
    cases: dict[str, Case] = {}
    unloaded: dict[str, Case] = {}
    for event in events:
        match event:
            case Began():
                runners.append(event.runner)
            case Tested():
                name = places.relative(event.name)
                case = _case(event, event.outcome, places)
                if name not in cases or _overrides(case, cases[name], has_passed):
                    cases[name] = case
            case Unloaded():
                unloaded.setdefault(places.relative(event.name), _case(event, "failed", places))
            case End():
                ends.append(event)
    if not runners:
        return None
    has_ended = len(ends) >= len(runners)
    return Results(
        runners=tuple(dict.fromkeys(runners)),
        cases=cases,
        unloaded=unloaded,
        has_ended=has_ended,
        has_run_all=has_ended and all(end.has_run_all for end in ends),
    )


class _Places:
    """Takes the path of a checkout out of text, so that any copy gives the same."""

    def __init__(self, top: str) -> None:
        paths = {top, os.path.realpath(top)}
        escaped = {path.encode("unicode_escape").decode() for path in paths}  # In pytest's ids.
        spellings = sorted(paths | escaped, key=len, reverse=True)
        self._top = re.compile(rf"(?:{'|'.join(map(re.escape, spellings))})(?:(/)|(?![\w.-]))")

    def relative(self, text: str) -> str:
        return self._top.sub(lambda found: "" if found[1] else ".", text)


def _case(event: Tested | Unloaded, outcome: Outcome, places: _Places) -> Case:
    file = places.relative(event.file or "")
    if os.path.isabs(file):
        file = ""
    if outcome != "failed":
        return Case(outcome, file)
    message = COLOUR.sub("", event.message or "").strip().partition("\n")[0]
    return Case(outcome, file, places.relative(message)[:_MESSAGE_CHARS], event.lacks_name)


def _overrides(later: Case, earlier: Case, has_passed: bool) -> bool:
    """Whether a test's later result stands. A pass makes up for a failure if the command agrees."""
    if later.outcome == "skipped":
        return False
    if earlier.outcome == "failed":
        return later.outcome == "passed" and has_passed
    return True
