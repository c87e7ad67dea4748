"""Checkpoints, and the changes between them, as the journal and a process see them."""

from collections.abc import Sequence
from typing import Literal

from msgspec.structs import force_setattr, replace

from creche.protocol.base.added_fields import ABSENT, Added, added_fields
from creche.protocol.base.record import Record

FileStatus = Literal["added", "modified", "deleted"]
_MOST_NAMED = 30


class GitTree(Record, frozen=True):
    """The files of one repository, as git has stored them."""

    id: str  # Of a tree, or of a commit.
    git_dir: str


class Snapshot(Record, frozen=True, omit_defaults=True):
    """A repository's files at one moment. A folder is a path from `top` that ends in a slash."""

    top: str
    folder: str  # The one that was asked for.
    trees: dict[str, GitTree]  # By folder: "" and each repository inside it, such as a submodule.
    taken_at: float | None = None  # None if it is of a commit.
    includes_sparse: bool = False  # Files outside a sparse checkout count as present.
    without_setup: str | None = None  # Of a worktree: its top tree, less what `setup` has written,
    origin: str | None = None  # and the commit that its work rests on.
    stores: str | None = None  # Of a checkpoint: the folder in Creche's home that has its objects.

    @property
    def work(self) -> "Snapshot":
        """The same files as a commit would have them."""
        return self.with_top(self.without_setup) if self.without_setup else self

    def with_top(self, tree_id: str) -> "Snapshot":
        """The snapshot with another tree for its top repository."""
        return replace(self, trees=self.trees | {"": GitTree(tree_id, self.trees[""].git_dir)})


class FileChange(Record, frozen=True):
    """One changed file. `added` and `removed` count lines, so they are 0 if it is binary."""

    path: str
    status: FileStatus
    added: int = 0
    removed: int = 0


@added_fields(manifests=(), dependencies=(), stale_locks=())
class Changes(Record, frozen=True, kw_only=True):
    """What changed since a checkpoint."""

    files: tuple[FileChange, ...] = ()  # Always all of them.
    diff: str = ""  # For reading. If it had to be short, it begins with what it leaves out.
    patch_path: str = ""  # A file with everything, for `git apply`.
    omitted: tuple[str, ...] = ()  # The files that `diff` leaves out.
    # One sentence. It is journaled, so that a prompt which quotes it replays in any release.
    summary: str = ""
    manifests: Added[tuple[str, ...]] = ABSENT  # Those of the files that list dependencies.
    dependencies: Added[tuple[str, ...]] = ABSENT  # The new ones, as "ms ^2.1 (package.json)".
    stale_locks: Added[tuple[str, ...]] = ABSENT  # The lock files that have not followed.

    def __post_init__(self) -> None:
        if self.summary:
            return
        names = named([file.path for file in self.files])
        summary = f"{totals(self.files)}: {names}." if self.files else "No file changed."
        force_setattr(self, "summary", summary)


def without_setup(old: Snapshot, new: Snapshot) -> tuple[Snapshot, Snapshot]:
    """Two snapshots to compare, less what `setup` has written if both know that."""
    return (old.work, new.work) if old.without_setup and new.without_setup else (old, new)


def named(paths: Sequence[str]) -> str:
    """The first few paths, and how many more there are."""
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(paths[:_MOST_NAMED]) + more


def totals(files: Sequence[FileChange]) -> str:
    added = sum(file.added for file in files)
    removed = sum(file.removed for file in files)
    noun = "file" if len(files) == 1 else "files"
    return f"{len(files):,} {noun} changed (+{added:,} -{removed:,})"
