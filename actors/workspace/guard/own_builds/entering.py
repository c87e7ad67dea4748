"""Readies a worktree or a copy for a program, and gives the context to run that in."""

import dataclasses
import os
import shutil
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio

from creche.actors.system.command import Command
from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.git.client import FIRST_CONFIG, Git
from creche.actors.workspace.guard.own_builds import links, overlays, variables
from creche.actors.workspace.guard.redirection import redirection
from creche.protocol.journal.effects import ShellRequest

_ASKING_S = 30
_making = threading.Lock()  # Two tasks may start in one worktree at once.


async def enter(context: ExecContext, original: str, copy: str) -> ExecContext:
    """`context`, for a program in the checkout `copy`. The original may itself be a copy."""
    quiet = dataclasses.replace(context, cwd=copy, log=lambda _: None, sandbox=None)
    env = await _past_version_manager(quiet)
    env = await trio.to_thread.run_sync(_environment, env, Path(original), Path(copy))
    return dataclasses.replace(context, env=env | redirection(env, original, copy))


def opened_to(sandbox: Sandbox, top: Path) -> Sandbox:
    """A sandbox in which a checkout is writable, but for what Creche's own git obeys there."""
    sandbox = sandbox.allowing(top, own_folder(top))
    git = top / ".git"
    if git.is_symlink():  # It might lead to the person's.
        return sandbox
    obeyed = ("config", FIRST_CONFIG, "hooks", "objects/info/alternates")
    return sandbox.allowing(git).guarding(*(git / name for name in obeyed))


async def replace_links(git: Git, checkouts: Sequence[Path]) -> None:
    """Replace the first checkout's links to another's packages or build, unless git tracks them."""
    top = checkouts[0]
    listing = await git.at(top)("ls-files", "-z", "--others", "--directory", check=False)
    untracked = [top / name for name in listing.items]
    await trio.to_thread.run_sync(links.replace_shared, untracked, checkouts)


def _environment(given: Mapping[str, str], original: Path, top: Path) -> dict[str, str]:
    with _making:
        own_folder(top).mkdir(mode=0o700, exist_ok=True)
        env = overlays.for_checkout(given, original, top)
        env = variables.for_checkout(env, original, top)
        return links.with_shim(env, top)


async def _past_version_manager(context: ExecContext) -> Mapping[str, str]:
    """Its environment, in which PATH has the Python that a shim of pyenv or asdf would start."""
    path = context.env.get("PATH", "")
    python = shutil.which("python3", path=path)
    if python is None or Path(python).parent.name != "shims":
        return context.env
    question = ShellRequest([python, "-ISc", "import sys; print(sys.executable)"])
    with trio.move_on_after(_ASKING_S):
        answer = await Command(question, context).run()
        if answer.ok:
            folders = path.split(os.pathsep)
            shims = [Path(folder) for folder in folders].index(Path(python).parent)
            folders.insert(shims, os.path.dirname(answer.stdout.strip()))
            return {**context.env, "PATH": os.pathsep.join(folders)}
    return context.env
