"""Finds secrets in text, and hides them.

What could be nothing else is hidden wherever it appears. A password that is short, or a name such
as `postgres`, is hidden only where it stands as the password: in a URL, or after its name.
"""

import functools
import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec

from creche.actors.system.secrets.variables import (
    Secret,
    is_distinctive,
    is_made_of_words,
    is_placeholder,
    secrets_in,
)
from creche.protocol.base.text import GAP
from creche.protocol.base.values import encode

T = TypeVar("T")
HIDDEN = "[hidden]"
_SHORTEST_START = 16  # A text may well end with less of a secret by chance, as with a word.
_SHORTEST_BESIDE_A_GAP = 6
_LINE_OF_A_KEY = re.compile(r"(?<!\\)[A-Za-z0-9+/_=-]{20,}")


@dataclass(frozen=True)
class Found:
    """Where a secret is in a text. `name` is its variable's, or says what kind of key it is."""

    start: int
    end: int
    name: str


class _Leak(NamedTuple):
    """A text that gives a secret away: the secret, or a word with what marks it as a password."""

    text: str
    part: str  # The one to hide.
    secret: Secret

    @property
    def pattern(self) -> str:
        is_closed = self.text == self.part or self.text.endswith("@")
        return re.escape(self.text) + ("" if is_closed else r"(?!\w)")

    def found_at(self, match: re.Match[str]) -> Found:
        start = match.start() + self.text.rindex(self.part)
        return Found(start, start + len(self.part), self.secret.name)


class Secrets:
    """The secrets of an environment, and `others`, each with its name.

    `hide` is for what programs go on to use, and hides only these. `redact` is for readers. Like
    `find`, it also knows a key by its shape.
    """

    def __init__(self, env: Mapping[str, str], others: Iterable[tuple[str, str]] = ()) -> None:
        in_env = itertools.chain.from_iterable(itertools.starmap(secrets_in, env.items()))
        self._secrets = [*in_env, *map(Secret._make, others)]
        self._leaks: dict[str, dict[str, _Leak]] = {}  # By part, and then by text.
        for leak in itertools.chain.from_iterable(map(_leaks_of, self._secrets)):
            self._leaks.setdefault(leak.part, {}).setdefault(leak.text, leak)

    def find(self, text: str) -> list[Found]:
        """The secrets that `redact` would hide in `text`, in order, but for placeholders."""
        leaks = self._with_keys_in(text)._leaks_in(text)
        real = [leak for leak in leaks.values() if not is_placeholder(leak.secret.value)]
        if not real:
            return []
        return [leaks[match[0]].found_at(match) for match in _pattern_of(real).finditer(text)]

    def forms_of(self, value: str) -> tuple[str, ...]:
        """The texts that give a found value away: itself, or a word where it is the password."""
        return tuple(self._leaks.get(value, [value]))

    def given_away_by(self, text: str) -> list[Secret]:
        """Those of the secrets that `hide` would hide in `text`."""
        return list(dict.fromkeys(leak.secret for leak in self._leaks_in(text).values()))

    def hide(self, value: T) -> T:
        """The value with its secrets hidden: in text, or anywhere in JSON."""
        hidden: T = self._in_each_text(value, self._hide_whole)
        return hidden

    def redact(self, value: T) -> T:
        """Text, JSON or records as a reader may see them, even where `shorten` cut a secret."""
        secrets = self._with_keys_in(value if isinstance(value, str) else encode(value).decode())
        if not secrets._leaks:
            return value
        redacted: T = secrets._in_each_text(value, secrets._hide_around_gaps)
        return redacted

    def hide_in_start(self, text: str) -> str:
        """As `hide`, for a text that has lost its end, perhaps in the middle of a secret."""
        return _without_cut_end(self.hide(text), self._leaks, _SHORTEST_START)

    def settled(self, text: str) -> int:
        """How much of a stream's `text` can be hidden now, whatever follows it."""
        all_leaks = itertools.chain.from_iterable(self._leaks.values())
        end = min((_start_at_end(text, leak) for leak in all_leaks), default=len(text))
        if end < len(text) and (leaks := self._leaks_in(text)):
            for found in _pattern_of(leaks.values()).finditer(text):
                if found.start() < end < found.end():
                    return found.end()
        return end

    def _with_keys_in(self, text: str) -> "Secrets":
        from creche.actors.system.secrets.keys import keys_in  # Its patterns are slow to compile.

        keys = keys_in(text)
        return Secrets({}, [*self._secrets, *keys]) if keys else self

    def _leaks_in(self, text: str) -> dict[str, _Leak]:
        """The leaks that are in `text`. Most often there are none, and no pattern is needed."""
        groups = (leaks for part, leaks in self._leaks.items() if part in text)
        return {key: leak for leaks in groups for key, leak in leaks.items() if key in text}

    def _hide_whole(self, text: str) -> str:
        leaks = self._leaks_in(text)

        def mask(found: re.Match[str]) -> str:
            before, _, after = found[0].rpartition(leaks[found[0]].part)
            return before + HIDDEN + after

        return _pattern_of(leaks.values()).sub(mask, text) if leaks else text

    def _hide_around_gaps(self, text: str) -> str:
        pieces = re.split(f"({GAP})", self._hide_whole(text))
        if len(pieces) == 1:
            return pieces[0]
        parts = [part for part, leaks in self._leaks.items() if part in leaks]
        backwards = [part[::-1] for part in parts]
        for gap in range(1, len(pieces), 2):
            pieces[gap - 1] = _without_cut_end(pieces[gap - 1], parts, _SHORTEST_BESIDE_A_GAP)
            after = pieces[gap + 1]
            rest = min((_start_at_end(after[::-1], part) for part in backwards), default=len(after))
            if len(after) - rest >= _SHORTEST_BESIDE_A_GAP:
                pieces[gap + 1] = HIDDEN + after[len(after) - rest :]
        return "".join(pieces)

    def _in_each_text(self, value: Any, hide: Callable[[str], str]) -> Any:
        if isinstance(value, str):
            return hide(value)
        if type(value) in (list, tuple):
            return type(value)(self._in_each_text(item, hide) for item in value)
        if isinstance(value, dict):
            entries = {}
            for key, item in value.items():
                is_named = isinstance(item, str) and f"{key}={item}" in self._leaks.get(item, ())
                entries[hide(key)] = HIDDEN if is_named else self._in_each_text(item, hide)
            return entries
        if isinstance(value, msgspec.Struct) and self._may_be_in(encode(value).decode()):
            fields = msgspec.structs.asdict(value).items()
            hidden = {name: self._in_each_text(item, hide) for name, item in fields}
            return msgspec.structs.replace(value, **hidden)
        return value

    def _may_be_in(self, text: str) -> bool:
        return any(part in text for part in self._leaks) or re.search(GAP, text) is not None


