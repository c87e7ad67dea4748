"""Keeps commands out of `.creche` and agents' settings, whether those exist or not.

A sandbox can guard only what exists, so each that is missing gets a placeholder: an empty folder,
which git and linters pass over. But an empty `.env` would hide the one in which an agent finds its
key, further up. So a new one of those is set aside once the command has ended.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.actors.system.sandbox.policy import Sandbox
from creche.hosts.agents.registry import CONFIGURATION_NAMES

_DOTENV = ".env"


def placeholders(context: ExecContext) -> list[Path]:
    """Where one may be made. The policy itself sees to `.git`."""
    names = [name for name in CONFIGURATION_NAMES if name not in (".git", _DOTENV)]
    return [folder / name for folder in _folders(context) for name in names]


def within(sandbox: Sandbox, context: ExecContext) -> Sandbox:
    """`sandbox`, with those guarded. It makes the placeholders, which the launch has claimed."""
    top = _folders(context)[-1]
    exposed = list(filter(sandbox.may_write, placeholders(context)))
    for path in exposed:
        if Path(os.path.realpath(path)).is_relative_to(top):
            with contextlib.suppress(OSError):  # It exists, or no command could make it either.
                path.mkdir(parents=True)
    sandbox = sandbox.guarding(*exposed, *filter(os.path.exists, _dotenv_files(context)))
    # Or a command could rename `.github`, and make another. A mount cannot be renamed.
    parents = {parent for path in exposed for parent in path.parents if top in parent.parents}
    return sandbox.allowing(*filter(sandbox.may_write, parents))


@contextlib.contextmanager
def setting_aside_dotenv(context: ExecContext) -> Iterator[list[Path]]:
    """Rename each `.env` that appears in the block, and list the new names at its end.

    It is not deleted, since the person may have made it meanwhile.
    """
    missing = [file for file in _dotenv_files(context) if not os.path.lexists(file)]
    moved: list[Path] = []
    try:
        yield moved
    finally:
        for file in filter(os.path.lexists, missing):
            with contextlib.suppress(OSError):
                moved.append(file.rename(f"{file}.refused-{secrets.token_hex(4)}"))


def _dotenv_files(context: ExecContext) -> list[Path]:
    return [folder / _DOTENV for folder in _folders(context)]


def _folders(context: ExecContext) -> list[Path]:
    """The task's folder, and those above it in its worktree."""
    folder = Path(os.path.realpath(context.cwd))
    top = Path(os.path.realpath(context.worktree or folder))
    return [folder, *(parent for parent in folder.parents if parent.is_relative_to(top))]
