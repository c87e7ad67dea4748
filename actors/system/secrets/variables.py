"""Tells the secrets among variables from settings, and those that are distinctive from words.

A variable's name says whether it may hold a secret, and its value says where to hide it.
"""

import functools
import itertools
import re
from typing import NamedTuple
from urllib.parse import unquote

_SHORTEST_DISTINCTIVE = 8  # Hiding a shorter value wherever it appears would garble ordinary text.
_SHORTEST = 4

# These four match a name in capitals, with `_` between its words.
_MAY_BE_SECRET = re.compile(
    r"KEY(?!MAP|BOARD|RING|CLOAK|SPACE|WORD)|TOKEN(?!I[SZ])|SECRET|PASSW|PASSPHRASE|CREDENTIAL"
    r"|_(PWD|PW|PAT|AUTH)$|(^|_)(PASS|SALT|PEPPER|JWT|AUTHORIZATION|WEBHOOK(_URL)?)$"
)
_PLAINLY_SECRET = re.compile(
    r"(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIALS?|_PASS|_PWD"
    r"|(API|APP|ACCESS|AUTH|PRIVATE|MASTER|ADMIN|SIGNING|ENCRYPTION|LICENSE)_?KEY)(?![A-Z])"
)
_ABOUT_A_SECRET = re.compile(
    r"_(NAME|ID|ARN|USER|USERNAME|HEADER|TYPE|PREFIX|FIELD|ENV|VAR|URL|HOST|REGION|SCOPES?|ISSUER"
    r"|AUDIENCE|BACKEND|PROVIDER|STORE|SOURCE|HELPER|COMMAND|MODE|METHOD|POLICY|ALGORITHM|HASHER"
    r"|VERSION|LENGTH|LIMIT|BUDGET|COUNT|TTL|TIMEOUT|EXPIRY|LIFETIME|MS|SECONDS|MINUTES|DAYS"
    r"|URI|LINK|ENDPOINT|LOCATION|PROJECT|EXPIRES(_IN)?|EXPIRATION|MIN|MAX)$"
)
_NEVER_SECRET = re.compile(
    r"(_PATH|_FILE|_DIR|_MODEL|_ENCODING|VAULT_NAME|KEY_ID|TOKEN_(URL|URI|ENDPOINT)"
    r"|(PUBLIC|PUBLISHABLE|CACHE|IDEMPOTENCY)_KEY)$"
    r"|^(NEXT|NUXT|EXPO)_PUBLIC_"  # These are sent to every browser.
)

_SWITCHES = {"true", "false", "none", "null", "enabled", "disabled", "required", "optional"}
_PATH = re.compile(r"(~|\.{0,2})/.*|[\w./-]+\.(json|pem|key|p12|txt|toml|ya?ml)")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{20,}=*")
_PASSPHRASE = re.compile(r"[A-Za-z]+([- ][A-Za-z]+){3,}")
_URL_LOGIN = re.compile(r"://([^/:@\s]*)(?::([^/@\s]*))?@")
_PARAMETER = re.compile(r"(?:^|[?&; ])([A-Za-z_-]+)=([^&;\s]+)")  # In a connection string.
_ASSIGNMENT = re.compile(r"""\b([A-Z][A-Z\d_]*+)=\\?["']?([\w+/=.:@%-]{16,}+)(?![(\[])""")
# Where else a command has one: in a URL, a header or an option.
_ARGUMENT = re.compile(
    r"""(?:://[^/:@\s]*:|\bBearer |--[\w-]*(?:token|password|secret|api-key)[= ]\\?["']?)"""
    r"([\w+/=.%-]{16,}+)"
)
_NAME = re.compile(r"[a-z]+(\d[a-z]*)?([-_.][a-z]+\d?){0,2}")

# A blank to fill in, or a reference to where the secret is.
_BLANK = re.compile(r"^<.*>$|^\$[A-Z_]+$|\$\{\w.*\}|^\$\(.*\)$|^op://|[xX*]{6}|\.\.\.$")
_NOT_REAL = {
    *("change", "changeme", "changethis", "replace", "your", "here", "placeholder", "todo"),
    *("example", "sample", "dummy", "fake", "insecure", "dev", "development", "local", "test"),
    *("needed", "required", "unused"),
}
_WELL_KNOWN = {
    *("password", "pass", "secret", "supersecret", "key", "token", "api", "db", "app", "user"),
    *("admin", "root", "guest", "postgres", "mysql", "redis", "rabbitmq", "minio", "minioadmin"),
}

