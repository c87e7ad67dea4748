"""`RunWorktree`: what every action on a worktree needs, which is its ledger and its files."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from creche.actors.workspace.git import diffs, patches
from creche.actors.workspace.git.client import Git, Repository
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.git.snapshots import Scan
from creche.actors.workspace.guard import installs
from creche.actors.workspace.records import save
from creche.actors.workspace.worktree import checkout, migration
from creche.actors.workspace.worktree.ledger import (
    Ledger,
    ledger_path,
    stored_ledger,
    worktree_path,
)
from creche.protocol.base.errors import TaskFailed
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.journal.changes import Changes, GitTree, Snapshot, named
from creche.protocol.journal.events import run_of

MOST_PATCH_BYTES = MAX_VALUE_BYTES // 8  # For one that is given as a value.


class ChangeRefused(TaskFailed):
    """No file was changed. The message names those that are the cause."""


@dataclass(frozen=True)
class RunWorktree:
    """One worktree, as the run of `git` uses it. Its methods raise TaskFailed."""

    git: Git  # In the run's workspace.
    id: str

    @property
    def path(self) -> Path:
        return worktree_path(self.git.home, self.id)

    @property
    def inside(self) -> Git:
        """Git at the top of the worktree."""
        return self.git.at(self.path)

    async def ledger(self) -> Ledger:
        """The ledger of a worktree that is ready, and so has a `base`."""
        ledger = await self.find_ledger()
        if not (ledger and ledger.base):
            raise TaskFailed(f"This machine has no record of the worktree {self.path}.")
        return ledger

    async def find_ledger(self) -> Ledger | None:
        stored = stored_ledger(self.git.home, self.git.run_id, self.id)
        return await migration.migrated(self.git, self.path, stored)

    def save(self, ledger: Ledger) -> None:
        save(ledger_path(self.git.home, self.git.run_id, self.id), ledger)

    def delete_ledger(self) -> None:
        ledger_path(self.git.home, self.git.run_id, self.id).unlink(missing_ok=True)

    @contextlib.contextmanager
    def kept_on_failure(self, ledger: Ledger, outcome: str) -> Iterator[None]:
        """Save the ledger after the block. If that fails, the worktree outlasts its run."""
        ledger.refusal = None
        try:
            yield
        except (TaskFailed, OSError) as error:
            ledger.refusal = str(error).rstrip(".")
            patch = self.git.patch_path(self.id)
            kept = f"The worktree is kept in {self.path}, and its patch as {patch}."
            raise TaskFailed(f"{outcome}: {ledger.refusal}. {kept}") from None
        finally:
            self.save(ledger)

    async def repository(self) -> Repository:
        return await checkout.repository(self.git, self.path)

    async def scan(self, ledger: Ledger, *, must_be_whole: bool = False) -> Snapshot:
        """Its files as they are now."""
        scan = Scan(self.git, ledger.base, includes_sparse=True)
        now = await scan.take(await self.repository())
        if scan.unread and must_be_whole:
            raise ChangeRefused(f"git cannot read {named(scan.unread)}")
        return now

    async def work(self, ledger: Ledger, now: Snapshot) -> GitTree:
        """What a commit of `now` is to hold: all but the files that only `setup` has changed."""
        assert ledger.base
        changed = await diffs.deltas(self.git, ledger.base, now)
        if inner := [delta.path for delta in changed if delta.folder]:
            raise ChangeRefused(f"these files belong to other repositories: {named(inner)}")
        worked_on = {delta.path for delta in changed}
        setup_only = {path: was for path, was in ledger.by_setup.items() if path not in worked_on}
        return await edited_tree(self.inside, now.trees[""], setup_only)

    async def write_patch(self, ledger: Ledger, now: Snapshot) -> Changes:
        """Keep its change in the run's folder, where it outlasts the worktree."""
        assert ledger.base
        patch = self.git.patch_path(self.id)
        return await patches.write(self.git, ledger.base, now, patch, limit=MOST_PATCH_BYTES)

    def reclaim_installs(self, ledger: Ledger) -> None:
        """Untie the person's Python from this worktree and its siblings: any may be installed."""
        siblings = rf"{re.escape(str(self.path.parent))}/{run_of(self.id)}-\d+"
        installs.reclaim(self.git.context.env, ledger.workspace, siblings)

    def require_own(self, at: Snapshot | None) -> None:
        if at and at.top != str(self.path):
            raise TaskFailed("`at` must be a checkpoint of this worktree: give it that `cwd`.")
