"""Finds the records in JSON, YAML and CSV."""

import csv
import io
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from creche._tickets.draft import Notices, Reading, paragraphs
from creche._tickets.records import Record, drafts_of, urgency
from creche._tickets.values import items_in, text_of
from creche._tickets.vocabulary import (
    ABOUT,
    BOOKKEEPING,
    GROUPS,
    KNOWN_FIELDS,
    LISTS,
    NAMES,
    PRIVATE,
    Topic,
    key_of,
    topic_of,
)

_Path = tuple[str, ...]  # The keys that lead to a value.
_SPACE = re.compile(r"\s*")
_FOR_AUTHORS = (Topic.NON_GOALS, Topic.NOTES, Topic.PROSE, Topic.DOCUMENT)
_MOST_TITLE_ROWS = 20
_LAST_ROW = re.compile(r"(grand )?totals?:?|`{3,}", re.IGNORECASE)
_YAML_LOADER = yaml.CBaseLoader if yaml.__with_libyaml__ else yaml.BaseLoader


def text_in(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeError:
        raise ValueError(f"{file.name} is not UTF-8: it may be UTF-16. Save it as UTF-8") from None
    return text.replace("\xa0", " ")  # As pasted from a web page.


def json_values(text: str) -> list[Any]:
    """Every value in the text: one in a plain file, and more for lines or pages of JSON."""
    decoder = json.JSONDecoder(parse_float=str)  # The id 1.10 is not 1.1.
    values = []
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        try:
            value, end = decoder.raw_decode(text, space.end())
        except json.JSONDecodeError as error:
            raise ValueError(f"its JSON is malformed. {error}") from None
        values.append(value)
    return values


def yaml_values(text: str) -> list[Any]:
    """Every document in the text. All stays text, so that `id: 010` is not 8."""
    try:
        return list(yaml.load_all(text, _YAML_LOADER))
    except yaml.YAMLError as error:
        raise ValueError(f"its YAML is malformed: {' '.join(str(error).split())}") from None


def read_values(values: Sequence[Any], tag: str | None = None) -> Reading:
    """The tickets in decoded JSON or YAML. Of Task Master's lists, that of `tag` is read."""
    reading = Reading()
    records = []
    for value in values:
        lists = dict(_lists_in(value, ()))
        paths = [path for path in lists if not any(map(_is_aside, path))]
        if not paths:
            # Much that is no ticket has a title, such as a schema.
            is_lone = len(values) == 1 and isinstance(value, dict)
            records += [r for r in _records(value) if not is_lone or r.has("status", "done")]
            continue
        path = _chosen(paths, current_tag(value) or tag or "master")
        records += lists.pop(path)
        reading.context = _around(value, path, reading.notices)
        for other in lists:
            reading.notices.add(f"Only `{'.'.join(path)}` is read, and not", ".".join(other))
    records = _without_other_kinds(records, reading.notices)
    reading.drafts = drafts_of(records)
    is_flat = not any(record.groups for record in records)
    if is_flat and len(values) == 1 and isinstance(values[0], list):  # All that 0.3.0 could read.
        for record, draft in zip(sorted(records, key=urgency), reading.drafts, strict=True):
            body = map(text_of, record.values.get("body", []))
            draft.former_text = paragraphs(draft.title, *body)
    return reading


def current_tag(state: Any) -> str | None:
    """The list that Task Master is working on."""
    match state:
        case {"currentTag": str(tag)} | {"state": {"currentTag": str(tag)}}:
            return tag
    return None


def _without_other_kinds(records: Sequence[Record], notices: Notices) -> list[Record]:
    """The records but those with none of a ticket's fields, such as the memories among beads."""
    tickets = []
    for position, record in enumerate(records, 1):
        if record.names and not record.has("title", "body", "status", "done"):
            name = f"number {position} {record.word('type')}".strip()
            notices.add("Left out, as these records are no tickets", name)
        else:
            tickets.append(record)
    return tickets


def _records(value: Any, list_key: str = "") -> list[Record]:
    """The records in a list. In place of a group, such as a phase, are those that it holds."""
    items = value if isinstance(value, list) else [value]
    members = [member for item in items for member in _unwrapped(item)]
    fields = [member if isinstance(member, dict) else {} for member in members]
    return [record for member in fields for record in _ungrouped(member, list_key)]


def _ungrouped(fields: dict[str, Any], list_key: str) -> list[Record]:
    """The tickets that an object holds if it is a group, and else the object itself."""
    record = Record(fields.items(), list_key)
    is_group = list_key in GROUPS or not record.is_ticket
    for name, value in fields.items():
        key = key_of(name)
        are_its_steps = key in NAMES["subtasks"] and not is_group
        if key not in (*LISTS, *GROUPS) or not isinstance(value, list) or are_its_steps:
            continue
        held = _records(value, key)
        if any(ticket.is_ticket for ticket in held) or (is_group and not held):
            group = Record((pair for pair in fields.items() if pair[0] != name), list_key)
            for ticket in held:
                ticket.groups.insert(0, group)
            return held
    return [record]


def _unwrapped(item: Any) -> list[Any]:
    """The members of a page, or the node of one of GraphQL's edges."""
    if isinstance(item, dict):
        return [item.get("node", item)]
    return item if isinstance(item, list) else [item]


def _lists_in(value: Any, path: _Path) -> Iterator[tuple[_Path, list[Record]]]:
    """The lists of tickets that an object has, however deep."""
    if not isinstance(value, dict):
        return
    own = Record(value.items())
    if own.is_ticket and own.has("id") and not any(key in own.values for key in (*LISTS, *GROUPS)):
        return  # It is a ticket itself.
    for key, member in value.items():
        if not isinstance(member, list):
            yield from _lists_in(member, (*path, key))
            continue
        records = _records(member, key_of(key))
        if any(record.is_ticket for record in records):
            yield (*path, key), records


def _is_aside(key: str) -> bool:
    """Whether a key such as `done` or `nonGoals` says that its list is no order."""
    return topic_of(key) not in (None, Topic.TASKS, Topic.DOCUMENT)


def _chosen(paths: list[_Path], tag: str) -> _Path:
    tagged = [path for path in paths if tag in path]
    named = [path for path in tagged or paths if key_of(path[-1]) in LISTS]
    candidates = named or tagged or paths
    if len(candidates) > 1:
        names = ", ".join(f"`{'.'.join(path)}`" for path in candidates)
        raise ValueError(f"it has several lists: {names}. Save the one to do as a file of its own")
    return candidates[0]


def _around(value: dict[str, Any], path: _Path, notices: Notices) -> str:
    """What the objects that hold the list say of the work, such as a description of the whole.

    Any other key may be a setting, such as a password, and so it is only named.
    """
    parts = []
    for step in path:
        for key, member in value.items():
            if key == step or not items_in(member):
                continue
            is_other_list = any(_lists_in({key: member}, ()))  # Those have a notice of their own.
            if _describes_work(key, member) and (_is_aside(key) or not is_other_list):
                parts.append(f"{key}:\n{text_of(member)}")
            elif not (is_other_list or BOOKKEEPING.search(key_of(key))):
                notices.add("These fields are not read", key)
        value = value[step]
    return paragraphs(*parts)


def _describes_work(key: str, value: Any) -> bool:
    if PRIVATE.search(key_of(key)):
        return False
    # An object such as `project` is a tracker's record, with its settings.
    is_about = ABOUT.fullmatch(key_of(key)) and isinstance(value, str | list)
    return bool(is_about) or topic_of(key) in _FOR_AUTHORS


def read_csv(text: str) -> Reading:
    """The tickets in a table, with whichever separator makes its header name the most fields."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    separator = max(",;\t|", key=lambda separator: _header(text, separator)[0])
    _, start = _header(text, separator)
    reader = csv.reader(io.StringIO(text), delimiter=separator, strict=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise ValueError(f"its CSV is malformed by line {reader.line_num}: {error}") from None
    reading = Reading()
    records = records_in(rows[start:])
    has_ids = sum(1 for record in records if record.word("id")) * 2 >= len(records)
    tickets = []
    for record in records:
        is_stray = has_ids and not record.word("id") and not record.word("status")
        first_cell = next(map(text_of, items_in(list(record.values.values()))), "")
        if is_stray or _LAST_ROW.fullmatch(first_cell):
            reading.notices.add("Left out, as these rows are unlike the others", first_cell)
        else:
            tickets.append(record)
    reading.drafts = drafts_of(tickets)
    return reading


def records_in(table: Sequence[Sequence[str]]) -> list[Record]:
    """A record for each row under the first. Empty rows and repeats of the header are none."""
    records = []
    for row in table[1:]:
        if "".join(row[len(table[0]) :]).strip():
            raise ValueError(
                f"the row that begins `{row[0]}` has more cells than the header. "
                "Put quotes around a text that has the separator in it"
            )
        if "".join(row).strip() and row != table[0]:
            records.append(Record(itertools.zip_longest(table[0], row, fillvalue="")))
    return records


def _header(text: str, separator: str) -> tuple[int, int]:
    """How many fields the likeliest header names, and which row it is."""
    rows = csv.reader(io.StringIO(text), delimiter=separator)
    counts = [
        len({key_of(cell) for cell in row} & KNOWN_FIELDS)
        for row in itertools.islice(rows, _MOST_TITLE_ROWS)
    ]
    return max(counts, default=0), counts.index(max(counts)) if counts else 0
