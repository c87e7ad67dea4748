"""The refusal of a process for one of its lines, which a start raises and a check reports."""

from creche.protocol.base.errors import CrecheError


class Unfit(CrecheError):
    """`problem` has the cause and the remedy."""

    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}")
        self.file, self.line, self.problem = file, line, problem
