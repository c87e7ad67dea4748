"""What differs between two snapshots: as entries, as files on disk, and as a patch."""

import itertools
import os
import shutil
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import trio

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import scratch
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.snapshots import SUBMODULE
from creche.protocol.journal.changes import Changes, FileChange, FileStatus, Snapshot
from creche.protocol.present.prompt_diff import Section, for_reading

_STATUSES: dict[str, FileStatus] = {"A": "added", "D": "deleted"}
_DIFF = ("-c", "core.attributesFile=/dev/null", "diff-tree", "-r", "--ignore-submodules=none")


class Blob(NamedTuple):
    """One version of a file."""

    mode: str
    id: str


class Delta(NamedTuple):
    """A file that differs. On a side that lacks it, or where it is a submodule, it has no blob."""

    path: str
    old: Blob | None
    new: Blob | None
    folder: str  # That of its repository,
    git_dir: str  # which holds both blobs.


class _Pair(NamedTuple):
    """Two trees of one repository."""

    folder: str
    git_dir: str
    old: str
    new: str


async def deltas(git: Git, old: Snapshot, new: Snapshot) -> list[Delta]:
    found = []
    async for pair in _pairs(git, old, new):
        reply = await git.objects_of(pair.git_dir)(*_DIFF, "-z", pair.old, pair.new)
        items = reply.items
        for entry, path in zip(items[::2], items[1::2], strict=True):
            old_mode, new_mode, old_id, new_id, _ = entry[1:].split()
            blobs = _blob(old_mode, old_id), _blob(new_mode, new_id)
            if any(blobs):
                found.append(Delta(pair.folder + path, *blobs, pair.folder, pair.git_dir))
    return found


async def export(git: Git, top: str, files: Iterable[Delta], side: str, into: Path) -> None:
    """Write the "old" or "new" side of files under `into`, as a checkout at `top` would."""
    present = [delta for delta in files if getattr(delta, side)]
    for (folder, git_dir), group in itertools.groupby(present, lambda d: (d.folder, d.git_dir)):
        lines = [f"{' '.join(getattr(d, side))}\t{d.path.removeprefix(folder)}" for d in group]
        async with scratch(git.records) as spare:
            # Its attributes say which filters and line endings a file takes.
            tree = os.path.join(top, folder) if os.path.isdir(f"{top}/{folder}") else str(spare)
            there = git.at(tree, GIT_DIR=git_dir, GIT_WORK_TREE=tree, GIT_INDEX_FILE=f"{spare}/i")
            await there("update-index", "-z", "--index-info", stdin=nul_terminated(lines))
            await there("checkout-index", "--all", "--force", f"--prefix={into}/{folder}")


async def changes(
    git: Git, old: Snapshot, new: Snapshot, patch: Path, limit: int, relative: bool = False
) -> Changes:
    """It writes the whole patch to `patch`, which a crash never leaves half written."""
    files, scope = list[FileChange](), old.folder if relative else ""
    async with scratch(git.records) as spare:
        (spare / "empty").mkdir()
        (spare / "whole").touch()
        async for pair in _pairs(git, old, new):
            if pair.folder == "" or pair.folder.startswith(scope):
                files += await _append(git, pair, scope, spare)
        patch.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        shutil.move(spare / "whole", draft := patch.with_suffix(".draft"))
        draft.replace(patch)
    sections = await trio.to_thread.run_sync(_sections, patch, files, limit)
    # A repository that was deleted whole took its objects with it.
    lost = [folder for folder, tree in old.trees.items() if not os.path.isdir(tree.git_dir)]
    for path in (folder.removeprefix(scope) for folder in lost if folder.startswith(scope)):
        sections.append(Section(FileChange(path, "deleted"), f"The repository {path} is gone.\n"))
    diff, omitted = for_reading(sections, str(patch), limit)
    return Changes(tuple(section.file for section in sections), diff, str(patch), omitted)


async def _pairs(git: Git, old: Snapshot, new: Snapshot) -> AsyncIterator[_Pair]:
    for folder in sorted(old.trees.keys() | new.trees.keys()):
        before, after = old.trees.get(folder), new.trees.get(folder)
        git_dir = (after or old.trees[folder]).git_dir
        there = git.objects_of(git_dir)
        if before == after or not (folder == "" or os.path.isdir(git_dir)):
            continue
        if folder and before and not await there.resolve(f"{before.id}^{{tree}}"):
            before = None  # It was made anew.
        ids = [tree.id if tree else await there.empty_tree() for tree in (before, after)]
        yield _Pair(folder, git_dir, *ids)


async def _append(git: Git, pair: _Pair, scope: str, spare: Path) -> list[FileChange]:
    # With no files and no index in sight, no `.gitattributes` can have source shown as binary.
    empty, prefix = str(spare / "empty"), pair.folder.removeprefix(scope)
    there = git.at(empty, GIT_DIR=pair.git_dir, GIT_WORK_TREE=empty, GIT_INDEX_FILE=f"{empty}/none")
    diff = (*_DIFF, *[f"--relative={scope}"] * bool(scope and not pair.folder), pair.old, pair.new)
    names = (f"--src-prefix=a/{prefix}", f"--dst-prefix=b/{prefix}")
    await there(*diff, "--patch", "--binary", "--abbrev=12", *names, f"--output={spare}/part")
    with (spare / "part").open("rb") as part, (spare / "whole").open("ab") as whole:
        await trio.to_thread.run_sync(shutil.copyfileobj, part, whole)
    items = (await there(*diff, "-z", "--raw", "--numstat")).items
    entries, counts = items[: len(items) * 2 // 3 : 2], items[len(items) * 2 // 3 :]
    files = []
    for entry, line in zip(entries, counts, strict=True):
        added, removed, path = line.split("\t", 2)
        lines = (0, 0) if added == "-" else (int(added), int(removed))
        files.append(FileChange(prefix + path, _STATUSES.get(entry[-1], "modified"), *lines))
    return files


def _blob(mode: str, object_id: str) -> Blob | None:
    return None if mode in ("000000", SUBMODULE) else Blob(mode, object_id)


def _sections(patch: Path, files: Sequence[FileChange], limit: int) -> list[Section]:
    with patch.open("rb") as lines:
        return [Section(*both) for both in zip(files, _texts(lines, limit), strict=True)]


def _texts(patch: BinaryIO, limit: int) -> Iterator[str | None]:
    """Each file's part of a patch, without binary data. One that cannot fit `limit` is None."""
    heading, text, is_binary = b"", bytearray(), False
    for line in itertools.chain(patch, [b"diff --git "]):
        if line.startswith(b"diff --git "):
            is_binary = False
            if heading and line != heading:  # A file that became a link has two parts.
                yield text.decode(errors="replace") if len(text) <= limit else None
                text.clear()
            heading = line
        if line == b"GIT binary patch\n":
            text, is_binary = text + b"A binary file.\n", True
        if not is_binary and len(text) <= limit:
            text += line
