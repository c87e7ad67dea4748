"""Checkpoints, and the changes between them, as the journal and a process see them."""

from collections.abc import Sequence
from typing import Literal

from creche.protocol.record import Record

FileStatus = Literal["added", "modified", "deleted"]
_NAMED_IN_SUMMARY = 20


class Snapshot(Record, frozen=True, omit_defaults=True):
    """A repository's files at one moment. Paths are from `top`."""

    top: str
    folder: str  # The one that was asked for. It is empty, or ends in a slash.
    # Git's tree of the repository under "", and of each repository inside it under its folder.
    trees: dict[str, str]
    taken_at: float = 0
    # Files outside a sparse checkout count as present, as they are in a commit.
    includes_sparse: bool = False


class FileChange(Record, frozen=True):
    """One changed file. `added` and `removed` count lines, so they are 0 if it is binary."""

    path: str
    status: FileStatus
    added: int = 0
    removed: int = 0


class Changes(Record, frozen=True):
    """What changed since a checkpoint."""

    files: tuple[FileChange, ...] = ()  # Always all of them.
    diff: str = ""  # For reading. If it had to be short, it begins with what it leaves out.
    patch_path: str = ""  # A file with everything, for `git apply`.
    omitted: tuple[str, ...] = ()  # The files that `diff` leaves out.

    @property
    def summary(self) -> str:
        """One sentence, which names the first files and counts the rest."""
        names = ", ".join(file.path for file in self.files[:_NAMED_IN_SUMMARY])
        more = len(self.files) - _NAMED_IN_SUMMARY
        names += f" and {more:,} more" if more > 0 else ""
        return f"{totals(self.files)}: {names}." if self.files else "No file changed."


def totals(files: Sequence[FileChange]) -> str:
    added, removed = sum(f.added for f in files), sum(f.removed for f in files)
    return f"{len(files):,} file{'s' * (len(files) != 1)} changed (+{added:,} -{removed:,})"
