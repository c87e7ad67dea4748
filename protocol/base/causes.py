"""Finds the cause in the long output of a command that has failed.

An installer may give it first and then its usage, or last, or between a build's log and a
traceback. So the lines that are kept are those nearest to a mention of failure, or to either end.
"""

import bisect
import itertools
import re
from collections.abc import Sequence

from creche.protocol.base.text import as_shown, shorten

_LINE_CHARS = 500
_MOST_DISTANCE = 8  # In lines.
_LABEL = re.compile(r"^\w+ (error|ERR!)(?= |$)")  # As npm begins each line, even of its usage.
_FAILURE = re.compile(
    r"(?i)(error|exception)\b|\bERR_|\b(fail(s|ed|ure)?|fatal|panicked|cannot|can't|unable|missing"
    r"|could not|not found|no such|no matching|conflicts?|caused?|because|denied)\b"
)
_WARNING = re.compile(r"(?i)\bwarn(ing)?\b")


def cause_in(streams: Sequence[str], limit: int) -> str:
    """Those lines of a command's streams that best say why it failed, within about `limit`."""
    lines: list[str] = []
    distances: list[int] = []
    for stream in streams:
        own = as_shown(stream).strip().splitlines()
        own = [shorten(line, _LINE_CHARS, "`creche logs`") for line in own]
        lines += own
        distances += _distances(own)
    # Of many mentions, the first is often the cause, and the last sums up.
    order = sorted(range(len(lines)), key=lambda n: (distances[n], min(n, len(lines) - n)))
    if sum(map(len, lines)) > limit:
        order = [n for n in order if distances[n] <= _MOST_DISTANCE]
    sizes = itertools.accumulate(len(lines[n]) + 1 for n in order)
    kept = {n for n, size in zip(order, sizes, strict=True) if size <= limit}
    parts: list[str] = []
    for is_kept, run in itertools.groupby(range(len(lines)), kept.__contains__):
        passage = [lines[n] for n in run]
        parts += passage if is_kept else [f"[{len(passage):,} more in `creche logs`]"]
    return "\n".join(parts)


def _distances(lines: Sequence[str]) -> list[int]:
    """How far each line is from the nearest that mentions a failure, or is the first or last."""
    marks = [n for n, line in enumerate(lines) if n in (0, len(lines) - 1) or _tells(line)]
    distances = []
    for number in range(len(lines)):
        place = bisect.bisect(marks, number)
        distances.append(min(abs(number - mark) for mark in marks[place - 1 : place + 1]))
    return distances


def _tells(line: str) -> bool:
    return bool(_FAILURE.search(_LABEL.sub("", line))) and not _WARNING.search(line)
