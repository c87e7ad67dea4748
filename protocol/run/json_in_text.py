"""Finds the JSON in a model's answer, where it often comes in a code fence or after a sentence."""

import contextlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from creche.protocol.base.values import plain

_OPENING = re.compile(r"""\{\s*["}]|(?<!\w)\[\s*[-\d"\[\]{tfn]""")  # Not `items[0]`.
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
_MOST_CANDIDATES = 1000
_TOO_MUCH = "it holds too much beside the answer; give only the answer"
# An object that gives a key twice can be read in two ways.
_LAST_KEY_WINS = json.JSONDecoder()
_FIRST_KEY_WINS = json.JSONDecoder(object_pairs_hook=lambda pairs: dict(reversed(pairs)))


def sole_answer(value: Any, read: Callable[[Any], Any]) -> Any:
    """What `read` makes of a value or, if that is text, of the JSON in it.

    `read` raises ValueError for what does not fit. So does this, if two answers fit and differ.
    """
    if not isinstance(value, str):
        return read(value)
    whole = _parsed(value)
    blocks = [] if whole else value.split("```")[1::2]
    fenced = _parsed(*(block.removeprefix("json") for block in reversed(blocks)))
    if len(fenced) > _MOST_CANDIDATES:
        raise ValueError(_TOO_MUCH)
    bare = list(_bare_values(value))
    meant = (whole or fenced or _spanning(value, bare) or [value])[0]
    answer = read(meant)
    for other in fenced + bare:
        if other == meant:
            continue
        try:
            rival = read(other)
        except (ValueError, RecursionError):
            continue
        if rival != answer:
            raise ValueError("it holds two answers that disagree; give only the one that you mean")
    return answer


def _parsed(*texts: str) -> list[Any]:
    """The values of those texts that are JSON."""
    values = []
    for text in texts:
        with contextlib.suppress(ValueError, RecursionError):
            values.append(plain(msgspec.json.decode(text)))
    return values


def _spanning(text: str, bare: list[Any]) -> list[Any]:
    """What runs from the first bracket to the last, so that no scrap is taken for the answer."""
    spans = [text[text.find(left) : text.rfind(right) + 1] for left, right in ("{}", "[]")]
    if bare and bare.count(bare[0]) == len(bare):  # One answer, which may be given again.
        with contextlib.suppress(ValueError, RecursionError):
            span = max(spans, key=len)
            if _LAST_KEY_WINS.raw_decode(span)[0] == bare[0]:
                return [plain(bare[0])]
    return _parsed(*spans)


def _bare_values(text: str) -> Iterator[Any]:
    """Each reading of each object or array in `text` that is not inside another."""
    end = 0
    unclosed: set[int] = set()  # Each would be read as far as the same fault, and fail there.
    for _ in range(_MOST_CANDIDATES):
        if not (opening := _OPENING.search(text, end)):
            return
        start = opening.start()
        end = start + 1
        if start in unclosed:
            continue
        try:
            for decoder in (_LAST_KEY_WINS, _FIRST_KEY_WINS):
                value, end = decoder.raw_decode(text, start)
                yield value
        except json.JSONDecodeError as error:
            unclosed.update(_open_brackets(text, start, error.pos))
        except (ValueError, RecursionError):  # A number is too long, or the nesting too deep.
            break
    raise ValueError(_TOO_MUCH)


def _open_brackets(text: str, start: int, end: int) -> list[int]:
    """The offsets of the brackets that are still open at `end`, in JSON that begins at `start`."""
    offsets = []
    for token in _STRING_OR_BRACKET.finditer(text, start, end):
        if token[0] in ("[", "{"):
            offsets.append(token.start())
        elif token[0] in ("]", "}"):
            offsets.pop()
    return offsets
