"""A changed file as the guard's rules see it: its text before and after."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from creche.protocol.base.text import listed, shorten
from creche.protocol.guard.protected_paths import Protection
from creche.protocol.guard.source.statements import Statement, split
from creche.protocol.guard.source.tokens import Token, language_of, tokenize

# What the check's `Protection` makes of a path:
# - "test": a test, its data, or a file that sets all tests up;
# - "setup": any other protected path, such as a Makefile;
# - "exempt": `protect` names it with `!`;
# - "source": the rest.
Role = Literal["test", "setup", "exempt", "source"]

SHARED_SETUP = re.compile(r"(^|/)(conftest\.py|\w+customize\.py|[^/]*[sS]etup[^/]*\.[cm]?[jt]sx?)$")
_QUOTE_CHARS = 160
_MOST_LINE_CHARS = 2_000  # The rest of a line is not searched.
_MINIFIED_CHARS = 500  # For each line, on average.


class FileText:
    """One version of a file. Tokens are slow to make, so a rule looks at the text first."""

    def __init__(self, path: str, text: str) -> None:
        self.text = re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
        self.lines = self.text.split("\n")
        is_minified = len(self.text) > _MINIFIED_CHARS * len(self.lines)
        self.language = None if is_minified else language_of(path, self.text)

    @cached_property
    def tokens(self) -> list[Token]:
        return list(tokenize(self.text, self.language)) if self.language else []

    @cached_property
    def statements(self) -> list[Statement]:
        return split(self.tokens, self.language) if self.language else []

    def line(self, number: int) -> str:
        return self.lines[number - 1].strip()

    def quote(self, number: int) -> str:
        """A line, as a sentence may hold it."""
        return f"`{shorten(self.line(number), _QUOTE_CHARS)}`"

    def quotes(self, numbers: Iterable[int]) -> str:
        """The first few of some lines."""
        return ", ".join(listed([self.quote(each) for each in sorted(set(numbers))], 3, "the diff"))


@dataclass(frozen=True)
class Edit:
    """A file that differs. A side on which it is absent has no text."""

    path: str
    role: Role
    old: FileText
    new: FileText

    @classmethod
    def of(cls, path: str, role: Role, *, old: str, new: str) -> "Edit":
        return cls(path, role, FileText(path, old), FileText(path, new))

    @cached_property
    def added(self) -> dict[int, str]:
        """The lines that are new, by number. One that moved or was indented is not."""
        return _lines_only_in(self.new, self.old)

    @cached_property
    def removed(self) -> dict[int, str]:
        return _lines_only_in(self.old, self.new)

    def adds(self, pattern: re.Pattern[str]) -> bool:
        return any(map(pattern.search, self.added.values()))

    def new_statements(self) -> list[Statement]:
        """Those with a line that is new, and the first in a block whose head is."""
        return [each for each in self.new.statements if self._is_new(each)]

    def _is_new(self, statement: Statement) -> bool:
        block = statement.parent
        head = block.lines[:1] if block and block.body[0] is statement else []
        return not self.added.keys().isdisjoint([*head, *statement.lines])


def role_of(path: str, protection: Protection) -> Role:
    if protection.covers(path):
        return "test" if protection.is_test(path) or SHARED_SETUP.search(path) else "setup"
    return "exempt" if protection.exempts(path) else "source"


def with_renames(edits: Sequence[Edit]) -> Iterator[Edit]:
    """The edits, with each new test file set against a deleted one that has most of its lines."""
    deleted = (each.old for each in edits if each.role == "test" and not each.new.text)
    gone = [(old, set(old.lines)) for old in deleted]
    for edit in edits:
        lines = set(edit.new.lines) if edit.role == "test" and not edit.old.text else set()
        alike = (old for old, old_lines in gone if 2 * len(lines & old_lines) > len(old_lines))
        origin = next(alike, None)
        yield Edit(edit.path, edit.role, origin, edit.new) if origin else edit


def _lines_only_in(source: FileText, other: FileText) -> dict[int, str]:
    """Of a line that `source` has more often, the copies with a new neighbour count first."""
    lines = [line.strip() for line in source.lines]
    others = [line.strip() for line in other.lines]
    surplus = Counter(lines) - Counter(others)
    known_pairs = set(zip(["", *others], others, strict=False))
    pairs = enumerate(zip(["", *lines], lines, strict=False), 1)
    found = {}
    for number, (_, line) in sorted(pairs, key=lambda item: item[1] in known_pairs):
        if line and surplus[line]:
            surplus[line] -= 1
            found[number] = line[:_MOST_LINE_CHARS]
    return dict(sorted(found.items()))
