"""Finds the JSON in what an agent prints, whatever else is mixed in."""

import json
import re
from collections.abc import Iterator
from typing import TypeVar

import msgspec

from creche.protocol.base.limits import MAX_VALUE_BYTES

MAX_LINE_BYTES = 2 * MAX_VALUE_BYTES
_MAX_OBJECTS_IN_A_LINE = 100
_OBJECT = re.compile(r'\{\s*"')
# Node.js escapes half of a character that it has cut in two, which is not valid Unicode.
_SURROGATES = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)

E = TypeVar("E")


class Lines:
    """Cuts a stream into lines, each from its first brace on, in bounded memory."""

    def __init__(self) -> None:
        self._line: bytearray | None = bytearray()

    def feed(self, data: bytes) -> Iterator[bytearray | None]:
        """The lines that `data` completes. None stands for one that was too long."""
        *whole, rest = data.split(b"\n")
        for piece in whole:
            self._extend(piece)
            line, self._line = self._line, bytearray()
            if line is None or line:
                yield line
        self._extend(rest)

    def _extend(self, piece: bytes) -> None:
        if self._line is None:
            return
        if not self._line:
            piece = piece[piece.find(b"{") :] if b"{" in piece else b""
        if len(self._line) + len(piece) <= MAX_LINE_BYTES:
            self._line += piece
        else:
            self._line = None


def decoded(data: bytes | bytearray | msgspec.Raw, kind: type[E]) -> E | None:
    """JSON as `kind`, or None for anything else: agents print noise, and add new events."""
    try:
        try:
            return msgspec.json.decode(data, type=kind)
        except msgspec.ValidationError:
            return None
        except ValueError:
            mended = _SURROGATES.sub(lambda found: found[1] or b"?", bytes(data))
            return msgspec.json.decode(mended.decode(errors="replace"), type=kind)
    except (ValueError, RecursionError):
        return None


def events_in(line: bytearray, kind: type[E]) -> list[E]:
    """A wrapper or a hook that shares the agent's stdout may print on the same line."""
    if (whole := decoded(line, kind)) is not None:
        return [whole]
    found = (decoded(text.encode(), kind) for text in _objects(line.decode(errors="replace")))
    return [event for event in found if event is not None]


def _objects(line: str) -> Iterator[str]:
    """Only the outermost, even of one that is cut short: a model wrote what is inside."""
    end = 0
    for _ in range(_MAX_OBJECTS_IN_A_LINE):
        if not (start := _OBJECT.search(line, end)):
            return
        try:
            end = json.JSONDecoder().raw_decode(line, start.start())[1]
        except json.JSONDecodeError as error:
            end = error.pos
        except (ValueError, RecursionError):
            return
        else:
            yield line[start.start() : end]
