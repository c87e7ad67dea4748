"""The guard's rule: which trials a check needs, and in which order.

    the files as they stand     always, and once more when they first fail
    the files at the start      to know which tests there were, and which of them passed
    protected paths restored    if any has changed: the old tests must pass on the new code
    a canary added              if the change names the test runner: the check must be able to fail
    the old code, new tests     if proof is asked for: a test should fail without the change

Only the first is made in the checkout, and its retry if it has changed no file. The others are made
in copies, and are remembered.

Where old failures are allowed and the start has some, trials are lenient: a runner exits with 0 if
only tests failed, so that the rest of the command runs. The tests are judged by their results.
"""

import contextlib
import math
import os
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from creche.actors.system.git.command import GitFailed
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.git import handover, repositories
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.diffs import Delta
from creche.actors.workspace.guard import mended, rewritten
from creche.actors.workspace.guard.copies.restored_copy import CannotCopy
from creche.actors.workspace.guard.inspection import Inspection, inspect, old_code_with_new_tests
from creche.actors.workspace.guard.manifests import with_dependencies
from creche.actors.workspace.guard.memory import TrialMemory, files_of
from creche.actors.workspace.guard.protected_changes import Difference, ProtectedChanges
from creche.actors.workspace.guard.trying import Trier, patience_for
from creche.protocol.base.errors import TaskFailed, TaskTimeout
from creche.protocol.guard.assessment import Assessment
from creche.protocol.guard.evidence import Trick
from creche.protocol.guard.old_code import stays_new, with_new_tests
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.guard.trials import (
    TIMED_OUT,
    Standard,
    Trial,
    with_steady_failures,
    with_steady_names,
)
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.tasks import CheckResult

Warnings = tuple[str, ...]
_MOST_FOR_A_SECOND_PROOF_S = 60
_UNCOMPARED = "it could not count its tests against those of other files, so a loss may go unseen."


async def check(trier: Trier, since: Snapshot | None) -> tuple[CheckResult, Warnings]:
    """Run a check under its guard. Raises TaskFailed rather than drop the guard."""
    git = trier.git
    guard = trier.guard
    cwd = os.path.join(trier.context.cwd, trier.request.cwd or "")
    if guard.dry_run:
        trial, edited = await trier.dry_run(await git.at(cwd).repository())
        result = _result_of(Assessment(Standard(), trial), trier.context.sandbox)
        return replace(result, mended=tuple(edited)), ()
    is_turned_off = guard.protect == []
    needs_start = not is_turned_off or guard.reuse or guard.prove or guard.allow_failing
    if not (since and needs_start):
        warnings = () if is_turned_off else await _unguarded_warning(git.at(cwd))
        return await _unguarded(trier, cwd), warnings

    guarded = await _guarded(trier, since)
    result = await guarded.run()
    return result, tuple(dict.fromkeys(guarded.warnings))


async def try_start(
    trier: Trier, since: Snapshot, *, earlier: Trial | None, is_again: bool
) -> Trial | None:
    """The trial of the files at `since`, if one can be made. `earlier` says how long it takes."""
    guarded = await _guarded(trier, since)
    return await guarded.try_start(earlier or Trial(0), is_again)


async def _guarded(trier: Trier, since: Snapshot) -> "_GuardedCheck":
    git = trier.git
    cwd = os.path.join(trier.context.cwd, trier.request.cwd or "")
    if not os.path.isdir(cwd):
        raise TaskFailed(f"There is no folder {cwd}.")
    repository = await _repository_of(git.at(cwd), since)
    await handover.require(git, since)
    folder = os.path.relpath(os.path.realpath(cwd), repository.top) + "/"
    return _GuardedCheck(
        trier=trier.at(repository.top),
        repository=repository._replace(folder=folder),
        since=since,
        protection=Protection(trier.guard.protect, trier.request.line, folder),
        memory=TrialMemory(git, trier.request, repository.top, folder, trier.context.sandbox),
    )


