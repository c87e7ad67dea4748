"""Reads `config.toml`, and the environment files that it names."""

import io
import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args, get_origin

import msgspec
from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.settings import AgentSettings, ProjectSettings, Settings
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean

S = TypeVar("S", AgentSettings, ProjectSettings)


def load_settings(home: Home) -> Settings:
    """The home's settings, or the defaults if it has no `config.toml`."""
    if not home.config.exists():
        return Settings()
    try:
        table = tomllib.loads(read_text(home.config))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CrecheError(f"{home.config} is not valid TOML: {error}. Fix the file.") from None
    if problem := _problem(table, Settings):
        raise CrecheError(f"{home.config}: {problem}")
    settings = msgspec.convert(table, Settings)
    return replace(
        settings,
        agents={name: _with_env_file(section, home) for name, section in settings.agents.items()},
        projects={
            os.path.realpath(home.path / os.path.expanduser(folder)): _with_env_file(section, home)
            for folder, section in settings.projects.items()
        },
    )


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


def _with_env_file(section: S, home: Home) -> S:
    """The section with the variables of its `env_file`, which its own `env` outranks."""
    if not section.env_file:
        return section
    from dotenv.parser import parse_stream  # Not `dotenv_values`, which skips a bad line.

    path = home.path / os.path.expanduser(section.env_file)
    env = {}
    for name, value, (text, number), is_bad in parse_stream(io.StringIO(read_text(path))):
        if name and value is not None and re.fullmatch(r"\w+", name):
            env[name] = value
        elif name or is_bad:
            number += text.removesuffix(text.lstrip()).count("\n")  # Blank lines come with it.
            raise CrecheError(f"{path}:{number} is not NAME=value. Fix the line.")
    return replace(section, env=env | section.env)
