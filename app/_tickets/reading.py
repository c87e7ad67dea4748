"""Reads tickets from a Markdown list, a folder of Markdown files, or a JSON list."""

import re
from pathlib import Path

import msgspec

from creche._tickets import markdown
from creche._tickets.order import in_order
from creche._tickets.ticket import Draft, TicketList

Name = str | int


class _Object(msgspec.Struct):
    """One ticket in JSON. GitHub calls its id `number`."""

    title: str
    id: Name | None = None
    number: Name | None = None
    body: str | None = None
    after: list[Name] | Name | None = None
    state: str | None = None


def read_tickets(path: str) -> TicketList:
    """Raises ValueError, which says what to change, if they cannot be read or put in order."""
    source = Path(path).expanduser()
    try:
        if source.is_dir():
            drafts, ignored = _from_folder(source)
        elif _is_json(source, text := _text_of(source)):
            drafts, ignored = _from_json(text), []
        else:
            drafts, ignored = markdown.items_of(text)
        if not drafts:
            raise ValueError(
                "it has no tickets. Give a Markdown list, a folder of `.md` files, or a JSON list"
            )
        return in_order(drafts, ignored)
    except OSError as error:
        raise ValueError(f"Cannot read {error.filename}: {error.strerror}.") from None
    except ValueError as error:
        raise ValueError(f"{path} cannot be used: {error}.") from None


def _is_json(file: Path, text: str) -> bool:
    return file.suffix == ".json" or (file.suffix != ".md" and text.lstrip().startswith("["))


def _text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8-sig").replace("\xa0", " ")  # As pasted from a web page.
    except UnicodeDecodeError:
        raise ValueError(f"{file.name} is not UTF-8. Save it as that") from None


def _from_folder(folder: Path) -> tuple[list[Draft], list[str]]:
    drafts, ignored = list[Draft](), list[str]()
    for file in sorted((f for f in folder.iterdir() if not f.name.startswith(".")), key=_natural):
        is_ticket = file.suffix.lower() in (".md", ".markdown") and file.stem.lower() != "readme"
        if is_ticket and (draft := markdown.whole_file(_text_of(file), file.stem)).title:
            drafts.append(draft)
        elif file.stem.lower() != "readme":
            ignored.append(file.name)
    return drafts, ignored


def _natural(file: Path) -> str:
    """So that 2 comes before 10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), file.name.casefold())


def _from_json(text: str) -> list[Draft]:
    try:
        objects = msgspec.json.decode(text, type=list[_Object])
    except msgspec.DecodeError as error:
        raise ValueError(f"{error}. It must be a JSON list of objects with a `title`") from None
    drafts = []
    for position, found in enumerate(objects, 1):
        if not (title := " ".join(found.title.split())):
            raise ValueError(f"its ticket number {position} has an empty `title`")
        after = found.after if isinstance(found.after, list) else [found.after]
        name = next((str(n).strip() for n in (found.number, found.id) if n not in (None, "")), "")
        names = [str(earlier) for earlier in after if earlier not in (None, "")]
        body = (found.body or "").replace("\r\n", "\n")
        is_done = (found.state or "").lower() == "closed"
        drafts.append(Draft(title, body, name, names, "" if name else str(position), is_done))
    return drafts
