"""Reads a list again while a run works through it."""

import contextlib
import os
from pathlib import Path

import msgspec

from creche._tickets.progress import git
from creche._tickets.reading import list_in, read_tickets
from creche._tickets.ticket import TicketList


# Where a list was when a run began.
class ListSource(msgspec.Struct, frozen=True):
    path: str  # Of the file or the folder that has the tickets themselves.
    branch: str  # The one that was checked out there, if any.


def locate_list(path: str) -> ListSource:
    source = _source_of(path)
    return ListSource(str(source), _git_beside(source, "branch", "--show-current"))


def is_same_list(path: str, other: str) -> bool:
    return os.path.realpath(_source_of(path)) == os.path.realpath(_source_of(other))


def reread_tickets(source: ListSource) -> TicketList | str:
    """The list, or why it cannot be used. A file in the midst of an edit is no failure."""
    path = Path(source.path)
    # A switch brings another branch's list, which may be a stranger's, and is no order.
    has_switched = _git_beside(path, "branch", "--show-current") != source.branch
    if has_switched and _committed(path, "HEAD") not in ("", _committed(path, source.branch)):
        return f"{path.name} is now another branch's than the one on which the run began."
    try:
        return read_tickets(source.path)
    except ValueError as error:
        return str(error)


def _source_of(path: str) -> Path:
    source = Path(path).expanduser().absolute()
    with contextlib.suppress(OSError):  # Reading it gives the cause.
        return list_in(source)
    return source


def _committed(path: Path, branch: str) -> str:
    """Git's id for a path's content on a branch, which is empty if that lacks it."""
    name = f"{branch}:./{path.name}"
    return branch and _git_beside(path, "rev-parse", "--quiet", "--verify", name)


def _git_beside(path: Path, *arguments: str) -> str:
    """What git says in a path's folder, which is nothing outside a repository."""
    return git("-C", str(path.parent), *arguments, check=False).strip()
