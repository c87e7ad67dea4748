"""Installs a process's dependencies with uv, once, into a folder for its workers to import from."""

import hashlib
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import trio

from creche.actors.locks import open_private, wait_for_lock
from creche.actors.system.command import run_within
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.wire import RELEASE


class NotInstalled(Exception):
    """Dependencies could not be installed. The message has the cause and the remedy."""


def folder_of(needed: Sequence[str], environments: Path, workspace: str) -> Path:
    """Where these dependencies are installed. The folder exists only once it is whole.

    Each workspace has its own, as it may have its own index.
    """
    key = [*needed, workspace, RELEASE, sys.prefix, sysconfig.get_config_var("SOABI")]
    return environments / hashlib.sha256(repr(key).encode()).hexdigest()[:16] / "site-packages"


async def provide(
    needed: Sequence[str], environments: Path, context: ExecContext, seconds: float
) -> Path:
    """Their folder, installed if need be. Whoever needs the same waits. Raises NotInstalled."""
    folder = folder_of(needed, environments, context.cwd)
    try:
        if not folder.exists():
            folder.parent.mkdir(parents=True, exist_ok=True)
            with open_private(folder.with_name("lock")) as lock:
                await wait_for_lock(lock)
                if not folder.exists():
                    await _install(needed, folder, context, seconds)
    except OSError as error:
        raise NotInstalled(f"Cannot install the process's dependencies: {error}.") from None
    return folder


async def _install(
    needed: Sequence[str], folder: Path, context: ExecContext, seconds: float
) -> None:
    import uv

    from creche.actors.worker.header import constraints  # Few runs need either.

    # Each attempt has a folder of its own, since the uv of a killed supervisor may still write.
    scratch = Path(tempfile.mkdtemp(prefix="attempt-", dir=folder.parent))
    try:
        target = scratch / "target"
        target.mkdir()
        excludes = scratch / "creche.txt"
        excludes.write_text("creche")  # A worker has it already.
        limits = scratch / "limits.txt"
        limits.write_text("\n".join(map(str, constraints())))
        argv = [uv.find_uv_bin(), "pip", "install", "--quiet", "--color=never"]
        argv += ["--python", sys.executable, "--target", str(target)]
        # As URLs, since uv splits these two options at spaces.
        argv += ["--constraints", limits.as_uri(), "--excludes", excludes.as_uri()]
        argv += ["--", *needed]
        if problem := await run_within(ShellRequest(argv), context, seconds):
            clashes = [str(need) for need in constraints() if need.name in problem]
            note = f" Creche itself needs {', '.join(clashes)}." if clashes else ""
            raise NotInstalled(
                f"Cannot install the process's dependencies: uv {problem.rstrip()}\n"
                f"Correct the `# /// script` header, or uv's settings.{note}"
            )
        target.rename(folder)
    finally:
        with trio.CancelScope(shield=True):
            for attempt in list(folder.parent.glob("attempt-*")):
                await trio.to_thread.run_sync(partial(shutil.rmtree, attempt, ignore_errors=True))
