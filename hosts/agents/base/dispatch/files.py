"""The files around an agent: its own, which we read, and those that we write for one launch."""

import tempfile
from pathlib import Path

from creche.actors.system.contexts import ExecContext


def user_home(context: ExecContext) -> Path:
    return Path(context.env.get("HOME") or Path.home())


def contents(file: Path) -> bytes:
    """An agent's file, or nothing: one that matters and cannot be read is the agent's to report."""
    try:
        return file.read_bytes() if file.is_file() else b""
    except OSError:
        return b""


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """A private folder for the files that one launch needs."""
    return tempfile.TemporaryDirectory(prefix="creche-", ignore_cleanup_errors=True)
