"""Reads tickets from a Markdown list, a folder of Markdown files, or a JSON list."""

import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from creche._tickets import markdown
from creche._tickets.order import in_order
from creche._tickets.ticket import Draft, TicketList

Name = str | int


class _JsonTicket(msgspec.Struct):
    """One ticket in JSON. GitHub calls its id `number`."""

    title: str
    id: Name | None = None
    number: Name | None = None
    body: str | None = None
    after: list[Name] | Name | None = None
    state: str | None = None


def read_tickets(path: str) -> TicketList:
    """The tickets of a file or a folder, in order. Raises ValueError, which says what to change."""
    try:
        drafts, ignored = _drafts_in(Path(path).expanduser())
        if not drafts:
            raise ValueError(
                "it has no tickets. Give a Markdown list, a folder of `.md` files, or a JSON list"
            )
        return in_order(drafts, ignored)
    except OSError as error:
        raise ValueError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be used: {error}.") from None


def _drafts_in(source: Path) -> tuple[list[Draft], list[str]]:
    """The tickets as they are written, and what is not taken for one."""
    if source.is_dir():
        return _from_folder(source)
    text = _text_of(source)
    if _is_json(source, text):
        return _from_json(text), []
    return markdown.items_of(text)


def _is_json(file: Path, text: str) -> bool:
    return file.suffix == ".json" or (file.suffix != ".md" and text.lstrip().startswith("["))


def _text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig").replace("\xa0", " ")  # As pasted from a web page.
    except UnicodeDecodeError:
        raise ValueError(f"{file.name} is not UTF-8. Save it as that") from None


def _from_folder(folder: Path) -> tuple[list[Draft], list[str]]:
    drafts = []
    ignored = []
    for file in sorted(folder.iterdir(), key=_natural_order):
        if file.name.startswith(".") or file.stem.lower() == "readme":
            continue
        is_markdown = file.suffix.lower() in (".md", ".markdown")
        draft = markdown.whole_file(_text_of(file), file.stem) if is_markdown else None
        if draft and draft.title:
            drafts.append(draft)
        else:
            ignored.append(file.name)
    return drafts, ignored


def _natural_order(file: Path) -> str:
    """A key by which 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.casefold())


def _from_json(text: str) -> list[Draft]:
    try:
        objects = msgspec.json.decode(text, type=list[_JsonTicket])
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}. It must be a JSON list of objects with a `title`") from None
    return [_draft(found, position) for position, found in enumerate(objects, 1)]


def _draft(found: _JsonTicket, position: int) -> Draft:
    title = " ".join(found.title.split())
    if not title:
        raise ValueError(f"its ticket number {position} has an empty `title`")
    ids = _given([found.number, found.id])
    own_id = ids[0].strip() if ids else ""
    return Draft(
        title,
        body=(found.body or "").replace("\r\n", "\n"),
        id=own_id,
        after=_given(found.after if isinstance(found.after, list) else [found.after]),
        number="" if own_id else str(position),
        is_done=(found.state or "").lower() == "closed",
    )


def _given(names: Sequence[Name | None]) -> list[str]:
    return [str(name) for name in names if name not in (None, "")]
