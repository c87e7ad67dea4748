"""Reads what a manifest depends on: those of uv, Poetry, pip, npm, pnpm, Go and Cargo."""

import configparser
import contextlib
import json
import posixpath
import re
import tomllib
from collections.abc import Iterator
from typing import Any

Declared = dict[str, str]  # By a package's name, the version or the source that is asked for.

_TABLE = re.compile(r"(?i)((dev|build|optional|peer)[-_]?)?dependencies|dependency-groups")
_MANAGERS = ("uv", "poetry", "pdm")  # Of the tables under `tool`.
_REQUIREMENT = re.compile(r"(?:-e\s+)?([./]\S*|\S+://\S+|\w[\w.-]*)(.*?)[\s\\]*(?:\s#.*)?")
_GO_REQUIRE = re.compile(r"^require\s*(?:\((.*?)^\)|([^\n]*))", re.MULTILINE | re.DOTALL)
_GO_DIRECT = re.compile(r"^\s*(\S+)\s+(v\S+)(?!.*// indirect)", re.MULTILINE)
_SETUP_LIST = re.compile(r"install_requires\s*=\s*\[((?:[^][]|\[[^]]*\])*)\]")
_STRING = re.compile(r"""(["'])(.*?)\1""")


def declared_in(path: str, text: str) -> Declared:
    """A manifest's dependencies. One that cannot be read has none: its own tool will say why."""
    with contextlib.suppress(ValueError, configparser.Error):
        return dict(_read(posixpath.basename(path), text.removeprefix("\ufeff")))
    return {}


def new_in(old: Declared, new: Declared) -> Iterator[str]:
    """Each dependency that is added, or asked for in another version or from another source."""
    for name, wanted in new.items():
        words = f"{name} {wanted}".strip()
        if name not in old:
            yield words
        elif wanted != old[name]:
            yield f"{words}, which was {old[name] or 'any version'}"


def outdates_lock_file(path: str, old: Declared, new: Declared) -> bool:
    """Whether a change to a manifest's dependencies certainly calls for one to its lock file."""
    match posixpath.basename(path):
        case "package.json" | "pyproject.toml":  # Their lock files record what was asked for.
            return old != new
        case "Cargo.toml":
            return old.keys() != new.keys()
    return False


def _read(name: str, text: str) -> Iterator[tuple[str, str]]:
    if name == "package.json":
        yield from _in_tables(json.loads(text), nested=False)
    elif name.endswith(".toml"):
        yield from _in_tables(tomllib.loads(text), nested=True)
    elif name == "go.mod":
        yield from _GO_DIRECT.findall("\n".join(map("".join, _GO_REQUIRE.findall(text))))
    elif name == "setup.py":
        strings = _STRING.findall("".join(_SETUP_LIST.findall(text)))
        yield from _listed([string for _, string in strings])
    elif name == "setup.cfg":
        settings = configparser.ConfigParser(interpolation=None)
        settings.read_string(text)
        yield from _listed(settings.get("options", "install_requires", fallback="").splitlines())
    elif name.endswith((".txt", ".in")):
        yield from _listed(text.splitlines())


def _in_tables(table: Any, nested: bool) -> Iterator[tuple[str, str]]:
    """Those under any key for dependencies. Other tools' settings have such keys too."""
    if not isinstance(table, dict):
        return
    for key, value in table.items():
        if _TABLE.fullmatch(key):
            yield from _listed(value)
        elif key == "tool" and isinstance(value, dict):
            for manager in _MANAGERS:
                yield from _in_tables(value.get(manager), nested)
        elif nested and key != "metadata":
            yield from _in_tables(value, nested)


def _listed(value: Any) -> Iterator[tuple[str, str]]:
    """Those of a list of Python's requirements, of a table of such lists, or of one by name."""
    if isinstance(value, list):
        lines = (line.strip() for line in value if isinstance(line, str))
        for found in filter(None, map(_REQUIREMENT.fullmatch, lines)):
            yield found[1], found[2].strip()
    elif isinstance(value, dict):
        for name, wanted in value.items():
            # Poetry also lists the versions of one package, each for some platforms.
            is_group = isinstance(wanted, list) and not any(map(_is_source, wanted))
            yield from _listed(wanted) if is_group else [(name, _source_of(wanted))]


def _is_source(item: Any) -> bool:
    return isinstance(item, dict) and bool(_source_of(item))


def _source_of(wanted: Any) -> str:
    if isinstance(wanted, list):
        return " or ".join(map(_source_of, wanted))
    if isinstance(wanted, dict):
        keys = ("package", "version", "git", "url", "path")
        return " ".join(f"{key}={wanted[key]}" for key in keys if key in wanted)
    return str(wanted)
