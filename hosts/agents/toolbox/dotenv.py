"""Keeps a command from leaving a new `.env`.

A placeholder would hide the one in which the agent finds its key, further up. So a missing `.env`
gets none, and a new one is set aside once the command has ended.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from creche.actors.system.contexts import ExecContext
from creche.hosts.agents import guarded


@contextlib.contextmanager
def setting_aside(context: ExecContext) -> Iterator[list[Path]]:
    """Rename each `.env` that appears in the block, and list the new names at its end.

    It is not deleted, since the person may have made it meanwhile.
    """
    files = [path for path in guarded.paths(context) if path.name == guarded.DOTENV]
    missing = [file for file in files if not os.path.lexists(file)]
    moved: list[Path] = []
    try:
        yield moved
    finally:
        for file in filter(os.path.lexists, missing):
            with contextlib.suppress(OSError):
                moved.append(file.rename(f"{file}.refused-{secrets.token_hex(4)}"))
