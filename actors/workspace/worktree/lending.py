"""Puts other versions of some files in a worktree for a while."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from creche.actors.workspace.files import remove_now
from creche.protocol.base.errors import TaskFailed


class File(NamedTuple):
    content: bytes
    is_executable: bool


Files = dict[str, File | None]  # By path from the top. None is a file that must be absent.


@contextlib.contextmanager
def lent(top: Path, files: Files) -> Iterator[dict[str, str]]:
    """Put files in a worktree for the block. Gives a digest of each that they stand in for."""
    own = {path: read(top, path) for path in files}
    links = {path: (top / path).readlink() for path in files if (top / path).is_symlink()}
    new_folders = {
        top / folder
        for path in files
        for folder in Path(path).parents
        if not (top / folder).exists()
    }
    try:
        _write(top, files)
        yield {path: hashlib.sha256(repr(file).encode()).hexdigest() for path, file in own.items()}
    finally:
        _write(top, {path: None if path in links else file for path, file in own.items()})
        for path, target in links.items():
            (top / path).symlink_to(target)
        for folder in new_folders:
            remove_now(str(folder))


def read(top: Path, path: str) -> File | None:
    file = top / path
    return File(file.read_bytes(), os.access(file, os.X_OK)) if file.is_file() else None


def _write(top: Path, files: Files) -> None:
    for path, file in files.items():
        target = top / path
        if target.parent.resolve() != target.parent:  # A link could lead to the person's files.
            raise TaskFailed(f"The hooks cannot run, since a link leads to {path}. Remove it.")
        remove_now(str(target))
        if file:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.content)
            target.chmod(0o755 if file.is_executable else 0o644)
