"""Finds the part of a program's stderr that says why it failed.

The rest is a log: of what the program got past, and of the commands and servers that it ran.

    warning: telemetry answered 401 Unauthorized     passed over, as the program went on
    Error: rate limit reached                        its last words begin here,
    Please try again in 20 minutes.                  and take in what only adds to them
"""

import re
from collections.abc import Callable

_MAX_STATEMENTS = 8  # An error that more than these follow did not end the program.
_NEW_STATEMENT = re.compile(r"\n(?=[^\s}\]])")  # An indented line goes on from the one before.
_STACK_FRAME = re.compile(r"^[ \t]+(at |File \").*", re.MULTILINE)
_ASIDE = re.compile(
    r"(?!.*\b(?-i:ERROR|FATAL)\b)"
    r"([\W\dTZ]*|\[.{0,60}\] *\W?|.{0,60}\blevel\W{1,3})(\w*warn(ing)?|info|debug|trace)\b"
    r"|.*(?<!not )\bretrying\b",
    re.IGNORECASE,
)
_ERROR = re.compile(
    r"error|exception|\b(fail(ed|ure)?|fatal|panic(ked)?|crash(ed)?|abort(ed)?|killed"
    r"|cannot|can't|could not|unable to|not found|no such|denied|segmentation fault)\b",
    re.IGNORECASE,
)
# Advice, and word that the program ends, which say nothing of why.
_POSTSCRIPT = re.compile(
    r"\W*(please|try|retry|wait|resets?|see|visit|run|use|set|check|update|upgrade|contact|you can"
    r"|to|for|hint|help|note|https?:|node\.js v\d+|exiting|aborting)(?! failed|[a-z])"
    r"|.*\b(exit(ed with)? (code|status)|giving up|after \d+ (attempts|retries|tries))\b",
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
    statements = _NEW_STATEMENT.split(_STACK_FRAME.sub("", stderr))
    latest = [text for text in statements if not _ASIDE.match(text)][-_MAX_STATEMENTS:]
    telling = [at for at, text in enumerate(latest) if not _POSTSCRIPT.match(text)]
    errors = [at for at in telling if _ERROR.search(latest[at]) or is_known_error(latest[at])]
    words = "\n".join(latest[max(errors or telling, default=0) :])
    return "" if _DEFECT.search(words) else words
