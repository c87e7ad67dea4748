"""`RunWorktree`: what every action on a worktree needs, which is its ledger and its files."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from creche.actors.system.own_failures import raising_own_failures
from creche.actors.workspace.git import diffs, patches, undoing
from creche.actors.workspace.git.client import Git, Repository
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
from creche.protocol.guard.package_files import is_lock_file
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
        """Git at the top of the worktree. Its refs and its settings are a task's to change."""
        return self.git.at(self.path)

    def outside(self, ledger: Ledger) -> Git:
        """Git in the person's checkout, with their branches, their name and their signature."""
        assert ledger.base
        return self.git.at(ledger.workspace).storing(ledger.base.trees[""].git_dir)

    async def ledger(self) -> Ledger:
        """The ledger of a worktree that is ready, and so has a `base`."""
        ledger = await self.find_ledger()
        if not (ledger and ledger.base):
            raise TaskFailed(f"This machine has no record of the worktree {self.path}.")
        return ledger

    async def find_ledger(self) -> Ledger | None:
        async with self.git.lock(str(self.path)):
            ledger = stored_ledger(self.git.home, self.git.run_id, self.id)
            if ledger and ledger.is_private:
                return ledger
            if ledger := await migration.migrated(self.git, self.path, ledger):
                self.save(ledger)
            return ledger

    def save(self, ledger: Ledger) -> None:
        save(ledger_path(self.git.home, self.git.run_id, self.id), ledger)

    def delete_ledger(self) -> None:
        ledger_path(self.git.home, self.git.run_id, self.id).unlink(missing_ok=True)

    @contextlib.contextmanager
    def kept_on_failure(self, ledger: Ledger, outcome: str) -> Iterator[None]:
        """Save the ledger after the block. If that fails, the worktree outlasts its run."""
        ledger.refusal = None
        try:
            with raising_own_failures():
                yield
        except (TaskFailed, OSError) as error:
            ledger.refusal = str(error).rstrip(".")
            patch = self.git.patch_path(self.id)
            kept = f"The worktree is kept in {self.path}, and its patch as {patch}."
            raise TaskFailed(f"{outcome}: {ledger.refusal}. {kept}") from None
        finally:
            self.save(ledger)

    async def repository(self, ledger: Ledger) -> Repository:
        return await checkout.repository(self.git, self.path, ledger)

    async def scan(self, ledger: Ledger, *, must_be_whole: bool = False) -> Snapshot:
        """Its files as they are now."""
        scan = Scan(self.git, ledger.base, includes_sparse=True, is_kept=True)
        now = await scan.take(await self.repository(ledger))
        if scan.unread and must_be_whole:
            raise ChangeRefused(f"git cannot read {named(scan.unread)}")
        return await self.told_from_setup(ledger, now)

    async def told_from_setup(self, ledger: Ledger, now: Snapshot) -> Snapshot:
        """A snapshot of it that also knows its files without what `setup` has written."""
        work = now.trees[""]
        if then := ledger.set_up:
            # A part of a lock file is of no use.
            work = await undoing.undo(
                self.inside,
                then.work.trees[""].id,
                then.trees[""].id,
                work,
                goes_whole=is_lock_file,
            )
        return replace(now, without_setup=work.id, origin=ledger.origin)

    async def work(self, ledger: Ledger, now: Snapshot) -> GitTree:
        """What a commit of `now` is to hold. Raises ChangeRefused if that would not be all."""
        assert ledger.base
        inside_others = await diffs.deltas(
            self.git, ledger.base, now.with_top(ledger.base.trees[""].id)
        )
        if paths := [delta.path for delta in inside_others]:
            raise ChangeRefused(f"these files belong to other repositories: {named(paths)}")
        return now.work.trees[""]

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
