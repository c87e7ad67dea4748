"""A step's function with copies of its arguments.

A replay does not call a step again. So what a step did to the process's own objects would be
missing from a replay, and what the process did to them meanwhile would reach the step by chance.
"""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from creche.protocol.base.values import encode
from creche.protocol.process.requests import name_of

_IMMUTABLE = frozenset({str, int, float, bool, bytes, type(None)})


class Step:
    """Calls a function with its arguments as they were when the step was asked for."""

    def __init__(
        self, function: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> None:
        while type(function) is partial:
            arguments = (*function.args, *arguments)
            keywords = {**function.keywords, **keywords}
            function = function.func
        self._function = function
        self._arguments: list[Any] = _copy(list(arguments))
        self._keywords: dict[str, Any] = _copy(dict(keywords))
        # What the latest call was given that it could change: position or keyword, value, JSON.
        self._mutable: list[tuple[int | str, object, bytes | None]] = []

    def __call__(self) -> Any:
        # Copied once more, since a step that was cut off is called again.
        arguments = _copy(self._arguments)
        keywords = _copy(self._keywords)
        given = (*enumerate(arguments), *keywords.items())
        self._mutable = [
            (k, value, _json(value)) for k, value in given if type(value) not in _IMMUTABLE
        ]
        return self._function(*arguments, **keywords)

    def warnings(self) -> tuple[str, ...]:
        """One for each argument that the call has changed."""
        return tuple(
            f"The step `{name_of(self._function)}` changed its argument {self._name(key)}. "
            "A step gets copies of its arguments, so return what the process should see."
            for key, value, before in self._mutable
            if _json(value) != before
        )

    def _name(self, key: int | str) -> str:
        if isinstance(key, str):
            return f"`{key}`"
        try:
            parameter = list(inspect.signature(self._function).parameters.values())[key]
        except (TypeError, ValueError, IndexError):
            return f"number {key + 1}"
        is_named = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        return f"`{parameter.name}`" if is_named else f"number {key + 1}"


def _copy(value: Any) -> Any:
    """A deep copy. Every replay makes one for every step, and `deepcopy` is slow on plain data."""
    if (kind := type(value)) in _IMMUTABLE:
        return value
    if kind is list:
        return [item if type(item) in _IMMUTABLE else _copy(item) for item in value]
    if kind is dict:
        return {k: item if type(item) in _IMMUTABLE else _copy(item) for k, item in value.items()}
    try:
        return copy.deepcopy(value)
    except Exception:  # JSON can tell of it, but it cannot be copied, as with an `os.DirEntry`.
        return value


def _json(value: object) -> bytes | None:
    try:
        return encode(value)
    except Exception:  # The step has put something in it that is not JSON.
        return None
