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
        self._line: bytearray | None = bytearray()  # None once it is too long.

    def feed(self, data: bytes) -> Iterator[bytearray | None]:
        """The lines that `data` completes. None stands for one that was too long."""
        *whole, rest = data.split(b"\n")
        for piece in whole:
            self._extend(piece)
            line = self._line
            self._line = bytearray()
            if line is None or line:
                yield line
        self._extend(rest)

    def _extend(self, piece: bytes) -> None:
        if self._line is None:
            return
        if not self._line:
            start = piece.find(b"{")
            if start < 0:
                return
            piece = piece[start:]
        if len(self._line) + len(piece) <= MAX_LINE_BYTES:
            self._line += piece
        else:
            self._line = None


def decoded(data: bytes | bytearray | msgspec.Raw, kind: type[E]) -> E | None:
    """JSON as `kind`, or None for anything else: agents print noise, and add new events."""
    try:
        return _decode_leniently(data, kind)
    except (ValueError, RecursionError):
        return None


def _decode_leniently(data: bytes | bytearray | msgspec.Raw, kind: type[E]) -> E:
    """Decode JSON, with a replacement for each character in it that is not valid Unicode."""
    try:
        return msgspec.json.decode(data, type=kind)
    except msgspec.ValidationError:
        raise  # It is valid JSON, of another shape.
    except ValueError:
        mended = _SURROGATES.sub(lambda found: found[1] or b"?", bytes(data))
        return msgspec.json.decode(mended.decode(errors="replace"), type=kind)


def events_in(line: bytearray, kind: type[E]) -> list[E]:
    """The events in a line, on which a wrapper or a hook may have printed too."""
    if (whole := decoded(line, kind)) is not None:
        return [whole]
    found = (decoded(text.encode(), kind) for text in _objects(line.decode(errors="replace")))
    return [event for event in found if event is not None]


def _objects(line: str) -> Iterator[str]:
    """The outermost JSON objects. None from inside one that is cut short: a model wrote those."""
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
