"""Merges a branch's commits into a worktree's files, and leaves conflicts there as markers."""

import re
from collections.abc import Iterable
from pathlib import Path

from creche.actors.system.git.command import GitFailed
from creche.actors.workspace.files import is_file_in
from creche.actors.workspace.git.client import Git

_OURS = "this work"
_THEIRS = "the branch"
_MARKER = re.compile(f"^(?:<{{7,}} {_OURS}|>{{7,}} {_THEIRS})".encode(), re.MULTILINE)


async def merge(git: Git, base: str, work: str, tip: str) -> tuple[str, list[str]]:
    """Leave only the merged files there. Gives their tree, and the paths that conflict.

    `work` is a tree that was made from the commit `base`.
    """
    await git("read-tree", "--reset", base)  # So that even a staged file is written afresh.
    await git("read-tree", "--reset", "-u", work)
    await git("clean", "--quiet", "-ffdx")  # Forced twice, it removes repositories too.
    if tip == base:
        return work, []
    labelled = git.at(git.context.cwd, **{f"GITHEAD_{work}": _OURS, f"GITHEAD_{tip}": _THEIRS})
    # It takes trees, as `merge-tree` does only from git 2.45.
    command = ("-c", "merge.conflictStyle=merge", "merge-recursive", base, "--", work, tip)
    merged = await labelled(*command, check=False)
    entries = (await git("ls-files", "-z", "--unmerged")).items
    conflicts = sorted({entry.partition("\t")[2] for entry in entries})
    if not (merged.ok or conflicts):
        await git("read-tree", "--reset", "-u", work)
        raise GitFailed(f"Git cannot merge the branch: {merged.error or merged.line}")
    if conflicts:  # Where a file meets a folder, git has given the file another name.
        await git("add", "--all", "--force")
    return (await git("write-tree")).line, conflicts


def still_marked(top: Path, conflicts: Iterable[str]) -> list[str]:
    """Those of `conflicts` that still have the markers of a merge."""
    files = (path for path in conflicts if is_file_in(str(top), path) and (top / path).is_file())
    return [path for path in files if _MARKER.search((top / path).read_bytes())]
