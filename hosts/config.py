"""Reads `config.toml`, and the environment files that it names."""

import io
import os
import re
import tomllib
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from creche.actors import settings as schema
from creche.actors.home import Home
from creche.actors.settings import AgentSettings, ProjectSettings, Settings
from creche.protocol.errors import CrecheError
from creche.protocol.values import did_you_mean

S = TypeVar("S", AgentSettings, ProjectSettings)
_SECTIONS: dict[str, type[msgspec.Struct]] = {
    "timeouts": schema.Timeouts,
    "agents": AgentSettings,
    "projects": ProjectSettings,
    "prices": schema.Price,
}


def load_settings(home: Home) -> Settings:
    if not home.config.exists():
        return Settings()
    try:
        settings = msgspec.convert(tomllib.loads(read_text(home.config)), Settings)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise CrecheError(f"{home.config} is not valid TOML: {error}. Fix the file.") from None
    except msgspec.ValidationError as error:
        raise CrecheError(f"{home.config}: {_explained(str(error))}") from None
    return replace(
        settings,
        agents={name: _with_file(section, home) for name, section in settings.agents.items()},
        projects={
            os.path.realpath(home.path / os.path.expanduser(folder)): _with_file(section, home)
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


def _explained(problem: str) -> str:
    if not (found := re.search(r"unknown field `(.*?)`(?: - at `\$\.(\w+))?", problem)):
        return f"{problem.replace('$.', '')}. Fix the value."
    key, section = found.groups()
    known = _SECTIONS.get(section, Settings).__struct_fields__
    hint = did_you_mean(key, known) or f" The keys are: {', '.join(known)}."
    return f"there is no key `{key}`{f' under [{section}]' if section else ''}.{hint}"


def _with_file(section: S, home: Home) -> S:
    if not section.env_file:
        return section
    from dotenv.parser import parse_stream  # Not `dotenv_values`, which skips a bad line.

    path, env = home.path / os.path.expanduser(section.env_file), {}
    for name, value, (text, number), is_bad in parse_stream(io.StringIO(read_text(path))):
        if name and value is not None and re.fullmatch(r"\w+", name):
            env[name] = value
        elif name or is_bad:
            number += text.removesuffix(text.lstrip()).count("\n")  # Blank lines come with it.
            raise CrecheError(f"{path}:{number} is not NAME=value. Fix the line.")
    return replace(section, env=env | section.env)
