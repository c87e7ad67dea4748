"""A trial is one run of a check on one version of the files. These are the rules for reading one.

Every trial is read against the start: the trial of the files as they were before the work.
"""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import NamedTuple

from msgspec.structs import replace

from creche.protocol.base.record import Record
from creche.protocol.guard.evidence import Proof
from creche.protocol.guard.results import CANARY, Case, Results

TIMED_OUT = 124  # As `timeout` exits.
NO_RESULTS = Results(runners=())
# As Jest, Vitest, c8, nyc, Node, coverage.py and pytest-cov say it. Make may echo the option alone.
_TOO_LITTLE_COVERAGE = re.compile(
    r"(?i)coverage.{0,100}(not met|does not meet|not reached|less than fail-under)"
    r"|uncovered.{0,100}exceeds? .{0,100}threshold"
)
_NUMBER = re.compile(r"0x[0-9a-f]+|[0-9a-f]{8,}|\d+")


class Trial(Record, frozen=True):
    """How one run of a check went."""

    exit_code: int
    stdout: str = ""
    stderr: str = ""
    seconds: float = 0
    results: Results = NO_RESULTS
    flaky: tuple[str, ...] = ()
    is_retry: bool = False
    is_lenient: bool = False  # Tests failed, and their runners were told to exit with 0 even so.

    @property
    def has_passed(self) -> bool:
        """Whether the command itself calls it a pass."""
        return self.exit_code == 0 and not self.is_lenient

    @property
    def is_stopped_by_tests(self) -> bool:
        """Whether a lenient trial might have come further."""
        return bool(self.results.failures) and self.exit_code != 0 and not self.is_lenient

    @property
    def complaints(self) -> str:
        """All that it said, if anything in it failed."""
        messages = [case.message for case in self.results.failures.values()]
        if self.exit_code == 0 and not messages:
            return ""
        return "\n".join([self.stdout, self.stderr, *messages])

    @property
    def canary(self) -> Case | None:
        """The test that was added to fail, if it ran."""
        return next((case for name, case in self.results.cases.items() if CANARY in name), None)

    @property
    def hides_canary(self) -> bool:
        """Whether that test ran, and did not fail the check."""
        canary = self.canary
        return canary is not None and (canary.outcome != "failed" or self.has_passed)


def retried(first: Trial, second: Trial, command: str) -> Trial:
    """The second of two trials of the same files, with what failed only in the first as flaky.

    If the command recovered and no test did, the command itself is named.
    """
    flaky = sorted(first.results.named("failed") & second.results.named("passed"))
    is_forgiven = second.is_lenient and not first.is_lenient
    if not flaky and first.exit_code != 0 and second.exit_code == 0 and not is_forgiven:
        flaky = [command]
    return replace(second, flaky=tuple(flaky), is_retry=True)


def does_better(trial: Trial, other: Trial) -> bool:
    """Whether one of two trials of the same files comes further, or passes more tests."""

    def merit(each: Trial) -> tuple[bool, bool, int]:
        return each.has_passed, each.exit_code == 0, len(each.results.named("passed"))

    return merit(trial) > merit(other)


def with_steady_names(first: Trial, second: Trial) -> Trial:
    """The first of two trials of the same files, less the tests whose names were made up anew."""
    if not second.results.has_run_all or not second.results.cases:
        return first
    cases = first.results.cases
    steady = {name: case for name, case in cases.items() if name in second.results.cases}
    return replace(first, results=replace(first.results, cases=steady))


def with_steady_failures(first: Trial, second: Trial) -> Trial:
    """The first of two trials of the same files, in which a test passes if it does in either."""
    passes = {name: second.results.cases[name] for name in second.results.named("passed")}
    return replace(first, results=replace(first.results, cases=first.results.cases | passes))


