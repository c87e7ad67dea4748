"""What checks have found that they cannot decide: changes to old tests, and possible tricks."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from creche import ChangedTests, Checkpoint, CheckResult, Stray, Tests, Trick
from creche.work.files import Files
from creche.work.strays import Strays


@dataclass
class Shared:
    """What several works have in common that are done in one folder."""

    since: Checkpoint | None  # So that none takes another's change to a test for its start.
    accepted: set[ChangedTests] = field(default_factory=set)  # For any of them,
    allowed: set[Stray] = field(default_factory=set)  # as are these secrets.


@dataclass
class Doubts:
    """A work's checks, and which of their findings somebody has settled."""

    files: Files
    shared: Shared | None = None
    checks: dict[str, CheckResult] = field(default_factory=dict)  # By command, of these files.
    flaky: set[str] = field(default_factory=set)  # In any round.
    was_sent_back: bool = False  # For changing tests.
    strays: Strays = field(init=False)
    _accepted: set[ChangedTests] = field(default_factory=set)
    _answered: set[Trick] = field(default_factory=set)  # Less their lines, which edits move.

    def __post_init__(self) -> None:
        self.strays = Strays(allowed=self.shared.allowed if self.shared else set())

    @property
    def tests(self) -> Tests | None:
        """The evidence of the check. Of several, that of the first that has each test's result."""
        every = [result.tests for result in self.checks.values()]
        if not every:
            return None
        tests = next((tests for tests in every if tests.runners), every[0])
        return replace(tests, flaky=tuple(sorted(self.flaky)))

    @property
    def disputed(self) -> list[ChangedTests]:
        """The changes to old tests that nobody has accepted."""
        found = (changed for result in self.checks.values() for changed in result.tests.changed)
        return [changed for changed in dict.fromkeys(found) if self._is_disputed(changed)]

    @property
    def disputed_by_file(self) -> list[list[ChangedTests]]:
        """The same, gathered as a reviewer rules on them."""
        by_path: dict[str, list[ChangedTests]] = {}
        for changed in self.disputed:
            by_path.setdefault(changed.path, []).append(changed)
        return list(by_path.values())

    @property
    def tricks(self) -> list[Trick]:
        """The possible tricks that nobody has answered for."""
        found = (trick for result in self.checks.values() for trick in result.tricks)
        own = [trick for trick in dict.fromkeys(found) if not self._is_anothers(trick.path)]
        return [trick for trick in own if replace(trick, line=0) not in self._answered]

    @property
    def is_for_person(self) -> bool:
        """Whether the author has had its one chance, or would undo what another work was let do."""
        let = {changed.path for changed in self.shared.accepted} if self.shared else set()
        return self.was_sent_back or any(changed.path in let for changed in self.disputed)

    def add(self, command: str, result: CheckResult) -> None:
        self.checks[command] = result
        self.flaky.update(result.tests.flaky)

    def accept(self, changed: Iterable[ChangedTests]) -> None:
        self._accepted.update(changed)
        if self.shared:
            self.shared.accepted |= self._accepted

    def answer(self, tricks: Iterable[Trick]) -> None:
        self._answered.update(replace(trick, line=0) for trick in tricks)

    def reopen(self, written: set[str]) -> None:
        """Forget the checks after a round that changed files, and what was accepted of those."""
        self.checks = {}
        self._accepted = {changed for changed in self._accepted if changed.path not in written}

    def _is_disputed(self, changed: ChangedTests) -> bool:
        if self.shared and self._is_anothers(changed.path):
            # An edit does not concern this work. Any other change is one that its pass rests on.
            return changed.how != "edited" and changed not in self.shared.accepted | self._accepted
        return changed not in self._accepted

    def _is_anothers(self, path: str) -> bool:
        """Whether work beside this one has changed a path. Of what git ignores, nobody knows."""
        changes = self.files.changes
        if self.shared is None or path in self.files.authored:
            return False
        return changes is None or any(file.path == path for file in changes.files)
