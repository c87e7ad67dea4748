"""Sorting an agent's failures by cause, and saying what to do about each."""

import re
from typing import NamedTuple

from creche.protocol.errors import Cause
from creche.protocol.limits import MAX_VALUE_BYTES
from creche.protocol.values import end_of_output, shorten


class Fault(NamedTuple):
    """Why an agent failed a job."""

    cause: Cause
    detail: str


TOO_LONG = Fault(
    "bad_answer", f"it is over {MAX_VALUE_BYTES:,} bytes long. Ask for it in a file instead"
)

_STATUSES: dict[int | None, Cause] = {
    401: "not_authenticated",
    403: "not_authenticated",
    404: "unsupported",
    429: "rate_limited",
    529: "rate_limited",
}
# Most agents give no status code, only a sentence.
_PHRASES: dict[Cause, str] = {
    "rate_limited": r"(status:?|http) 429\b|rate.?limit|usage limit|quota|resource_exhausted",
    "not_authenticated": r"(status:?|http) 40[13]\b|unauthori[sz]ed|unauthenticated|not logged in"
    r"|authentication (failed|required)|no authentication|auth method|api key not valid"
    r"|invalid api key|missing environment variable|must specify the \w+ environment",
    "unsupported": r"\bmodels?\b.{0,120}(not found|does not exist|not supported|not available)"
    r"|prompt (is too long|budget)|context (window|length)|exceeds the maximum number of tokens",
}
_SEARCHED_CHARS = 10_000
_DETAIL_CHARS = 1500
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def cause_of(message: str, status: int | None = None) -> Cause:
    if status in _STATUSES:
        return _STATUSES[status]
    said = shorten(message, _SEARCHED_CHARS)
    found = (cause for cause, phrase in _PHRASES.items() if re.search(phrase, said, re.I))
    return next(found, "crashed")


def crash(exit_code: int, stderr: bytes, stdout: str = "") -> Fault:
    """The fault of a program that ended without reporting one.

    `stdout` may be part of an answer, so it has no say in the cause.
    """
    said = _COLOURS.sub("", stderr.decode(errors="replace")).strip()
    if exit_code < 0:
        return Fault("crashed", f"it was killed by signal {-exit_code}")
    ending = f"it exited with code {exit_code}" if exit_code else "it exited before it finished"
    shown = end_of_output(_COLOURS.sub("", stdout), said, _DETAIL_CHARS - 200) if stdout else said
    return Fault(cause_of(said), f"{ending}: {shown}" if shown else ending)


def login_remedy(agent: str, login: str) -> str:
    return (
        f"{login}. Hosts strip API keys from what they pass on: `env` or `env_file` under "
        f"[agents.{agent}] in config.toml supplies them."
    )


def describe(fault: Fault, agent: str, display_name: str, login: str) -> str:
    detail = shorten(fault.detail.strip().rstrip("."), _DETAIL_CHARS, "`creche logs`")
    match fault.cause:
        case "not_authenticated":
            return f"{display_name} is not authenticated: {detail}. {login_remedy(agent, login)}"
        case "rate_limited":
            return (
                f"{display_name} is rate limited: {detail}. "
                "Try again later, or give the task a `fallback`."
            )
        case "unsupported":
            return (
                f"{display_name} cannot do the task as asked: {detail}. "
                "Change the task's options, or choose another agent from `creche agents`."
            )
        case "bad_answer":
            return f"{display_name} gave no usable answer: {detail}."
        case _:
            return (
                f"{display_name} failed: {detail}. "
                "`creche logs` has its output; `retries` makes a task try again."
            )