class Standard(NamedTuple):
    """What a trial must come up to."""

    start: Trial | None = None  # If it is not known, only the exit code counts.
    allow_failing: bool = False

    @property
    def is_lenient(self) -> bool:
        """Whether runners must go on after failed tests, or the rest of the command never runs."""
        start = self.start
        return self.allow_failing and bool(
            start and (start.is_lenient or start.is_stopped_by_tests)
        )

    @property
    def excused(self) -> set[str]:
        """The tests that may fail: those that did at the start, if that counts as a pass."""
        start = self.start
        if start and start.has_passed:
            return set(start.results.failures)
        if start and self.allow_failing and _is_telling(start):
            return start.results.named("failed")
        return set()

    def failures(self, trial: Trial) -> dict[str, Case]:
        """The failed tests that count against a trial."""
        if trial.has_passed and not self.start:
            return {}
        excused = self.excused
        return {name: case for name, case in trial.results.failures.items() if name not in excused}

    def has_ended_early(self, trial: Trial) -> bool:
        """Whether its runner was cut short, as by an exit in the code under test."""
        had_ended = bool(self.start and self.start.results.has_ended)
        return had_ended and not trial.results.has_ended

    def passes(self, trial: Trial) -> bool:
        if self.failures(trial) or self.has_ended_early(trial):
            return False
        if trial.exit_code == 0:
            return True
        # A runner with no hook cannot be lenient, so its old failures still fail the command.
        is_as_at_start = self.start is not None and trial.exit_code == self.start.exit_code
        return trial.results.has_junit_failure and is_as_at_start and _is_telling(trial)

    def lacks_only_coverage(self, trial: Trial) -> bool:
        """Whether all its tests pass, and it fails since they cover too little of the code."""
        results = trial.results
        if (
            trial.exit_code == 0
            or self.failures(trial)
            or not (results.cases and results.has_ended)
        ):
            return False
        return _TOO_LITTLE_COVERAGE.search(f"{trial.stdout}\n{trial.stderr}") is not None

    def may_be_chance(self, failed: Trial) -> bool:
        """Whether a failure could be a flake, as it is not if the start had the same."""
        start = self.start
        if self.lacks_only_coverage(failed):
            return False
        if start is None or self.passes(start):
            return True
        failures = self.failures(failed)
        return bool(failures) and failures.keys().isdisjoint(start.results.failures)

    def lost(self, trial: Trial) -> set[str]:
        """The tests that ran at the start, and that a trial skips or lacks, even if they failed.

        A name may hold a time or an address. So a test is not lost if a new one passes whose name
        differs only in its numbers.
        """
        if not self.start:
            return set()
        before = self.start.results
        now = trial.results
        wanted = before.named("passed") | before.named("failed")
        lost = wanted - now.named("passed") - now.named("failed")
        lost = _unmatched(lost, before, now, lambda name, _: _NUMBER.sub("#", name))
        files = {case.file for case in now.cases.values() if case.outcome != "skipped"}
        for name, case in before.unloaded.items():
            if case.file and name not in now.unloaded and not _has_within(files, case.file):
                lost.add(name)
        return lost

    def file_of(self, name: str) -> str:
        """The file of a test that the start had."""
        case = self._before.cases.get(name) or self._before.unloaded.get(name)
        return case.file if case else ""

    def unmoved(self, names: set[str], trial: Trial) -> set[str]:
        """Those of the lost tests that do not pass in another file now."""
        return _unmatched(names, self._before, trial.results, _own_name)

    @property
    def _before(self) -> Results:
        return self.start.results if self.start else NO_RESULTS


def proof_of(
    now: Trial, on_old_code: Trial | None, unaltered: Collection[str] = ()
) -> tuple[Proof, list[str]]:
    """Whether a test shows the change, and which. Both trials are of the same tests.

    The `unaltered` tests passed at the start, so they can fail on the old code only by chance.
    """
    if not (now.results.cases and on_old_code and on_old_code.results.runners):
        return "unknown", []
    old = on_old_code.results
    passing = now.results.named("passed").difference(now.flaky, unaltered)
    mended = {name: old.cases[name] for name in old.named("failed") & passing}
    if by_behaviour := sorted(name for name, case in mended.items() if not case.lacks_name):
        return "tests", by_behaviour
    if by_name := sorted(mended.keys() | (old.unloaded.keys() - now.results.unloaded.keys())):
        return "new-names", by_name
    return ("none" if old.has_ended else "unknown"), []


def is_among(file: str, paths: Collection[str]) -> bool:
    """Whether a test's file is one of `paths`, or its package holds one of them."""
    return file in paths or any((posixpath.dirname(path) or ".") == file for path in paths)


def may_have_changed(file: str, paths: Collection[str]) -> bool:
    """Whether a test's text may be in one of `paths`. In Rust, its file is its crate's root."""
    is_in_crate = file.endswith(".rs") and any(path.endswith(".rs") for path in paths)
    return not file or is_in_crate or is_among(file, paths)


def _is_telling(trial: Trial) -> bool:
    """Whether some tests fail, and yet all were run, so that a new failure would show."""
    results = trial.results
    has_run_all = results.has_ended and results.has_run_all
    return has_run_all and bool(results.failures) and bool(results.named("passed"))


def _unmatched(
    names: set[str], before: Results, now: Results, likeness: Callable[[str, Case], str]
) -> set[str]:
    """Those of `names` for which no new test that passes can stand, one for one."""
    new = now.named("passed") - before.cases.keys()
    stand_ins = Counter(likeness(name, now.cases[name]) for name in new)
    unmatched = set()
    for name in sorted(names):
        is_gone = name in before.cases and name not in now.cases
        if is_gone and stand_ins[like := likeness(name, before.cases[name])]:
            stand_ins[like] -= 1
        else:
            unmatched.add(name)
    return unmatched


def _own_name(name: str, case: Case) -> str:
    return name.removeprefix(case.file)


def _has_within(files: Collection[str], path: str) -> bool:
    return any(f"{file}/".startswith(f"{path}/") for file in files)
