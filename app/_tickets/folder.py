"""Reads a folder in which each Markdown file is one ticket."""

import json
import re
from pathlib import Path

from creche._tickets.data import text_in, yaml_values
from creche._tickets.draft import Draft, NotAList, Reading, paragraphs
from creche._tickets.entries import obey_mark
from creche._tickets.outline import COMMENT, FRONT_MATTER
from creche._tickets.records import Record, draft_of, urgency
from creche._tickets.vocabulary import mark_in

# People write `title: Fix: the crash`, `after: #12` and `assignee: @me`, and mean them as text.
_NEEDS_QUOTES = re.compile(
    r"^(\w[\w -]*: +| *- +)(?![\"'>|{]|\[[\"'])(.*(?:: |#\d|[@`*]|\] ).*)$", re.MULTILINE
)


def read_folder(folder: Path) -> Reading:
    reading = Reading()
    urgencies = {}
    for file in sorted(folder.iterdir(), key=_natural_order):
        is_markdown = file.suffix.lower() in (".md", ".markdown")
        if file.name.startswith("."):
            continue
        if file.stem.lower() == "readme":
            if is_markdown:
                reading.context = COMMENT.sub("", text_in(file)).strip()
            continue
        record, text = _front_matter(file) if is_markdown else (Record([]), "")
        draft = _draft(record, text, file.stem)
        if draft.title:
            urgencies[draft] = urgency(record)
        else:
            reading.notices.add("Left out, as it is not Markdown with a title", file.name)
    if not urgencies:
        raise NotAList("it has no tickets, which in a folder are `.md` files")
    reading.drafts = sorted(urgencies, key=urgencies.__getitem__)
    return reading


def _front_matter(file: Path) -> tuple[Record, str]:
    """The fields at the top of a file, and the text below them."""
    text = text_in(file)
    found = FRONT_MATTER.match(text)
    if not found:
        return Record([]), text
    quoted = _NEEDS_QUOTES.sub(lambda line: line[1] + _quoted(line[2]), found[1])
    try:
        fields = yaml_values(quoted)[0]
    except ValueError as error:
        raise ValueError(f"in {file.name}, {error}") from None
    if not isinstance(fields, dict):
        raise ValueError(f"in {file.name}, the front matter needs a space after each colon")
    return Record(fields.items()), text[found.end() :]


def _quoted(text: str) -> str:
    return json.dumps(text.strip(), ensure_ascii=False)


def _draft(record: Record, text: str, name: str) -> Draft:
    """A file as one ticket. Its first line is the title, unless its front matter has one."""
    if "title" not in record.values:
        first_line, _, text = text.strip().partition("\n")
        record.names["title"] = "title"
        record.values["title"] = [first_line.strip("# \t")]
    text = re.sub(r"\A[=-]+ *(\n|\Z)", "", text)  # The underline of a heading.
    draft = draft_of(record)
    draft.former_text = f"{draft.title}\n\n{text}"
    draft.body = paragraphs(draft.body, text).strip()
    if draft.is_open and not record.has("status", "done"):
        obey_mark(draft, mark_in(draft.title), has_box=False)
    draft.number = name
    draft.is_named = True
    return draft


def _natural_order(file: Path) -> str:
    """A key by which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.casefold())
