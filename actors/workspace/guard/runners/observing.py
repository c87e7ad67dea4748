"""Runs a command while its test runners report to us."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import trio
from msgspec.structs import replace

from creche.actors.kernel.nursery import nursery_until_exit
from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.system.secrets import Secrets
from creche.actors.workspace.files import scratch
from creche.actors.workspace.guard.runners import (
    cargo,
    events,
    go,
    javascript,
    launcher,
    mentions,
    python,
)
from creche.actors.workspace.guard.runners.runner import Scene
from creche.protocol.base.limits import MAX_RESULTS_BYTES
from creche.protocol.guard.results import Results
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

if TYPE_CHECKING:
    from creche.actors.workspace.guard.runners.junit import JunitReports

RUNNERS = [
    python.PYTEST,
    python.UNITTEST,
    javascript.JEST,
    javascript.VITEST,
    javascript.MOCHA,
    javascript.NODE_TEST,
    go.GO,
    cargo.CARGO,
]
_WATCH_S = 1
_ENDLESS = (
    f"Creche stopped this command, since its tests had reported over {MAX_RESULTS_BYTES:,} bytes "
    "of results. Do they run in a loop?\n"
)


async def observe(
    execute: Execute,
    request: ShellRequest,
    context: ExecContext,
    *,
    top: str,
    junit: Sequence[str],
    records: Path,
    is_lenient: bool = False,
) -> tuple[ShellResult, Results | None]:
    """Run a command in the checkout at `top`. Gives its result, and its tests' if it ran any.

    If it `is_lenient`, failed tests alone do not fail a runner, so the command goes on after them.
    """
    folder = Path(context.cwd, request.cwd or "")
    secrets = context.secrets
    async with scratch(records) as temp:
        hooked = temp / "results"
        hooked.mkdir()
        if is_lenient:
            (hooked / events.LENIENT).touch()
        request = replace(request, env=request.env | {events.VARIABLE: str(hooked)})
        env = {**context.env, **request.env}
        found = await trio.to_thread.run_sync(mentions.find, request.line, folder, top, env)
        scene = Scene(request.line, folder, env, temp, found)
        request, context = await trio.to_thread.run_sync(_with_hooks, request, context, scene)
        reports = await trio.to_thread.run_sync(_reports, junit, folder)
        result = None
        async with nursery_until_exit() as nursery:
            nursery.start_soon(_cancel_once_full, hooked, nursery.cancel_scope)
            result = await execute(request, context.allowing(temp))
        if result is None:
            context.log(f"\n[creche] {_ENDLESS}".encode())
            return ShellResult(1, "", _ENDLESS), None
        has_passed = result.ok and not is_lenient
        results = await trio.to_thread.run_sync(_results, hooked, reports, top, has_passed, secrets)
    if reports:
        for problem in reports.problems:
            context.log(f"\n[creche] No results: {problem}\n".encode(errors="replace"))
    return result, results


def add_canary(results: Results, top: str) -> bool:
    """Add a test that must fail beside those of `results`. False if there is no way to."""
    return any(
        runner.add_canary(results, Path(top))
        for runner in RUNNERS
        if runner.name in results.runners
    )


async def _cancel_once_full(hooked: Path, command: trio.CancelScope) -> None:
    while not command.cancel_called:
        await trio.sleep(_WATCH_S)
        with contextlib.suppress(OSError):  # A hook may take its file back.
            if sum(file.stat().st_size for file in hooked.iterdir()) > MAX_RESULTS_BYTES:
                command.cancel()


def _with_hooks(
    request: ShellRequest, context: ExecContext, scene: Scene
) -> tuple[ShellRequest, ExecContext]:
    env = dict(scene.env)
    for environment in dict.fromkeys(runner.environment for runner in RUNNERS):
        changed = {**env, **environment(scene._replace(env=env))}
        env = {name: value for name, value in changed.items() if value is not None}
    kept = {name: value for name, value in context.env.items() if name in env}
    added = {name: value for name, value in env.items() if kept.get(name) != value}
    command = launcher.through(request.command, scene.env, scene.scratch)
    return replace(request, command=command, env=added), dataclasses.replace(context, env=kept)


def _reports(patterns: Sequence[str], folder: Path) -> "JunitReports | None":
    if not patterns:
        return None
    from creche.actors.workspace.guard.runners.junit import JunitReports  # It loads an XML parser.

    return JunitReports(patterns, str(folder))


def _results(
    hooked: Path, reports: "JunitReports | None", top: str, has_passed: bool, secrets: Secrets
) -> Results | None:
    def add_up(heard: Iterable[events.RunnerEvent]) -> Results | None:
        return events.add_up(_with_messages_hidden(heard, secrets), top, has_passed)

    results = add_up(events.read(hooked))
    if reports is None:
        return results
    reported = reports.events(known=[*results.cases, *results.unloaded] if results else [])
    whole = add_up(itertools.chain(events.read(hooked), reported))
    if whole and whole.failures.keys() - (results.failures if results else ()):
        return replace(whole, has_junit_failure=True)
    return whole


def _with_messages_hidden(
    heard: Iterable[events.RunnerEvent], secrets: Secrets
) -> Iterator[events.RunnerEvent]:
    """Hide secrets while they are whole, since a message is about to be cut short."""
    for event in heard:
        if isinstance(event, events.Tested | events.Unloaded) and event.message:
            yield replace(event, message=secrets.hide_in_start(event.message))
        else:
            yield event
