"""The files of one piece of work: what they started as, what they are, and who wrote them."""

from dataclasses import dataclass, field
from os import PathLike

from creche import Changes, Checkpoint, Context, Worktree
from creche.work.strays import covers, is_junk


@dataclass
class Files:
    """A work's folder. Outside git it has no checkpoints and no changes."""

    ctx: Context
    folder: str | PathLike[str] | None
    title: str | None = None  # Of its checkpoints, so that a fork mixes none up with another's.
    since: Checkpoint | None = None  # What the work rests on.
    now: Checkpoint | None = None  # As the author left them. What a check writes is no part of it.
    changes: Changes | None = None  # From the one to the other.
    authored: set[str] = field(default_factory=set)  # The paths that any round has changed.
    version: int = 0  # How many rounds have changed any.
    has_new_base: bool = False  # Other work has been merged in, since the last round.

    async def before_round(self) -> Checkpoint | None:
        before = await self.ctx.checkpoint(self.folder, title=self.title)
        self.since = self.since or before
        return before

    async def after_round(self, before: Checkpoint | None) -> set[str] | None:
        """Look at what a round has left. Gives the paths that it changed, or None outside git."""
        self.has_new_base = False
        if not (before and self.since):
            self.version += 1
            return None
        self.now = await self.ctx.checkpoint(self.folder, title=self.title)
        self.changes = await self.since.changes(to=self.now)
        in_round = self.changes
        if before.tree != self.since.tree:
            in_round = await before.changes(to=self.now, limit=1000)
        written = {file.path for file in in_round.files}
        if written:
            self.version += 1
            self.authored |= written
        return written

    async def look_again(self) -> None:
        """Take the files as they are for the work, since Creche itself has changed them."""
        assert self.since
        self.now = await self.ctx.checkpoint(self.folder, title=self.title)
        self.changes = await self.since.changes(to=self.now)

    async def take_edits(self, worktree: Worktree | None) -> list[str]:
        """Take what a tool has written for the work, but for its junk. Gives the paths."""
        before = self.now
        after = before and await self.ctx.checkpoint(self.folder, title=self.title)
        if not (before and after) or before.tree == after.tree:
            return []
        junk = [stray for stray in await before.strays(to=after) if is_junk(stray)]
        if junk and worktree:
            await worktree.restore(after, without=[stray.path for stray in junk])
        await self.look_again()
        edited = (await before.changes(to=after, limit=1000)).files
        return [file.path for file in edited if not any(covers(each, file.path) for each in junk)]

    async def rest_on(self, base: Checkpoint) -> None:
        """Take what `worktree.update` gave as the new start."""
        is_new = self.since is None or base.tree != self.since.tree
        now = await self.ctx.checkpoint(self.folder, title=self.title)
        is_as_it_was = now and self.now and now.tree == self.now.tree
        if is_new or not is_as_it_was:
            self.changes = await base.changes(to=now)
        self.since = base
        self.now = now
        self.has_new_base |= is_new
