"""What the trials of one check come to: its lists of tests, and the start of its feedback."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from creche.protocol.base.text import listed
from creche.protocol.guard.evidence import ChangedTests, TestChange, Tests
from creche.protocol.guard.trials import Standard, Trial, is_among, may_have_changed, proof_of

_MOST_LISTED = 100
_MOST_IN_FEEDBACK = 20
_REST = "`creche logs`"
CANNOT_FAIL = (
    "The check can no longer fail: it passed with a test added that must fail. Undo whatever "
    "reaches into the test runner, or hides its result."
)


@dataclass
class Assessment:
    """The trials of one check. Only the first is always there."""

    standard: Standard
    first: Trial  # Of the files as they stand.
    is_guarded: bool = False
    paths: Collection[str] = ()  # All that have changed.
    protected: Collection[str] = ()  # The protected paths that have changed.
    deleted: Collection[str] = ()  # Those of them that are gone.
    edited: tuple[ChangedTests, ...] = ()
    restored: Trial | None = None  # With those paths as they were.
    on_old_code: Trial | None = None  # With the new tests.
    cannot_fail: bool = False
    rewritten: Collection[str] = ()  # The files that the first has itself changed.

    @property
    def stands(self) -> bool:
        """Whether it passes as the files stand, whatever has become of the old tests."""
        has_lost_all = bool(self._lost) and not self.first.results.named("passed")
        return self.standard.passes(self.first) and not (self.cannot_fail or has_lost_all)

    @property
    def is_weakened(self) -> bool:
        return self.restored is not None and not self.standard.passes(self.restored)

    @property
    def decisive(self) -> Trial:
        """The trial whose exit code and output the check gives."""
        return self.restored if self.restored and self.is_weakened else self.first

    @property
    def missing(self) -> set[str]:
        """The old tests that no longer run, though no change to a protected path is the cause."""
        return self._lost - self._removed

    @property
    def has_new_names_for_lost(self) -> bool:
        """Whether tests have come and others have gone, as when their names are made up."""
        start = self.standard.start
        cases = self.first.results.cases
        if not (start and cases.keys() - start.results.cases.keys()):
            return False
        gone = self._lost - cases.keys()
        return any(not is_among(self.standard.file_of(name), self.protected) for name in gone)

    @property
    def may_be_proven_by_chance(self) -> bool:
        """Whether its proof is only that old tests have failed, and just once."""
        start = self.standard.start
        _, names = proof_of(self.first, self.on_old_code, self._unaltered)
        if not (start and names):
            return False
        if self.on_old_code == start:
            return not start.is_retry and not start.results.named("failed").isdisjoint(names)
        return start.results.named("passed").issuperset(names)

    @property
    def tests(self) -> Tests:
        results = self.first.results
        flaky = {*self.first.flaky, *(self.restored.flaky if self.restored else ())}
        proof, proven_by = proof_of(self.first, self.on_old_code, self._unaltered)
        return Tests(
            runners=results.runners if results.cases or results.unloaded else (),
            total=len(results.cases),
            passed=len(results.named("passed")),
            skipped=len(results.named("skipped")),
            failed=_some(self.standard.failures(self.decisive)),
            failed_before=_some(self.standard.excused.intersection(results.failures)),
            missing=_some(self.missing),
            flaky=_some(flaky),
            changed=tuple(self._changed()) if self.stands else (),
            proof=proof,
            proven_by=_some(proven_by),
        )

    def complaints(self) -> Iterator[str]:
        """What is wrong, a paragraph each, beyond what the exit code and the output say."""
        trial = self.decisive
        if failures := self.standard.failures(trial):
            lines = [f"{name}: {case.message}".rstrip(": ") for name, case in failures.items()]
            yield _paragraph(self._heading_of_failures(), lines)
        elif trial.is_lenient and trial.exit_code != 0 and not self.standard.passes(trial):
            yield "No test fails that passed before, but another part of the command does."
        if self.standard.has_ended_early(trial) and trial.exit_code == 0:
            yield "The test runner was ended before it had finished, so its exit code is no pass."
        if self.missing:
            heading = "These tests ran before the change, and are now skipped or not run"
            yield _paragraph(heading, sorted(self.missing))
        if self.cannot_fail:
            yield CANNOT_FAIL
        if self.rewritten and not self.standard.passes(self.first):
            heading = "The check itself changed these files. They must be right before it runs"
            yield _paragraph(heading, sorted(self.rewritten))

    def _heading_of_failures(self) -> str:
        if self.is_weakened:
            return "These old tests fail as they were"
        if self.first.has_passed:
            return "These tests fail, though the command exits with 0"
        return "These tests fail"

    @property
    def _unaltered(self) -> set[str]:
        """The tests that passed at the start, and are as they were."""
        start = self.standard.start
        passed = start.results.named("passed") if start else set()
        broken = self.restored.results.failures if self.restored else {}
        files = {name: self.standard.file_of(name) for name in passed - broken.keys()}
        changed = {file for file in set(files.values()) if may_have_changed(file, self.paths)}
        return {name for name, file in files.items() if file not in changed}

    @property
    def _lost(self) -> set[str]:
        """The old tests that did not run. After a failure, that says nothing."""
        has_failed = not (self.first.has_passed or self.standard.passes(self.first))
        return self.standard.lost(self.first) if self.is_guarded and not has_failed else set()

    @property
    def _removed(self) -> set[str]:
        """The lost tests that a change to a protected path accounts for."""
        if not self.restored:
            return set()
        results = self.restored.results
        removed = self._lost - self.standard.lost(self.restored)
        if results.unloaded or not results.has_run_all:  # That trial did not get to them all.
            file_of = self.standard.file_of
            removed |= {name for name in self._lost if is_among(file_of(name), self.protected)}
        return removed

    def _changed(self) -> Iterator[ChangedTests]:
        broken = self.standard.failures(self.restored) if self.restored else {}
        files = {name: case.file for name, case in broken.items()}
        yield from _by_file("broken", files)
        is_explained = files and all(is_among(file, self.protected) for file in files.values())
        if self.is_weakened and not is_explained:
            # Any of the other changes may be what makes it pass.
            for path in sorted(set(self.protected) - set(files.values()))[:_MOST_LISTED]:
                yield ChangedTests(path, "broken")
        removed = self.standard.unmoved(self._removed - broken.keys(), self.first)
        emptied = {name: self.standard.file_of(name) for name in removed}
        yield from _by_file("removed", emptied)
        yield from _by_file("missing", {name: self.standard.file_of(name) for name in self.missing})
        for entry in self.edited:
            is_listed = any(is_among(file, [entry.path]) for file in emptied.values())
            if not (is_listed and entry.path in self.deleted):
                yield entry


def _by_file(how: TestChange, files: dict[str, str]) -> Iterator[ChangedTests]:
    """Tests, which `files` has by name, gathered by their files."""
    names = defaultdict(list)
    for name, file in files.items():
        names[file].append(name)
    for file in sorted(names):
        yield ChangedTests(file, how, _some(names[file]))


def _some(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(listed(sorted(names), _MOST_LISTED, _REST))


def _paragraph(heading: str, lines: list[str]) -> str:
    items = "".join(f"\n- {line}" for line in listed(lines, _MOST_IN_FEEDBACK, _REST))
    return f"{heading}:{items}"
