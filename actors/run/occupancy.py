"""Keeps Creche from removing or rewriting a worktree while a person is attached in it.

Each person holds a shared `flock` on the worktree's folder, and Creche takes an exclusive one. So
the hold needs no record: it outlasts a restart of the daemon, and ends with their terminal.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from creche.actors.home import Home
from creche.actors.workspace.worktree.ledger import worktree_path, worktrees_of
from creche.protocol.base.errors import CrecheError


@contextlib.contextmanager
def occupied(worktree: Path) -> Iterator[int]:
    """Hold a worktree for a person. It waits while Creche changes it, and raises OSError if gone.

    A program that inherits the descriptor keeps the hold if this process is killed.
    """
    folder = os.open(worktree, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_SH)
        _mark_of(worktree).touch()
        yield folder
        fcntl.flock(folder, fcntl.LOCK_UN)  # Also for what that program has left running.
    finally:
        os.close(folder)


@contextlib.contextmanager
def if_vacant(worktree: Path) -> Iterator[bool]:
    """Keep people out of a worktree. It gives False, and holds nothing, if somebody is in it."""
    is_vacant = True
    with contextlib.ExitStack() as held:
        try:
            folder = os.open(worktree, os.O_RDONLY)
            held.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            is_vacant = False
        except OSError:
            pass  # Nobody can be in a folder that cannot be opened.
        yield is_vacant


def is_occupied(worktree: Path) -> bool:
    with if_vacant(worktree) as is_vacant:
        return not is_vacant


def was_occupied(worktree: Path) -> bool:
    """Whether a person has ever attached in it, and so may have written there."""
    return _mark_of(worktree).exists()


def occupied_worktrees(home: Home, run_id: str) -> list[Path]:
    paths = (worktree_path(home, worktree_id) for worktree_id in worktrees_of(home, run_id))
    return list(filter(is_occupied, paths))


def require_vacant(home: Home, run_id: str) -> None:
    """Raise CrecheError if a run has left a worktree in which somebody is attached."""
    if paths := occupied_worktrees(home, run_id):
        problem = f"A person has attached in {paths[0]}, a worktree of run {run_id}."
        raise CrecheError(f"{problem} Leave that terminal first.", "conflict")


def _mark_of(worktree: Path) -> Path:
    return worktree.with_suffix(".attached")
