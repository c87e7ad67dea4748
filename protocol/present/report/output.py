"""Lays out whatever a process has returned, for reading."""

from collections.abc import Iterator
from typing import Any

import msgspec

from creche.protocol.base.values import as_text
from creche.protocol.present import markdown as md
from creche.protocol.present.report.repeats import Repeats
from creche.protocol.present.views import split_summary

_TEXT_CHARS = 12_000
_NOTE_CHARS = 1000
_CELL_CHARS = 80
_BEGINNING_CHARS = 60  # Of a cell whose whole text is in a note.
_MOST_COLUMNS = 8
Keys = tuple[str, ...]  # Those that lead to a value, through nested objects.


def laid_out(output: Any, said: Repeats, rest: str) -> tuple[list[str], list[str]]:
    """The items of two sections: the output, and the texts that are too long for its tables.

    `said` has the texts that the page gives elsewhere.
    """
    items: list[str] = []
    notes: list[str] = []
    summary, output = split_summary(output)
    if summary is not None:
        items.append(md.block(summary, _TEXT_CHARS, rest) + "\n")
    if output in (None, {}, ""):
        return items, notes
    for keys, value in _leaves(output):
        name = _name(keys)
        if rows := _rows(value):
            table = _table(rows, notes, said, rest)
            if name:
                table[0] = f"\n\n{name}:{table[0]}"
            table[-1] += "\n"
            items += table
        else:
            items += _list_items(
                name, said.trimmed(value) if isinstance(value, str) else value, rest
            )
    return items, notes


def _list_items(name: str, value: Any, rest: str) -> list[str]:
    label = f"\n- {name}:" if name else ""
    if value and isinstance(value, list) and all(map(_is_short, value)):
        indent = "  " if name else ""
        first, *others = (f"\n{indent}- {_shown(item)}" for item in value)
        return [label + first, *others]
    if name and (_is_short(value) or not value):
        return [f"{label} {_shown(value)}"]
    text = value if isinstance(value, str) else msgspec.json.format(as_text(value))
    return [label + md.block(text, _TEXT_CHARS, rest)]


def _leaves(value: Any, keys: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    if value and isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(inner, (*keys, key))
    else:
        yield keys, value


def _rows(value: Any) -> list[dict[Keys, str]] | None:
    """The cells of a list of objects, if those are alike enough for a table."""
    if not (isinstance(value, list) and all(item and isinstance(item, dict) for item in value)):
        return None
    rows = [{keys: _text(leaf) for keys, leaf in _leaves(item)} for item in value]
    columns = {keys for row in rows for keys in row}
    has_text = any(text.strip() for row in rows for text in row.values())
    return rows if has_text and len(columns) <= _MOST_COLUMNS else None


def _table(rows: list[dict[Keys, str]], notes: list[str], said: Repeats, rest: str) -> list[str]:
    """A table's items. A text that is too long for its cell is added to `notes`."""
    first, *others = dict.fromkeys(keys for row in rows for keys in row)
    columns = [first, *(column for column in others if not _is_repeat(rows, column, said))]

    def cell(row: dict[Keys, str], column: Keys) -> str:
        text = row.get(column, "")
        if md.is_line(text, _CELL_CHARS):
            return md.inline(text)
        whose = md.inline(row.get(first, ""), _CELL_CHARS)
        notes.append(
            f"\n- {_name(column)} of {whose}:{md.block(said.trimmed(text), _NOTE_CHARS, rest)}"
        )
        first_line = text.strip().partition("\n")[0]
        return f"{md.inline(first_line, _BEGINNING_CHARS)} (more below)"

    cells = [[cell(row, column) for column in columns] for row in rows]
    return md.table([_name(column) for column in columns], cells)


def _is_repeat(rows: list[dict[Keys, str]], column: Keys, said: Repeats) -> bool:
    """Whether a column has long texts, and nothing that the page does not give elsewhere."""
    texts = [row.get(column, "") for row in rows]
    return not all(md.is_line(text, _CELL_CHARS) for text in texts) and all(map(said.has, texts))


def _name(keys: Keys) -> str:
    return md.inline(" / ".join(keys))


def _shown(value: Any) -> str:
    return md.inline(_text(value)) or "none"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    return "" if value in (None, {}) else as_text(value)


def _is_short(value: Any) -> bool:
    return not isinstance(value, dict | list) and md.is_line(as_text(value))
