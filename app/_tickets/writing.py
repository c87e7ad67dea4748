"""Writes a new list in Markdown, which reads back as the tickets that it was made from."""

import itertools
import os
import re
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from creche._tickets.reading import read_tickets
from creche._tickets.ticket import Ticket

_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x1f\x7f-\x9f\ufeff]")


def require_new_list(path: str) -> None:
    """Raises ValueError unless a new list could be written there."""
    file = Path(path).expanduser()
    another = "name another file, as with `-i tickets=PLAN.md`"
    if os.path.lexists(file):
        raise ValueError(f"{path} exists, and nothing is overwritten. Move it away, or {another}.")
    if file.suffix.lower() != ".md":
        raise ValueError(f"A plan is Markdown, and {path} does not end in `.md`. So {another}.")
    folder = next(parent for parent in file.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"{path} cannot be made in {folder}. So {another}.")


def write_tickets(path: str, tickets: Sequence[Ticket], context: str = "") -> str:
    """Write a new list, and give its path: a numbered one, if another file has `path` by now.

    The tickets' ids must be of the form `T1`.
    """
    quoted = "\n".join(f"> {line}".rstrip() for line in _lines_of(context))
    blocks = ["# Tickets", quoted, "## To do", *map(_item_of, tickets)]
    content = ("\n\n".join(filter(None, blocks)) + "\n").encode()
    for name in _names_like(path):
        file = Path(name).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            with file.open("xb") as opened:
                opened.write(content)
        except FileExistsError:
            if not (file.is_file() and file.read_bytes() == content):  # A step may run twice.
                continue
        break
    return name


def _names_like(path: str) -> Iterator[str]:
    yield path
    stem, suffix = os.path.splitext(path)
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))


def _item_of(ticket: Ticket) -> str:
    """A ticket as an item. A text that the reader would take for more is set off as code."""
    title = " ".join(" ".join(_lines_of(ticket.title)).split())
    body = "\n".join(_lines_of(ticket.body))
    ticks = _more_ticks_than(title, least=1)
    forms = (title, f"{ticks} {title} {ticks}")
    if readable := next((form for form in forms if _reads_back(Ticket(ticket.id, form))), None):
        title = readable
    else:  # A mark such as "(DONE)" counts even in code.
        body = f"{title}\n\n{body}".strip()
        title = "Do as follows"
    if body and not _reads_back(Ticket(ticket.id, title, body)):
        ticks = _more_ticks_than(body, least=3)
        body = f"{ticks}text\n{body}\n{ticks}"
    return _laid_out(replace(ticket, title=title, body=body))


def _laid_out(ticket: Ticket) -> str:
    lines = [f"- [ ] {ticket.id}: {ticket.title}"]
    if ticket.after:
        lines.append(f"  after: {', '.join(ticket.after)}")
    if ticket.body:
        lines += ["", textwrap.indent(ticket.body, "  ")]
    return "\n".join(lines)


def _reads_back(ticket: Ticket) -> bool:
    """Whether the reader finds just this ticket in its item, and the next one after it."""
    wanted = [ticket, Ticket("NEXT1", "The next")]
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tickets.md")
        file.write_text("\n\n".join(map(_laid_out, wanted)), "utf-8")
        try:
            found = read_tickets(str(file))
        except ValueError:
            return False
    read = [Ticket(each.id, each.title, each.body, each.after) for each in found.tickets]
    return read == wanted and not found.ignored


def _lines_of(text: str) -> list[str]:
    lines = text.strip().expandtabs(4).replace("\xa0", " ").splitlines()
    return [_CONTROLS.sub("", line).rstrip() for line in lines]


def _more_ticks_than(text: str, least: int) -> str:
    longest = max(map(len, re.findall("`+", text)), default=0)
    return "`" * max(longest + 1, least)
