"""Reads a check's result back from the journal."""

import msgspec

from creche.protocol.journal.effects import Request, ShellRequest
from creche.protocol.journal.events import EffectResolved
from creche.protocol.journal.tasks import CheckResult


def is_check(request: Request) -> bool:
    return isinstance(request, ShellRequest) and request.guard is not None


def check_result(outcome: EffectResolved) -> CheckResult:
    """A check's result. Only its `ok` says whether it passed: its exit code may say otherwise."""
    return msgspec.convert(outcome.value, CheckResult)
