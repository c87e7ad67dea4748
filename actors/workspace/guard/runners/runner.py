"""`Runner`: what Creche must know of a test runner. Each has a file, and a line in `observing`."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from creche.protocol.guard.results import Results


class Runner(NamedTuple):
    """How to have one runner write the events of `events.py`, and how to add a test for it."""

    name: str  # As its `Begin` has it.
    # What to add to the environment, given that and a scratch folder. Runners may share it.
    environment: Callable[[Mapping[str, str], Path], dict[str, str]]
    # Adds a test that must fail, given the results and the top of a copy. False if it cannot.
    add_canary: Callable[[Results, Path], bool]
    # Mends a shell command which would undo `environment` by setting a variable.
    keep_environment: Callable[[str], str] = lambda command: command


def files_that_passed(results: Results, top: Path, *suffixes: str) -> list[Path]:
    """The files in `top` with one of these endings in which a test passed, in order of running."""
    files = {case.file: None for case in results.cases.values() if case.outcome == "passed"}
    paths = (top / file for file in files if file.endswith(suffixes))
    # A link could lead out of the copy, to the user's own file.
    return [p for p in paths if p.is_file() and p.resolve().is_relative_to(top.resolve())]
