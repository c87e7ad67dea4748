"""Guesses which event loop an async step needs, since nothing marks a coroutine with its loop."""

import importlib
import inspect
from collections.abc import Iterator, Mapping
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal

from creche.protocol.base.errors import causes, message_of
from creche.protocol.process.tracebacks import is_users

Loop = Literal["asyncio", "trio"]
_LOOPS = ("asyncio", "trio")
_FOR_EITHER = ("anyio", "sniffio")
_HOW_TO_RUN = {"asyncio": "asyncio.run(f(x))", "trio": "trio.run(f, x)"}
# What the other loop's functions raise under each.
_SYMPTOMS = {
    "asyncio": ("must be called from async context", "Task got bad yield"),
    "trio": ("no running event loop", "no current event loop", "unrecognized yield message"),
}


def guess(coroutine: Any) -> Loop:
    """The loop that the step's code uses. If that is unclear, its module's imports decide."""
    frame: FrameType = coroutine.cr_frame
    if "asyncio" in frame.f_code.co_names:
        return "asyncio"
    used = set(_loops_used(frame.f_code, frame.f_globals, frame.f_locals, set()))
    if len(used) == 1:
        return "trio" if "trio" in used else "asyncio"
    imported = {_package_of(value) for value in list(frame.f_globals.values())}
    is_trios_own = str(frame.f_globals.get("__name__")).partition(".")[0] == "trio"
    return "trio" if "trio" in imported or is_trios_own else "asyncio"


def advice(error: BaseException, loop: Loop) -> str | None:
    """What to add to a step's error, if it shows that the guess was wrong."""
    if not any(sign in message_of(cause) for cause in causes(error) for sign in _SYMPTOMS[loop]):
        return None
    other = "asyncio" if loop == "trio" else "trio"
    return (
        f"Creche ran it under {loop}, but it seems to need {other}. "
        f"Start that loop yourself, as in `ctx.step(lambda: {_HOW_TO_RUN[other]})`"
    )


def _loops_used(
    code: CodeType, module: Mapping[str, Any], variables: Mapping[str, Any], seen: set[CodeType]
) -> Iterator[str]:
    """The loops of what `code` names, and of what the user's async functions among those name."""
    seen.add(code)
    names = _names_in(code)
    values = [*variables.values(), *(module[name] for name in names if name in module)]
    if "trio" in names and "trio" not in module:  # It is imported inside the function.
        values.append(importlib.import_module("trio"))
    for value in _with_members(values, names):
        package = _package_of(value)
        if package in _FOR_EITHER or (package in _LOOPS and value.__name__ == "run"):
            yield from _LOOPS  # It may be running the one from within the other.
        elif package in _LOOPS and _needs_its_loop(value):
            yield package
        elif isinstance(value, FunctionType) and value.__code__ not in seen and _is_followed(value):
            yield from _loops_used(value.__code__, value.__globals__, {}, seen)


def _names_in(code: CodeType) -> set[str]:
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, nested))


def _with_members(values: list[Any], names: set[str]) -> Iterator[Any]:
    """The values, and their attributes that have one of the names. No user's code is run."""
    seen = set()
    for value in values:
        if id(value) not in seen:
            seen.add(id(value))
            yield value
            owners = [value] if isinstance(value, ModuleType) else type(value).__mro__[:-1]
            values += [vars(owner)[name] for owner in owners for name in names & vars(owner).keys()]


def _package_of(value: object) -> str | None:
    if isinstance(value, ModuleType):
        return value.__name__.partition(".")[0]
    if isinstance(value, type | FunctionType) or inspect.isbuiltin(value):
        return str(value.__module__).partition(".")[0].removeprefix("_")
    return None


def _needs_its_loop(value: Any) -> bool:
    """Whether using it needs its loop: not so a module, an exception or an `iscoroutine`."""
    if isinstance(value, type):
        return not issubclass(value, BaseException)
    return not (isinstance(value, ModuleType) or value.__name__.startswith("is"))


def _is_followed(function: FunctionType) -> bool:
    """Whether it is an async function of the user's."""
    is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function)
    return is_async and is_users(function.__code__.co_filename)
