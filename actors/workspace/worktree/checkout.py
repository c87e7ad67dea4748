"""Lays a worktree out on disk, and takes it away again."""

import contextlib
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import trio

from creche.actors.system.git.command import nul_terminated
from creche.actors.workspace.files import remove, scratch, transplant
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.git.snapshots import COPIED
from creche.protocol.base.errors import TaskFailed
from creche.protocol.journal.changes import GitTree

_INCLUDE = ".worktreeinclude"
_ON_ALL_CORES = ("-c", "checkout.workers=0")


async def add(
    git: Git, path: Path, trees: Mapping[str, GitTree], heads: Mapping[str, str], workspace: str
) -> None:
    """Check out each repository's tree in its folder, with HEAD detached at its head."""
    for folder in sorted(heads):
        tree, there = trees[folder], path / folder
        # A new worktree takes its sparse patterns from the checkout that git is run in.
        source = git.at(f"{workspace}/{folder}")
        if not os.path.lexists(f"{workspace}/{folder}.git"):
            source = git.objects_of(tree.git_dir)
        async with git.lock(tree.git_dir):  # Git trips over a worktree that is half made.
            options = ("--quiet", "--force", "--detach", "--no-checkout")
            await source("worktree", "add", *options, str(there), heads[folder])
        if os.path.isdir(keys := f"{tree.git_dir}/git-crypt"):  # It looks only in the own folder.
            os.symlink(keys, f"{(await git.at(there).repository()).own_dir}/git-crypt")
        await git.at(there)(*_ON_ALL_CORES, "read-tree", "--reset", "-u", tree.id)


async def restore(git: Git, tree: str) -> None:
    """Make all that is not ignored as in `tree` again, as work that is not yet staged."""
    await git("read-tree", "--reset", "-u", tree)
    await git("clean", "--quiet", "--force", "-d")
    by_force = (await git("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")).items
    await git("reset", "--quiet")
    present = (path for path in by_force if os.path.lexists(f"{git.context.cwd}/{path}"))
    await git("update-index", "-z", "--add", "--stdin", stdin=nul_terminated(present))


async def copy_ignored(
    git: Git, workspace: str, folder: str, patterns: Sequence[str], path: Path
) -> None:
    """Copy in the ignored files that match `patterns` or the project's `.worktreeinclude`."""
    if not (wanted := [*_listed_in(workspace), *_from_top(patterns, folder)]):
        return
    there = git.at(workspace)
    async with scratch(git.records) as spare:
        (spare / "patterns").write_text("\n".join(wanted), "utf-8")
        options = ("-z", "--others", "--ignored", f"--exclude-from={spare}/patterns")
        matching = (await there("ls-files", *options)).items
    stdin = nul_terminated(f"./{name.rstrip('/')}" for name in matching)
    ignored = (await there("check-ignore", "-z", "--stdin", stdin=stdin, check=False)).items
    files = [name[2:] for name in ignored if not os.path.lexists(path / name)]
    Path((await git.at(path).repository()).own_dir, COPIED).write_bytes(nul_terminated(files))

    def copy() -> None:
        for file in files:
            (path / file).parent.mkdir(parents=True, exist_ok=True)
            transplant(workspace, str(path), file)

    await trio.to_thread.run_sync(copy)


async def discard(git: Git, path: Path, git_dirs: Iterable[str]) -> None:
    """Remove a worktree in any state. It is whole or absent at every moment."""
    await remove(trash := path.with_suffix(".trash"))
    with contextlib.suppress(FileNotFoundError):
        path.rename(trash)
    for git_dir in git_dirs:
        async with git.lock(git_dir):
            # Not `git worktree remove`, which fails on one that a crash left half made.
            for entry in Path(git_dir, "worktrees").glob("*"):
                if entry.name == path.name or f"{_folder_of(entry)}/".startswith(f"{path}/"):
                    await remove(entry)
            with contextlib.suppress(OSError):
                Path(git_dir, "worktrees").rmdir()
    await remove(trash)


def _folder_of(entry: Path) -> str:
    with contextlib.suppress(OSError):
        return os.path.normpath(entry / os.fsdecode((entry / "gitdir").read_bytes()).strip())
    return ""


def _listed_in(workspace: str) -> list[str]:
    try:
        return Path(workspace, _INCLUDE).read_text("utf-8-sig").splitlines()
    except FileNotFoundError:
        return []
    except UnicodeDecodeError:
        raise TaskFailed(f"{workspace}/{_INCLUDE} is not UTF-8. Save it as that.") from None


def _from_top(patterns: Sequence[str], folder: str) -> Iterable[str]:
    """A pattern with a slash inside it is from the workspace's folder."""
    for pattern in patterns:
        sign, name = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
        name = name.removeprefix(".") if name.startswith("./") else name
        yield f"{sign}/{folder}{name.lstrip('/')}" if "/" in name.rstrip("/") else pattern
