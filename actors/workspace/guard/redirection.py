"""Has a command work on a copy of a project, and not on the original."""

import contextlib
import glob
import os
import re
import shlex
from collections.abc import Mapping
from typing import NamedTuple

_FOLDER = os.path.join(os.path.dirname(__file__), "redirect")
_VARIABLE = "CRECHE_REDIRECT"  # The copy, and then its originals, each on a line.
_REST = r"""(?:/[^\s:;,&|()<>'"`/]*)"""
_START = r"""~|\$\w+|\$\{\w+\}|"\$\w+"|"\$\{\w+\}\""""
_OWN_PYTHONPATH = re.compile(rf"\bPYTHONPATH=(?!{re.escape(_FOLDER)})")


def redirection(env: Mapping[str, str], original: str, copy: str) -> dict[str, str]:
    """What to add to `env`, for Python to import from `copy`. The original may itself be one."""
    earlier = env.get(_VARIABLE, "").split("\n")[1:]
    return python_startup(env) | {_VARIABLE: "\n".join([copy, original, *earlier])}


def python_startup(env: Mapping[str, str]) -> dict[str, str]:
    """What to add to `env`, for Python to run our `sitecustomize` as it starts."""
    given = env["PYTHONPATH"].split(os.pathsep) if env.get("PYTHONPATH") else []
    others = [path for path in given if path != _FOLDER]
    return {"PYTHONPATH": os.pathsep.join([_FOLDER, *others])}


class Retargeting(NamedTuple):
    """Leads paths from `original` to `copy`, also those that go by `~`, a variable or a link."""

    env: Mapping[str, str]
    original: str
    copy: str
    if_present: bool = False  # Leave what the copy lacks, as a worktree lacks the virtualenv.

    def of_command(self, command: str | list[str]) -> str | list[str]:
        if isinstance(command, str):
            return keeping_python_startup(self.of_text(command, is_for_shell=True))
        return [keeping_python_startup(self.of_text(word)) for word in command]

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


def keeping_python_startup(command: str) -> str:
    """The command, with our folder first in any PYTHONPATH that it sets itself."""
    if shlex.quote(_FOLDER) != _FOLDER:
        return command
    return _OWN_PYTHONPATH.sub(lambda found: f"{found[0]}{_FOLDER}{os.pathsep}", command)


def _ends_in_quotes(command: str) -> bool:
    with contextlib.suppress(ValueError):
        shlex.split(command)
        return False
    return True
