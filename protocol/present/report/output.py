"""Lays out whatever a process has returned, for reading."""

from collections.abc import Iterator
from typing import Any

import msgspec

from creche.protocol.base.values import as_text
from creche.protocol.present import markdown as md

_TEXT_CHARS = 12_000
_CELL_TEXT_CHARS = 1000
_CELL_CHARS = 80
_MOST_COLUMNS = 8
Path = tuple[str, ...]


def laid_out(output: Any, rest: str) -> tuple[list[str], list[str]]:
    """The items of two sections: the output, and the texts that are too long for its tables."""
    items: list[str] = []
    notes: list[str] = []
    if isinstance(output, dict) and isinstance(summary := output.get("summary"), str):
        items.append(md.block(summary, _TEXT_CHARS, rest) + "\n")
        output = {name: value for name, value in output.items() if name != "summary"}
    for path, value in _leaves(output) if output not in (None, {}, "") else ():
        name = _name(path)
        label = name and f"\n- {name}:"
        if rows := _rows(value):
            first, *others = _table(rows, notes, rest)
            items += [(name and f"\n\n{name}:") + first, *others]
            items[-1] += "\n"
        elif value and isinstance(value, list) and all(map(_is_short, value)):
            bullets = [f"\n{'  ' * bool(name)}- {_shown(item)}" for item in value]
            items += [label + bullets[0], *bullets[1:]]
        elif name and (_is_short(value) or not value):
            items.append(f"{label} {_shown(value)}")
        else:
            text = value if isinstance(value, str) else msgspec.json.format(as_text(value))
            items.append(label + md.block(text, _TEXT_CHARS, rest))
    return items, notes


def _leaves(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    if value and isinstance(value, dict):
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    else:
        yield path, value


def _rows(value: Any) -> list[dict[Path, str]]:
    """Empty, unless it is a list of objects that are alike enough for a table."""
    if not (isinstance(value, list) and all(item and isinstance(item, dict) for item in value)):
        return []
    rows = [{path: _text(leaf) for path, leaf in _leaves(item)} for item in value]
    columns = {path for row in rows for path in row}
    has_text = any(text.strip() for row in rows for text in row.values())
    return rows if has_text and len(columns) <= _MOST_COLUMNS else []


def _table(rows: list[dict[Path, str]], notes: list[str], rest: str) -> list[str]:
    paths = list(dict.fromkeys(path for row in rows for path in row))

    def cell(row: dict[Path, str], path: Path) -> str:
        if md.is_line(text := row.get(path, ""), _CELL_CHARS):
            return md.inline(text)
        whose = md.inline(row.get(paths[0], ""), _CELL_CHARS)
        notes.append(f"\n- {_name(path)} of {whose}:{md.block(text, _CELL_TEXT_CHARS, rest)}")
        first_line = text.strip().partition("\n")[0]
        return f"{md.inline(first_line, _CELL_CHARS - 20)} (more below)"

    return md.table([*map(_name, paths)], [[cell(row, path) for path in paths] for row in rows])


def _name(path: Path) -> str:
    return md.inline(" / ".join(path))


def _shown(value: Any) -> str:
    return md.inline(_text(value)) or "none"


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(as_text, value))
    return "" if value in (None, {}) else as_text(value)


def _is_short(value: Any) -> bool:
    return not isinstance(value, dict | list) and md.is_line(as_text(value))
