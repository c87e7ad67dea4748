"""Compiled Python that is older than its source, and that Python would use all the same.

Python knows a source by its size and the second of its last change. So it misses an edit that keeps
the size, if the file was written, compiled and edited within one second.
"""

import contextlib
import posixpath
from pathlib import Path

from creche.actors.workspace.guard.own_files.place import Place


def drop_stale(place: Place) -> None:
    """Delete what Python would have compiled anew, had it seen the edit."""
    folders = {posixpath.dirname(name) for name in place.files if name.endswith(".py")}
    for folder in folders:
        for compiled in Path(place.top, folder, "__pycache__").glob("*.pyc"):
            source = place.top / folder / f"{compiled.name.partition('.')[0]}.py"
            with contextlib.suppress(OSError):
                compiled_at = compiled.stat().st_mtime
                edited_at = source.stat().st_mtime
                if compiled_at < edited_at and int(compiled_at) == int(edited_at):
                    compiled.unlink()
