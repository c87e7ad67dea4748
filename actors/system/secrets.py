"""Tells an environment's secrets from its settings, and hides them.

A variable's name says whether it may hold a secret, and its value says how to hide it. What could
be nothing else is hidden wherever it appears. A password that is short, or an ordinary word such as
`postgres`, is hidden only where it stands as the password: in a URL, or after its name.
"""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar
from urllib.parse import unquote

T = TypeVar("T")
HIDDEN = "[hidden]"
_SHORTEST_ANYWHERE = 8  # Hiding a shorter value wherever it appears would garble ordinary text.
_SHORTEST = 4

# These four match a name in capitals, with `_` between its words.
_MAY_BE_SECRET = re.compile(
    r"KEY(?!MAP|BOARD|RING)|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL"
    r"|_(PASS|PWD|PAT|AUTH)$|AUTHORIZATION$"
)
_PLAINLY_SECRET = re.compile(
    r"(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIALS?|_PASS|_PWD"
    r"|(API|APP|ACCESS|AUTH|PRIVATE|MASTER|ADMIN|SIGNING|ENCRYPTION|LICENSE)_?KEY)(?![A-Z])"
)
_ABOUT_A_SECRET = re.compile(
    r"_(NAME|ID|ARN|USER|USERNAME|HEADER|TYPE|PREFIX|FIELD|ENV|VAR|URL|HOST|REGION|SCOPES?|ISSUER"
    r"|AUDIENCE|BACKEND|PROVIDER|STORE|SOURCE|HELPER|COMMAND|MODE|METHOD|POLICY|ALGORITHM|HASHER"
    r"|VERSION|LENGTH|LIMIT|BUDGET|COUNT|TTL|TIMEOUT|EXPIRY|LIFETIME|MS|SECONDS|MINUTES|DAYS)$"
)
_NEVER_SECRET = re.compile(
    r"(_PATH|_FILE|_DIR|KEY_ID|TOKEN_(URL|URI|ENDPOINT)"
    r"|(PUBLIC|PUBLISHABLE|CACHE|IDEMPOTENCY)_KEY)$"
)

_SWITCHES = {"true", "false", "none", "null", "enabled", "disabled", "required", "optional"}
_PATH = re.compile(r"(~|\.{0,2})/.*|[\w./-]+\.(json|pem|key|p12|txt|toml|ya?ml)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{20,}=*")
_PASSPHRASE = re.compile(r"[A-Za-z]+([- ][A-Za-z]+){3,}")
_URL_LOGIN = re.compile(r"://([^/:@\s]*)(?::([^/@\s]*))?@")
_PARAMETER = re.compile(r"(?:^|[?&; ])([A-Za-z_]+)=([^&;\s]+)")  # In a connection string.

# The 270 commonest pairs of letters in the words of Python's documentation, by their first letter.
_FOLLOWERS = (
    "a:bcdgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstu d:adeilorsu e:acdefgilmnopqrstvwxy "
    "f:aefilorstu g:aeghilnorsu h:aeiot i:abcdefglmnoprstvxz k:eils l:adeilostuy m:abeimopsu "
    "n:acdefgiklnopstuvy o:abcdfgiklmnoprstuvw p:aehiloprstuy q:u r:acdefgiklmnoprstuvy "
    "s:acehiklopstuy t:acehilmoprstuy u:abcdegilmnoprst v:aeio w:aehinors x:ceipt y:inpst z:ei"
)
_COMMON_PAIRS = {(row[0], second) for row in _FOLLOWERS.split() for second in row[2:]}
_ABBREVIATED = re.compile(r"(sql|mq|db)$")  # The ending of many a product's name.
_LONGEST_WORD = 15


@dataclass(frozen=True)
class Found:
    """Where a secret is in a text. `name` is its variable's, or says what kind of key it is."""

    start: int
    end: int
    name: str


