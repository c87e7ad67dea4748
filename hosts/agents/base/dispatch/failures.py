"""Sorting an agent's failures by what would help: waiting, another agent, or a person."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from creche.hosts.agents.base.dispatch.last_words import last_words
from creche.protocol.base.errors import Cause
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.text import end_of_output, shorten


class Fault(NamedTuple):
    """Why an agent failed a job. The last two fields are for a usage limit."""

    cause: Cause
    detail: str
    resets_at: float | None = None
    is_for_all_models: bool = False


TOO_LONG = Fault(
    "bad_answer", f"it is over {MAX_VALUE_BYTES:,} bytes long. Ask for it in a file instead"
)
CUT_OFF = Fault(
    "bad_answer", "it was cut off at the model's output limit. Ask for less, or for it in a file"
)

_STATUSES: dict[int | None, Cause] = {
    401: "not_authenticated",
    402: "no_credit",
    403: "not_authenticated",
    404: "unsupported",
    408: "overloaded",
    429: "rate_limited",
    **dict.fromkeys(range(500, 600), "overloaded"),
}
# What the agents themselves say. One status may stand for several of these, so they outrank it.
_SENTENCES: dict[Cause, str] = {
    "no_credit": r"credit balance is too low|you.re out of extra usage|you have no quota"
    r"|your workspace is out of credits|you hit your spend cap|to use \w+ with your chatgpt plan"
    r"|quota exceeded\. check your plan|insufficient_quota|usage_not_included",
    "rate_limited": r"you(.ve| have) hit your [\w -]{0,30}limit"
    r"|you have exhausted your (capacity|daily)",
    "not_authenticated": r"your access token could not be refreshed|not logged in"
    r"|failed to authenticate|(oauth token|login) (has )?expired|manual authorization is required"
    r"|classic personal access tokens",
    "overloaded": r"(selected|the) model is (at capacity|overloaded)|overloaded_error"
    r"|we.re currently experiencing high demand|no capacity available for model"
    r"|api error: (5\d\d|overloaded|connection (refused|error)|unable to connect)"
    r"|unexpected status 5\d\d|stream disconnected before completion",
}
_TOO_MANY_REQUESTS = r"(status:?|http) 429\b|resource_exhausted|too many requests"
# Not within the name of a file or a test.
_LIMIT = r"(?<![_/])(rate.?limit|usage limit|(?<!disk )quota)(?!\w*\.\w{1,4}\b)"
_WORDS: dict[Cause, str] = {
    "rate_limited": rf"{_TOO_MANY_REQUESTS}|{_LIMIT}",
    "not_authenticated": r"(status:?|http) 40[13]\b|unauthori[sz]ed|unauthenticated"
    r"|authentication (failed|required)|no authentication|auth method|api key not valid"
    r"|no (models available|api key found)|no auth type|missing api key"
    r"|invalid api key|missing environment variable|must specify the \w+ environment",
    "unsupported": r"\bmodels?\b.{0,120}(not found|does not exist|not supported|not available)"
    r"|prompt (is too long|budget)|context.(window|length|is too large)"
    r"|exceeds the maximum number of tokens"
    r"|requirements do not allow|invalid value '.*' for '--|unknown provider",
}
# On stderr it is not enough to name a limit, which may be what the task is about.
_WORDS_ON_STDERR: dict[Cause, str] = _WORDS | {
    "rate_limited": rf"{_TOO_MANY_REQUESTS}|(^|: |429\W+){_LIMIT}s?($|[.,:;!]| [(-])"
    rf"|{_LIMIT}(ed\b|.?error|s?[ _]([\w-]+ ){{0,3}}(reached|exceeded|exhausted|hit|resets?)\b)"
    rf"|\b(hit|reached|exceed\w*|exhausted|out of|over|due to) ([\w'-]+ ){{0,4}}{_LIMIT}"
}
# Only for an error that an agent reports as its own: on stderr, they may be about a user's tests.
_OUTAGE = re.compile(
    r"(status:?|http) 5\d\d\b|overloaded|service unavailable|bad gateway|internal server error"
    r"|fetch failed|error sending request|connection (refused|reset|failed|error)|could not connect"
    r"|request timed out|\b(ECONNREFUSED|ECONNRESET|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|ENETUNREACH)\b"
    # A reply that broke off.
    r"|(^|: )terminated\b|UND_ERR_|other side closed|socket hang up|premature close"
    r"|error decoding response body|missing finish.reason|incomplete json segment"
    r"|connection (was )?(closed|lost)|stream (ended (without|before)|was interrupted)"
    r"|stream_truncated",
    re.IGNORECASE,
)
_BROKEN = re.compile(
    r"^(/usr/bin/)?env: .*(No such file|Permission denied)|bad interpreter|Exec format error"
    r"|^Error( \[\w+\])?: (Cannot find (module|package)|Missing optional dependency)"
    r"|^ModuleNotFoundError|: No module named |error while loading shared libraries"
    r"|native binary not installed|no platform package found|exec: .*not found$",
    re.MULTILINE,
)
_ACCOUNT_WIDE = re.compile(
    r"hit your (5-hour|session|weekly|(chatgpt )?usage) limit(?! for)", re.IGNORECASE
)
_SEARCHED_CHARS = 10_000
_DETAIL_CHARS = 1500
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def cause_of(message: str, status: int | None = None) -> Cause:
    """The cause of an error that an agent reports as its own."""
    said = shorten(message, _SEARCHED_CHARS)
    if cause := _find_cause(_SENTENCES, said) or _STATUSES.get(status) or _find_cause(_WORDS, said):
        return cause
    return "overloaded" if _OUTAGE.search(said) else "crashed"


def status_in(message: str) -> int | None:
    """The HTTP status, with which the vendors' libraries begin an error's message."""
    found = re.match(r"(?:[\w ]{1,40} \()?([45]\d\d)\b", message)
    return int(found[1]) if found else None


def crash(exit_code: int, stderr: bytes, stdout: str = "", has_begun: bool = False) -> Fault:
    """The fault of a program that ended without reporting one."""
    if exit_code < 0:
        return Fault("crashed", f"it was killed by signal {-exit_code}")
    said = _COLOURS.sub("", stderr.decode(errors="replace")).strip()
    stdout = _COLOURS.sub("", stdout).strip()

    reason = last_words(said, _is_known_error)
    cause = _find_cause(_SENTENCES, reason) or _find_cause(_WORDS_ON_STDERR, reason)
    if not (has_begun or stdout) and _BROKEN.search(said):
        cause = "not_installed"
    elif "\n" not in stdout:  # More is part of an answer, which has no say in the cause.
        cause = _find_cause(_SENTENCES, stdout, prefix="^(api error: 4.. )?") or cause

    detail = f"it exited with code {exit_code}" if exit_code else "it exited before it finished"
    shown = end_of_output(stdout, said, _DETAIL_CHARS - 200) if stdout else said
    if shown:
        detail += f": {shown}"
    return Fault(cause or "crashed", detail)


def is_account_wide(limit: Fault) -> bool:
    """Whether a usage limit holds for every model of the account."""
    return limit.is_for_all_models or bool(_ACCOUNT_WIDE.search(limit.detail))


def _is_known_error(statement: str) -> bool:
    """Whether it has an agent's own sentence, or begins with the words for a cause."""
    opening = _find_cause(_WORDS_ON_STDERR, statement, prefix=r"\A\W*")
    return bool(opening or _find_cause(_SENTENCES, statement))


