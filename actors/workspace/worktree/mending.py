"""Clears what a git that was killed, or a power cut, has left in a worktree's own repository.

Git gives up on a lock that nobody holds, and on an empty object, ref or index, for ever. Nothing
here reaches the person's repository: a lock there may be theirs.
"""

import contextlib
import os
from pathlib import Path

import trio

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree.checkout import is_real_folder
from creche.actors.workspace.worktree.ledger import worktree_around

_LEAST_INDEX_BYTES = 32  # Its header and its checksum.


async def mend_around(git: Git, folder: str) -> None:
    """Mend the worktree that a folder is in, if it is in one."""
    found = worktree_around(git.home, folder)
    if not (found and found.ledger.base):
        return
    for inner in found.ledger.base.trees:
        top = found.path / inner
        removed = await trio.to_thread.run_sync(_remove_debris, found.path, top / ".git")
        if top / ".git/index" in removed:
            await git.at(top)("reset", "--quiet")


def _remove_debris(worktree: Path, git_folder: Path) -> list[Path]:
    """Gives the files that it has removed."""
    if not is_real_folder(git_folder):
        return []
    debris = _debris_in(git_folder)
    if not debris or _is_in_use(worktree, set(debris)):
        return []
    # A git that has begun since the search may have taken a lock of the same name.
    still = _debris_in(git_folder)
    stale = [file for file, identity in debris.items() if still.get(file) == identity]
    for file in stale:
        file.unlink(missing_ok=True)
    return stale


def _debris_in(git_folder: Path) -> dict[Path, tuple[int, int]]:
    """Locks, and files that were cut short, each with its inode and its time."""
    debris = {}
    for folder, _, names in os.walk(git_folder):
        for file in (Path(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                info = file.lstat()
                if file.suffix == ".lock" or _is_unfinished(file, info.st_size, git_folder):
                    debris[file] = (info.st_ino, info.st_mtime_ns)
    return debris


def _is_unfinished(file: Path, size: int, git_folder: Path) -> bool:
    match file.relative_to(git_folder).parts:
        case ("index",):
            with file.open("rb") as index:  # A power cut may leave it full of zeros.
                return size < _LEAST_INDEX_BYTES or index.read(4) != b"DIRC"
        case ("refs", *_):
            return not size
        case ("objects", folder, _) if len(folder) == 2:
            return not size
    return False


def _is_in_use(worktree: Path, files: set[Path]) -> bool:
    """Whether git is running in the worktree, or any program has one of the files open.

    Git itself closes a lock that it holds, as while an editor has a commit's message.
    """
    import psutil

    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.name().startswith("git") and Path(process.cwd()).is_relative_to(worktree):
                return True
            if any(Path(file.path) in files for file in process.open_files()):
                return True
    return False
