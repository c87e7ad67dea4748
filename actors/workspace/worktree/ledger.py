"""What a run records of a worktree, and where the worktree and that record lie.

A worktree lies in the folder of the run that made it. A fork of that run lays it out again at the
same path, since its tasks name that path. What each run knows of it is in a `Ledger` of its own.
"""

import os
from pathlib import Path
from typing import NamedTuple

import msgspec

from creche.actors.home import Home
from creche.actors.workspace.plain_paths import plain_home
from creche.actors.workspace.records import load
from creche.protocol.journal.changes import Snapshot
from creche.protocol.journal.effects import WorktreeRequest
from creche.protocol.journal.events import run_of

_SUFFIX = ".worktree"


class UpdatePlan(msgspec.Struct):
    """All that an `update` needs to be done again, once it has begun to change files."""

    effect_id: str
    base: str
    work: str
    tip: str


class AfterSetup(msgspec.Struct):
    """A worktree as `setup` has left it."""

    files: Snapshot
    left_out: str  # A digest of all else that is in it, but for caches.
    only_installs: bool  # Whether `setup` has built nothing from the project's source.


class Ledger(msgspec.Struct):
    """What one run knows of one worktree. It is stored: see `migration.py` before changing it."""

    request: WorktreeRequest
    workspace: str  # The top of the checkout that it is a copy of.
    tip: str  # The commit that it began at, or that `commit` last gave.
    origin: str = ""  # The commit that its work rests on: as `tip`, but `commit` leaves it.
    base: Snapshot | None = None  # As it was once ready.
    set_up: Snapshot | None = None  # As `setup` last left it, and so what it wrote.
    after_setup: AfterSetup | None = None  # None unless it passed when it last ran.
    by_first_setup: list[str] | None = None  # The paths that it wrote before any work,
    by_lock: list[str] = []  # and those that only `lock` has changed.
    to_make_again: list[str] = []  # Other lock files whose change an `update` has set aside.
    instructions: dict[str, bytes] | None = None  # Those in no snapshot, as `setup` left them.
    answers: dict[str, str] = {}  # By effect: the commit that it made, or the apply it reverts.

    applied: Snapshot | None = None  # What the workspace had got before the first of `applies`.
    applies: dict[str, Snapshot] = {}  # By effect. Its swap says whether each one stands.

    update: UpdatePlan | None = None  # The latest,
    conflicts: list[str] = []  # and the files that it left so.

    salvaged: list[str] = []  # The source in ignored paths that the run's folder keeps.
    refusal: str | None = None  # Why it must outlast its run.
    final: Snapshot | None = None  # As it was when its run ended,
    heads: dict[str, str] = {}  # and the commit that each folder was at.

    is_private: bool = False  # These two are for `migration.py`.
    by_setup: dict[str, str | None] = {}

    @property
    def ref(self) -> str:
        """Where its commits go."""
        return f"refs/heads/{self.request.branch}" if self.request.branch else "HEAD"


class FoundWorktree(NamedTuple):
    """A worktree that was found by a path inside it, with the ledger of the run that made it."""

    id: str
    path: Path
    ledger: Ledger


def worktree_path(home: Home, worktree_id: str) -> Path:
    """Where it is: in its run's folder, unless `choose_path` has found a plainer one."""
    link = _path_record(home, worktree_id)
    if link.is_symlink():
        return link.readlink()
    return home.run_folder(run_of(worktree_id)).resolve() / worktree_id


def choose_path(home: Home, worktree_id: str) -> None:
    """Settle where a new worktree is to be. It stays there, since journals hold its path."""
    link = _path_record(home, worktree_id)
    plain = plain_home(home)
    if plain != home and not link.is_symlink():
        link.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        link.symlink_to(plain.run_folder(run_of(worktree_id)) / worktree_id)


def _path_record(home: Home, worktree_id: str) -> Path:
    return home.records_folder(run_of(worktree_id)) / f"{worktree_id}.path"


def ledger_path(home: Home, run_id: str, worktree_id: str) -> Path:
    return home.records_folder(run_id) / f"{worktree_id}{_SUFFIX}"


def stored_ledger(home: Home, run_id: str, worktree_id: str) -> Ledger | None:
    """The ledger as its file has it. To act on a worktree, take `RunWorktree.ledger` instead."""
    return load(ledger_path(home, run_id, worktree_id), Ledger)


def worktrees_of(home: Home, run_id: str) -> list[str]:
    """The ids of those that a run has a ledger of."""
    return [path.stem for path in home.records_folder(run_id).glob(f"*{_SUFFIX}")]


def worktree_around(home: Home, folder: str) -> FoundWorktree | None:
    """The worktree that a folder is in, if any."""
    for runs in {each.run_folder("").resolve() for each in (home, plain_home(home))}:
        match os.path.relpath(os.path.realpath(folder), runs).split("/"):
            case [run_id, worktree_id, *_] if run_id != "..":
                if ledger := stored_ledger(home, run_id, worktree_id):
                    return FoundWorktree(worktree_id, runs / run_id / worktree_id, ledger)
    return None
