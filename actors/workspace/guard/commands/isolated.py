"""A Python with `-I` or `-E` ignores PYTHONPATH, so it is given a script of ours to run first."""

import os
import re
import shlex

from creche.actors.workspace.guard.commands.shell_text import Call, Edit
from creche.actors.workspace.guard.redirection import STARTUP_FOLDER

_ISOLATED = os.path.join(STARTUP_FOLDER, "_creche_isolated.py")
PYTHON = re.compile(r"(.*/)?python[\d.]*|\$\{?PYTHON\}?")
_PYTHON_OPTION = re.compile(r"-(?P<flags>[bBdOPqsuvIE]*)(?:(?P<kind>[mc])|[WX](?P<value>.*))?")
_INSTALLERS = ("pip", "venv", "build", "ensurepip")  # They import nothing of the project's.
_MANAGERS = ("uv", "poetry", "pdm", "pipenv", "hatch")  # Each has a `run`.


def reaching(call: Call) -> list[Edit]:
    """What to edit in a call, if it starts such a Python with options that we know."""
    starts = call if os.path.basename(call[0].value) in _MANAGERS else call[:1]
    python = next((word for word in starts if PYTHON.fullmatch(word.value)), None)
    if python is None:
        return []
    ours = shlex.quote(_ISOLATED)
    flags = ""
    arguments = iter(call[call.index(python) + 1 :])
    for word in arguments:
        option = _PYTHON_OPTION.fullmatch(word.value)
        if word.value == "-" or (word.value.startswith(("-", "$")) and not option):
            return []
        if not option:
            return [(word, f"{ours} {word.text}")] if {"I", "E"} & set(flags) else []
        flags += option["flags"]
        if option["value"] == "":
            next(arguments, None)
        if option["kind"]:
            target = next(arguments, None)
            if target is None or target.value in _INSTALLERS or not {"I", "E"} & set(flags):
                return []
            kept = f"-{option['flags']} " if option["flags"] else ""
            return [(word, f"{kept}{ours} -{option['kind']}")]
    return []
