"""Keeps what was meant only for an agent out of a commit's message, which anybody may read."""

import re
from dataclasses import dataclass

_FEWEST_COPIED_WORDS = 6
_WORD = re.compile(r"\w(?:[^\s,;()\[\]<>\"'`*]*\w)?")
# An address, a long number, or letters mixed with digits, as in a key or a host's name.
_DISTINCTIVE = re.compile(r".*(@\w|://).*|\d{4,}|(?=.*\d)(?=.*[^\W\d]).{5,}")
_CREDENTIAL = re.compile(
    r"(?i)(?:\b|_)(?:pass(?:word|phrase|code|wd)?|pwd?|pin|secret|token|key|credentials?)\b"
    r"(?P<rest>(?:(?:[:=]|\bis)\s+|.)*?)(?:[.,;](?:\s|$)|$)",
    re.MULTILINE,
)
_SENTENCE = re.compile(r".+?(?:[.!?](?:\s+|$)|$)")


@dataclass(frozen=True)
class PrivateText:
    """What would give a text away: its runs of words, and its words that could be credentials."""

    runs: set[tuple[str, ...]]
    words: set[str]

    @classmethod
    def of(cls, text: str, *, public: str) -> "PrivateText":
        """What is also in `public` is left out."""
        words = {word for word in _words(text) if _DISTINCTIVE.fullmatch(word)}
        for found in _CREDENTIAL.finditer(text):
            words.update(_values_in(found["rest"]))
        known = public.casefold()
        return cls(_runs(text) - _runs(public), {word for word in words if word not in known})

    def is_in(self, text: str) -> bool:
        parts = {part for word in _words(text) for part in (word, *re.split(r"[=:/]", word))}
        return not (self.runs.isdisjoint(_runs(text)) and self.words.isdisjoint(parts))

    def taken_from(self, line: str) -> str:
        """A line without its sentences that have any of it."""
        kept = "".join(each for each in _SENTENCE.findall(line) if not self.is_in(each)).rstrip()
        return "" if self.is_in(kept) else kept  # A run of words may span two short sentences.


def _values_in(rest: str) -> list[str]:
    """The words that may be a credential, in the rest of a clause that names one."""
    assigned = re.findall(r"(?:[:=]|\b(?:is|was)\b(?!:)|\s[\"'`])\s*(\S+)", rest)
    words = _words(rest)
    compounds = [word for word in words if not word.isalpha()]
    alone = words if len(words) == 1 else []
    return [word for word in (*_words(" ".join(assigned)), *compounds, *alone) if len(word) > 3]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(text: str) -> set[tuple[str, ...]]:
    words = _words(text)
    return set(zip(*(words[start:] for start in range(_FEWEST_COPIED_WORDS)), strict=False))