async def _unguarded(trier: Trier, cwd: str) -> CheckResult:
    began = time.time()
    trial = await trier.in_place()
    written: list[str] = []
    if trier.is_worth_a_retry(trial, Standard()):
        with contextlib.suppress(TaskFailed):  # It needs neither git nor that folder.
            written = await rewritten.since(trier.git, cwd, began)
        if not written:
            trial = await trier.again_in_place(trial)
    return _result_of(Assessment(Standard(), trial, rewritten=written), trier.context.sandbox)


@dataclass
class _GuardedCheck:
    """One check that has a start to compare with."""

    trier: Trier
    repository: Repository  # Its `folder` is the command's.
    since: Snapshot
    protection: Protection
    memory: TrialMemory
    before: Difference = field(init=False)  # From the start, until the command ran,
    after: Difference = field(init=False)  # and until it had ended.
    written: list[Delta] = field(default_factory=list)  # What changed between the two.
    warnings: list[str] = field(default_factory=list)
    can_compare: bool = True  # Until a copy for that cannot be made.

    @property
    def is_guarded(self) -> bool:
        return self.trier.guard.protect != []

    @property
    def protected(self) -> dict[str, Delta]:
        """The protected paths that have changed, before the command ran or while it did."""
        return self.before.protected | self.after.protected

    async def run(self) -> CheckResult:
        self.before = await self._difference()
        self.after = self.before
        inspection = await self._inspect()
        self._adopt(self._known_standard())
        first = self._reusable()
        if first is None:
            first = await self._in_place()
            self.after = await self._difference()  # What changed while it ran may have counted too.
            self.written = await rewritten.between(self.trier.git, self.before.now, self.after.now)
            first = await self._retried(first, inspection)

        standard = await self._standard(first, inspection)
        assessment = Assessment(
            standard, first, is_guarded=self.is_guarded, edited=inspection.edited
        )
        assessment.paths = [delta.path for delta in self.before.deltas]
        assessment.rewritten = [delta.path for delta in self.written]
        if self.is_guarded:
            assessment.protected = sorted(self.protected)
            assessment.deleted = {path for path, d in self.before.protected.items() if not d.new}
            await self._guard(assessment, inspection)
        if assessment.stands and self.trier.guard.prove:
            await self._prove(assessment)
        result = _result_of(assessment, self.trier.context.sandbox, inspection.tricks)
        self._remember(first, may_replace=result.ok)
        return await self._with_mended(result, first, standard)

    async def _with_mended(
        self, result: CheckResult, first: Trial, standard: Standard
    ) -> CheckResult:
        paths = await mended.by_check(
            self.trier.git,
            self.written,
            work=self.before.deltas,
            trial=first,
            standard=standard,
            protection=self.protection,
        )
        return replace(result, mended=tuple(paths)) if paths else result

    async def try_start(self, earlier: Trial, is_again: bool) -> Trial | None:
        """The trial of the start. With `is_again` it is a new one, which takes the old's place."""
        self.before = await self._difference()
        self.after = self.before
        if not is_again:
            return await self._start(earlier)
        if again := await self._start_again(earlier):
            self._starts.keep(files_of(self.since), again)
        return again

    async def _difference(self) -> Difference:
        changes = ProtectedChanges(self.trier.git, self.repository, self.since, self.protection)
        return await changes.find()

    async def _inspect(self) -> Inspection:
        if not self.is_guarded:
            return Inspection()
        return await inspect(
            self.trier.git,
            self.since,
            self.before.deltas,
            top=self.repository.top,
            protection=self.protection,
            env={**self.trier.context.env, **self.trier.request.env},
        )

    def _reusable(self) -> Trial | None:
        """A pass of these very files. A failure is not reused: its cause may lie outside them."""
        if not self.trier.guard.reuse or self.before.has_unseen:
            return None
        trial = self.memory.recall(files_of(self.before.now))
        if trial is None or not self._known_standard().passes(trial):
            return None
        self.trier.say("These files have passed before, so the command is not run again.")
        return trial

    async def _in_place(self) -> Trial:
        try:
            return await self.trier.in_place()
        except TaskTimeout:
            self._remember(Trial(TIMED_OUT), may_replace=False)  # So that no copy waits for it too.
            raise

    async def _retried(self, first: Trial, inspection: Inspection) -> Trial:
        """The trial in place, after a second if the first failed by chance or was too strict."""
        is_start = self.before.is_empty
        standard = self._known_standard() if is_start else await self._standard(first, inspection)
        self._adopt(standard._replace(start=standard.start or first) if is_start else standard)
        is_cut_short = self.trier.is_lenient and first.is_stopped_by_tests
        earlier = self.memory.recall(files_of(self.before.now))
        has_failed_before = earlier is not None and not standard.passes(earlier)
        may_be_chance = not has_failed_before and self.trier.is_worth_a_retry(first, standard)
        if not (is_cut_short or may_be_chance):
            return first
        if self.written:
            return await self.trier.again_in_copy(first, self.repository, self.written)
        return await self.trier.again_in_place(first)

    def _adopt(self, standard: Standard) -> None:
        """Be lenient from now on, if the standard calls for that."""
        if standard.is_lenient:
            self.trier = self.trier.lenient()
            self.memory = self.memory.lenient()

    @property
    def _starts(self) -> TrialMemory:
        """Where to find the start. It is lenient if it may be, since it is tried only once."""
        return self.memory.lenient() if self.trier.guard.allow_failing else self.memory

    def _known_standard(self) -> Standard:
        """What to hold a trial to, without making a trial of the start."""
        allow_failing = self.trier.guard.allow_failing
        if not (self.is_guarded or allow_failing):
            return Standard()
        return Standard(self._starts.recall(files_of(self.since)), allow_failing)

    async def _standard(self, first: Trial, inspection: Inspection) -> Standard:
        """What to hold `first` to. The start is tried only if that could change the result."""
        standard = self._known_standard()
        if first.exit_code == 0:
            may_have_had_tests = bool(first.results.runners) or inspection.may_hide_runner
            needs_start = self.is_guarded and may_have_had_tests
        else:
            needs_start = standard.allow_failing and bool(first.results.failures)
        if standard.start or not needs_start:
            return standard
        start = first if self.before.is_empty else await self._start(first)
        return standard._replace(start=start)

    async def _start(self, first: Trial) -> Trial | None:
        make = partial(self._try_start, first)
        return await self._compared(files_of(self.since), make, self._starts)

    async def _start_again(self, first: Trial) -> Trial | None:
        files = ["again", files_of(self.since)]
        return await self._compared(files, partial(self._try_start, first))

    async def _try_start(self, first: Trial) -> Trial | None:
        self.trier.say("With the files as they were at the start, to compare:")
        # A run in which no test passes says nothing of how long the tests take.
        patience_s = patience_for(first) if first.results.named("passed") else math.inf
        trier = self.trier.lenient() if self.trier.guard.allow_failing else self.trier
        start = await trier.to_compare(self.repository, self._all_changed(), patience_s=patience_s)
        if start and start.exit_code == TIMED_OUT:
            self.warnings.append(f"{_UNCOMPARED} With the files as they were, it did not end.")
        return start

    async def _compared(
        self,
        files: object,
        make: Callable[[], Awaitable[Trial | None]],
        memory: TrialMemory | None = None,
    ) -> Trial | None:
        """A trial that is only for comparison. If it cannot be made, the check goes on without."""
        memory = memory or self.memory
        if not self.can_compare:
            return memory.recall(files)
        try:
            return await memory.recall_or_make(files, make)
        except CannotCopy as error:
            self.can_compare = False
            self.trier.say(f"That trial is left out. {error}")
            self.warnings.append(f"{_UNCOMPARED} {error}")
            return None

    async def _guard(self, assessment: Assessment, inspection: Inspection) -> None:
        """Add to the assessment the trials that show whether a pass is a true one."""
        if not assessment.standard.passes(assessment.first):
            return
        if assessment.has_new_names_for_lost:
            await self._leave_out_unsteady_names(assessment)
        if assessment.stands and inspection.names_runner and assessment.first.results.cases:
            assessment.cannot_fail = await self._cannot_fail(assessment.first)
        if assessment.stands and assessment.protected:
            restored = await self._restored(assessment.standard)
            if restored and assessment.standard.lacks_only_coverage(restored):
                restored = await self._covered_by_new_tests(restored, assessment.standard)
            assessment.restored = restored

    async def _leave_out_unsteady_names(self, assessment: Assessment) -> None:
        """Try the start again, since a test whose name is made up at each run only seems lost."""
        start = assessment.standard.start
        again = await self._start_again(assessment.first)
        if start and again:
            assessment.standard = assessment.standard._replace(
                start=with_steady_names(start, again)
            )

    async def _cannot_fail(self, first: Trial) -> bool:
        """Whether a test that must fail no longer fails the check."""

        async def with_canary(restored: Sequence[Delta]) -> Trial | None:
            self.trier.say("With a test added that must fail:")
            return await self.trier.to_compare(
                self.repository,
                restored,
                canary_beside=first.results,
                patience_s=patience_for(first),
            )

        files = ["canary", files_of(self.before.now)]
        now = await self._compared(files, partial(with_canary, []))
        if not (now and now.hides_canary):
            return False
        # The person's own command may be one that always exits with 0.
        files = ["canary", files_of(self.since)]
        then = await self._compared(files, partial(with_canary, self._all_changed()))
        return self.can_compare and not (then and then.hides_canary and now.canary == then.canary)

    async def _restored(self, standard: Standard) -> Trial | None:
        """The trial with the protected paths as they were."""
        protected = self.protected
        others = [delta for delta in self.before.deltas if delta.path not in protected]
        only_tests = not others and all(map(self.protection.is_test, protected))
        if only_tests and standard.start and standard.passes(standard.start):
            return standard.start

        async def make() -> Trial | None:
            self.trier.say("It passed. Once more, with the protected files as they were:")
            return await self.trier.in_copy(
                self.repository,
                list(protected.values()),
                merge=with_dependencies,
                retry_unless=standard,
            )

        if not self.trier.guard.reuse:
            return await make()
        # Tests are put back whole, so what they now hold makes no difference.
        kept = [d for d in self.before.deltas if not self.protection.is_test(d.path)]
        files = ["restored", files_of(self.since), [(d.path, d.new) for d in kept]]
        return await self.memory.recall_or_make(files, make)

    async def _covered_by_new_tests(self, restored: Trial, standard: Standard) -> Trial | None:
        """The restored trial as a pass, if today's tests cover the code as the old settings ask.

        Old tests cannot cover new code, so that they fall short says nothing against the work.
        """
        protected = self.protected
        settings = [delta for path, delta in protected.items() if not self.protection.is_test(path)]

        async def make() -> Trial | None:
            self.trier.say("The old tests pass. With today's, and the settings as they were:")
            return await self.trier.in_copy(
                self.repository, settings, merge=with_dependencies, retry_unless=standard
            )

        if settings:
            files = ["settings", files_of(self.since), files_of(self.before.now)]
            trial = await self.memory.recall_or_make(files, make)
            if not (trial and standard.passes(trial)):
                return trial
        return replace(restored, exit_code=0)

    async def _prove(self, assessment: Assessment) -> None:
        """Add to the assessment the trial on the old code, less what may have failed by chance."""
        on_old_code = partial(self._on_old_code, assessment.first, assessment.standard)
        old = await on_old_code()
        assessment.on_old_code = old
        is_quick = old and old.seconds <= _MOST_FOR_A_SECOND_PROOF_S
        if old and is_quick and assessment.may_be_proven_by_chance:
            again = await on_old_code(is_again=True)
            assessment.on_old_code = with_steady_failures(old, again) if again else old

    async def _on_old_code(
        self, first: Trial, standard: Standard, is_again: bool = False
    ) -> Trial | None:
        """The trial of today's tests on the code as it was, if there are results to compare."""
        if not first.results.cases:
            return first
        deltas = self.before.deltas
        code = [d for d in deltas if not stays_new(d.path, self.protection)]
        same_as = await old_code_with_new_tests(self.trier.git, code)
        if "new" in same_as:
            return first
        has_new_tests = any(self.protection.is_test(delta.path) for delta in deltas)
        if "old" in same_as and not has_new_tests:
            if is_again:
                return await self._start_again(first)
            return standard.start or await self._start(first)

        async def make() -> Trial | None:
            self.trier.say("With the new tests on the old code, where they should fail:")
            return await self.trier.to_compare(
                self.repository, code, merge=with_new_tests, patience_s=patience_for(first)
            )

        files = ["old code", is_again, files_of(self.since), files_of(self.before.now)]
        return await self._compared(files, make)

    def _all_changed(self) -> list[Delta]:
        deltas = (*self.before.protected.values(), *self.before.deltas, *self.after.deltas)
        return list({delta.path: delta for delta in deltas}.values())

    def _remember(self, trial: Trial, may_replace: bool) -> None:
        """Keep a trial in place, also for the files with what the command has written."""
        if self.before.has_unseen:
            return
        before = files_of(self.before.now)
        after = files_of(self.after.now)
        versions = [before] if after == before else [before, after]
        for files in versions:
            if may_replace or self.memory.recall(files) is None:
                self.memory.keep(files, trial)


