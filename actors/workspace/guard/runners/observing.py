"""Runs a command while its test runners report to us."""

import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio
from msgspec.structs import replace

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.workspace.guard.runners import events, javascript, python
from creche.protocol.guard.results import Results
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

RUNNERS = [
    python.PYTEST,
    javascript.JEST,
    javascript.VITEST,
    javascript.MOCHA,
    javascript.NODE_TEST,
]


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
    records.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=records, ignore_cleanup_errors=True) as scratch:
        reports = Path(scratch, "results")
        reports.mkdir()
        request = replace(request, env=request.env | {events.VARIABLE: str(reports)})
        result = await execute(_with_hooks(request, context.env, Path(scratch)), context)
        return result, await trio.to_thread.run_sync(
            events.add_up, events.read(reports), top, result.ok
        )


def add_canary(results: Results, top: str) -> bool:
    """Add a test that must fail beside those of `results`. False if there is no way to."""
    return any(
        runner.add_canary(results, Path(top))
        for runner in RUNNERS
        if runner.name in results.runners
    )


def _with_hooks(request: ShellRequest, inherited: Mapping[str, str], scratch: Path) -> ShellRequest:
    env = dict(request.env)
    for environment in dict.fromkeys(runner.environment for runner in RUNNERS):
        env |= environment({**inherited, **env}, scratch)
    is_for_shell = isinstance(request.command, str)
    script = request.command if isinstance(request.command, str) else shlex.join(request.command)
    for keep in dict.fromkeys(runner.keep_environment for runner in RUNNERS):
        script = keep(script)
    return replace(request, command=script if is_for_shell else shlex.split(script), env=env)
