"""The files of package managers: manifests, which people write, and the lock files made of them."""

import functools
import posixpath
import re
from collections.abc import Collection

_PYTHON = "uv.lock poetry.lock pdm.lock pylock*.toml requirements*.lock"
_NODE = "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb"
# Manifests, and the files that their tools derive from them. Some of those are manifests too.
_DERIVED = {
    "pyproject.toml setup.py setup.cfg": _PYTHON,
    "*requirements*.txt *requirements*.in requirements/*.txt requirements/*.in": _PYTHON,
    "*requirements*.in requirements/*.in": "*requirements*.txt requirements/*.txt",
    "Pipfile": "Pipfile.lock",
    "package.json pnpm-workspace.yaml": _NODE,
    "go.mod go.work": "go.mod go.sum go.work.sum",
    "Cargo.toml": "Cargo.lock",
    "Gemfile *.gemspec": "Gemfile.lock",
    "composer.json": "composer.lock",
    "mix.exs": "mix.lock",
    "Package.swift": "Package.resolved",
    "pom.xml build.gradle build.gradle.kts": "*.lockfile",
}
_MANIFESTS = " ".join(_DERIVED)
_OF_OTHER_TOOLS = "*.lock *.lock.json *.lock.hcl *-lock.json *-lock.yaml"
_LOCK_FILES = " ".join([*_DERIVED.values(), _OF_OTHER_TOOLS])
_SETTINGS = "uv.toml pdm.toml pip.conf .npmrc .yarnrc* bunfig.toml .cargo/config*"


def is_manifest(path: str) -> bool:
    return _matches(path, _MANIFESTS)


def is_lock_file(path: str) -> bool:
    return _matches(path, _LOCK_FILES) and not is_manifest(path)


def is_package_file(path: str) -> bool:
    return is_manifest(path) or is_lock_file(path)


def may_name_registry(path: str) -> bool:
    return is_manifest(path) or _matches(path, _SETTINGS)


def is_derived_from(path: str, changed: Collection[str]) -> bool:
    """Whether a tool derives a file from any of these: a manifest in its folder, or below that."""
    folder = path.removesuffix(posixpath.basename(path))
    sources = [manifests for manifests, derived in _DERIVED.items() if _matches(path, derived)]
    return any(
        each.startswith(folder) and _matches(each, manifests)
        for manifests in sources
        for each in changed
    )


def _matches(path: str, patterns: str) -> bool:
    """Whether a path ends as one of the patterns says."""
    return _compiled(patterns).search(path) is not None


@functools.cache
def _compiled(patterns: str) -> re.Pattern[str]:
    endings = (re.escape(each).replace(r"\*", "[^/]*") for each in patterns.split())
    return re.compile(rf"(^|/)({'|'.join(endings)})\Z")
