"""Keeps a page from giving a long text twice."""

from collections.abc import Iterable

_LONG_CHARS = 200  # A shorter text is easier to read again than to look up.


class Repeats:
    """The texts that one part of a page gives. `where` is how another part points there."""

    def __init__(self, where: str, texts: Iterable[str] = ()) -> None:
        self._where = where
        self._texts: list[str] = []
        self._lines: set[str] = set()
        for text in texts:
            self.add(text)

    def add(self, text: str) -> None:
        self._texts.append(text)
        self._lines.update(line.strip() for line in text.splitlines())

    def has(self, text: str) -> bool:
        """Whether each line of `text` is given."""
        return all(map(self._has_line, text.splitlines()))

    def once(self, text: str) -> str:
        """`text` the first time, and from then on a pointer to it."""
        if len(text) > _LONG_CHARS and text in self._texts:
            return f"[The same as {self._where}]"
        self.add(text)
        return text

    def trimmed(self, text: str) -> str:
        """`text` without what is given, if that comes to much. Its beginning stays."""
        text = text.strip()
        first, *others = text.split("\n")
        if len(first) > _LONG_CHARS and self._has_line(first[_LONG_CHARS:]):
            first = f"{first[:_LONG_CHARS]}…"
        shorter = "\n".join([first, *(line for line in others if not self._has_line(line))])
        if len(text) - len(shorter) <= _LONG_CHARS:
            return text
        return f"{shorter}\n[The rest is {self._where}]"

    def _has_line(self, line: str) -> bool:
        line = line.strip()
        return not line or line in self._lines or any(line in text for text in self._texts)
