"""Tells from an embedding program's function whether its run may come to a check.

Only then are the run's files recorded at its start, which takes far longer than the start itself.
A check that is not foreseen says that it ran unguarded.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType

# A child run may check, and `satisfy` is how `creche.work` does.
_TELLING_NAMES = frozenset({"check", "satisfy", "subprocess"})


def may_check(process: object) -> bool:
    """Whether it, or any of the program's own code that it names, uses a name that checks."""
    package = _package_of(process)
    seen = {id(process): process}
    waiting = [process]
    while waiting:
        thing = waiting.pop()
        if isinstance(thing, FunctionType) and _TELLING_NAMES & _names_in(thing.__code__):
            return True
        for part in _parts_of(thing):
            if id(part) not in seen and _is_own(part, package):
                seen[id(part)] = part
                waiting.append(part)
    return False


def _names_in(code: CodeType) -> set[str]:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _parts_of(thing: object) -> Iterator[object]:
    """What code may be run through it."""
    if isinstance(thing, FunctionType):
        names = _names_in(thing.__code__)
        named = [thing.__globals__[name] for name in names & thing.__globals__.keys()]
        for cell in thing.__closure__ or ():
            with contextlib.suppress(ValueError):  # It is not yet assigned.
                named.append(cell.cell_contents)
        for value in named:
            if isinstance(value, ModuleType):
                yield from (vars(value)[name] for name in names & vars(value).keys())
            else:
                yield value
    elif isinstance(thing, functools.partial):
        yield from (thing.func, *thing.args, *thing.keywords.values())
    elif inspect.ismethod(thing):
        yield from (thing.__func__, thing.__self__)
    elif isinstance(thing, staticmethod | classmethod):
        yield thing.__func__
    elif isinstance(thing, type):
        yield from (*vars(thing).values(), *thing.__bases__)
    else:
        yield type(thing)


def _is_own(thing: object, package: str) -> bool:
    """Whether it is worth reading: a library's functions and classes are not."""
    if not isinstance(thing, FunctionType | type):
        return True
    name = _package_of(thing)
    if name == package:
        return True
    file = getattr(sys.modules.get(thing.__module__), "__file__", None) or ""
    return not (name == "creche" or name in sys.stdlib_module_names or "site-packages" in file)


def _package_of(thing: object) -> str:
    return str(getattr(thing, "__module__", "")).partition(".")[0]
