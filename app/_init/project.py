"""A project's committed files, and the commands that are proposed from them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, NamedTuple

import msgspec

from creche.protocol.base.errors import CrecheError

Setting = Literal["setup", "lock", "fix", "check"]
HOOKS_CONFIG = ".pre-commit-config.yaml"
_DECODERS: dict[str, Callable[[str], Any]] = {
    "json": msgspec.json.decode,
    "toml": msgspec.toml.decode,
    "yaml": msgspec.yaml.decode,
}
# Where a project says how it runs its tools.
_RECIPES = (
    *(HOOKS_CONFIG, "lefthook.yml", ".lintstagedrc*", "lint-staged.config.*", "package.json"),
    *("Makefile", "justfile", "tox.ini", "noxfile.py", "pyproject.toml", "scripts/lint*"),
    *(".github/workflows/*", ".gitlab-ci.yml"),
)


class Step(NamedTuple):
    """One command of a setting. The steps of a setting are joined by `&&`."""

    setting: Setting
    command: str
    otherwise: str | None = None  # What to try in its place, if it fails.
    is_guess: bool = False  # Whether nothing in the project asks for it, so that it may well fail.
    tool: str | None = None  # The guesses that name one tool are left out together.


class Proposal(NamedTuple):
    """The tools that a project seems to use, and their commands. None is tried yet."""

    tools: list[str]
    steps: list[Step]


@dataclass(frozen=True)
class Project:
    """The files that a worktree would have, by their paths from the project's folder."""

    paths: Sequence[str]
    read: Callable[[str], str]

    def find(self, *patterns: str) -> list[str]:
        """The paths that match. A `*` also matches `/`."""
        return [path for path in self.paths if any(fnmatchcase(path, p) for p in patterns)]

    def text(self, path: str) -> str:
        return self.read(path) if path in self.paths else ""

    def table(self, path: str, *keys: str) -> dict[str, Any]:
        """A table in a file of settings. It is empty if there is none."""
        value = self.value(path, *keys)
        return value if isinstance(value, dict) else {}

    def value(self, path: str, *keys: str) -> Any:
        """What a file of settings has under these keys, or None."""
        if path not in self.paths:
            return None
        try:
            value = _DECODERS[path.rpartition(".")[2]](self.read(path))
        except msgspec.DecodeError as error:
            raise CrecheError(f"Cannot read {path}: {error}. Fix it, and commit that.") from None
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def runs(self, pattern: str) -> bool:
        """Whether its hooks, scripts or CI have something that matches a regular expression."""
        return self.search(pattern) is not None

    def search(self, pattern: str) -> re.Match[str] | None:
        """The first match of a regular expression in its hooks, scripts or CI."""
        matches = (re.search(pattern, self.read(path)) for path in self.find(*_RECIPES))
        return next(filter(None, matches), None)
