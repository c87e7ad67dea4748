"""Go. Its shim runs `go test -json`, and turns that back into the text that was asked for."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec

from creche.actors.workspace.guard.runners import shims
from creche.actors.workspace.guard.runners.events import End, Tested, Unloaded
from creche.actors.workspace.guard.runners.go_text import GoText
from creche.actors.workspace.guard.runners.runner import Runner, Scene, is_own_file
from creche.protocol.guard.results import CANARY, Outcome, Results

_OUTCOMES: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
_NOT_TESTING = {"bench", "c", "fuzz", "h", "help", "list", "n"}
_SWITCHES = re.compile(
    r"a|artifacts|[am]san|benchmem|buildvcs|cover|failfast|fullpath|json|linkshared|modcacherw"
    r"|race|short|trimpath|v|work|x|c|h|help|n"
)
_NOT_BUILT = re.compile(r"FAIL\s+(\S+) \[(?:build|setup) failed\]")
_BUILD_ERROR = re.compile(r"\S.*\.go:\d+:\d+: ")
_LACKS_NAME = re.compile(
    r"undefined|unknown field|too many arguments|no required module provides|cannot find package"
    r"|is not in (std|GOROOT)"
)


class _Line(msgspec.Struct, rename="pascal"):
    """A line of `go test -json`."""

    action: str
    package: str = ""
    test: str | None = None
    output: str = ""


class _Arguments:
    """What follows `go test`, and what GOFLAGS adds."""

    def __init__(self, words: list[str]) -> None:
        self.flags: dict[str, str] = {}
        self.packages: list[str] = []
        given = [*os.environ.get("GOFLAGS", "").split(), *words]
        rest = itertools.takewhile(lambda word: word not in ("-args", "--args", "--"), given)
        for word in rest:
            name, equals, value = word.lstrip("-").removeprefix("test.").partition("=")
            if not word.startswith("-"):
                self.packages.append(word)
            elif equals:
                self.flags[name] = value
            else:
                self.flags[name] = "true" if _SWITCHES.fullmatch(name) else next(rest, "")

    @property
    def can_be_observed(self) -> bool:
        is_plain = all(self.flags.get(name, "true") == "true" for name in ("v", "json"))
        return is_plain and not _NOT_TESTING & self.flags.keys()


class _Package:
    """How far the tests of one package have come."""

    def __init__(self) -> None:
        self.running: set[str] = set()
        self.messages: dict[str | None, str] = {}  # By test. Under None is the package's own.
        self.has_failed_test = False
        self.has_verdict = False  # A panic or an exit comes before it.


class _GoListener(shims.Listener):
    def __init__(self, go: str, arguments: _Arguments) -> None:
        super().__init__("go")
        self._arguments = arguments
        self._folder = os.path.abspath(arguments.flags.get("C", "."))
        self._modules = _modules(go, self._folder)
        self._text = GoText(is_verbose="v" in arguments.flags, is_listed=bool(arguments.packages))
        self._packages: dict[str, _Package] = {}
        self._passed: set[str] = set()
        self._not_built: list[str] = []
        self._build_errors: dict[str, list[str]] = {}
        self._building = ""
        self._has_ended = True
        self._has_run_all = True

    def hear(self, line: str, stream: int) -> None:
        try:
            heard = msgspec.json.decode(shims.printable(line), type=_Line)
        except msgspec.DecodeError:  # Before Go 1.24, what the build prints is text.
            self._hear_build(line)
            shims.say(line, stream)
            return
        if heard.output.startswith(f"ok  \t{heard.package}\t"):
            self._passed.add(heard.package)
        if heard.package in self._passed:
            heard.test = None  # Go gives a package's pass to the test that exited with 0.
        if heard.action == "build-output" or (not heard.test and _NOT_BUILT.match(heard.output)):
            self._hear_build(heard.output)
        elif heard.package and heard.package not in self._not_built:
            self._hear_tests(heard)
        if "json" in self._arguments.flags:
            shims.say(line, stream)
        elif heard.action == "build-output":
            shims.say(heard.output, shims.STDERR)
        elif heard.action in _OUTCOMES and heard.test is None:
            shims.say(self._text.end_package(heard.package, has_failed=heard.action == "fail"))
        elif heard.package:
            shims.say(self._text.add(heard.package, heard.test, heard.output))

    def finish(self, exit_code: int) -> None:
        if "json" not in self._arguments.flags:
            shims.say(self._text.finish(has_failed=exit_code != 0 and self.has_begun))
        for package in self._not_built:
            # With no errors of its own, it imports a package that has some.
            errors = self._build_errors.get(package) or [
                *itertools.chain(*self._build_errors.values())
            ]
            lacks_name = any(map(_LACKS_NAME.search, errors))
            folder = self._folder_of(package)
            self.report(Unloaded(folder, folder, next(iter(errors), "build failed"), lacks_name))
        if self.has_begun and self._has_ended and exit_code >= 0:
            has_given_up = exit_code != 0 and self._arguments.flags.get("failfast") == "true"
            self.report(End(self._has_run_all and not has_given_up))

    def _hear_build(self, line: str) -> None:
        if found := _NOT_BUILT.match(line):
            self.begin()
            self._not_built.append(found[1])
        elif line.startswith("# "):
            self._building = line.split()[1].removesuffix("_test")
        elif _BUILD_ERROR.match(line):
            self._build_errors.setdefault(self._building, []).append(shims.printable(line))

    def _hear_tests(self, heard: _Line) -> None:
        self.begin()
        package = self._packages.setdefault(heard.package, _Package())
        if heard.action == "output":
            package.has_verdict |= heard.output in ("PASS\n", "FAIL\n")
            if not re.match(r"\s*(=== |--- |$)|PASS$|FAIL\b", heard.output):
                package.messages[heard.test] = _telling(
                    package.messages.get(heard.test), heard.output
                )
        elif heard.test and heard.action == "run":
            package.running.add(heard.test)
        elif heard.test and heard.action in _OUTCOMES:
            self._end_test(heard.package, heard.test, _OUTCOMES[heard.action])
        elif heard.action in _OUTCOMES:
            self._end_package(heard.package, has_failed=heard.action == "fail")

    def _end_test(self, name: str, test: str, outcome: Outcome) -> None:
        package = self._packages[name]
        package.running.discard(test)
        package.has_failed_test |= outcome == "failed"
        folder = self._folder_of(name)
        self.report(Tested(f"{folder}::{test}", outcome, folder, package.messages.pop(test, None)))

    def _end_package(self, name: str, has_failed: bool) -> None:
        package = self._packages[name]
        if has_failed:
            self._has_run_all &= package.has_verdict
            for test in sorted(package.running):
                self._end_test(name, test, "failed")
            if not package.has_failed_test:  # It was `init` or `TestMain`.
                folder = self._folder_of(name)
                self.report(Unloaded(folder, folder, package.messages.get(None)))
        elif package.running:
            self._has_ended = False
        del self._packages[name]

    def _folder_of(self, package: str) -> str:
        if package == "command-line-arguments":
            return os.path.dirname(
                os.path.normpath(f"{self._folder}/{self._arguments.packages[0]}")
            )
        modules = [module for module in self._modules if f"{package}/".startswith(f"{module}/")]
        if not modules:
            return package.removeprefix("_")  # Outside a module, that is its path.
        module = max(modules, key=len)
        return self._modules[module] + package.removeprefix(module)


def _telling(kept: str | None, line: str) -> str:
    """The line that best says why a test failed: a panic, testify's error, or else the first."""
    return line if kept is None or re.match(r"panic: |\s+Error: ", line) else kept


