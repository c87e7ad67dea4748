"""`Runner`: what Creche must know of a test runner. Each has a file, and a line in `observing`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from creche.actors.workspace.guard.runners.mentions import Mention
from creche.protocol.guard.results import Results


class Scene(NamedTuple):
    """A command that is about to be observed."""

    command: str
    folder: Path
    env: Mapping[str, str]
    scratch: Path  # It is deleted afterwards.
    mentions: list[Mention]


class Runner(NamedTuple):
    """How to have one runner write the events of `events.py`, and how to add a test for it."""

    name: str  # As its `Began` has it.
    # What to change in it, where None takes a variable away. Runners may share this.
    environment: Callable[[Scene], Mapping[str, str | None]]
    # Adds a test that must fail, given the results and the top of a copy. False if it cannot.
    add_canary: Callable[[Results, Path], bool]


def files_that_passed(results: Results, top: Path, *suffixes: str) -> list[Path]:
    """The files in `top` with one of these endings in which a test passed, in order of running."""
    files = {case.file: None for case in results.cases.values() if case.outcome == "passed"}
    paths = (top / file for file in files if file.endswith(suffixes))
    return [path for path in paths if is_own_file(path, top)]


def is_own_file(path: Path, top: Path) -> bool:
    """Whether a file is in `top`. A link could lead out of a copy, to the user's own file."""
    return path.is_file() and path.resolve().is_relative_to(top.resolve())
