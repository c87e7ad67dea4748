"""What a lint finds, and its report."""

from typing import Literal, NamedTuple

from creche.protocol.base.record import Record

Severity = Literal["error", "warning"]


class LineFault(NamedTuple):
    """What a rule finds wrong with a line of the file that it was given."""

    line: int
    message: str
    severity: Severity = "error"


class LintFault(Record, frozen=True):
    """One thing that is wrong with a process, and where."""

    file: str
    line: int
    severity: Severity
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


class LintReport(Record, frozen=True):
    """All that a lint found. It is `ok` if there are only warnings."""

    ok: bool
    faults: list[LintFault]

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults)) or "No fault was found."
