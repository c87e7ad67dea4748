"""Keeps what an author has written in a worktree's ignored paths, before that is deleted.

All of it is kept, since source cannot surely be told from output. What looks like source is named.
"""

import shutil
from pathlib import Path

import trio

from creche.actors.system import instructions
from creche.actors.workspace.git import ignored
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.journal.changes import named

_MOST_BYTES = 2**20  # A larger file is no source.


async def save(worktree: RunWorktree, ledger: Ledger) -> None:
    """Copy the files to the run's folder, and note the source in the ledger."""
    paths = await ignored.authored(worktree.inside)
    kept = await trio.to_thread.run_sync(_copy, paths, worktree.path, _folder_of(worktree))
    source = await ignored.handwritten(worktree.inside, kept)
    # One that is there again is either among those, or has proved to be tracked or generated.
    gone = [path for path in ledger.salvaged if not (worktree.path / path).exists()]
    # Instructions are the exception, since they are put back as they were.
    noted = ledger.instructions or {}
    ledger.salvaged = sorted({*gone, *source, *noted.keys() & ledger.salvaged})
    edited = [path for path in noted if instructions.read(worktree.path / path) != noted[path]]
    keep(worktree, ledger, edited)


def keep(worktree: RunWorktree, ledger: Ledger, paths: list[str]) -> None:
    """Copy a few files that are known to be handwritten, and note them in the ledger."""
    plain = [path for path in paths if _is_plain_file(worktree.path / path)]
    kept = _copy(plain, worktree.path, _folder_of(worktree))
    ledger.salvaged = sorted({*ledger.salvaged, *kept})


def warnings(worktree: RunWorktree, ledger: Ledger) -> tuple[str, ...]:
    if not ledger.salvaged:
        return ()
    names = worktree.git.context.secrets.redact(named(ledger.salvaged))
    return (f"Git ignored {names}, so no commit got that. It is kept in {_folder_of(worktree)}.",)


def _folder_of(worktree: RunWorktree) -> Path:
    return worktree.git.patch_path(worktree.id).with_suffix(".ignored")


def _is_plain_file(file: Path) -> bool:
    return file.is_file() and file.resolve() == file


def _copy(paths: list[str], top: Path, folder: Path) -> list[str]:
    copied = []
    for path in paths:
        try:
            if (top / path).stat().st_size <= _MOST_BYTES:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(top / path, folder / path)
                copied.append(path)
        except (FileNotFoundError, FileExistsError, IsADirectoryError, PermissionError):
            continue  # It is gone or unreadable, or an earlier copy has its place.
    return copied
