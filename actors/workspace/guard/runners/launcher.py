"""The launcher: a script that adds our variables at the last moment, and then starts a program.

By then the command has set its own, and has read them as it would without us. Shims lead to it
from inside any script. A program that the command itself starts may be out of their reach, so the
launcher is written before it. Nothing else in a command is changed, but for a Python's `-I`.
"""

import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from creche.actors.workspace.guard.commands import isolated, shell_text
from creche.actors.workspace.guard.commands.shell_text import Call, Edit
from creche.actors.workspace.guard.runners.shims import shim

_EXEC = 'exec "$@"\n'
# A shell has these built in, though PATH may have them too.
_BUILT_IN = re.compile(
    r"\[|bg|cd|command|echo|false|fc|fg|getopts|hash|jobs|kill|printf|pwd|read|test|true|type"
    r"|ulimit|umask|unalias|wait"
)


def add_step(
    script: str, programs: Iterable[str], env: Mapping[str, str], scratch: Path
) -> dict[str, str]:
    """Have the launcher run `script`. Gives what to add to `env`, for `programs` to have shims."""
    path = scratch / "launcher"
    rest = path.read_bytes() if path.exists() else _EXEC.encode()
    path.write_bytes(os.fsencode(f"{script}\n") + rest)
    added: dict[str, str] = {}
    for program in programs:
        step = f'exec {_start(path)} {shlex.quote(program)} "$@"'
        added |= shim(program, step, env, scratch)
    return added


def through(command: str | list[str], env: Mapping[str, str], scratch: Path) -> str | list[str]:
    """The command, such that our hooks reach the programs that it starts."""
    launcher = scratch / "launcher"
    may_have_functions = False

    def is_program(name: str) -> bool:
        if "/" in name or name == "pytest" or isolated.PYTHON.fullmatch(name):
            return True
        if may_have_functions or _BUILT_IN.fullmatch(name):
            return False
        return shutil.which(name, path=env.get("PATH", "")) is not None

    def edits_of(call: Call) -> list[Edit]:
        nonlocal may_have_functions
        program = call[0]
        may_have_functions |= program.value in (".", "source", "eval")
        edits = isolated.reaching(call)
        if launcher.exists() and is_program(program.value):
            edits.append((program, f"{_start(launcher)} {program.text}"))
        return edits

    if isinstance(command, str):
        return shell_text.edited(command, edits_of)
    return shlex.split(shell_text.edited(shlex.join(command), edits_of))


def _start(launcher: Path) -> str:
    return shlex.join(["/bin/sh", str(launcher)])
