"""Finds the part of a program's stderr that says why it failed.

The rest is a log: of what the program got past, of the commands and servers that it ran, and of
what went wrong on its way out.

    warning: telemetry answered 401 Unauthorized     passed over, as the program went on
    Error: rate limit reached                        its last words begin here,
    Please try again in 20 minutes.                  and take in what only adds to them
    Error: failed to save the session                passed over, as it had failed already
"""

import re
from collections.abc import Callable

_MAX_STATEMENTS = 15  # An error that more than these follow did not end the program.
_NEW_STATEMENT = re.compile(r"\n(?=[^\s}\]])")  # An indented line goes on from the one before.
_STACK_FRAME = re.compile(r"^[ \t]+(at |File \").*", re.MULTILINE)
_LOG_LINE = re.compile(
    r"(?!.*\b((?-i:ERROR|FATAL)|giving up)\b)"
    r"([\W\dTZ]{0,60}|\[.{0,60}\] *\W?|.{0,60}\blevel\W{1,3})(\w*warn(ing)?|info|debug|trace)\b",
    re.IGNORECASE,
)
_RETRY = re.compile(r".*(?<!not )(?<!try )(?<!before )\bretrying\b", re.IGNORECASE)
_GAVE_UP = re.compile(
    r"\b(giving up|gave up|after \d+ (attempts|retries|tries)"
    r"|(max\w*|too many) (retries|attempts)|(retries|attempts) (exceeded|exhausted))\b",
    re.IGNORECASE,
)
# Errors of cleaning up, and the reports of a wrapper around the program.
_AFTERMATH = re.compile(
    r"npm (error|ERR!)|make(\[\d+\])?: \*\*\*|Exception ignored"
    r"|.*\b((failed|unable|could not)( to)? (flush|close|save|record|shut|clean)"
    r"|telemetry|EPIPE|broken pipe|event loop is closed|UV_HANDLE_CLOSING)",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"(error|exception)\b(?!-)|\b(fail(ed|ure)?|fatal|panic(ked)?|crash(ed)?|abort(ed)?|killed"
    r"|cannot|can't|could not|unable to|not found|no such|denied|segmentation fault)\b",
    re.IGNORECASE,
)
# Advice, and word that the program ends, which say nothing of why.
_POSTSCRIPT = re.compile(
    r"\W*(please|try|retry|wait|resets?|see|visit|run|use|set|check|update|upgrade|contact|you can"
    r"|to|for|if|hint|help|note|https?:|node\.js v\d+|exiting|aborting|aborted!)(?! failed|[a-z])"
    r"|.*\bexit(ed with)? (code|status)\b"
    r"|.*\b((agent|call|command|job|request|run|task|turn) failed|error occurred)"
    r"\W*(\[object Object\])?$",
    re.IGNORECASE,
)
# A failing test or a bug may quote any words.
_DEFECT = re.compile(
    r"\bassert|\bexpect\(|^\W*(?-i:FAIL(ED)?|not ok) "
    r"|(?-i:\b(Attribute|Import|Index|Key|Name|Reference|Syntax|Type)Error\b)"
    r"|\bexpected\b.*\b(got|received|but|to (be|equal))\b|\btests?\b\S* failed|\btest_\w",
    re.IGNORECASE,
)


def last_words(stderr: str, is_known_error: Callable[[str], bool]) -> str:
    """The last error in `stderr`, with what follows it. It is empty if that is a defect.

    `is_known_error` tells the errors that do not call themselves one, such as "Not logged in".
    """
    latest = _without_asides(stderr)[-_MAX_STATEMENTS:]
    known = [at for at, text in enumerate(latest) if is_known_error(text)]
    telling = [at for at, text in enumerate(latest) if not _is_postscript(text)]
    errors = known + [at for at in telling if _ERROR.search(latest[at])]
    words = "\n".join(latest[max(errors or telling, default=0) :])
    return "" if _DEFECT.search(words) else words


def _without_asides(stderr: str) -> list[str]:
    """The statements that may say why it failed. A retry does, if the program then gave up."""
    statements = _NEW_STATEMENT.split(_STACK_FRAME.sub("", stderr))
    kept = [text for text in statements if not (_LOG_LINE.match(text) or _AFTERMATH.match(text))]
    following = [*kept[1:], ""]
    return [
        text
        for text, after in zip(kept, following, strict=False)
        if not _RETRY.match(text) or _GAVE_UP.search(after)
    ]


def _is_postscript(statement: str) -> bool:
    return bool(_POSTSCRIPT.match(statement) or _GAVE_UP.search(statement))