def _pattern_of(leaks: Iterable[_Leak]) -> re.Pattern[str]:
    longest_first = sorted(leaks, key=lambda leak: len(leak.text), reverse=True)
    return re.compile("|".join(leak.pattern for leak in longest_first))


def _without_cut_end(text: str, parts: Iterable[str], shortest: int) -> str:
    """`text` with its end hidden, if one of `parts` begins with so many of those characters."""
    cut_at = min((_start_at_end(text, part) for part in parts), default=len(text))
    return text[:cut_at] + HIDDEN if len(text) - cut_at >= shortest else text


def _start_at_end(text: str, leak: str) -> int:
    """Where `leak` may be beginning at the end of `text`, or else the length of `text`."""
    start = max(0, len(text) - len(leak))
    while (start := text.find(leak[0], start)) >= 0:
        if leak.startswith(text[start:]):
            return start
        start += 1
    return len(text)


@functools.lru_cache(maxsize=4096)
def _leaks_of(secret: Secret) -> tuple[_Leak, ...]:
    name, value = secret
    if is_distinctive(value):
        forms = [value, json.dumps(value, ensure_ascii=False)[1:-1], " ".join(value.split())]
        return (
            *(_Leak(form, form, secret) for form in forms),
            *(_Leak(line, line, Secret(name, line)) for line in _lines_of_a_key(value)),
        )
    texts = [f":{value}@", *(before + value for before in _introductions(name))]
    return tuple(_Leak(text, value, secret) for text in texts)


def _lines_of_a_key(value: str) -> list[str]:
    """The random lines of a secret that has several. A diff or a test quotes each by itself."""
    if "\n" not in value and r"\n" not in value:
        return []
    return [line for line in _LINE_OF_A_KEY.findall(value) if not is_made_of_words(line)]


def _introductions(name: str) -> list[str]:
    """What stands before a password in a shell, YAML, JSON or Python."""
    signs = ("=", " = ", ": ", '":', '": ', "': ")
    parts = itertools.product((name, "password", "PASSWORD"), signs, ("", '"', "'"))
    return list(map("".join, parts))
