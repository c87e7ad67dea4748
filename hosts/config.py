"""Reads `config.toml`, and the environment files that it names."""

import os
import re
import shlex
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
    """A file as people save it: with or without a byte order mark, and any line ends."""
    try:
        content = path.read_bytes()
        encoding = "utf-16" if content.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig"
        return re.sub(r"\r\n?", "\n", content.decode(encoding))
    except OSError as error:
        raise CrecheError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise CrecheError(f"{path} is not UTF-8. Save it as UTF-8.") from None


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
    path, env = home.path / os.path.expanduser(section.env_file), {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            if not (found := re.fullmatch(r"\s*(?:export\s+)?(\w+)\s*=\s*(.*?)\s*", line)):
                raise ValueError
            name, value = found.groups()
            quoted = value.startswith(("'", '"'))
            env[name] = shlex.split(value)[0] if quoted else re.sub(r"\s+#.*", "", value)
        except ValueError:
            raise CrecheError(f"{path}:{number} is not NAME=value. Fix the line.") from None
    return replace(section, env=env | section.env)
