"""Markdown in which others' text stays text, and which also reads well as it is.

Backslashes would not do: GitHub finds mentions, issues and addresses after it has removed them.
It leaves only code alone, so whatever is not plainly harmless is set as code.
"""

import re
import textwrap
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from creche.protocol.base.text import shorten
from creche.protocol.present.phrases import one_line, printable

LINE_CHARS = 200
_WIDTH = 100  # GitHub does not wrap a block of code.
_PADDED = 44  # A wider cell juts out, and does not widen its column.
_POINTER_BYTES = 200
_HARMLESS = re.compile(r"""(?![\d]+[.)]( |$))["(]?[^\W_][\w ,.;:'"()/?!%+=…-]*""")
# Emphasis, an emoji or a scheme, an address, GH-1 and its like, and a commit.
_ACTIVE = re.compile(r"(?<![^\W_])_|:(?!\d\d\b)\S|www\.|[a-z]-\d|ghsa-|[0-9a-f]{7}", re.IGNORECASE)
# GitHub's parser takes no longer run than 80 for the end of a span, so none could enclose these.
_TICKS = re.compile("`{40,}")


class Section(NamedTuple):
    """Each item begins with the line breaks that it needs, so that any may be the last."""

    title: str  # With none, it goes on from the section before.
    items: Sequence[str]
    most: int = 2**31
    weight: int = 1  # Its claim to room, when there is too little.


def inline(text: str, limit: int = LINE_CHARS) -> str:
    line = shorten(one_line(text), limit)
    return line if _HARMLESS.fullmatch(line) and not _ACTIVE.search(line) else code(line, limit)


def code(text: str, limit: int = LINE_CHARS) -> str:
    line = _tamed(shorten(one_line(text), limit))
    ticks, gap = _fence(line, 1), " " * ("`" in line)
    return line and f"{ticks}{gap}{line}{gap}{ticks}"


def block(text: str, limit: int, rest: str) -> str:
    """It is indented, so that it can follow a list's item, and no line can pose as ours."""
    text = _tamed(shorten(printable(text).expandtabs(4).strip("\n"), limit, rest))
    lines = [part for line in text.splitlines() for part in _wrapped(line)]
    fence = _fence(text, 3)
    return "".join(f"\n  {line}".rstrip(" ") for line in (fence, *lines, fence))


def is_line(text: str, limit: int = LINE_CHARS) -> bool:
    """Whether `inline` shows all of it."""
    return "\n" not in text.strip() and len(one_line(text)) <= limit


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """An item for each row, of cells that are Markdown already. Empty columns are left out."""
    columns = [
        [c.replace("|", "\\|") for c in column] for column in zip(header, *rows, strict=True)
    ]
    columns = [[title, "---", *cells] for title, *cells in columns if any(cells)]
    for column in columns[:-1]:
        width = max(len(cell) for cell in column if len(cell) <= _PADDED)
        column[:] = [cell.ljust(width, "-" if n == 1 else " ") for n, cell in enumerate(column)]
    lines = [f"\n| {' | '.join(cells)} |" for cells in zip(*columns, strict=True)]
    return ["\n" + "".join(lines[:3]), *lines[3:]] if lines else []


def fitted(sections: Sequence[Section], room: int, rest: str) -> str:
    """Within `room` bytes. A section that does not need its share leaves it to the others."""
    sections = [section for section in sections if section.items]
    sizes = [list(accumulate(len(i.encode()) for i in s.items[: s.most])) for s in sections]
    room -= _POINTER_BYTES * len(sections)
    weights, texts = sum(section.weight for section in sections), {}
    for n in sorted(range(len(sections)), key=lambda n: sizes[n][-1] / sections[n].weight):
        title, items, _, weight = sections[n]
        shown = sum(size <= room * weight // weights for size in sizes[n])
        room, weights = room - (sizes[n][shown - 1] if shown else 0), weights - weight
        more = f"Left out here: {len(items) - shown:,} more. See {rest}." * (shown < len(items))
        parts = (title and f"## {title}", "".join(items[:shown]).strip("\n"), more)
        texts[n] = "\n\n".join(filter(None, parts))
    return "\n\n".join(texts[n] for n in sorted(texts))


def _tamed(text: str) -> str:
    return _TICKS.sub(lambda run: f"[{len(run[0])} backticks]", text)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _wrapped(line: str) -> list[str]:
    if len(line) <= _WIDTH:
        return [line]
    glued = re.sub("`[^`]{1,60}`", lambda span: span[0].replace(" ", "\0"), line)  # A command.
    parts = textwrap.wrap(glued, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in parts]
