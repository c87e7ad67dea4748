"""JUnit XML, for runners that Creche has no hook for. A check names the files that it writes."""

import contextlib
import glob
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from xml.etree import ElementTree

from junitparser import Attr, Skipped, TestCase, TestSuite

from creche.actors.workspace.guard.runners.events import Began, End, RunnerEvent, Tested, Unloaded

_SAMPLE = 20
_LACKS_NAME = re.compile(
    r"\b(ImportError|ModuleNotFoundError|NameError|LoadError|ReferenceError|ClassNotFoundException"
    r"|NoClassDefFoundError|NoSuch(Method|Field)Error)\b|Call to undefined |unknown keyword"
    r"|undefined method (?!.* for nil)|unexpected keyword argument"
    r"|(module|type object) '.*' has no attribute"
)


class _Case(TestCase):
    """A test case, with the attributes that some tools add."""

    file = Attr()
    status = Attr()


class JunitReports:
    """The files that match some patterns. Make it before the command runs, to know stale ones."""

    def __init__(self, patterns: Sequence[str], folder: str) -> None:
        self._folder = os.path.normpath(folder)
        self._before = {pattern: self._versions(pattern) for pattern in patterns}
        self.problems: list[str] = []  # Why results are missing, once `events` is done.

    def events(self, known: Iterable[str]) -> Iterator[RunnerEvent]:
        """What the command wrote. A report of tests that are `known` already is left out."""
        written = set()
        for pattern, before in self._before.items():
            now = self._versions(pattern)
            new = {path for path in now if now[path] != before.get(path)}
            if not new:
                found = "only files that this run did not write" if now else "no file"
                self.problems.append(
                    f"the `junit` pattern {pattern} matches {found} in {self._folder}"
                )
            written |= new
        yield Began("junit")
        names = _Names(known)
        for path in sorted(written):
            try:
                tests = self._read(path)
            except (OSError, ValueError, LookupError, ElementTree.ParseError) as error:
                self.problems.append(f"{path} cannot be read as JUnit XML: {error}")
                continue
            sample = [case for _, case in tests[:_SAMPLE]]
            if 2 * sum(map(names.has, sample)) <= len(sample):
                events = [self._event(suites, case) for suites, case in tests]
                # Within a report, a name that comes twice is no second try.
                yield from sorted(events, key=_has_failed)
        if not self.problems:
            yield End()

    def _versions(self, pattern: str) -> dict[str, tuple[int, ...]]:
        versions: dict[str, tuple[int, ...]] = {}
        for found in glob.iglob(
            pattern, root_dir=self._folder, recursive=True, include_hidden=True
        ):
            path = os.path.normpath(os.path.join(self._folder, found))
            with contextlib.suppress(OSError):
                if os.path.isfile(path):
                    status = os.stat(path)
                    versions[path] = (status.st_mtime_ns, status.st_size, status.st_ino)
        return versions

    def _read(self, path: str) -> list[tuple[tuple[str, ...], _Case]]:
        """Each test of a file, with the names of the suites around it."""
        root = ElementTree.parse(path).getroot()
        if root.tag not in ("testsuites", "testsuite"):
            raise ValueError(f"its root is <{root.tag}>, and not <testsuites> or <testsuite>")
        suite = TestSuite.fromelem(root)  # type: ignore[no-untyped-call]
        return list(_walk(suite, (suite.name,) if root.tag == "testsuite" else ()))

    def _event(self, suites: tuple[str, ...], case: _Case) -> RunnerEvent:
        file = case.file and os.path.normpath(os.path.join(self._folder, case.file))
        # A suite's name is the last resort, as it may hold the time. Node calls any class "test".
        outer = suites if case.classname in (None, "", "test") else [case.classname]
        parts = [file, *(part for part in outer if part != case.file), case.name]
        name = "::".join(filter(None, parts))
        results = case.result
        failure = next((result for result in results if not isinstance(result, Skipped)), None)
        if failure is None:
            is_skipped = results or case.status in ("notrun", "disabled", "skipped")
            return Tested(name, "skipped" if is_skipped else "passed", file)
        message = failure.message or failure.text or failure.type
        if message == "collection failure":  # As pytest has it.
            cause = failure.text or ""
            return Unloaded(name, file, message, bool(_LACKS_NAME.search(cause)))
        lacks_name = bool(_LACKS_NAME.search(f"{failure.type}: {(message or '')[:300]}"))
        return Tested(name, "failed", file, message, lacks_name)


class _Names:
    """The tests that hooks have reported. A report has the same words for one, in its own form."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_last_word = defaultdict(list)
        for name in names:
            self._by_last_word[tuple(_words(name)[-1:])].append(name)

    def has(self, case: _Case) -> bool:
        owner = _words(case.classname or "")[-1:]
        whole = case.name or ""
        without_subtest = re.sub(r" [\[(].*", "", whole)
        return self._has(_words(whole), owner) or self._has(_words(without_subtest), owner)

    def _has(self, own: list[str], owner: list[str]) -> bool:
        for name in self._by_last_word.get(tuple(own[-1:]), ()):
            words = _words(name)
            is_at_top = name.startswith(".::")  # Go's package there has no folder to its name.
            if {*own} <= {*words} and (is_at_top or {*owner} <= {*words, "test"}):
                return True
        return False


def _words(text: str) -> list[str]:
    return re.findall(r"\w+", text)


def _has_failed(event: RunnerEvent) -> bool:
    return isinstance(event, Tested) and event.outcome == "failed"


def _walk(suite: TestSuite, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], _Case]]:
    for case in suite.iterchildren(_Case):  # type: ignore[no-untyped-call]
        yield names, case
    for inner in suite.iterchildren(TestSuite):  # type: ignore[no-untyped-call]
        yield from _walk(inner, (*names, inner.name))
