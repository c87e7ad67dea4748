"""Reads `config.toml`, and the environment files that it names."""

import io
import os
import re
from typing import TypeVar

from msgspec.structs import replace

from creche.actors.home import Home
from creche.actors.settings import AgentSettings, ProjectSettings, Settings
from creche.actors.toml_files import converted, read_text, read_toml
from creche.protocol.base.errors import CrecheError

S = TypeVar("S", AgentSettings, ProjectSettings)


def load_settings(home: Home) -> Settings:
    """The home's settings, or the defaults if it has no `config.toml`."""
    if not home.config.exists():
        return Settings()
    settings = converted(read_toml(home.config), Settings, home.config)
    return replace(
        settings,
        agents={name: _with_env_file(section, home) for name, section in settings.agents.items()},
        projects={
            os.path.realpath(home.path / os.path.expanduser(folder)): _with_env_file(section, home)
            for folder, section in settings.projects.items()
        },
    )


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
