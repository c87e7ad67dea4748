"""A worktree's local instructions: the files for agents that git does not carry into it.

The person's are copied in, and are in no snapshot. No diff shows what becomes of them, so an agent
that only reads, as a reviewer does, gets them as `setup` left them, whatever an author has written.
"""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import trio

from creche.actors.system import instructions
from creche.actors.system.git import exclusions
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.worktree import salvage
from creche.actors.workspace.worktree.ledger import Ledger
from creche.actors.workspace.worktree.worktree import RunWorktree
from creche.protocol.guard import strays

# Instructions also name source files with `@`. Those are the work's, and are left alone.
_PROSE = (".md", ".mdc", ".mdx", ".markdown", ".rst", ".txt")


async def copy_in(git: Git, folder: str, patterns: Sequence[str], worktree: Path) -> list[str]:
    """Copy those that the checkout of `git` does not track, and give their paths."""
    top = Path(git.context.cwd).resolve()
    found = await _find(top, [folder, *await git.unignored()], patterns)
    absent = [path for path in found if not os.path.lexists(worktree / path)]
    if not absent:
        return []
    tracked = set((await git("ls-files", "-z")).items)
    copied = []
    for path in absent:
        if path not in tracked and _create(worktree / path, instructions.read(top / path)):
            copied.append(path)
    exclusions.add(worktree / ".git", copied)  # Or a task's `git add` and `git clean` take them.
    return copied


async def note(worktree: RunWorktree, ledger: Ledger, folder: str, patterns: Sequence[str]) -> None:
    """Record them in the ledger as they are now. `setup` may have written some of its own."""
    top = worktree.path
    unignored = await worktree.inside.unignored()
    found = await _find(top, [folder, *unignored], patterns)
    shown = set(unignored)
    local = [path for path in found if _unshown(top, path, shown)]
    ledger.instructions = {path: instructions.read(top / path) for path in local}


async def restore(worktree: RunWorktree, makers: Ledger, cwd: str, patterns: Sequence[str]) -> None:
    """Make them as they were noted, for a task in `cwd`. What that takes away is salvaged.

    `makers` is the ledger of the run that made the worktree, for a run that has none.
    """
    top = worktree.path
    ledger = await worktree.find_ledger() or makers
    noted = ledger.instructions
    if noted is None:
        return
    shown = await _in_snapshot(worktree, ledger)
    folder = os.path.relpath(os.path.realpath(cwd), top) + "/"
    found = await _find(top, [folder, *shown, *await worktree.inside.unignored()], patterns)
    altered = [path for path in found if instructions.read(top / path) != noted.get(path)]
    planted = {path: entry for path in altered if (entry := _unshown(top, path, shown))}
    if planted:
        latest = await worktree.find_ledger()  # To save an older one might undo something.
        salvage.keep(worktree, latest or makers, list(planted))
        if latest:
            worktree.save(latest)
    for entry in planted.values():
        if entry.parent.resolve() == entry.parent:
            entry.unlink(missing_ok=True)
    for path, content in noted.items():
        _create(top / path, content)


async def _find(top: Path, paths: Iterable[str], patterns: Sequence[str]) -> list[str]:
    """The instructions in the folders of `paths`, with their imports and their links' targets."""

    def is_in_checkout(file: Path) -> bool:
        if not file.is_relative_to(top):
            return False
        path = file.relative_to(top)
        return ".git" not in path.parts and not strays.junk_at(str(path))

    def search() -> list[str]:
        named = instructions.matching(instructions.folders_of(top, paths), patterns)
        files = instructions.with_imports(named, may_read=is_in_checkout)
        files += [file.resolve() for file in files]
        names = set(named)
        wanted = (file for file in files if file in names or file.suffix in _PROSE)
        return sorted({str(file.relative_to(top)) for file in wanted if is_in_checkout(file)})

    return await trio.to_thread.run_sync(search)


async def _in_snapshot(worktree: RunWorktree, ledger: Ledger) -> set[str]:
    """The files whose changes a diff of the worktree would show."""
    paths: set[str] = set()
    for folder, tree in (await worktree.scan(ledger)).trees.items():
        git = worktree.git.objects_of(tree.git_dir)
        listed = await git("ls-tree", "-r", "-z", "--name-only", tree.id)
        paths.update(folder + path for path in listed.items)
    return paths


def _unshown(top: Path, path: str, shown: Collection[str]) -> Path | None:
    """The file at `path`, or else the first link on the way to it, unless that is `shown`."""
    entry = top
    for name in Path(path).parts:
        entry /= name
        if entry.is_symlink():
            break
    return None if str(entry.relative_to(top)) in shown else entry


def _create(file: Path, content: bytes) -> bool:
    """Write a file, unless its place is taken or lies behind a link. Says whether it did."""
    if os.path.realpath(file) == str(file):
        with contextlib.suppress(FileExistsError, NotADirectoryError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("xb") as opened:
                opened.write(content)
            return True
    return False
