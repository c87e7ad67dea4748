"""A check's result and its evidence, in words."""

from creche.protocol.base.text import length_of
from creche.protocol.guard.evidence import Tests
from creche.protocol.journal.tasks import CheckResult
from creche.protocol.present.phrases import counted


def gist_of(result: CheckResult) -> str:
    """Why a check is `ok`, or is not, in a few words. The exit code alone does not say."""
    tests = result.tests
    if result.ok:
        return _passes(tests)
    if result.weakened:
        paths = ", ".join(result.protected)
        return f"weakened: it passes only with protected files changed: {paths}"
    if faults := faults_of(tests):
        return faults
    if result.exit_code and not tests.failed_before:
        return f"exit {result.exit_code}"
    return result.feedback.strip().partition("\n")[0].removesuffix(".")


def faults_of(tests: Tests) -> str | None:
    """How many tests fail or are missing, if any."""
    faults = []
    if failed := length_of(tests.failed):
        # A file that could not be loaded is among the failures, and its tests are not in the total.
        among = f"{failed:,} of {counted(tests.total, 'test')}"
        subject = among if failed <= tests.total else counted(failed, "test")
        faults.append(f"{subject} {'fails' if failed == 1 else 'fail'}")
    if missing := length_of(tests.missing):
        faults.append(f"{counted(missing, 'test is', 'tests are')} missing")
    return ", and ".join(faults) or None


def proof_of(tests: Tests | None) -> str:
    """Whether a test shows a change, as a sentence. `tests` is None if no check gave any."""
    if tests is None:
        return "No test shows the change: no check has given a result."
    match tests.proof:
        case "tests":
            return "A test shows the change: it fails on the old code, and passes now."
        case "new-names":
            return "Its tests use a name that the old code lacks, so their failure is no proof."
        case "none":
            return "No test shows the change: none fails on the old code."
        case "unknown" if tests.runners:
            return "No test shows the change: its tests were not tried on the old code."
        case "unknown":
            return "No test shows the change: the check went by its exit code alone."


def _passes(tests: Tests) -> str:
    if not tests.runners:
        return "exit 0"
    others = {"failing as before": tests.failed_before, "flaky": tests.flaky}
    counts = [f"{length_of(names):,} {words}" for words, names in others.items() if names]
    return ", ".join([counted(tests.passed, "test passes", "tests pass"), *counts])
