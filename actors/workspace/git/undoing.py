"""Takes one change back out of a tree that has been changed again since."""

import io
import re
from collections.abc import Callable
from pathlib import Path

from creche.actors.workspace.files import scratch
from creche.actors.workspace.git import diffs
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.diffs import Blob
from creche.actors.workspace.git.index import edited_tree
from creche.protocol.base.lines import Hunk, without_earlier
from creche.protocol.journal.changes import GitTree

_FILES = ("100644", "100755")
_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)
_DIFF = (
    *("diff", "--no-index", "--unified=0", "--inter-hunk-context=0", "--histogram"),
    *("--no-color", "--no-ext-diff", "--no-textconv", "--text"),
)


async def undo(
    git: Git, first: str, middle: str, last: GitTree, *, goes_whole: Callable[[str], bool]
) -> GitTree:
    """The tree `last`, without the change from `first` to `middle`. `git` is in its worktree.

    A file that the change made keeps the lines that were added later, unless it `goes_whole`.
    """
    if first == middle:
        return last
    if last.id == middle:
        return GitTree(first, last.git_dir)
    objects = git.objects_of(last.git_dir)
    later = await diffs.entries(objects, middle, last.id)
    undone: dict[str, Blob | None] = {}
    for path, (before, between) in (await diffs.entries(objects, first, middle)).items():
        if path not in later or (not before and goes_whole(path)):
            undone[path] = before
        elif between and (now := later[path].new) and now != before:
            undone[path] = await _undone_in_file(git, path, before, between, now)
        elif before and between and not now:
            new_path = (await diffs.renames(objects, middle, last.id)).get(path)
            if new_path and (now := later[new_path].new):
                undone[new_path] = await _undone_in_file(git, new_path, before, between, now)
    await git.store_of(last.git_dir).adopt(f"{git.context.cwd}/.git")
    entries = {path: blob.entry if blob else None for path, blob in undone.items()}
    return await edited_tree(git, last, entries)


async def _undone_in_file(
    git: Git, path: str, first: Blob | None, middle: Blob, last: Blob
) -> Blob | None:
    """It works on the text as it is checked out, since a filter may have encrypted the blobs."""
    if any(blob and blob.mode not in _FILES for blob in (first, middle, last)):
        return last
    mode = first.mode if first and last.mode == middle.mode else last.mode
    if last.id == middle.id:
        return Blob(mode, first.id) if first else None
    texts = [await _text(git, path, blob) for blob in (first, middle, last)]
    if any(b"\0" in text for text in texts):
        return Blob(mode, last.id)
    async with scratch(git.records) as temp:
        earlier = await _hunks(git, temp, texts[1], texts[0])
        later = await _hunks(git, temp, texts[1], texts[2])
    text = without_earlier(io.BytesIO(texts[1]).readlines(), earlier, later)
    if not (text or first):
        return None
    stored = await git("hash-object", "-w", "--stdin", f"--path={path}", stdin=text)
    return Blob(mode, stored.line)


async def _text(git: Git, path: str, blob: Blob | None) -> bytes:
    return (await git("cat-file", "--filters", f"--path={path}", blob.id)).stdout if blob else b""


async def _hunks(git: Git, temp: Path, middle: bytes, other: bytes) -> list[Hunk]:
    (temp / "middle").write_bytes(middle)
    (temp / "other").write_bytes(other)
    diff = await git.at(temp)(*_DIFF, "middle", "other", check=False)
    lines = io.BytesIO(other).readlines()
    hunks = []
    for found in _HUNK.findall(diff.stdout):
        start, end = _range(*found[:2])
        hunks.append(Hunk(start, end, lines[slice(*_range(*found[2:]))]))
    return hunks


def _range(number: bytes, count: bytes) -> tuple[int, int]:
    """A hunk's header counts from 1, and names the line before a range that is empty."""
    length = int(count or 1)
    start = int(number) - 1 if length else int(number)
    return start, start + length
