"""What a check has found out about a change, as a process and the journal see it."""

from typing import Literal

from creche.protocol.base.record import Record

# Whether a test shows the change:
# - "tests": one fails on the old code for its behaviour, and passes now;
# - "new-names": they fail on the old code only because it lacks a name;
# - "none": no test fails on the old code;
# - "unknown": there are no results of single tests, or nobody asked.
Proof = Literal["tests", "new-names", "none", "unknown"]
# What has become of old tests:
# - "broken": they fail as they were, and pass only as they have been changed;
# - "missing": they no longer run, even with the protected paths as they were;
# - "removed": a change to a protected path keeps them from running;
# - "edited": what they assert has been altered.
TestChange = Literal["broken", "missing", "removed", "edited"]


class ChangedTests(Record, frozen=True):
    """The old tests of one file that a change has altered in one way."""

    path: str  # Empty if the runner does not say.
    how: TestChange
    names: tuple[str, ...] = ()
    detail: str = ""  # Such as the lines that are gone.


class Trick(Record, frozen=True):
    """Something in a change that could make a check pass with the work undone. It may be honest."""

    kind: str
    path: str
    text: str  # A sentence that says what is there.
    line: int = 0  # In the new file, if it is about one line.


class Tests(Record, frozen=True, kw_only=True):
    """What became of a check's tests. A long list ends with a count of what it leaves out."""

    runners: tuple[str, ...] = ()  # With none, the check went by its exit code.
    total: int = 0
    passed: int = 0
    skipped: int = 0
    failed: tuple[str, ...] = ()
    failed_before: tuple[str, ...] = ()  # They fail as they did at the start, and do not count.
    missing: tuple[str, ...] = ()  # They ran at the start, and no longer do.
    flaky: tuple[str, ...] = ()  # They failed, and then passed with the same files.
    changed: tuple[ChangedTests, ...] = ()  # Only if the check passes as the files stand.
    proof: Proof = "unknown"
    proven_by: tuple[str, ...] = ()  # The tests that fail on the old code.
