"""Finds the tickets that a person means by the words after `after:`."""

import difflib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from creche._tickets.draft import Draft
from creche.protocol.base.text import did_you_mean

ID = r"#\d+|[A-Z][A-Z0-9]*-?\d+"
AFTER = "after|depends on|blocked by|dependencies"
AFTER_IN_TITLE = re.compile(
    rf"(?P<title>.+?)\s*[(\[](?P<word>{AFTER})(?P<separator>\s*:|\s)\s*(?P<names>.+)[)\]]\.?",
    re.IGNORECASE,
)


class TicketNames:
    """All that a ticket may be called: its id, its title, or the number that begins its id."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        # Of two with one id, the open one is meant.
        self._by_id = {_plain(d.id): [d] for d in sorted(drafts, key=lambda draft: draft.is_open)}
        self._by_reference = defaultdict[str | None, list[Draft]](list)
        self._others = defaultdict[str, list[Draft]](list)
        for draft in drafts:
            self._by_reference[draft.reference].append(draft)
            for alias in map(_plain, draft.aliases):
                if draft not in self._by_id.setdefault(alias, []):
                    self._by_id[alias].append(draft)
            for name in _other_names(draft):
                self._others[name].append(draft)
        self._by_end = defaultdict[str, list[str]](list)
        for name in self._others:
            for end in _ends_of(name):
                self._by_end[end].append(name)

    def find(self, name: str) -> list[Draft]:
        if found := self._by_reference.get(name.strip().partition(" (")[0]):  # Not the 4th, for #4.
            return found
        name = _plain(name)
        if found := self._by_id.get(name) or self._others.get(name):
            return found
        # "Task 3" is 3, and so is "3 (the parser)". So is a subtask 3.2 that is no ticket itself.
        inner = re.fullmatch(r"tasks? (#?\d.*)|(\S*\d) \(.*\)|(\d+)\.\d+", name)
        return self.find(inner[inner.lastindex or 0]) if inner else []

    def split(self, text: str) -> list[str]:
        """The names in a list of them. A title may have a comma or an "and" of its own."""
        if self.find(text):
            return [text]
        text = text.strip("[] ")
        names: list[str] = []
        for part in re.split("[,;]", text):
            name = part.strip().removeprefix("and ")
            names += [name] if self.find(name) else re.split(r" and |\s+(?=#\d)", name)
        return [name for name in names if _plain(name) not in ("", "none", "-", "—", "n/a")]

    def are_meant(self, text: str) -> bool:
        """Whether the words name tickets. They may be prose: "Clear the cache (after logout)"."""
        names = self.split(text)
        return bool(names) and all(map(self._is_meant, names))

    def hint(self, name: str) -> str:
        return did_you_mean(_plain(name), [*self._by_id, *self._others])

    def _is_meant(self, name: str) -> bool:
        if self.find(name) or re.fullmatch(rf"\d+|{ID}", name.strip(". ")):
            return True
        # A typo leaves one end of a title whole. To compare with every title would take minutes.
        alike = {other for end in _ends_of(_plain(name)) for other in self._by_end.get(end, [])}
        return bool(difflib.get_close_matches(_plain(name), alike, cutoff=0.85))


def _ends_of(name: str) -> set[str]:
    return {name[:3], name[-3:]}


def _other_names(draft: Draft) -> set[str]:
    names = [draft.title, draft.number, *re.findall(r"^\d+(?=\D)", draft.id)]
    if found := AFTER_IN_TITLE.fullmatch(draft.title):
        names.append(found["title"])
    return set(map(_plain, names)) - {""}


def _plain(name: str) -> str:
    """The name without quotes, case, extra spaces or leading zeros."""
    words = unicodedata.normalize("NFC", name).strip("\"'`#*. ").casefold().split()
    return re.sub(r"^0+(?=\d+$)", "", " ".join(words))