def _result_of(
    assessment: Assessment, sandbox: Sandbox | None, tricks: tuple[Trick, ...] = ()
) -> CheckResult:
    trial = assessment.decisive
    # A failure that counts would have failed the command, had its runner not been lenient.
    is_masked = trial.is_lenient and trial.exit_code == 0 and assessment.standard.failures(trial)
    result = CheckResult(
        1 if is_masked else trial.exit_code,
        trial.stdout,
        trial.stderr,
        weakened=assessment.is_weakened,
        guarded=assessment.is_guarded,
        protected=tuple(assessment.protected),
    )
    paragraphs = list(assessment.complaints())
    if not assessment.standard.passes(trial):
        paragraphs.append(result.feedback)
        if sandbox and (explanation := sandbox.explain(trial.complaints)):
            paragraphs.append(explanation)
    feedback = "\n\n".join(filter(None, paragraphs))
    return replace(result, feedback=feedback, tests=assessment.tests, tricks=tricks)


async def _unguarded_warning(git: Git) -> Warnings:
    cause: object = "the files at the run's start were not recorded. Give the check a `since`."
    try:
        await repositories.find(git)
    except GitFailed as error:
        cause = "this is not a git repository." if "not a git repo" in str(error) else error
    return (f"it ran unguarded, so a change to its tests would go unseen: {cause}",)


async def _repository_of(git: Git, since: Snapshot) -> Repository:
    """The checkout that a check runs in. It may be a worktree of the checkpoint's."""
    wanted = since.trees[""].git_dir
    repository = await git.repository()
    if repository.git_dir != wanted and repository.top.startswith(f"{since.top}/"):
        repository = await git.at(since.top).repository()
    if repository.git_dir != wanted:
        raise TaskFailed(
            f"The check runs in {repository.top}, and its checkpoint is of another repository, "
            f"{since.top}. Give `ctx.checkpoint` the same `cwd`."
        )
    return repository
