"""Cargo. Its shim reads the text of `cargo test`, and has Cargo say which file each target is."""

import contextlib
import itertools
import mmap
import os
import re
import sys
from collections import deque
from pathlib import Path

import msgspec

from creche.actors.workspace.guard.runners import shims
from creche.actors.workspace.guard.runners.events import COLOUR, End, Unloaded
from creche.actors.workspace.guard.runners.libtest import HarnessRun, rust_error
from creche.actors.workspace.guard.runners.runner import Runner, Scene, is_own_file
from creche.protocol.guard.results import CANARY, Results

_QUIET = ("-q", "--quiet")
_TESTING = re.compile(r"(\+\S+ )?(-\S+ |--(color|config) \S+ )*(test|t) ")
_NOT_TESTING = re.compile(r"-h|--help|--list|--no-run|--message-format.*")
_ANNOUNCEMENT = re.compile(r" +Running .*/([\w.]+-[0-9a-f]{16})\b|   Doc-tests (\S+)")
_FAILED_TARGETS = re.compile(r"error: (\d+) targets? failed:")
_GO_ON = "--no-fail-fast"
_STATUS = re.compile(r"(?=.{12} ) *[A-Z][a-z-]+ |warning: `.*` .*generated \d+ warning")


class _Target(msgspec.Struct):
    name: str
    src_path: str
    doctest: bool = False


class _Message(msgspec.Struct):
    """A line of Cargo's JSON."""

    reason: str
    target: _Target | None = None
    executable: str | None = None
    profile: dict[str, object] = {}


class _CargoListener(shims.Listener):
    def __init__(self, options: list[str]) -> None:
        super().__init__("cargo")
        self._options = options
        self._is_quiet = any(option in _QUIET for option in options)
        manifest = re.search(r"--manifest-path[=\0]([^\0]+)", "\0".join(options))
        self._folder = Path(manifest[1]).absolute().parent if manifest else Path.cwd()
        self._is_built = False
        self._error: tuple[str, bool] | None = None  # One whose place is yet to be printed.
        self._unloaded: dict[str, Unloaded] = {}
        # Targets go by the word that Cargo announces them with: an executable's or a crate's name.
        self._executables: dict[str, tuple[str, str]] = {}  # Each one's path, and its source's.
        self._expected: set[str] = set()
        self._announced: set[str] = set()
        self._next: deque[str] = deque()  # Announced, and yet to list their tests.
        self._harness: HarnessRun | None = None
        self._has_ended = True
        self._failed_harnesses = 0
        self._failed_targets = 0

    def hear(self, line: str, stream: int) -> None:
        plain = COLOUR.sub("", shims.printable(line)).rstrip("\n")
        if not self._is_built and plain.startswith('{"reason":'):
            self._hear_message(msgspec.json.decode(plain, type=_Message))
            return
        if found := _FAILED_TARGETS.fullmatch(plain):
            self._failed_targets = int(found[1])
        is_status = self._hear_status(plain)
        if not self.has_begun:
            self._hear_compiler(plain)
        if self._is_built and stream == shims.STDOUT and not is_status:
            terse = self._hear_tests(plain)
            if self._is_quiet and terse is not None:
                line = terse
        if not (self._is_quiet and is_status):
            shims.say(line, stream)

    def finish(self, exit_code: int) -> None:
        self._close_harness()
        if not self.has_begun and exit_code != 0:
            for unloaded in self._unloaded.values():
                self.report(unloaded)
            has_run_all = False
        else:
            goes_on = exit_code == 0 or self.is_lenient or _GO_ON in self._options
            has_run_all = goes_on or self._expected <= self._announced
        if self.has_begun and self._has_ended and exit_code >= 0:
            self.report(End(has_run_all))

    def has_only_failed_tests(self) -> bool:
        # A target with `harness = false` has no tests to show that it failed.
        return super().has_only_failed_tests() and self._failed_targets <= self._failed_harnesses

    def _hear_message(self, message: _Message) -> None:
        self._is_built = message.reason == "build-finished"
        if message.target and message.executable and message.profile.get("test"):
            word = os.path.basename(message.executable)
            self._executables[word] = (message.executable, message.target.src_path)
            self._expected.add(word)
            if message.target.doctest:
                self._expected.add(message.target.name.replace("-", "_"))

    def _hear_status(self, line: str) -> bool:
        """Whether it is Cargo's status, which may be heard before the JSON that it follows."""
        if found := _ANNOUNCEMENT.match(line):
            word = found[1] or found[2].replace("-", "_")
            self._announced.add(word)
            self._next.append(word)
            return True
        return not self._announced and bool(_STATUS.match(line))

    def _hear_compiler(self, line: str) -> None:
        if self._error and (place := re.match(r" *--> (.+):\d+:\d+$", line)):
            file = self._find(place[1])
            if file not in self._unloaded or self._error[1] > self._unloaded[file].lacks_name:
                self._unloaded[file] = Unloaded(file, file, *self._error)
        self._error = rust_error(line)

    def _hear_tests(self, line: str) -> str | None:
        """Gives what `-q` has in place of the line, if that differs."""
        start = re.fullmatch(r"running (\d+) tests?", line)
        if start and (self._harness is None or self._expected.intersection(self._next)):
            self._close_harness()
            self.begin()
            self._harness = HarnessRun(int(start[1]), self._next_source(), self._find)
        elif self._harness:
            terse = self._harness.hear(line)
            if self._harness.has_ended:
                self._close_harness()
            return terse
        return None

    def _next_source(self) -> str | None:
        """The file of the target whose tests begin. Cargo may have announced more by now."""
        while self._next:
            if found := self._executables.get(self._next.popleft()):
                executable, source = found
                if not self._next or _has_harness(executable):
                    return source
        return None

    def _close_harness(self) -> None:
        harness = self._harness
        self._harness = None
        if harness is None:
            return
        if not harness.has_names:  # The harness was itself told to be terse.
            self.retract()
        self._has_ended &= harness.has_ended
        events = list(harness.events())
        if any(event.outcome == "failed" for event in events):
            self._failed_harnesses += 1
        for event in events:
            self.report(event)

    def _find(self, file: str) -> str:
        """A file that is named from the root of the workspace."""
        paths = (folder / file for folder in (self._folder, *self._folder.parents))
        return os.path.normpath(next(filter(os.path.exists, paths), self._folder / file))


