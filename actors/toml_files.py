"""Reads the files of settings that people write, and says what is wrong with them."""

import re
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec

from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean

T = TypeVar("T")


def read_toml(path: Path) -> dict[str, Any]:
    import tomllib  # Most runs have no such file.

    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CrecheError(f"{path} is not valid TOML: {error}. Fix the file.") from None


def converted(value: Any, kind: type[T], path: Path, key: str = "") -> T:
    """A value of the file at `path`, as a `kind`. The error names the key at fault."""
    if problem := _problem(value, kind, key):
        raise CrecheError(f"{path}: {problem}")
    return msgspec.convert(value, kind)


def read_text(path: Path) -> str:
    """A UTF-8 file, with or without a byte order mark, and any line ends."""
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise CrecheError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise CrecheError(f"{path} is not UTF-8: it may be UTF-16. Save it as UTF-8.") from None


def _problem(value: Any, kind: Any, path: str = "") -> str | None:
    """Why `value` is no `kind`. It descends to the key at fault, which msgspec does not name."""
    try:
        msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        said = str(error).replace("`$", f"`{path}").replace(" | null", "")
    else:
        return None
    is_table = isinstance(value, dict) and (_is_section(kind) or get_origin(kind) is dict)
    if is_table and (problem := _problem_in_table(value, kind, path)):
        return problem
    literals = [each for each in (kind, *get_args(kind)) if get_origin(each) is Literal]
    if choices := ", ".join(f'"{choice}"' for each in literals for choice in get_args(each)):
        return f"`{path}` is {value!r}. Choose one of: {choices}."
    return f"`{path}`: {said}. Fix the value."


def _problem_in_table(table: dict[str, Any], kind: Any, path: str) -> str | None:
    """What is wrong with the first key at fault. `kind` is a section, or a dict."""
    if _is_section(kind):
        kinds = {field.name: field.type for field in msgspec.structs.fields(kind)}
    else:
        kinds = dict.fromkeys(table, get_args(kind)[1])
    for key, value in table.items():
        if key not in kinds:
            hint = did_you_mean(key, kinds) or f" The keys are: {', '.join(kinds)}."
            where = f" under [{path}]" if path else ""
            return f"there is no key `{key}`{where}.{hint}"
        name = key if re.fullmatch(r"[\w-]+", key, re.ASCII) else f'"{key}"'
        if problem := _problem(value, kinds[key], f"{path}.{name}" if path else name):
            return problem
    return None


def _is_section(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, msgspec.Struct)
