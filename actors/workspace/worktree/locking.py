"""Keeps a worktree's lock files in step with its manifests.

What `setup` writes is its own, and never lands. The exception is made here: once the work has
changed a manifest, what `lock` writes is a part of the work, and so is each lock file that `setup`
derives from that manifest. Such files are never merged. They are made again from the branch's.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.index import edited_tree
from creche.actors.workspace.guard.memory import record_of
from creche.actors.workspace.records import save
from creche.actors.workspace.worktree import checkout
from creche.actors.workspace.worktree.ledger import Ledger, UpdatePlan
from creche.actors.workspace.worktree.lock_files import with_edits
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import TaskFailed
from creche.protocol.guard.package_files import (
    is_derived_from,
    is_lock_file,
    is_package_file,
)
from creche.protocol.guard.strays import junk_at
from creche.protocol.journal.changes import GitTree

_NO_LOCK = (
    "If that is because a lock file is out of date, make it again with its own tool, and never by "
    "hand. If you cannot, the person must set `lock` to the command that does, such as `uv lock`."
)


async def try_out(worktree: RunWorktree, ledger: Ledger, folder: str, setup: WorktreeSetup) -> None:
    """Run `lock` in a run's first worktree and take that back, so that it fails before any work."""
    if not ledger.request.lock:
        return
    tried = record_of(worktree.git, ["lock", ledger.request.lock.line])
    async with worktree.git.lock(str(tried)):
        if not tried.exists():
            files = (await worktree.inside("write-tree")).line
            await setup.run(worktree, ledger, folder, "lock")
            await checkout.restore(worktree.inside, files)
            save(tried, True)


async def note_first_setup(git: Git, ledger: Ledger) -> None:
    """Record what `setup` wrote before any work, before it first runs again."""
    assert ledger.base
    if ledger.by_first_setup is None:
        written = await diffs.deltas(git, ledger.base.work, ledger.base)
        ledger.by_first_setup = [delta.path for delta in written]


async def set_aside(git: Git, ledger: Ledger, plan: UpdatePlan, git_dir: str) -> str:
    """The work's tree, without its changes to those lock files that the branch has changed too."""
    if plan.tip == plan.base:
        return plan.work
    objects = git.objects_of(git_dir)
    ours = await diffs.entries(objects, plan.base, plan.work)
    theirs = await diffs.entries(objects, plan.base, plan.tip)
    contested = {}
    for path, (old, new) in ours.items():
        other = theirs[path].new if path in theirs else None
        if new and other and new != other and (is_lock_file(path) or path in ledger.by_lock):
            contested[path] = old.entry if old else None
    ledger.to_make_again = sorted({*ledger.to_make_again, *contested}.difference(ledger.by_lock))
    return (await edited_tree(git, GitTree(plan.work, git_dir), contested)).id


@dataclass
class Locking:
    """One bringing up to date of a worktree's lock files."""

    worktree: RunWorktree
    ledger: Ledger
    work: GitTree  # With what has been kept so far.
    changed: Collection[str]  # The paths that the work had changed before that.

    @classmethod
    async def of(cls, worktree: RunWorktree, ledger: Ledger, work: GitTree) -> "Locking":
        """An author that has the network may have made lock files itself, by way of a mirror."""
        git = worktree.git
        changed = await diffs.entries(git.objects_of(work.git_dir), ledger.origin, work.id)
        locks = [path for path in changed if is_lock_file(path) and is_derived_from(path, changed)]
        work = await with_edits(git, work, {path: changed[path] for path in locks}, ledger.origin)
        return cls(worktree, ledger, work, changed)

    async def run(self, setup: WorktreeSetup, folder: str) -> TaskFailed | None:
        """Run `lock` and `setup`. Gives the first failure.

        `setup` runs even if `lock` has failed, so that the author has its tools for the next round.
        """
        failure = None
        for step in (self._lock, self._set_up):
            try:
                await step(setup, folder)
            except TaskFailed as error:
                failure = failure or error
        return failure

    async def take_lost(self) -> list[str]:
        """The lock files whose change was set aside, and which nothing has made again since."""
        objects = self.worktree.git.objects_of(self.work.git_dir)
        changed = await diffs.entries(objects, self.ledger.origin, self.work.id)
        lost = [path for path in self.ledger.to_make_again if path not in changed]
        self.ledger.to_make_again = []
        return lost

    @property
    def is_due(self) -> bool:
        """A changed lock file counts too, since its manifest may have been put back."""
        return any(map(is_package_file, self.changed))

    async def _lock(self, setup: WorktreeSetup, folder: str) -> None:
        if not (self.is_due and self.ledger.request.lock):
            return
        try:
            await setup.run(self.worktree, self.ledger, folder, "lock")
            kept = await self._keep(lambda path: not junk_at(path))
            # The author has a say in any that it had changed itself, as in `go.mod`.
            self.ledger.by_lock = sorted({*self.ledger.by_lock, *kept.difference(self.changed)})
        finally:
            await checkout.restore(self.worktree.inside, self.work.id)

    async def _set_up(self, setup: WorktreeSetup, folder: str) -> None:
        request = self.ledger.request
        try:
            await setup.run(self.worktree, self.ledger, folder)
        except TaskFailed as error:
            if self.is_due and not request.lock:
                raise TaskFailed(f"{error}\n{_NO_LOCK}") from None
            raise
        if self.is_due and request.setup:
            await self._keep(self._follows_work)

    def _follows_work(self, path: str) -> bool:
        is_redone = path in self.changed and is_lock_file(path)
        return is_redone or is_derived_from(path, self.changed)

    async def _keep(self, is_wanted: Callable[[str], bool]) -> set[str]:
        """Add to the work the wanted files that have just been written. Gives their paths."""
        git = self.worktree.git
        now = (await self.worktree.scan(self.ledger)).trees[""]
        written = await diffs.entries(git.objects_of(now.git_dir), self.work.id, now.id)
        own = self.ledger.by_first_setup or ()
        kept = {
            path: versions
            for path, versions in written.items()
            if is_wanted(path) and (path not in own or (versions.old and is_lock_file(path)))
        }
        self.work = await with_edits(git, self.work, kept, self.ledger.origin)
        return set(kept)
