"""What one run of a check shows of each test, whichever runner ran it."""

from typing import Literal

from creche.protocol.base.record import Record

Outcome = Literal["passed", "failed", "skipped"]  # A failure that is expected counts as skipped.
CANARY = "creche_canary"  # In the name of the test that is added to see whether a check can fail.


class Case(Record, frozen=True, omit_defaults=True):
    """How one test ended, or why one file of tests could not be loaded."""

    outcome: Outcome
    file: str = ""  # From the top of the repository. In Go it is the package's folder.
    message: str = ""  # A line that says why it failed.
    lacks_name: bool = False  # It failed for want of a module, a function or an argument.


class Results(Record, frozen=True):
    """All the tests of one run. A test has the same name in a checkout and in any copy of it."""

    runners: tuple[str, ...]
    cases: dict[str, Case] = {}
    unloaded: dict[str, Case] = {}  # The files or packages that did not import or compile.
    has_ended: bool = True  # Each runner that began came to its own end.
    has_run_all: bool = True  # And none gave up at a failure, as `pytest -x` does.
    has_junit_failure: bool = False  # Only a report shows it, so no hook can make its runner go on.

    def named(self, outcome: Outcome) -> set[str]:
        """The names of the tests that ended so."""
        return {name for name, case in self.cases.items() if case.outcome == outcome}

    @property
    def failures(self) -> dict[str, Case]:
        """The tests that failed, and what could not be loaded."""
        failed = {name: case for name, case in self.cases.items() if case.outcome == "failed"}
        return self.unloaded | failed
