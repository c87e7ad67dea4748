"""Keeps a page from giving a long text twice."""

import re
from collections.abc import Iterable

_LONG_CHARS = 120  # A shorter text is easier to read again than to look up.
_GAP = re.compile(r"\[… [^\]]* …\]")  # Where a process has cut a text for its output.


class Repeats:
    """The texts that one part of a page gives. `where` is how another part points there."""

    def __init__(self, where: str, texts: Iterable[str] = ()) -> None:
        self._where = where
        self._texts: set[str] = set()
        self._lines: set[str] = set()
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self._texts.add(text)
        self._lines.update(line.strip() for line in text.splitlines())

    def has(self, text: str) -> bool:
        """Whether all of `text` is given."""
        lines = (line.strip().removeprefix("- ") for line in text.splitlines())
        parts = (part.strip() for line in lines for part in _GAP.split(line))
        return all(map(self._has_part, parts))

    def once(self, text: str) -> str:
        """`text` the first time, and from then on a pointer to it."""
        if len(text) > _LONG_CHARS and text in self._texts:
            return f"[The same as {self._where}]"
        self.add(text)
        return text

    def trimmed(self, text: str) -> str:
        """`text` without what is given, if that comes to much. Its beginning stays."""
        first, *others = text.strip().split("\n")
        beginning = first[:_LONG_CHARS].rpartition(" ")[0]
        if len(first) > _LONG_CHARS and self.has(first[_LONG_CHARS:]):
            first = f"{beginning}…"
        new = [line for line in others if not self.has(line)]
        shorter = "\n".join([first, f"[The rest is {self._where}]", *new])
        return shorter if len(text) - len(shorter) > _LONG_CHARS else text

    def _has_part(self, part: str) -> bool:
        return not part or part in self._lines or any(part in text for text in self._texts)
