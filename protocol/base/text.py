"""Plain text for messages: fitting texts and lists into their room, and writing a time."""

import codecs
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate

_LABEL_CHARS = 200  # A limit up to this is a label's, which has no room to explain a gap.
_SEPARATOR_CHARS = 2
_CONTROL = re.compile(r"(\n|\x1b\[[\d;?]*[A-Za-z])")  # A line's end, or an order to the terminal.
_CURSOR_UP = re.compile(r"\x1b\[(\d{0,4})A")
_ERASE_LINE = "\x1b[2K"
GAP = r" … | \[[\d,]+ characters are left out[^]]*\] "  # Matches what `shorten` puts in a middle.


def shorten(text: str, limit: int, rest: str = "") -> str:
    """`text` within `limit` characters. It loses its middle, and says how much, and where to look.

    With no `rest`, it says that the middle is not kept. A label is too short for any of that, and
    gets an ellipsis.
    """
    if len(text) <= limit:
        return text

    def gap(lost: int) -> str:
        if limit <= _LABEL_CHARS:
            return " … "
        where = f": see {rest}" if rest else ", and not kept"
        return f" [{lost:,} characters are left out{where}] "

    half = (limit - len(gap(len(text)))) // 2
    return text[:half] + gap(len(text) - 2 * half) + text[len(text) - half :]


def listed(items: Sequence[str], most: int, rest: str) -> list[str]:
    """The first `most` items, and then one that counts the others and says where to look."""
    more = len(items) - most
    if more <= 0:
        return list(items)
    return [*items[:most], f"and {more:,} more: see {rest}"]


def length_of(items: Sequence[str]) -> int:
    """How many items a list had before `listed` cut it."""
    more = re.match(r"and ([\d,]+) more\b", items[-1]) if items else None
    return len(items) - 1 + int(more[1].replace(",", "")) if more else len(items)


def fitting(items: Iterable[str], room: int) -> int:
    """How many of the first items fit in `room` characters, with two between each pair."""
    totals = accumulate(len(item) + _SEPARATOR_CHARS for item in items)
    return sum(total - _SEPARATOR_CHARS <= room for total in totals)


def as_shown(output: str) -> str:
    """A command's output as it would stay on a screen: with no colours, and no frames redrawn."""
    lines: list[list[str]] = [[]]
    for part in _CONTROL.split(output):
        if part == "\n":
            lines.append([])
        elif part == _ERASE_LINE:
            lines[-1].clear()
        elif up := _CURSOR_UP.fullmatch(part):
            del lines[max(1, len(lines) - int(up[1] or 1)) :]
        elif not _CONTROL.fullmatch(part):
            lines[-1].append(part)
    return "\n".join(map("".join, lines))


def end_of_output(stdout: str, stderr: str, limit: int, rest: str = "`creche logs`") -> str:
    """How a command's two streams end. A long one does not crowd out the other."""
    streams = [text for text in (as_shown(stdout).strip(), as_shown(stderr).strip()) if text]
    room = limit
    if len(streams) == 2:
        room = max(limit // 2, limit - min(map(len, streams)))
    return "\n".join(_end_of(text, room, rest) for text in streams)


def _end_of(text: str, room: int, rest: str) -> str:
    if len(text) <= room:
        return text
    return f"[{len(text) - room:,} earlier characters are in {rest}]\n{text[-room:]}"


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append that names the closest known word, or nothing if none is close."""
    import difflib  # Only a mistake needs it.

    close = difflib.get_close_matches(word, list(known), n=1)
    return f" Did you mean `{close[0]}`?" if close else ""


def moment(at: float) -> str:
    """A time for a person to read, in this machine's time zone."""
    return datetime.fromtimestamp(at).astimezone().strftime("%a %d %b %H:%M:%S %Z")


def text_of_file(data: bytes) -> str:
    """A file's bytes as text: UTF-16 if it begins with that mark, and else UTF-8."""
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8", errors="replace")
