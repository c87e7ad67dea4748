"""Keeps what was meant only for an agent out of a commit's message, which anybody may read."""

import re
from dataclasses import dataclass

_FEWEST_COPIED_WORDS = 6
_FEWEST_COPIED_CHARACTERS = 12  # Of a script that has no spaces between its words:
_UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u4e00-\u9fff"  # Thai, Japanese and Chinese.
_LETTER = rf"[^\W{_UNSPACED}]"
_WORD = re.compile(rf"{_LETTER}(?:[^\s,;()\[\]<>\"'`*{_UNSPACED}]*{_LETTER})?")
_SENTENCE = re.compile(r".+?(?:[.!?](?:\s+|$)|[\u3002\uff01\uff1f]|$)")

_EMAIL = r"[\w.+-]+@[\w-]+(?:\.[a-z][\w-]*)+"
_DISTINCTIVE = re.compile(
    r"""
    .*(@\w|://).* | .*\.(internal|local|corp|lan)  # An address,
    | \d+(\.\d+){3}(:\d+)? | \d{3}-[\d-]{4,} | \d{4,}  # that of a machine or a phone, or a number.
    | (?![a-z]+(-\d+)+$) (?=.*\d) (?=.*[^\W\d]) .{5,}  # Letters with digits, but not as in APP-7.
    """,
    re.VERBOSE,
)
_PASSWORD = r"pass(?:word|phrase|code|wd)|pwd?|secret"
_CREDENTIAL = re.compile(
    rf"(?i)(?:\b|_)(?:(?P<password>{_PASSWORD})|pass|pin|token|key|credentials?)\b"
    r"(?P<rest>(?:(?:[:=]|\bis)\s+|.)*?)(?:[.,;](?:\s|$)|$)",
    re.MULTILINE,
)
_ORDINARY_WORD = r"[a-z]+(?:[-/'][a-z]+)?\W*(?:\s|$)"
_LOGIN = re.compile(
    rf"(?i){_EMAIL}|(?P<name>\b(?:{_PASSWORD})(?: is |[:=] ?| ))(?!\W*{_ORDINARY_WORD})\S*\w\S*"
)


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
            words.update(_values_in(found["rest"], is_password=bool(found["password"])))
        known = public.casefold()
        return cls(_runs(text) - _runs(public), {word for word in words if word not in known})

    def is_in(self, text: str) -> bool:
        parts = {part for word in _words(text) for part in (word, *re.split(r"[=:/]", word))}
        return not (self.runs.isdisjoint(_runs(text)) and self.words.isdisjoint(parts))

    def taken_from(self, line: str) -> str:
        """A line without its sentences that have any of it."""
        kept = "".join(each for each in _SENTENCE.findall(line) if not self.is_in(each)).rstrip()
        return "" if self.is_in(kept) else kept  # A run of words may span two short sentences.


def public_part_of(title: str) -> str:
    """A title's first sentence, without any e-mail address or password."""
    sentence = re.split(r"(?<=[.!?;]) |\u3002", title)[0]
    return _LOGIN.sub(r"\g<name>…", sentence)


def _values_in(rest: str, is_password: bool) -> list[str]:
    """The words that may be a credential, in the rest of a clause that names one.

    Programmers say `key`, `token` and `pass` of much else, so a plain word after one of those
    counts only if it is assigned to it.
    """
    words = _words(rest)
    values = [word for word in words if not word.isalpha()]
    if rest.startswith((":", "=")) or (is_password and len(words) == 1):
        values += words[:1]
    if is_password:  # "It is walrus" gives one, and "it is hashed" does not.
        given = re.findall(r"(?:[:=]|\b(?:is|was)\b(?!:|\s\w+(?:ed|ing)\b)|\s[\"'`])\s*(\S+)", rest)
        values += _words(" ".join(given))
    return [word for word in values if len(word) > 3]


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _runs(text: str) -> set[tuple[str, ...]]:
    characters = re.findall(f"[{_UNSPACED}]", text)
    by_words = _windows(_words(text), _FEWEST_COPIED_WORDS)
    return by_words | _windows(characters, _FEWEST_COPIED_CHARACTERS)


def _windows(items: list[str], width: int) -> set[tuple[str, ...]]:
    return {tuple(items[start : start + width]) for start in range(len(items) - width + 1)}