def _find_cause(patterns: Mapping[Cause, str], said: str, prefix: str = "") -> Cause | None:
    for cause, pattern in patterns.items():
        if re.search(f"{prefix}({pattern})", said, re.IGNORECASE | re.MULTILINE):
            return cause
    return None


def login_remedy(agent: str, login: str) -> str:
    return (
        f"{login}. Hosts strip API keys from what they pass on: `env` or `env_file` under "
        f"[agents.{agent}] in config.toml supplies them."
    )


def describe(fault: Fault, name: str, how_to_log_in: str, how_to_install: str) -> str:
    """The fault in words, with its remedy.

    Where waiting helps there is none, since the supervisor says what happens next.
    """
    detail = shorten(fault.detail.strip().rstrip("."), _DETAIL_CHARS, "`creche logs`")
    match fault.cause:
        case "rate_limited":
            return f"{name} is rate limited: {detail}."
        case "overloaded":
            return f"{name} gets no answer from its service: {detail}."
        case "no_credit":
            return (
                f"{name} has no credit: {detail}. "
                "See to its account and `creche fork` the run, or start one with a `fallback`."
            )
        case "not_authenticated":
            return f"{name} is not authenticated: {detail}. {how_to_log_in}"
        case "not_installed":
            return f"The installation of {name} is broken: {detail}. {how_to_install}"
        case "unsupported":
            return (
                f"{name} cannot do the task as asked: {detail}. "
                "Start again with other options, another `model`, or an agent from `creche agents`."
            )
        case "bad_answer":
            return f"{name} gave no usable answer: {detail}."
        case _:
            return (
                f"{name} failed: {detail}. "
                "`creche logs` has its output, and `creche fork` tries it again."
            )
