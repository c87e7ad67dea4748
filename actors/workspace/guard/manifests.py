"""Build files say both how to test and what to depend on. Only the first is protected."""

import json
import re
import tomllib
from collections.abc import Callable
from typing import Any

# Whole keys, since a linter's table may have one such as "dependencies.py". A lock file has the
# project's own version too, and must agree with it.
_DEPENDENCY_KEY = re.compile(
    r"(?i)((dev|build|optional|peer|bundled?)[-_]?)?dependencies(meta)?"
    r"|(constraint|override)-dependencies|dependency-groups|index|patch|sources|version"
)
_MAVEN = re.compile(r"<dependencies>.*?</dependencies>", re.S)
_MAVEN_ELSEWHERE = re.compile(r"<(build|profiles|dependencyManagement)>.*?</\1>", re.S)
_GRADLE = re.compile(
    r"^\s*(implementation|api|(compile|runtime)Only|test(Implementation|(Compile|Runtime)Only))"
    r"[ (]+[\"'][\w.:+$@{}-]+[\"']\)?\s*$",
    re.M,
)


def with_dependencies(name: str, old: bytes, new: bytes) -> bytes:
    """A file as it was, but with the dependencies that it lists now, if it is a build file."""
    if not (merge := _MERGES.get(name)):
        return old
    try:
        return merge(old.decode("utf-8-sig"), new.decode("utf-8-sig")).encode()
    except (ValueError, TypeError, AttributeError):
        return old  # One of them cannot be read, which the check will say.


def _toml(old: str, new: str) -> str:
    import tomlkit  # An idle daemon does without it.

    merged = _with_nested_dependencies(tomllib.loads(old), tomllib.loads(new))
    if merged == tomllib.loads(new):
        return new  # As it is laid out, since a check may run a formatter.
    return old if merged == tomllib.loads(old) else tomlkit.dumps(merged)


def _json(old: str, new: str) -> str:
    merged = _with_own_dependencies(json.loads(old), json.loads(new))
    if merged == json.loads(new):
        return new
    return old if merged == json.loads(old) else json.dumps(merged, indent=2) + "\n"


def _with_own_dependencies(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    kept = {key: value for key, value in old.items() if not _DEPENDENCY_KEY.fullmatch(key)}
    return kept | {key: value for key, value in new.items() if _DEPENDENCY_KEY.fullmatch(key)}


def _with_nested_dependencies(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """`old`, with the dependencies of `new` in its tables at any depth."""
    merged = _with_own_dependencies(old, new)
    for key, value in new.items():
        if key == "members" and key in old:  # Taking one away could hide its tests.
            merged[key] = list(dict.fromkeys([*old[key], *value]))
        elif isinstance(value, dict) and not _DEPENDENCY_KEY.fullmatch(key):
            inner = _with_nested_dependencies(old.get(key, {}), value)
            if inner or key in old:
                merged[key] = inner
    return merged


def _maven(old: str, new: str) -> str:
    listed = _MAVEN.search(_MAVEN_ELSEWHERE.sub("", new))
    had = _MAVEN.search(_MAVEN_ELSEWHERE.sub("", old))
    if not listed:
        return old
    if had:
        return old.replace(had[0], listed[0])
    return old.replace("</project>", f"{listed[0]}</project>")


def _gradle(old: str, new: str) -> str:
    added = [found[0].strip() for found in _GRADLE.finditer(new) if found[0].strip() not in old]
    return "\n".join([old, "dependencies {", *added, "}\n"]) if added else old


_MERGES: dict[str, Callable[[str, str], str]] = {
    "pyproject.toml": _toml,
    "Cargo.toml": _toml,
    "package.json": _json,
    "pom.xml": _maven,
    "build.gradle": _gradle,
    "build.gradle.kts": _gradle,
}
