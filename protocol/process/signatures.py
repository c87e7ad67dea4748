"""Reads the annotations of the user's functions, and gives values the types that they name."""

import inspect
import sys
import typing
from collections.abc import Awaitable, Callable, Mapping
from types import SimpleNamespace
from typing import Any

from creche.protocol.base.errors import CrecheError, TaskFailed, message_of
from creche.protocol.base.values import typed


def read_as(value: Any, kind: Any) -> Any:
    """A result as `kind`, or as it is for None or a JSON Schema. Raises TaskFailed if unfit."""
    try:
        return typed(value, Any if kind is None or isinstance(kind, Mapping) else kind)
    except (ValueError, TypeError) as error:
        message = f"the result does not fit its type: {message_of(error)}"
        raise TaskFailed(message, "bad_answer") from None


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """`inspect.signature`, which from Python 3.14 fails on a type that was never imported."""
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def returned_by(function: Callable[..., Any] | None) -> Any:
    """The type that a function says it returns, or None if it does not say."""
    try:
        annotations = getattr(function, "__annotations__", {})
    except NameError:
        annotations = {"return": function and signature_of(function).return_annotation}
    if annotations.get("return", inspect.Signature.empty) is inspect.Signature.empty:
        return None
    if isinstance(annotations["return"], type):  # Nothing to evaluate, which would be slow.
        return annotations["return"]
    try:
        return typing.get_type_hints(function).get("return")
    except Exception:  # An annotation that cannot be evaluated says nothing.
        return None


def input_type(function: Callable[..., Awaitable[Any]]) -> Any:
    """What a process's first parameter is annotated with. Raises CrecheError for a non-process."""
    name = getattr(function, "__name__", repr(function))
    try:
        signature = signature_of(function)
        signature.bind(None, None)
    except (TypeError, ValueError):
        signature = None
    if signature is None or not inspect.iscoroutinefunction(function):
        raise CrecheError(
            f"`{name}` is not a process. Define it as `async def {name}(inputs, ctx)`."
        )
    annotation = next(iter(signature.parameters.values())).annotation
    if annotation is inspect.Parameter.empty:
        return Any
    # Only this annotation is evaluated: the others may name types that were never imported.
    holder = SimpleNamespace(__annotations__={"inputs": annotation})
    try:
        namespace = getattr(inspect.unwrap(function), "__globals__", {})
        return typing.get_type_hints(holder, namespace, {}, include_extras=True)["inputs"]
    except Exception as error:
        problem = message_of(error)
        raise CrecheError(f"Cannot read the type of `{name}`'s inputs: {problem}.") from None
