"""Hands a finished run's worktrees on to a fork of it.

Two marks say who needs what. `ROOT.fork`, among the old run's records, keeps that run from being
pruned. `WORKTREE.user`, beside a worktree, names the fork that last took it up.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from creche.actors.home import Home
from creche.actors.workspace.files import remove
from creche.actors.workspace.git import old_refs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree import checkout, creation, migration, removal
from creche.actors.workspace.worktree.ledger import stored_ledger, worktree_path, worktrees_of
from creche.actors.workspace.worktree.setup import WorktreeSetup
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.base.errors import CrecheError, TaskFailed
from creche.protocol.journal.events import run_of

RunExists = Callable[[str], Awaitable[bool]]


@dataclass(frozen=True)
class ForkedRun:
    """The run of `git`, which goes on from the run `forked_from`."""

    git: Git
    root_id: str
    forked_from: str
    setup: WorktreeSetup

    async def take_up(self, worktree_ids: Iterable[str], run_exists: RunExists) -> None:
        """Bring the worktrees back. If one cannot be, it raises CrecheError and leaves nothing."""
        self._mark_of(self.root_id).touch()
        async with contextlib.AsyncExitStack() as undo:
            undo.push_async_callback(self._forget)
            for worktree_id in worktree_ids:
                await self._revive(RunWorktree(self.git, worktree_id), run_exists, undo)
            undo.pop_all()

    async def _revive(
        self, worktree: RunWorktree, run_exists: RunExists, undo: contextlib.AsyncExitStack
    ) -> None:
        git = self.git
        path = worktree.path
        user = _user_of(path) or run_of(worktree.id)
        if user not in (self.forked_from, git.run_id) and path.exists() and await run_exists(user):
            problem = f"Run {user} has the worktree {path}. Go on with that run, or prune it."
            raise CrecheError(problem, "conflict")
        ledger = stored_ledger(git.home, self.forked_from, worktree.id)
        assert ledger and ledger.final
        undo.callback(_user_mark(path).write_text, user)
        if not removal.is_kept(worktree, ledger):
            undo.push_async_callback(checkout.discard, path)
        try:
            _user_mark(path).write_text(git.run_id)
            patch = git.patch_path(worktree.id, self.forked_from)
            await creation.revive(worktree, ledger, patch, self.setup)
        except (TaskFailed, OSError) as error:
            problem = git.context.secrets.hide(str(error))
            raise CrecheError(f"The worktree {path} cannot be brought back. {problem}") from None

    async def _forget(self) -> None:
        await remove(self.git.records)
        self._mark_of(self.git.run_id).unlink(missing_ok=True)

    def _mark_of(self, run_id: str) -> Path:
        return self.git.home.records_folder(self.forked_from) / f"{run_id}.fork"


def revivable(home: Home, run_id: str) -> set[str]:
    """The worktrees of a run whose end was recorded."""
    ledgers = {name: stored_ledger(home, run_id, name) for name in worktrees_of(home, run_id)}
    return {name for name, ledger in ledgers.items() if ledger and ledger.final}


def forks_of(home: Home, run_id: str) -> list[str]:
    return [path.stem for path in home.records_folder(run_id).glob("*.fork")]


async def discard_worktrees(git: Git) -> None:
    """Remove the run's worktrees, but for those that another fork has taken up."""
    for worktree_id in worktrees_of(git.home, git.run_id):
        path = worktree_path(git.home, worktree_id)
        if _user_of(path) in (None, git.run_id):
            await checkout.discard(path)
            await migration.unregister(path, old_refs.git_dirs(git))


def _user_of(worktree: Path) -> str | None:
    mark = _user_mark(worktree)
    return mark.read_text() if mark.exists() else None


def _user_mark(worktree: Path) -> Path:
    return worktree.with_suffix(".user")
