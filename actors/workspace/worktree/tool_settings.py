"""Finds what a change has altered in the tools that hooks run, such as a linter's settings."""

import os
from collections.abc import Collection

from creche.actors.workspace.git.client import Git
from creche.actors.workspace.guard.manifests import with_dependencies
from creche.actors.workspace.worktree.lending import File, Files
from creche.protocol.guard.package_files import is_manifest
from creche.protocol.guard.protected_paths import Protection

# Hooks go by what is staged, and without this file an ignored one would seem to be new.
_EXEMPT = ["!.gitignore"]
_ABSENT = "000000"
_REGULAR = ("100644", "100755")


async def before(git: Git, parent: str, tree: str, programs: Collection[str]) -> Files:
    """Each that `tree` has altered, as `parent` has it. Build files keep their new dependencies.

    They are what the guard protects besides tests, and the `programs`.
    """
    protection = Protection(_EXEMPT, command="", folder="")
    items = (await git("diff-tree", "-r", "-z", "--no-renames", parent, tree)).items
    files: Files = {}
    for fields, path in zip(items[::2], items[1::2], strict=True):
        if path not in programs and (protection.is_test(path) or not protection.covers(path)):
            continue
        old_mode, new_mode, old_id, new_id, _ = fields.removeprefix(":").split()
        name = os.path.basename(path)
        if old_mode in _REGULAR:
            old = await _content(git, path, old_id)
            new = await _content(git, path, new_id) if new_mode in _REGULAR else b""
            if (kept := with_dependencies(name, old, new)) != new:
                files[path] = File(kept, is_executable=old_mode == "100755")
        elif old_mode == _ABSENT and new_mode in _REGULAR and not is_manifest(name):
            files[path] = None
    return files


async def _content(git: Git, path: str, blob: str) -> bytes:
    return (await git("cat-file", "--filters", f"--path={path}", blob)).stdout