class Secrets:
    """The secrets of one environment."""

    def __init__(self, env: Mapping[str, str]) -> None:
        # Each text that gives a secret away, and the secret in it.
        self._leaks = dict(itertools.chain.from_iterable(map(_leaks_of, env.items())))
        self._secrets = set(self._leaks.values())
        self._env = env

    def find(self, text: str) -> list[Found]:
        """The secrets in `text` that could be nothing else, in order. A mere word is not one."""
        if not self._is_any_in(text):
            return []
        names = {secret: item[0] for item in self._env.items() for _, secret in _leaks_of(item)}
        matches = self._pattern.finditer(text)
        return [Found(*match.span(), names[match[0]]) for match in matches if match[0] in names]

    def hide(self, value: T) -> T:
        """The value with its secrets hidden: in text, or anywhere in JSON."""
        hidden: Any = value
        if isinstance(value, str):
            if self._is_any_in(value):
                hidden = self._pattern.sub(self._mask, value)
        elif isinstance(value, list):
            hidden = [self.hide(item) for item in value]
        elif isinstance(value, dict):
            hidden = {self.hide(key): self._hide_entry(key, item) for key, item in value.items()}
        result: T = hidden
        return result

    def hide_in_start(self, text: str) -> str:
        """The same for a text that has lost its end, perhaps in the middle of a secret."""
        text = self.hide(text)
        cut_at = min((_start_at_end(text, secret) for secret in self._secrets), default=len(text))
        return text[:cut_at] + HIDDEN if len(text) - cut_at > _LONGEST_WORD else text

    def settled(self, text: str) -> int:
        """How much of a stream's `text` can be hidden now, whatever follows it."""
        end = min((_start_at_end(text, leak) for leak in self._leaks), default=len(text))
        if end < len(text) and self._is_any_in(text):
            for found in self._pattern.finditer(text):
                if found.start() < end < found.end():
                    return found.end()
        return end

    def _is_any_in(self, text: str) -> bool:
        return any(secret in text for secret in self._secrets)

    @functools.cached_property
    def _pattern(self) -> re.Pattern[str]:
        """Matches any leak. It is compiled only once a secret turns up, which is seldom."""
        choices = []
        for leak in sorted(self._leaks, key=len, reverse=True):
            is_whole = leak == self._leaks[leak] or leak.endswith("@")
            choices.append(re.escape(leak) + ("" if is_whole else r"(?!\w)"))
        return re.compile("|".join(choices))

    def _mask(self, found: re.Match[str]) -> str:
        before, _, after = found[0].rpartition(self._leaks[found[0]])
        return before + HIDDEN + after

    def _hide_entry(self, key: str, item: object) -> object:
        if isinstance(item, str) and item in self._secrets and f"{key}={item}" in self._leaks:
            return HIDDEN
        return self.hide(item)


def _start_at_end(text: str, leak: str) -> int:
    """Where `leak` may be beginning at the end of `text`, or else the length of `text`."""
    start = max(0, len(text) - len(leak))
    while (start := text.find(leak[0], start)) >= 0:
        if leak.startswith(text[start:]):
            return start
        start += 1
    return len(text)


@functools.lru_cache(maxsize=4096)  # Each dispatch has much the same environment as the last.
def _leaks_of(variable: tuple[str, str]) -> tuple[tuple[str, str], ...]:
    leaks = []
    for name, secret in _secrets_in(*variable):
        if len(secret) >= _SHORTEST_ANYWHERE and not _is_word(secret):
            leaks.append((secret, secret))
        elif len(secret) >= _SHORTEST:
            leaks.append((f":{secret}@", secret))
            leaks += [(before + secret, secret) for before in _introductions(name)]
    return tuple(leaks)


def _introductions(name: str) -> list[str]:
    """What stands before a password in a shell, YAML, JSON or Python."""
    signs = ("=", " = ", ": ", '":', '": ', "': ")
    parts = itertools.product((name, "password"), signs, ("", '"', "'"))
    return list(map("".join, parts))


def _secrets_in(name: str, value: str) -> Iterator[tuple[str, str]]:
    for key, text in [(name, value.strip()), *_PARAMETER.findall(value)]:
        if _is_secret(key, text):
            yield key, text
    for user, password in _URL_LOGIN.findall(value):
        if password:
            yield "password", password
            yield "password", unquote(password)
        if len(user) >= 20 and not _is_made_of_words(user):  # A token, given as the user.
            yield "user", user


def _is_secret(name: str, value: str) -> bool:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])|[-.]", "_", name).upper()
    if not _MAY_BE_SECRET.search(name) or value.lower() in _SWITCHES or _is_path(value):
        return False
    if _NEVER_SECRET.search(name):
        return False
    if _PLAINLY_SECRET.search(name) and not _ABOUT_A_SECRET.search(name):
        return True
    if name.endswith("KEY") and _PASSPHRASE.fullmatch(value):
        return True
    # The name leaves it open, as `SORT_KEY` and `STRIPE_KEY` do.
    return len(value) >= _SHORTEST_ANYWHERE and not _is_made_of_words(value)


def _is_path(value: str) -> bool:
    """Whether it names a file. One random key in 64 begins with a slash too."""
    is_random = _BASE64.fullmatch(value) and not _is_made_of_words(value)
    return bool(_PATH.fullmatch(value)) and not is_random


def _is_made_of_words(value: str) -> bool:
    """Whether it is words and numbers, as `created_at`, `userId`, `2024/q3.csv` and `4096` are."""
    for part in re.split(r"[-_./:,@ ]+", value):
        letters = re.sub(r"\d{1,10}$", "", part)
        words = re.split(r"(?<=[a-z])(?=[A-Z][a-z])", letters)
        if len(part) > 3 and letters and not all(map(_is_word, words)):
            return False
    return True


def _is_word(text: str) -> bool:
    """Whether it is spelt like one. Random letters seldom are: they have too many rare pairs."""
    has_one_case = text.isupper() or text[1:] == text[1:].lower()
    if not (text.isalpha() and has_one_case and len(text) <= _LONGEST_WORD):
        return False
    pairs = itertools.pairwise(_ABBREVIATED.sub("", text.lower()))
    return sum(pair not in _COMMON_PAIRS for pair in pairs) <= 1
