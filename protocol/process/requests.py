"""Turns what a process passes to `ctx` into requests, or says what is wrong with it."""

import functools
import hashlib
import inspect
import textwrap
from collections.abc import Callable, Sequence
from types import CodeType
from typing import Any, TypeVar

import msgspec

from creche.protocol.base.values import Schema, plain, schema_of
from creche.protocol.journal.effects import AgentRequest, ShellRequest, StepRequest, Task
from creche.protocol.journal.tasks import Agent, Shell

_R = TypeVar("_R")


def validated(kind: type[_R], call: str, /, **fields: Any) -> _R:
    """The request as the journal will hold it. Raises ValueError, naming `call`, if it is unfit.

    NaN and infinity become None in it: `timeout=math.inf` is no timeout, and a step is given its
    arguments themselves, not the journal's account of them.
    """
    try:
        return msgspec.convert(plain(kind(**fields), allow_nan=True), kind)
    except ValueError as error:
        problem = str(error).replace("$.", "").replace(r"matching regex '\\S'", "that is not empty")
        raise ValueError(f"{call} has a bad argument: {problem}") from None


def task_request(task: Agent | Shell) -> Task:
    if isinstance(task, Shell):
        return shell_request(task)
    if not isinstance(task, Agent):
        raise TypeError(f"ctx.task takes Agent(...) or Shell(...), not {type(task).__name__}")
    fields = msgspec.structs.asdict(task)
    schema = output_schema(fields.pop("output"), "Agent")
    return validated(AgentRequest, "Agent", schema=schema, **fields)


def output_schema(output: Any, call: str) -> Schema | None:
    """The JSON Schema of an `output`, or None for text."""
    try:
        return None if output in (None, str) else schema_of(output)
    except ValueError as error:
        raise ValueError(f"{call} has a bad `output`: {error}") from None


def shell_request(task: Shell, call: str = "Shell") -> ShellRequest:
    if not isinstance(task, Shell):
        raise TypeError(f"expected Shell(...), not {type(task).__name__}")
    return validated(ShellRequest, call, **msgspec.structs.asdict(task))


def step_request(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]
) -> StepRequest:
    if not callable(function):
        raise TypeError("ctx.step takes a function and its arguments: ctx.step(f, x), not f(x)")
    if isinstance(function, functools.partial):
        all_arguments = [*function.args, *arguments]
        return step_request(function.func, all_arguments, function.keywords | keywords)
    is_plain_function = inspect.isfunction(function) and not function.__closure__
    return validated(
        StepRequest,
        "ctx.step",
        function=name_of(function),
        arguments=[_ordered(argument) for argument in arguments],
        keywords={name: _ordered(value) for name, value in keywords.items()},
        code=code_digest(function),
        opaque=not is_plain_function or _has_bound_defaults(function),
    )


def refusal_of_inputs(inputs: Any) -> ValueError | None:
    """The error for inputs that a child run would not get as they are: a NaN would become None."""
    try:
        plain(inputs)
    except ValueError as error:
        return ValueError(f"ctx.subprocess has bad inputs: {error}")
    return None


def name_of(function: Callable[..., Any]) -> str:
    """Its qualified name, without the functions that it is defined in."""
    return str(getattr(function, "__qualname__", type(function).__name__)).rpartition(">.")[2]


def code_digest(function: Callable[..., Any]) -> str:
    """A digest of its text, as the journal holds it: empty if the text cannot be had."""
    code = getattr(function, "__code__", None)
    return _digest(code) if isinstance(code, CodeType) else ""


@functools.lru_cache(maxsize=1024)
def _digest(code: CodeType) -> str:
    try:
        text = textwrap.dedent(inspect.getsource(code))
    except OSError:
        return ""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _has_bound_defaults(function: Callable[..., Any]) -> bool:
    """Whether it is like `lambda item=item: ...`, which is a closure by other means."""
    return "<locals>" in function.__qualname__ and bool(function.__defaults__)


def _ordered(value: Any) -> Any:
    """A set as a sorted list. It iterates differently in each Python, which would break replay."""
    return sorted(value, key=repr) if isinstance(value, set | frozenset) else value