# The 270 commonest pairs of letters in the words of Python's documentation, by their first letter.
_FOLLOWERS = (
    "a:bcdgiklmnprstuvwxy b:aeijlorsuy c:acehiklorstu d:adeilorsu e:acdefgilmnopqrstvwxy "
    "f:aefilorstu g:aeghilnorsu h:aeiot i:abcdefglmnoprstvxz k:eils l:adeilostuy m:abeimopsu "
    "n:acdefgiklnopstuvy o:abcdfgiklmnoprstuvw p:aehiloprstuy q:u r:acdefgiklmnoprstuvy "
    "s:acehiklopstuy t:acehilmoprstuy u:abcdegilmnoprst v:aeio w:aehinors x:ceipt y:inpst z:ei"
)
_COMMON_PAIRS = {(row[0], second) for row in _FOLLOWERS.split() for second in row[2:]}
_ABBREVIATION = re.compile(r"sql|(?:mq|db|js|\d)$|^py")  # Part of many a product's name.
_LONGEST_WORD = 15


class Secret(NamedTuple):
    """A secret, with the name of its variable or of its kind of key."""

    name: str
    value: str


@functools.lru_cache(maxsize=4096)  # Each dispatch has much the same environment as the last.
def secrets_in(name: str, value: str) -> tuple[Secret, ...]:
    """The secrets of one variable: its value, or the passwords in its URL or connection string."""
    found = []
    for key, text in [(name, value.strip()), *_PARAMETER.findall(value)]:
        if _is_secret(key, text):
            found += [Secret(name, text), Secret(key, text)]
    for user, password in _URL_LOGIN.findall(value):
        found += [Secret(name, password), Secret(name, unquote(password))]
        if len(user) >= 20 and not is_made_of_words(user):  # A token, given as the user.
            found.append(Secret(name, user))
    return tuple(secret for secret in dict.fromkeys(found) if len(secret.value) >= _SHORTEST)


def secrets_set_in(text: str) -> list[Secret]:
    """The secrets that a command in `text` sets, as in `TOKEN=… make` or `--token …`.

    The text may be JSON, prose or code, so only a plain name with a random value counts.
    """
    found: list[Secret] = []
    for name, value in _ASSIGNMENT.findall(text):
        if _PLAINLY_SECRET.search(name) or _URL_LOGIN.search(value):
            found += secrets_in(name, value)
    for value in _ARGUMENT.findall(text):
        found += secrets_in("a secret of an input", value)
    distinctive = (secret for secret in found if is_distinctive(secret.value))
    return [secret for secret in distinctive if not is_made_of_words(secret.value)]


def is_distinctive(value: str) -> bool:
    """Whether a secret could be nothing else, wherever it appears."""
    return len(value) >= _SHORTEST_DISTINCTIVE and not (_is_name(value) or is_placeholder(value))


def is_placeholder(value: str) -> bool:
    """Whether it only stands in for a secret, or is a password that everybody knows."""
    if _BLANK.search(value):
        return True
    words = set(re.findall(r"[a-z]+", value.lower()))
    if not (words and is_made_of_words(value)):
        return False
    return bool(words & _NOT_REAL) or words <= _WELL_KNOWN


def _is_name(value: str) -> bool:
    """Whether it could name a package, a project or a module, as `acme-billing` could."""
    if not (_NAME.fullmatch(value.lower()) and _has_one_case(value)):
        return False
    words = re.split(r"[-_.]", value)
    if len(words) > 2 and "-" in value and _PLAINLY_SECRET.search(value.upper()):
        return False  # A phrase such as `my-little-secret`.
    # Random letters have about twice as many rare pairs, and are seldom joined as words are.
    most_rare = len(value) // (3 if len(words) > 1 else 4)
    return sum(map(_rare_pairs, words)) <= most_rare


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
    return len(value) >= _SHORTEST_DISTINCTIVE and not is_made_of_words(value)


def _is_path(value: str) -> bool:
    """Whether it names a file. One random key in 64 begins with a slash too."""
    is_random = _BASE64.fullmatch(value) and not is_made_of_words(value)
    return bool(_PATH.fullmatch(value)) and not is_random


def is_made_of_words(value: str) -> bool:
    """Whether it is words and numbers, as `created_at`, `userId`, `2024/q3.csv` and `4096` are."""
    for part in re.split(r"[-_./:,@ ]+", value):
        letters = re.sub(r"\d{1,10}$", "", part)
        words = re.split(r"(?<=[a-z])(?=[A-Z][a-z])", letters)
        if len(part) > 3 and letters and not all(map(_is_word, words)):
            return False
    return True


def _is_word(text: str) -> bool:
    """Whether it is spelt like one. Random letters seldom are: they have too many rare pairs."""
    if not (text.isalpha() and _has_one_case(text) and len(text) <= _LONGEST_WORD):
        return False
    return _rare_pairs(text) <= 1


def _has_one_case(text: str) -> bool:
    return text.isupper() or text[1:] == text[1:].lower()


def _rare_pairs(word: str) -> int:
    pieces = _ABBREVIATION.split(word.lower())
    pairs = itertools.chain.from_iterable(map(itertools.pairwise, pieces))
    return sum(pair not in _COMMON_PAIRS for pair in pairs)
