"""Runs a command while its test runners report to us."""

from collections.abc import Sequence
from pathlib import Path

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.protocol.guard.results import Results
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult


async def observe(
    execute: Execute,
    request: ShellRequest,
    context: ExecContext,
    *,
    top: str,
    junit: Sequence[str],
    records: Path,
) -> tuple[ShellResult, Results | None]:
    """Run a command in the checkout at `top`. Gives its result, and its tests' if it ran any."""
    return await execute(request, context), None


def add_canary(results: Results, top: str) -> bool:
    """Add a test that must fail beside those of `results`. False if there is no way to."""
    return False
