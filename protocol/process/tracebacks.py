"""Describes an exception by the user's own file and line, and by none of ours."""

import os
import sys
import traceback

import msgspec

from creche.protocol.base.errors import causes, message_of
from creche.protocol.base.text import shorten
from creche.protocol.journal.events import Raised

PROTOCOL_FOLDER = os.path.dirname(os.path.dirname(__file__))
_PACKAGE = os.path.join(sys.modules["creche"].__path__[0], "")
# How the paths of the files of `creche.work` begin: on the disk, and in a bundle.
INSTALLED_WORK = os.path.join(_PACKAGE, "work", "")
STORED_WORK = "<creche>/work/"
AWAITING_FOR_USERS = (PROTOCOL_FOLDER, INSTALLED_WORK, STORED_WORK)  # Our coroutines in a process.
_NOT_THE_USERS = (
    *AWAITING_FOR_USERS,
    _PACKAGE,
    "<built-in>/",
    os.path.join(os.path.dirname(PROTOCOL_FOLDER), "actors"),
    os.path.dirname(os.__file__),
    os.path.dirname(os.path.dirname(msgspec.__file__)),
    "<frozen",
)
_REFUSALS = ("RuntimeError", "TaskFailed", "ValueError")  # What the built-ins raise on purpose.
_MOST_CAUSES = 5
_MESSAGE_CHARS = 4000


def describe(error: BaseException) -> str:
    """An exception in a line. A group says nothing by itself, so what it holds is described."""
    lines = [_in_a_line(raised) for raised in _distinct_causes(error)]
    if (more := len(lines) - _MOST_CAUSES) > 0:
        lines[_MOST_CAUSES:] = [f"and {more} more"]
    return "; ".join(lines)


def raised_in(error: BaseException) -> tuple[Raised, ...]:
    """What `describe` says, as data."""
    return tuple(_distinct_causes(error)[:_MOST_CAUSES])


def _distinct_causes(error: BaseException) -> list[Raised]:
    raised = (
        Raised(
            name=type(cause).__name__,
            message=shorten(message_of(cause), _MESSAGE_CHARS),
            location=raised_at(cause) or raised_at(error),
        )
        for cause in causes(error)
    )
    return list(dict.fromkeys(raised))


def _in_a_line(raised: Raised) -> str:
    if raised.message and not raised.location and raised.name in _REFUSALS:
        return raised.message  # It was written for the person, who has no code to look at.
    line = raised.name
    if raised.message:
        line += f": {raised.message}"
    if raised.location:
        line += f" ({raised.location})"
    return line


def is_users(file: str) -> bool:
    """Whether a file is neither Creche's, nor Python's, nor an installed library's."""
    return not file.startswith(_NOT_THE_USERS)


def raised_at(error: BaseException) -> str | None:
    """The last of the user's lines in a traceback."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if is_users(frame.f_code.co_filename):
            return file_and_line(frame.f_code.co_filename, line)
    return None


def file_and_line(path: str, line: int) -> str:
    return f"{path.rpartition('/')[2]}:{line}"
