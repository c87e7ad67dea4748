"""Finds the machine's sandbox, and trusts it only once it has been seen to hold."""

import contextlib
import shutil
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, Output, talk
from creche.actors.system.sandbox.policy import Sandbox
from creche.protocol.base.text import shorten

_NAME = "sandbox-exec" if sys.platform == "darwin" else "bwrap"
_PATIENCE_S = 30
_APPARMOR_LIMIT = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_INSTALL = "Install bubblewrap, as with `sudo apt-get install bubblewrap`."
_UNDER_APPARMOR = (
    "Ubuntu limits user namespaces. To exempt bubblewrap, put the line `abi <abi/4.0>, profile "
    "bwrap {program} flags=(unconfined) {{ userns, }}` in /etc/apparmor.d/bwrap, and run "
    "`sudo apparmor_parser -r /etc/apparmor.d/bwrap`."
)
_WITHOUT_NAMESPACES = (
    "It needs user namespaces: see that `sysctl user.max_user_namespaces` is not 0. "
    "A container must be started so that it allows them."
)
# The programs that have passed. A failure is not kept, since the person may mend its cause.
_trusted: set[str] = set()


class Lack(NamedTuple):
    """Why there is no sandbox, and how to get one."""

    cause: str
    remedy: str


async def find(context: ExecContext) -> str | None:
    """The path of the program that enforces a sandbox, if the machine has one that works."""
    return None if await lack(context) else _locate(context)


def has_passed(context: ExecContext) -> bool:
    """Whether an earlier probe has seen the machine's sandbox hold."""
    return _locate(context) in _trusted


async def lack(context: ExecContext) -> Lack | None:
    """Why the machine has no sandbox, or None if it has one."""
    program = _locate(context)
    if program is None:
        remedy = "Put /usr/bin on PATH." if sys.platform == "darwin" else _INSTALL
        return Lack(f"`{_NAME}` is not on PATH", remedy)
    if program not in _trusted and (problem := await _problem(program, context)):
        return Lack(f"`{_NAME}` {problem}", _remedy(program))
    _trusted.add(program)
    return None


def _locate(context: ExecContext) -> str | None:
    found = shutil.which(_NAME, path=context.env.get("PATH", ""))
    return found and str(Path(found).resolve())


async def _problem(program: str, context: ExecContext) -> str | None:
    """What goes wrong when a command writes one file inside a sandbox, and one outside."""
    with tempfile.TemporaryDirectory(prefix="creche-") as scratch:
        outside = Path(scratch).resolve()
        inside = outside / "inside"
        inside.mkdir()
        sandbox = Sandbox(program).guarding(outside).allowing(inside)
        launch = Launch(["/bin/sh", "-c", "echo > file; echo > ../file"], sandbox=sandbox)
        output = Output()
        try:
            with trio.fail_after(_PATIENCE_S):
                await talk(replace(context, cwd=str(inside), log=lambda _: None), launch, output)
        except (OSError, trio.TooSlowError) as error:
            return f"does not start ({str(error) or 'it hangs'})"
        if not (inside / "file").exists():
            said = output.stderr_tail.decode(errors="replace").strip()
            return f"does not work here ({shorten(said, 200) or 'it ran nothing'})"
        return "let a command write outside its folder" if (outside / "file").exists() else None


def _remedy(program: str) -> str:
    if sys.platform == "darwin":
        return "It cannot start inside another sandbox, so start Creche from a plain terminal."
    with contextlib.suppress(OSError):
        if _APPARMOR_LIMIT.read_text().strip() == "1":
            return _UNDER_APPARMOR.format(program=program)
    return _WITHOUT_NAMESPACES
