"""Markdown in which others' text stays text, and which also reads well as it is.

Backslashes would not do: GitHub finds mentions, issues and addresses after it has removed them.
It leaves only code alone, so whatever is not plainly harmless is set as code.
"""

import re
import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from creche.protocol.base.text import shorten
from creche.protocol.present.phrases import one_line, printable

LINE_CHARS = 200
_BLOCK_WIDTH = 100  # GitHub does not wrap a block of code.
_WIDEST_COLUMN = 44  # A wider cell juts out, and does not widen its column.
_POINTER_BYTES = 200  # Kept free in each section, for the line that says what is left out.
_HARMLESS = re.compile(r"""(?![\d]+[.)]( |$))["(]?[^\W_][\w ,.;:'"()/?!%+=…-]*""")
# Emphasis, an emoji or a scheme, an address, GH-1 and its like, and a commit.
_ACTIVE = re.compile(r"(?<![^\W_])_|:(?!\d\d\b)\S|www\.|[a-z]-\d|ghsa-|[0-9a-f]{7}", re.IGNORECASE)
# GitHub's parser takes no longer run than 80 for the end of a span, so none could enclose these.
_TICKS = re.compile("`{40,}")


class Section(NamedTuple):
    """A part of a page. Each item begins with its own line breaks, so that any may be the last."""

    title: str | None  # With none, it goes on from the section before.
    items: Sequence[str]
    most: int | None = None  # Of the items that are shown.
    weight: int = 1  # Its claim to room, when there is too little.
    is_loose: bool = False  # Its items stand alone, so one that does not fit is passed over.


def inline(text: str, limit: int = LINE_CHARS) -> str:
    """`text` on one line: as it is if that is harmless, and otherwise as code."""
    line = shorten(one_line(text), limit)
    return line if _HARMLESS.fullmatch(line) and not _ACTIVE.search(line) else code(line, limit)


def code(text: str, limit: int = LINE_CHARS) -> str:
    line = _without_long_fences(shorten(one_line(text), limit))
    if not line:
        return ""
    ticks = _fence(line, least=1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"{ticks}{line}{ticks}"


def block(text: str, limit: int, rest: str) -> str:
    """As `whole`, but a long text loses its middle. `rest` says where to find that."""
    return whole(shorten(_plain(text), limit, rest))


def whole(text: str) -> str:
    """A block of code. It is indented, so that it fits a list, and no line can pose as ours."""
    text = _without_long_fences(_plain(text))
    lines = [part for line in text.splitlines() for part in _wrapped(line)]
    fence = _fence(text, least=3)
    return "".join(f"\n  {line}".rstrip(" ") for line in (fence, *lines, fence))


def is_line(text: str, limit: int = LINE_CHARS) -> bool:
    """Whether `inline` shows all of it."""
    return "\n" not in text.strip() and len(one_line(text)) <= limit


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """An item for each row, of cells that are Markdown already. Empty columns are left out."""
    columns = [
        [cell.replace("|", "\\|") for cell in (title, "---", *cells)]
        for title, *cells in zip(header, *rows, strict=True)
        if any(cells)
    ]
    if not columns:
        return []
    columns[:-1] = map(_padded, columns[:-1])
    titles, rule, first, *others = (
        f"\n| {' | '.join(row)} |" for row in zip(*columns, strict=True)
    )
    return [f"\n{titles}{rule}{first}", *others]


def fitted(sections: Sequence[Section], room: int, rest: str) -> str:
    """The sections within `room` bytes. One that does not need its share leaves it to others."""
    sections = [section for section in sections if section.items]
    sizes = [_size(section.items[: section.most]) for section in sections]
    room -= _POINTER_BYTES * len(sections)
    weights = sum(section.weight for section in sections)
    texts = {}
    for n in sorted(range(len(sections)), key=lambda n: sizes[n] / sections[n].weight):
        shown = _fitting(sections[n], room * sections[n].weight // weights)
        texts[n] = _with_items(sections[n], shown, rest)
        room -= _size(shown)
        weights -= sections[n].weight
    return "\n\n".join(texts[n] for n in sorted(texts))


def _size(items: Sequence[str]) -> int:
    return sum(len(item.encode()) for item in items)


def _fitting(section: Section, room: int) -> list[str]:
    shown = []
    for item in section.items[: section.most]:
        if (size := len(item.encode())) <= room:
            shown.append(item)
            room -= size
        elif not section.is_loose:
            break
    return shown


def _with_items(section: Section, shown: Sequence[str], rest: str) -> str:
    parts = [f"## {section.title}"] if section.title else []
    if body := "".join(shown).strip("\n"):
        parts.append(body)
    if more := len(section.items) - len(shown):
        parts.append(f"Left out here: {more:,} more. See {rest}.")
    return "\n\n".join(parts)


def _plain(text: str) -> str:
    return printable(text).expandtabs(4).strip("\n")


def _padded(column: Sequence[str]) -> list[str]:
    width = max(len(cell) for cell in column if len(cell) <= _WIDEST_COLUMN)
    title, rule, *cells = column
    return [title.ljust(width), rule.ljust(width, "-"), *(cell.ljust(width) for cell in cells)]


def _without_long_fences(text: str) -> str:
    return _TICKS.sub(lambda run: f"[{len(run[0])} backticks]", text)


def _fence(text: str, least: int) -> str:
    """A run of backticks that is longer than any in `text`."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    length = max(least, longest + 1)
    return "`" * length


def _wrapped(line: str) -> list[str]:
    if len(line) <= _BLOCK_WIDTH:
        return [line]
    # A command in backticks is not broken, so that it can be copied.
    glued = re.sub("`[^`]{1,60}`", lambda span: span[0].replace(" ", "\0"), line)
    parts = textwrap.wrap(glued, _BLOCK_WIDTH, break_long_words=False, break_on_hyphens=False)
    return [part.replace("\0", " ") for part in parts]
