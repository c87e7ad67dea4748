"""Makes the trials of a check: in its own folder, or in a copy with some files as they were."""

import contextlib
import dataclasses
import filecmp
import math
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

import msgspec
import trio

from creche.actors.system.command import Execute
from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.guard.commands import scripts
from creche.actors.workspace.guard.copies.restored_copy import (
    CannotCopy,
    Merge,
    RestoredCopy,
    restored_copy,
)
from creche.actors.workspace.guard.own_files.running import run_on_own_files
from creche.actors.workspace.guard.runners.observing import add_canary, observe
from creche.actors.workspace.guard.turns import Turns
from creche.actors.workspace.plain_paths import plain_records
from creche.actors.workspace.records import as_stored
from creche.protocol.guard.results import Results
from creche.protocol.guard.trials import NO_RESULTS, TIMED_OUT, Standard, Trial, retried
from creche.protocol.journal.effects import Guard, ShellRequest
from creche.protocol.journal.tasks import ShellResult

_LEAST_PATIENCE_S = 120


@dataclasses.dataclass(frozen=True)
class Trier:
    """Runs one check's command. Only a trial in place raises TaskTimeout."""

    git: Git
    request: ShellRequest
    context: ExecContext
    execute: Execute
    turns: Turns
    top: str  # Of the checkout. Outside git, it is the command's own folder.
    is_lenient: bool = False  # Its test runners exit with 0, if nothing but tests failed.
    ports: trio.Lock | None = None  # Held for each trial that has no loopback of its own.

    @property
    def guard(self) -> Guard:
        return self.request.guard or Guard()

    def at(self, top: str) -> "Trier":
        return dataclasses.replace(self, top=top)

    def within(self, sandbox: Sandbox | None) -> "Trier":
        return dataclasses.replace(self, context=dataclasses.replace(self.context, sandbox=sandbox))

    def lenient(self) -> "Trier":
        return dataclasses.replace(self, is_lenient=True)

    def say(self, text: str) -> None:
        """Tell a reader of the check's log what comes next."""
        self.context.log(f"\n[creche] {text}\n".encode())

    async def in_place(self) -> Trial:
        async with self._ports, self.turns.beside_others():
            return await self._try(None)

    async def again_in_place(self, failed: Trial) -> Trial:
        return await self._retry(failed, partial(self._try, None))

    async def in_copy(
        self,
        repository: Repository,
        restored: Sequence[Delta],
        *,
        merge: Merge | None = None,
        retry_unless: Standard,
    ) -> Trial:
        """A trial of today's code, with the `restored` files as they were. Raises CannotCopy.

        It is made once more if it does not come up to the standard `retry_unless`.
        """
        copying = self._copy(repository, restored, merge, may_link=True)
        async with copying as copy, self._ports, self.turns.beside_others():
            trial = await self._try(copy, repository.folder)
        if self.is_worth_a_retry(trial, retry_unless):
            return await self.again_in_copy(trial, repository, restored, merge)
        return trial

    async def again_in_copy(
        self,
        failed: Trial,
        repository: Repository,
        restored: Sequence[Delta],
        merge: Merge | None = None,
    ) -> Trial:
        """Retry in a new copy, without what the failed run wrote. With no copy, it has failed."""
        with contextlib.suppress(CannotCopy):
            async with self._copy(repository, restored, merge, may_link=True) as copy:
                return await self._retry(failed, partial(self._try, copy, repository.folder))
        return failed

    async def to_compare(
        self,
        repository: Repository,
        restored: Sequence[Delta],
        *,
        merge: Merge | None = None,
        canary_beside: Results | None = None,
        patience_s: float = math.inf,
    ) -> Trial | None:
        """A trial that a check can do without. None if no canary could be added.

        Its copy has no link to the person's files. Raises CannotCopy, also if it fails for that.
        """
        async with self._copy(repository, restored, merge, may_link=False) as copy:
            if canary_beside and not add_canary(canary_beside, copy.path):
                return None
            trial = Trial(TIMED_OUT)
            async with self._ports, self.turns.beside_others():
                with trio.move_on_after(patience_s):
                    trial = await self._try(copy, repository.folder)
        if missed := copy.missed_in(trial.complaints):
            raise CannotCopy(f"It fails in a copy, which lacks ../{min(missed)}.")
        return trial

    async def dry_run(self, repository: Repository) -> tuple[Trial, list[str]]:
        """A trial in a copy, and the files that it has changed there. Raises CannotCopy."""
        paths = await self.git.at(repository.top).unignored()
        async with self._copy(repository, [], None, may_link=False) as copy, self._ports:
            trial = await self._try(copy, repository.folder)
            compare = partial(filecmp.cmpfiles, repository.top, copy.path, paths, shallow=False)
            _, changed, _ = await trio.to_thread.run_sync(compare)
        return trial, [path for path in changed if os.path.isfile(f"{repository.top}/{path}")]

    @property
    def _ports(self) -> AbstractAsyncContextManager[None]:
        sandbox = self.context.sandbox
        if self.ports is None or (sandbox and sandbox.has_own_ports):
            return contextlib.nullcontext()
        return self.ports

    @contextlib.asynccontextmanager
    async def _context_of_trial(self) -> AsyncIterator[ExecContext]:
        """In a sandbox, each trial has a temporary folder of its own."""
        if self.context.sandbox is None:
            yield self.context
            return
        async with scratch(plain_records(self.git.home, self.git.run_id)) as temp:
            yield self.within(dataclasses.replace(self.context.sandbox, temp=str(temp))).context

    def _copy(
        self, repository: Repository, restored: Sequence[Delta], merge: Merge | None, may_link: bool
    ) -> AbstractAsyncContextManager[RestoredCopy]:
        line = self.request.line
        called = scripts.behind(line, Path(repository.top, repository.folder))
        command = "\n".join([line, called, *{**self.context.env, **self.request.env}.values()])
        return restored_copy(
            self.git, repository, restored, merge=merge, command=command, may_link=may_link
        )

    def is_worth_a_retry(self, trial: Trial, standard: Standard) -> bool:
        """Whether it has failed, and a flaky test could be the whole cause."""
        if not self.guard.retry or trial.exit_code == TIMED_OUT or standard.passes(trial):
            return False
        return standard.may_be_chance(trial)

    async def _retry(self, failed: Trial, attempt: Callable[[], Awaitable[Trial]]) -> Trial:
        async with self._ports, self.turns.alone(patience_for(failed)):
            if self.is_lenient and failed.is_stopped_by_tests:
                self.say("Once more, alone, and going on after the tests that fail:")
            else:
                self.say("It failed. Once more, alone, in case that was by chance:")
            return retried(failed, await attempt(), self.request.line)

    async def _try(self, copy: RestoredCopy | None, folder: str = "") -> Trial:
        results = None

        async def observed(request: ShellRequest, context: ExecContext) -> ShellResult:
            nonlocal results
            result, results = await observe(
                self.execute,
                request,
                context,
                top=copy.path if copy else self.top,
                junit=self.guard.junit,
                records=plain_records(self.git.home, self.git.run_id),
                is_lenient=self.is_lenient,
            )
            return result

        execute = partial(
            run_on_own_files, execute=observed, git=self.git, is_throwaway=copy is not None
        )
        began = trio.current_time()
        async with self._context_of_trial() as context:
            if copy:
                result = await copy.run(self.request, context, execute, folder)
            else:
                result = await execute(self.request, context)
        secrets = self.context.secrets  # At once, since feedback has only the end of output.
        return Trial(
            exit_code=result.exit_code,
            stdout=secrets.hide(result.stdout),
            stderr=secrets.hide(result.stderr),
            seconds=trio.current_time() - began,
            results=self._without_secrets(results) if results else NO_RESULTS,
            is_lenient=self.is_lenient and bool(results and results.failures),
        )

    def _without_secrets(self, results: Results) -> Results:
        """A test's name may hold one. It is hidden at once, so that all trials agree on names."""
        return msgspec.convert(self.context.secrets.hide(as_stored(results)), Results)


def patience_for(trial: Trial) -> float:
    """How long to wait for another run of the same check, before taking it to hang."""
    return max(_LEAST_PATIENCE_S, 5 * trial.seconds)
