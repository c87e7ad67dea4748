"""Reads what a process needs from the `# /// script` headers of PEP 723."""

import functools
import importlib.metadata
import io
import platform
import re
import tokenize
import tomllib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from creche.actors.worker.unfit import Unfit
from creche.protocol.wire import RELEASE

if TYPE_CHECKING:  # Every first run would wait for `packaging`, and few files have a header.
    from packaging.requirements import Requirement

_OPENING = "# /// script"
_CLOSING = "# ///"
# What Creche imports in a worker. Its other dependencies stay in the supervisor, and cannot clash.
_IN_A_WORKER = {"msgspec", "jsonschema", "trio", "trio-websocket", "outcome", "h11", "wsproto"}


class _Header(msgspec.Struct, rename="kebab", forbid_unknown_fields=True):
    dependencies: list[str] = []
    requires_python: str = ""
    tool: dict[str, dict[str, Any]] = {}


def dependencies(files: Mapping[str, str]) -> tuple[str, ...]:
    """The requirements of all the files, which one worker imports together. Raises Unfit."""
    found: set[str] = set()
    for file, text in files.items():
        comments = _comments(text) if _OPENING in text else {}
        openings = [line for line, comment in comments.items() if comment == _OPENING]
        for line in openings:
            try:
                found.update(_needs(_parsed(comments, line)))
            except ValueError as error:
                problem = str(error).partition("\n")[0].rstrip(".")
                raise Unfit(file, line, f"the header cannot be used: {problem}.") from None
    return tuple(sorted(found))


@functools.cache
def constraints() -> list["Requirement"]:
    """What a dependency must fit, so that Creche's own code in the worker can use it too."""
    from packaging.utils import canonicalize_name

    found = [need for need in _needs_of("creche") if canonicalize_name(need.name) in _IN_A_WORKER]
    for need in found:  # It grows, until it has the requirements of their requirements too.
        found += [inner for inner in _needs_of(need.name) if inner not in found]
    return found


def _comments(text: str) -> dict[int, str]:
    """The comments that begin a line, by line. A header within a string is some other script's."""
    try:
        tokens = list(tokenize.generate_tokens(io.StringIO(text).readline))
    except (tokenize.TokenError, SyntaxError):
        return {}
    comments = (t for t in tokens if t.type == tokenize.COMMENT and t.start[1] == 0)
    return {token.start[0]: token.string.rstrip() for token in comments}


def _parsed(comments: Mapping[int, str], opening: int) -> _Header:
    """The header that begins at the line `opening`. Raises ValueError."""
    lines = ["" for _ in range(opening)]  # So that a line in an error is that of the file.
    while (comment := comments.get(len(lines) + 1)) != _CLOSING:
        if comment is None:
            raise ValueError(f"it has no end. Close it with the line `{_CLOSING}`")
        lines.append(re.sub("^# ?", "", comment))
    return msgspec.convert(tomllib.loads("\n".join(lines)), _Header)


def _needs(header: _Header) -> Iterator[str]:
    """What a header needs installed. Raises ValueError if it cannot be met here."""
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet
    from packaging.utils import canonicalize_name

    python = platform.python_version()
    if not SpecifierSet(header.requires_python).contains(python, prereleases=True):
        raise ValueError(
            f"it requires Python {header.requires_python}, and processes run in Creche's own, "
            f"which is {python}. Install Creche under another, or change `requires-python`"
        )
    if header.dependencies and header.tool.get("uv"):
        raise ValueError("`[tool.uv]` is not read here. Move it to the project's `uv.toml`")
    for text in header.dependencies:
        try:
            need = Requirement(text)
        except ValueError:
            raise ValueError(f"`{text}` is no requirement. Write it as in `rich>=14`") from None
        if need.marker and not need.marker.evaluate():
            continue
        if canonicalize_name(need.name) != "creche":
            yield str(need)
        elif not need.specifier.contains(RELEASE, prereleases=True):
            raise ValueError(f"it needs {need}, and this is {RELEASE}. Change one of the two")


def _needs_of(package: str) -> Iterator["Requirement"]:
    """What an installed package requires here, without its extras."""
    from packaging.requirements import Requirement

    for need in map(Requirement, importlib.metadata.requires(package) or ()):
        if not need.marker or need.marker.evaluate({"extra": ""}):
            yield Requirement(f"{need.name}{need.specifier}")
