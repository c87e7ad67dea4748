"""The copy of a patch that may be read, by an agent or by a person: it has no secrets.

The patch itself stays whole, for `git apply`. One that has no secret needs no copy.
"""

import itertools
import shutil
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import trio

from creche.actors.system.secrets import HIDDEN, Secrets
from creche.actors.workspace.git.client import Git
from creche.protocol.journal.changes import FileChange, Snapshot, named

_HEADING = "diff --git "
_LEFT_OUT = "@@ This file is left out, since it is a .env file that is not committed. @@\n"
_LINES_AT_ONCE = 100_000


def readable(patch: Path) -> Path:
    """The file in which to read a patch: its copy, if it needs one."""
    copy = _copy_of(patch)
    return copy if copy.exists() else patch


def note(left_out: Sequence[str]) -> str:
    """The paragraph that tells the reader of a copy how it differs from the patch."""
    said = f"Creche has put {HIDDEN} in place of any secret in the diff, but not in the files."
    if left_out:
        said += f" It has left out these .env files, which are not committed: {named(left_out)}."
    return f"{said}\n\n"


async def uncommitted_env_files(
    git: Git, old: Snapshot, files: Sequence[FileChange], folder: str
) -> list[str]:
    """Those of `files`, whose paths are from `folder`, that are left out whole.

    What is in one may be a secret under any name, and no setting in it is the project's.
    """
    from creche.actors.system.secrets.env_files import is_private  # An idle daemon does without.

    objects = git.objects_of(old.trees[""].git_dir)
    commit = old.origin or "HEAD"  # A worktree may rest on commits that HEAD lacks.
    paths = [file.path for file in files if is_private(file.path)]
    return [path for path in paths if not await objects.resolve(f"{commit}:{folder}{path}")]


async def write_copy(
    secrets: Secrets,
    content: Path,
    patch: Path,
    files: Sequence[FileChange],
    left_out: Collection[str],
) -> None:
    """Write the copy, if one is needed, for the `content` that is about to become `patch`."""

    def pieces() -> Iterator[tuple[str, str]]:
        with content.open(encoding="utf-8", errors="surrogateescape", newline="\n") as lines:
            yield from _pieces(lines, files, left_out, secrets)

    def write() -> None:
        if all(real == shown for real, shown in pieces()):
            _copy_of(patch).unlink(missing_ok=True)
            return
        draft = content.with_suffix(".redacted")
        with draft.open("wb") as file:
            file.writelines(shown.encode(errors="surrogateescape") for _, shown in pieces())
        shutil.move(draft, _copy_of(patch))

    await trio.to_thread.run_sync(write)


def _copy_of(patch: Path) -> Path:
    return patch.with_suffix(".diff")


def _pieces(
    lines: Iterable[str], files: Sequence[FileChange], left_out: Collection[str], secrets: Secrets
) -> Iterator[tuple[str, str]]:
    """A patch piece by piece, each as it is and as it is shown."""
    paths = (file.path for file in files)
    heading = None
    is_left_out = False
    for is_heading, group in itertools.groupby(lines, lambda line: line.startswith(_HEADING)):
        if is_heading:
            line = next(group)  # Another kind of line follows each.
            if line != heading:  # A file that became a link has two parts.
                is_left_out = next(paths) in left_out
            heading = line
            yield line, line
        elif is_left_out:
            yield next(group), _LEFT_OUT
        else:
            readable = _without_binary_data(group)
            while text := "".join(itertools.islice(readable, _LINES_AT_ONCE)):
                yield text, secrets.redact(text)


def _without_binary_data(lines: Iterator[str]) -> Iterator[str]:
    """One file's lines. Of a binary file's data it keeps the start, which tells its kind."""
    for line in lines:
        yield line
        if line == "GIT binary patch\n":
            yield from itertools.islice(lines, 2)
            return
