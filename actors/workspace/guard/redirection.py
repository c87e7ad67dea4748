"""Has a command work on a copy of a project, and not on the original."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

STARTUP_FOLDER = os.path.join(os.path.dirname(__file__), "redirect")
_VARIABLE = "CRECHE_REDIRECT"  # The copy, and then its originals, each on a line.
_REST = r"""(?:/[^\s:;,&|()<>'"`/]*)"""
_START = r"""~|\$\w+|\$\{\w+\}|"\$\w+"|"\$\{\w+\}\""""


def redirection(env: Mapping[str, str], original: str, copy: str) -> dict[str, str]:
    """What to add to `env`, for Python to import from `copy`. The original may itself be one."""
    return python_startup(env) | into([Path(copy), Path(original), *checkouts_in(env)[1:]])


def into(checkouts: Sequence[Path]) -> dict[str, str]:
    """The variable that has Python import from the first, which is a copy of the others."""
    return {_VARIABLE: "\n".join(map(str, checkouts))}


def checkouts_in(env: Mapping[str, str]) -> list[Path]:
    """The checkout that `env` redirects to, and then its originals."""
    return [Path(line) for line in env.get(_VARIABLE, "").split("\n") if line]


def python_startup(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`, for Python to run our `sitecustomize` as it starts."""
    return {"PYTHONPATH": os.pathsep.join([STARTUP_FOLDER, *own_python_path(env)])}


def own_python_path(env: Mapping[str, str]) -> list[str]:
    """What PYTHONPATH holds, but for our folder."""
    given = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    return [path for path in given if path != STARTUP_FOLDER]


class Retargeting(NamedTuple):
    """Leads paths from `original` to `copy`, also those that go by `~`, a variable or a link."""

    env: Mapping[str, str]
    original: str
    copy: str
    if_present: bool = False  # Leave what the copy lacks, as a worktree lacks the virtualenv.

    def of_command(self, command: str | list[str]) -> str | list[str]:
        if isinstance(command, str):
            return self.of_text(command, is_for_shell=True)
        return [self.of_text(word) for word in command]

    def of_text(self, text: str, is_for_shell: bool = False) -> str:
        def retarget(found: re.Match[str]) -> str:
            if (inside := self._inside(found["start"], found["path"])) is None:
                return found[0]
            is_bare = is_for_shell and not _ends_in_quotes(text[: found.start()])
            return (shlex.quote(self.copy) if is_bare else self.copy) + inside

        path = rf"(?P<path>{re.escape(self.original)}(?![\w.-]){_REST}*|{_REST}+)"
        return re.sub(rf"(?<![\w./}}-])(?P<start>{_START})?{path}", retarget, text)

    def _inside(self, start: str | None, path: str) -> str | None:
        """What follows the top of the original, if the path leads there."""
        if start:
            name = "HOME" if start == "~" else start.strip('"${}')
            if name == "PWD" or not os.path.isabs(self.env.get(name, "")):  # A shell sets PWD anew.
                return None
            path = self.env[name] + path
        parts = path.split("/")
        for count in range(2, len(parts) + 1):
            real = os.path.realpath("/".join(parts[:count]))
            if f"{real}/".startswith(f"{self.original}/"):
                inside = "/".join([real.removeprefix(self.original), *parts[count:]])
                is_absent = self.if_present and not glob.glob(glob.escape(self.copy) + inside)
                return None if is_absent else inside
        return None


def _ends_in_quotes(command: str) -> bool:
    with contextlib.suppress(ValueError):
        shlex.split(command)
        return False
    return True
