"""A process's handles on its files: checkpoints and worktrees."""

from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any

from creche.protocol.base.limits import DIFF_CHARS
from creche.protocol.base.values import typed
from creche.protocol.guard.strays import Stray
from creche.protocol.journal import effects as fx
from creche.protocol.journal.changes import Changes, Snapshot
from creche.protocol.journal.commits import HookResult
from creche.protocol.journal.events import EffectResolved
from creche.protocol.process.requests import validated

Perform = Callable[[fx.Request], Awaitable[EffectResolved]]


class Checkpoint:
    """A record of a repository's files, to compare with later."""

    def __init__(self, perform: Perform, snapshot: Snapshot) -> None:
        self._perform = perform
        self._snapshot = snapshot

    @property
    def tree(self) -> str:
        """Git's id for its files, followed by that of each repository inside, if it has any."""
        return " ".join(tree.id for _, tree in sorted(self._snapshot.work.trees.items()))

    async def changes(
        self, *, to: "Checkpoint | None" = None, relative: bool = False, limit: int = DIFF_CHARS
    ) -> Changes:
        """What has changed since, committed or not: until now, or until the checkpoint `to`.

        Paths are from the top of the repository. With `relative`, only the checkpoint's own
        folder counts, and paths are from there. `limit` is the most characters of diff.
        """
        request = validated(
            fx.ChangesRequest,
            "changes",
            since=self._snapshot,
            to=snapshot_of(to, "to"),
            relative=relative,
            limit=limit,
        )
        done = await self._perform(request)
        changes: Changes = typed(done.value, Changes)
        return changes

    async def strays(self, *, to: "Checkpoint") -> list[Stray]:
        """The secrets and junk in the change up to `to`, and the new source that git ignores."""
        end = snapshot_of(to, "to")
        request = validated(fx.StraysRequest, "strays", since=self._snapshot, to=end)
        done = await self._perform(request)
        strays: list[Stray] = typed(done.value, list[Stray])
        return strays


class Worktree:
    """A private copy of the project. Give `path` to a task as its `cwd`."""

    def __init__(
        self, perform: Perform, request: fx.WorktreeRequest, created: EffectResolved
    ) -> None:
        self.path = Path(created.value)
        self.setup = request.setup.line if request.setup else None
        self.lock = request.lock.line if request.lock else None
        self._perform = perform
        self._id = created.worktree or created.effect_id

    async def patch(self) -> str:
        """What has changed here since it was made, as a git patch."""
        return str(await self._do("patch"))

    async def apply(self, at: Checkpoint | None = None) -> None:
        """Make those changes in the workspace: all of them, or none and raise TaskFailed.

        With `at`, a checkpoint of this worktree, what has changed here since then is left out.
        """
        await self._do("apply", at=snapshot_of(at, "at"))

    async def revert(self) -> None:
        """Take the last `apply` back: all of it, or none and raise TaskFailed."""
        await self._do("revert")

    async def commit(self, message: str, *, allow_secrets: Sequence[str] = ()) -> str | None:
        """Commit all that is here, as the person. Gives the commit, or None if nothing changed.

        It refuses to add a secret, except to the files `allow_secrets`: ask the person first.
        """
        commit = await self._do("commit", message=message, allow_secrets=allow_secrets)
        return None if commit is None else str(commit)

    async def restore(
        self, at: Checkpoint, *, without: Sequence[str] = (), keep: Sequence[str] = ()
    ) -> None:
        """Put the files back as they were at a checkpoint of this worktree. Ignored ones stay.

        The files and folders `without` are deleted, and the files `keep` keep their edits. Their
        paths are from the repository's top.
        """
        if (snapshot := snapshot_of(at, "at")) is None:
            raise TypeError("`at` takes the result of `await ctx.checkpoint(worktree.path)`")
        await self._do("restore", at=snapshot, without=without, keep=keep)

    async def update(self, branch: str | None = None) -> tuple[Checkpoint, list[str]]:
        """Merge in what a branch has gained, delete what git ignores, and run `setup` again.

        With no branch it merges nothing, and leaves what a fresh checkout of the work would be.
        That is quick where the worktree is that already, but for caches. If the work has changed a
        manifest, `lock` runs first, and the lock files that the two bring up to date join the work.

        Gives a checkpoint of what the work now rests on, and the files that conflict. Those hold
        markers, and it does nothing more until they are gone. A lock file is never merged.
        """
        value = await self._do("update", branch=branch)
        base, conflicts = typed(value, tuple[Snapshot, list[str]])
        return Checkpoint(self._perform, base), conflicts

    async def conventions(self) -> tuple[list[str], str | None]:
        """The person's recent commit messages, and their `Name <address>` if git knows it."""
        messages, person = typed(await self._do("conventions"), tuple[list[str], str | None])
        return messages, person

    async def run_hooks(
        self, branch: str, message: str, at: Checkpoint | None = None, *, own_hooks: bool = False
    ) -> HookResult | None:
        """Run the commit hooks as for a commit of `at` to a branch. None if there are none.

        It leaves the files as at `at`, with the hooks' edits. With no `at`, it tries the hooks on
        the files that the work rests on, and leaves those. The hooks and their settings are the
        person's, or with `own_hooks` the worktree's.
        """
        snapshot = snapshot_of(at, "at")
        value = await self._do(
            "hooks", branch=branch, message=message, at=snapshot, own_hooks=own_hooks
        )
        return None if value is None else typed(value, HookResult)

    async def land(
        self,
        branch: str,
        message: str,
        at: Checkpoint | None = None,
        *,
        allow_secrets: Sequence[str] = (),
    ) -> str | None:
        """Add all the work to a branch, as one commit. None if the branch has moved: `update`.

        With `at`, a checkpoint of this worktree, the commit has exactly those files. It refuses to
        add a secret, except to the files `allow_secrets`: ask the person first.
        """
        snapshot = snapshot_of(at, "at")
        commit = await self._do(
            "land", branch=branch, message=message, at=snapshot, allow_secrets=allow_secrets
        )
        return None if commit is None else str(commit)

    async def remove(self) -> str | None:
        """Remove it now, not when the run ends. Gives the `backup` branch, if that holds work."""
        backup = await self._do("remove")
        return None if backup is None else str(backup)

    async def _do(self, action: str, **fields: object) -> Any:
        request = validated(fx.WorktreeRequest, action, action=action, worktree=self._id, **fields)
        done = await self._perform(request)
        return done.value


def snapshot_of(checkpoint: Checkpoint | None, argument: str) -> Snapshot | None:
    if not isinstance(checkpoint, Checkpoint | None):
        kind = type(checkpoint).__name__
        raise TypeError(f"`{argument}` takes the result of `await ctx.checkpoint()`, not {kind}")
    return checkpoint._snapshot if checkpoint else None
