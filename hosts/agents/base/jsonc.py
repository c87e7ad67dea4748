"""JSON with comments, in which several agents keep their settings."""

import json
import re
from typing import Any

# Each pattern matches strings first, so that nothing inside one is taken for syntax.
_STRING = r'(?P<string>"(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(rf"{_STRING}|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])")


def loads(text: str, *, allow_trailing_commas: bool = False) -> Any:
    """The value in `text`, or an empty object if it holds none. Raises as `json.loads` does."""
    plain = blank_comments(text)
    if allow_trailing_commas:
        plain = _TRAILING_COMMA.sub(_blanked, plain)
    return json.loads(plain) if plain.strip() else {}


def blank_comments(text: str) -> str:
    """`text` with spaces for its comments, so that all else keeps its line and its offset."""
    return _COMMENT.sub(_blanked, text)


def comments(text: str) -> list[str]:
    return [found[0] for found in _COMMENT.finditer(text) if not found["string"]]


def _blanked(found: re.Match[str]) -> str:
    return found["string"] or re.sub(r"[^\n]", " ", found[0])
