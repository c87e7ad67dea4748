"""Reads an agent's own settings, for an adapter that must pass some of them on."""

import re
from collections.abc import Iterable
from pathlib import Path

from creche.actors.adapter.interface import AgentError
from creche.hosts.agents.base import jsonc
from creche.hosts.agents.base.dispatch.files import contents
from creche.hosts.agents.base.host.dialect import Json

_DOTENV_NAME = re.compile(r"^\s*(?:export\s+)?(\w+)[ \t]*=[ \t]*\S", re.MULTILINE)


def text_of(file: Path) -> str:
    return contents(file).decode("utf-8-sig", errors="replace")


def read(file: Path) -> Json:
    return parse(text_of(file), str(file))


def parse(text: str, source: str) -> Json:
    """Settings from JSON with comments. It raises, since to skip a file would drop its denials."""
    try:
        settings = jsonc.loads(text, allow_trailing_commas=True)
    except (ValueError, RecursionError) as error:
        raise AgentError("unsupported", f"{source} cannot be parsed: {error}. Mend it.") from None
    if not isinstance(settings, dict):
        raise AgentError("unsupported", f"{source} does not hold an object. Mend it.")
    return settings


def merged(*layers: Json) -> Json:
    """The layers as one. A later layer outranks an earlier one, key by key."""
    whole: Json = {}
    for layer in layers:
        for key, value in layer.items():
            are_objects = isinstance(value, dict) and isinstance(whole.get(key), dict)
            whole[key] = merged(whole[key], value) if are_objects else value
    return whole


def dotenv_names(files: Iterable[Path]) -> set[str]:
    """The variables to which these `.env` files give a value."""
    return {name for file in files for name in _DOTENV_NAME.findall(text_of(file))}


def project_folders(cwd: str) -> list[Path]:
    """Each folder from the top of the repository, or else of the file system, down to `cwd`."""
    folders = [*reversed(Path(cwd).parents), Path(cwd)]
    tops = [depth for depth, folder in enumerate(folders) if (folder / ".git").exists()]
    return folders[max(tops, default=0) :]
