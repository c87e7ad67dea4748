"""`GoText`: what `go test` would have printed, made from the output in its JSON."""

import re

_INDENT = "    "
_PROGRESS = re.compile(r"=== (RUN|PAUSE|CONT|NAME|ATTR) +(\S+)")
_RESULT = re.compile(r"( *)--- (PASS|FAIL|SKIP): (\S+) \(")


class _Package:
    """One package's text. JSON has that of `-v`, with each subtest's result at the margin."""

    def __init__(self, is_verbose: bool) -> None:
        self._is_verbose = is_verbose
        self._reports: dict[str, list[str]] = {}  # What will follow each running test's result.
        self._speaker: str | None = None
        self.lines: list[str] = []
        self.has_ended = False

    def add(self, test: str | None, line: str) -> None:
        if progress := _PROGRESS.match(line):
            self._reports.setdefault(progress[2], [])
            self._speaker = progress[2]
            if self._is_verbose:
                self.lines.append(line)
        elif (result := _RESULT.match(line)) and result[3] in self._reports:
            report = [line, *(result[1] + logged for logged in self._reports.pop(result[3]))]
            if self._is_verbose or result[2] == "FAIL":
                self._add_report(result[3], report)
        elif test in self._reports and _is_unfinished(self._reports[test]):
            self._reports[test][-1] += line  # JSON splits a long line.
        elif test not in self._reports or not line.startswith(_INDENT):
            self.lines.append(line)
        elif self._is_verbose:
            if test != self._speaker:
                self.lines.append(f"=== NAME  {test}\n")
            self._speaker = test
            self.lines.append(line)
        else:
            self._reports[test].append(line)

    def _add_report(self, test: str, report: list[str]) -> None:
        parent = test.rpartition("/")[0]
        while parent and parent not in self._reports:  # A subtest's own name may have a slash.
            parent = parent.rpartition("/")[0]
        if parent:
            self._reports[parent] += [_INDENT + line for line in report]
        else:
            self.lines += report


class GoText:
    """Each method gives what is to be printed now. Packages come whole, in the order they began."""

    def __init__(self, is_verbose: bool, is_listed: bool) -> None:
        self._is_verbose = is_verbose
        self._is_listed = is_listed  # The command names its packages.
        self._is_brief = is_listed and not is_verbose  # A package that passes gets one line.
        self._packages: dict[str, _Package] = {}

    def add(self, package: str, test: str | None, output: str) -> str:
        text = self._packages.setdefault(package, _Package(self._is_verbose))
        if output:
            text.add(test, output)
        return self._ready()

    def end_package(self, package: str, has_failed: bool) -> str:
        text = self._packages.setdefault(package, _Package(self._is_verbose))
        text.has_ended = True
        if self._is_brief and not has_failed:
            del text.lines[:-1]
        return self._ready()

    def finish(self, has_failed: bool) -> str:
        rest = "".join(line for text in self._packages.values() for line in text.lines)
        return f"{rest}FAIL\n" if has_failed and self._is_listed else rest

    def _ready(self) -> str:
        ready: list[str] = []
        while self._packages:
            name, first = next(iter(self._packages.items()))
            if first.has_ended or not self._is_brief:
                ready += first.lines
                first.lines.clear()
            if not first.has_ended:
                break
            del self._packages[name]
        return "".join(ready)


def _is_unfinished(lines: list[str]) -> bool:
    return bool(lines) and not lines[-1].endswith("\n")