def _modules(go: str, folder: str) -> dict[str, str]:
    """The folder of each main module, by its path."""
    argv = [go, "list", "-m", "-f", "{{.Path}}\t{{.Dir}}"]
    listed = subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True)
    return dict(re.findall(r"(.+)\t(.+)", listed.stdout.decode(errors="replace")))


def _environment(scene: Scene) -> dict[str, str]:
    return shims.shim("go", shims.handing_tests_to(__name__), scene.env, scene.scratch)


def _add_canary(results: Results, top: Path) -> bool:
    """Add it to the file of a test that passed, and name it after that, for tags and `-run`."""
    for name, case in results.cases.items():
        test = name.removeprefix(f"{case.file}::")
        if case.outcome != "passed" or not re.fullmatch(r"Test\w*", test):
            continue
        for path in sorted((top / case.file).glob("*_test.go")):
            declaration = rf"func {test}\(\w+ (\*[\w.]+)\)".encode()
            if is_own_file(path, top) and (found := re.search(declaration, path.read_bytes())):
                with path.open("ab") as file:
                    file.write(f"\nfunc {test}_{CANARY}(t ".encode() + found[1])
                    file.write(b') { t.Fatal("must fail") }\n')
                return True
    return False


def _main(go: str, *words: str) -> None:
    # `-C` may stand before or after `test`, but must be the first flag.
    found = re.match(r"(-C[=\0][^\0]*\0)?test\0(-C[=\0][^\0]*\0)?", "\0".join([*words, ""]))
    if found is None:
        shims.run_unobserved([go, *words])
    start = list(words[: found[0].count("\0")])
    rest = words[len(start) :]
    arguments = _Arguments([*(word for word in start if word != "test"), *rest])
    if not arguments.can_be_observed or not os.path.isdir(arguments.flags.get("C", ".")):
        shims.run_unobserved([go, *words])
    shims.relay([go, *start, "-json", *rest], _GoListener(go, arguments))


GO = Runner("go", _environment, _add_canary)

if __name__ == "__main__":
    _main(*sys.argv[1:])