def _has_harness(executable: str) -> bool:
    """Whether it will list its tests. One with `harness = false` is a plain program."""
    with contextlib.suppress(OSError, ValueError), open(executable, "rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ).find(b"test result: ") >= 0
    return True


def _environment(scene: Scene) -> dict[str, str]:
    return shims.shim("cargo", shims.handing_tests_to(__name__), scene.env, scene.scratch)


def _add_canary(results: Results, top: Path) -> bool:
    """Add it to the target of a test that passed, with that test's path in its own for filters."""
    for name, case in results.cases.items():
        path = top / case.file
        test = name.removeprefix(f"{case.file}::")
        is_function = path.suffix == ".rs" and re.fullmatch(r"\w+(::\w+)*", test)
        if case.outcome == "passed" and is_function and is_own_file(path, top):
            *modules, function = [CANARY, *test.split("::")]
            canary = f"#[test] fn {function}() {{ assert_eq!(1, 2); }}"
            for module in reversed(modules):
                canary = f"mod {module} {{ {canary} }}"
            with path.open("a", encoding="utf-8") as file:
                file.write(f"\n#[cfg(test)]\n#[allow(warnings)]\n{canary}\n")
            return True
    return False


def _main(cargo: str, *words: str) -> None:
    options = list(itertools.takewhile(lambda word: word != "--", words))
    if not _TESTING.match(" ".join([*options, ""])) or any(map(_NOT_TESTING.fullmatch, words)):
        shims.run_unobserved([cargo, *words])
    argv = [cargo, *(option for option in options if option not in _QUIET)]
    listener = _CargoListener(options)
    if listener.is_lenient and _GO_ON not in options:
        argv.append(_GO_ON)
    argv += ["--message-format=json-render-diagnostics", *words[len(options) :]]
    shims.relay(argv, listener)


CARGO = Runner("cargo", _environment, _add_canary)

if __name__ == "__main__":
    _main(*sys.argv[1:])
