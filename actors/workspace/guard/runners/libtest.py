"""Reads the text of libtest, the harness of Rust's tests, which has no other stable format."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from creche.actors.workspace.guard.runners.events import Tested
from creche.protocol.guard.results import Outcome

_OUTCOMES: dict[str, Outcome] = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}
# With `--nocapture`, what the tests print may stand before the name, or after it.
_TEST = re.compile(
    r"test (\S+|\S.*? \(line \d+\))(?: - [a-z ]+?)? +\.\.\. (ok$|FAILED$|ignored\b)?"
)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d+)\)")
_UNRESOLVED = re.compile(
    r"error(\[E0(061|40[57]|412|42[256]|43[23]|53[12]|560|599|609)\]|: cannot find)"
)
_TERSE_COLUMNS = 87


def rust_error(line: str) -> tuple[str, bool] | None:
    """The line, if it is an error of the compiler's, and whether that is for want of a name."""
    return (line, bool(_UNRESOLVED.match(line))) if re.match(r"error(\[\w+\])?: ", line) else None


class HarnessRun:
    """The tests of one target, from "running 3 tests" to "test result"."""

    def __init__(self, count: int, source: str | None, find: Callable[[str], str]) -> None:
        self._count = count
        self._source = source  # Doctests have none: each names its file, which `find` finds.
        self._find = find
        self._outcomes: dict[str, Outcome | None] = {}
        self._causes: dict[str, tuple[str, bool]] = {}
        self._heading: str | None = None  # "failures:" or "successes:"
        self._quoted: str | None = None  # The test whose output is being shown.
        self._previous = ""
        self._inner_runs = 0  # Those that its tests started, and whose output is shown.
        self._column = 0
        self.has_ended = False

    @property
    def has_names(self) -> bool:
        is_placed = self._source or all(map(_DOCTEST.match, self._outcomes))
        return bool(is_placed) and (not self.has_ended or len(self._outcomes) >= self._count)

    def hear(self, line: str) -> str | None:
        """Take in a line. Gives what the terse format has in its place, if that differs."""
        if re.fullmatch(r"running \d+ tests?", line):
            self._inner_runs += 1
        elif line.startswith("test result: "):
            self.has_ended = self._inner_runs == 0
            self._inner_runs -= 1
        elif self._inner_runs:
            pass
        elif line in ("failures:", "successes:"):
            self._heading = line
            self._quoted = None
        elif self._heading:
            self._hear_details(line)
        elif found := _TEST.search(line):
            outcome = _OUTCOMES.get(found[2])
            self._outcomes[found[1]] = outcome
            return line[: found.start()] + self._terse(found[1], outcome) if outcome else None
        return None

    def events(self) -> Iterator[Tested]:
        # A test with no result beside it passed, unless it is what ended the run.
        unstated: Outcome = "passed" if self.has_ended else "failed"
        for name, (file, own_name) in self._places().items():
            outcome = self._outcomes[name] or unstated
            yield Tested(f"{file}::{own_name}", outcome, file, *self._causes.get(name, ()))

    def _hear_details(self, line: str) -> None:
        if found := re.fullmatch(r"---- (.+) stdout ----", line):
            self._quoted = found[1]
        elif self._quoted is None:
            if self._heading == "failures:" and line.strip() in self._outcomes:
                self._outcomes[line.strip()] = "failed"
        elif self._quoted not in self._causes:
            if error := rust_error(line):
                self._causes[self._quoted] = error
            elif re.match(r"thread .* panicked at .*:$", self._previous) or re.match(
                r"Error: |note: test did not panic|thread .* panicked at '", line
            ):
                self._causes[self._quoted] = (line, False)
        self._previous = line

    def _places(self) -> dict[str, tuple[str, str]]:
        """Each test's file and its name there. An item's doctests are numbered, as lines move."""
        if self._source:
            return {name: (self._source, name) for name in self._outcomes}
        places = {}
        counts: Counter[tuple[str, str]] = Counter()
        doctests = filter(None, map(_DOCTEST.match, self._outcomes))
        for found in sorted(doctests, key=lambda found: int(found[3])):
            counts[found[1], found[2]] += 1
            own_name = f"{found[2]} (doctest {counts[found[1], found[2]]})".lstrip()
            places[found.string] = (self._find(found[1]), own_name)
        return places

    def _terse(self, name: str, outcome: Outcome) -> str:
        done = len(self._outcomes)
        if outcome == "failed":
            progress = f" {done - 1}/{self._count}\n" if self._column else ""
            self._column = 0
            return f"{progress}{name} --- FAILED\n"
        mark = "." if outcome == "passed" else "i"
        self._column = (self._column + 1) % _TERSE_COLUMNS
        return mark if self._column else f"{mark} {done}/{self._count}\n"
