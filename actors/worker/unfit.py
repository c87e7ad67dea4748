"""The refusal of a process for one of its lines, which a start raises and a lint reports."""

from creche.protocol.base.errors import CrecheError


class Unfit(CrecheError):
    """A process cannot be bundled. `problem` has the cause and the remedy."""

    def __init__(self, file: str, line: int, problem: str) -> None:
        super().__init__(f"{file}:{line}: {problem}")
        self.file = file
        self.line = line
        self.problem = problem
