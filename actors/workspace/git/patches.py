"""The change between two snapshots as a patch: whole in a file, and cut to size for a reader."""

import itertools
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import trio

from creche.actors.workspace.files import scratch
from creche.actors.workspace.git import dependencies, redacted
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import DIFF_TREE, TreePair, tree_pairs
from creche.protocol.journal.changes import Changes, FileChange, FileStatus, Snapshot, without_setup
from creche.protocol.present.prompt_diff import (
    DiffSection,
    as_text,
    for_reading,
    in_place_of_binary,
)

_STATUSES: dict[str, FileStatus] = {"A": "added", "D": "deleted"}
_HEADING = b"diff --git "


async def write(
    git: Git, old: Snapshot, new: Snapshot, patch: Path, *, limit: int, relative: bool = False
) -> Changes:
    """Write the whole patch to `patch`, and give the changes with a diff that fits `limit`.

    It has nothing that a worktree's `setup` wrote. A crash never leaves the patch half written.
    """
    old, new = without_setup(old, new)
    files: list[FileChange] = []
    scope = old.folder if relative else ""
    async with scratch(git.records) as temp:
        (temp / "empty").mkdir()
        (temp / "whole").touch()
        async for pair in tree_pairs(git, old, new):
            if pair.folder == "" or pair.folder.startswith(scope):
                files += await _append(git, pair, scope, temp)
        patch.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        left_out = await redacted.uncommitted_env_files(git, old, files, scope)
        await redacted.write_copy(git.context.secrets, temp / "whole", patch, files, left_out)
        draft = patch.with_suffix(".draft")
        shutil.move(temp / "whole", draft)
        draft.replace(patch)
    readable = redacted.readable(patch)
    sections = await trio.to_thread.run_sync(_sections, readable, files, limit)
    sections += _deleted_repositories(old, scope)
    diff, omitted = for_reading(sections, str(readable), limit)
    if readable != patch:
        diff = redacted.note(left_out) + diff
    changes = Changes(
        files=tuple(section.file for section in sections),
        diff=diff,
        patch_path=str(patch),
        omitted=omitted,
    )
    return await dependencies.noted_in(changes, git, old, new)


async def _append(git: Git, pair: TreePair, scope: str, temp: Path) -> list[FileChange]:
    """Add one repository's patch to `temp/whole`, and give its files."""
    # With no files and no index in sight, no `.gitattributes` can have source shown as binary.
    empty = str(temp / "empty")
    there = git.at(empty, GIT_DIR=pair.git_dir, GIT_WORK_TREE=empty, GIT_INDEX_FILE=f"{empty}/none")
    there = there.storing(pair.git_dir)
    prefix = pair.folder.removeprefix(scope)
    narrowing = [f"--relative={scope}"] if scope and not pair.folder else []
    diff = (*DIFF_TREE, *narrowing, pair.old, pair.new)
    as_patch = ("--patch", "--binary", "--abbrev=12")
    prefixes = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    await there(*diff, *as_patch, *prefixes, f"--output={temp}/part")
    with (temp / "part").open("rb") as part, (temp / "whole").open("ab") as whole:
        await trio.to_thread.run_sync(shutil.copyfileobj, part, whole)
    return _file_changes((await there(*diff, "-z", "--raw", "--numstat")).items, prefix)


def _file_changes(items: Sequence[str], prefix: str) -> list[FileChange]:
    """Read `--raw --numstat`: an entry and a path for each file, and then a count for each."""
    raw_length = len(items) * 2 // 3
    entries = items[:raw_length:2]
    counts = items[raw_length:]
    files = []
    for entry, count in zip(entries, counts, strict=True):
        added, removed, path = count.split("\t", 2)
        is_binary = added == "-"
        lines = (0, 0) if is_binary else (int(added), int(removed))
        files.append(FileChange(prefix + path, _STATUSES.get(entry[-1], "modified"), *lines))
    return files


def _deleted_repositories(old: Snapshot, scope: str) -> Iterator[DiffSection]:
    """A section for each repository that was deleted whole, and took its objects with it."""
    for folder, tree in old.trees.items():
        if folder.startswith(scope) and not os.path.isdir(tree.git_dir):
            path = folder.removeprefix(scope)
            yield DiffSection(FileChange(path, "deleted"), f"The repository {path} is gone.\n")


def _sections(patch: Path, files: Sequence[FileChange], limit: int) -> list[DiffSection]:
    with patch.open("rb") as lines:
        return [DiffSection(*both) for both in zip(files, _texts(lines, limit), strict=True)]


def _texts(patch: BinaryIO, limit: int) -> Iterator[str | None]:
    """Each file's part of a patch, without binary data. One that cannot fit `limit` is None."""
    heading = None
    text = bytearray()
    is_binary = False
    lines = itertools.chain(patch, [_HEADING])
    for line in lines:
        if line.startswith(_HEADING):
            is_binary = False
            if heading and line != heading:  # A file that became a link has two parts.
                yield as_text(bytes(text)) if len(text) <= limit else None
                text.clear()
            heading = line
        if line == b"GIT binary patch\n":
            text += in_place_of_binary(heading=next(lines), data=next(lines)).encode()
            is_binary = True
        if not is_binary and len(text) <= limit:
            text += line
