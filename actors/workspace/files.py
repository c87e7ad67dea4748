"""Scratch folders, and finding and removing files as people really have them."""

import contextlib
import os
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

import trio


@contextlib.asynccontextmanager
async def scratch(records: Path) -> AsyncIterator[Path]:
    """A folder for the block. Those that a crash leaves go when their run ends."""
    parent = records / "scratch"
    parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        with trio.CancelScope(shield=True), contextlib.suppress(OSError):
            await remove(folder)


def own_folder(top: Path) -> Path:
    """The folder for what a worktree or a copy builds and installs outside its files."""
    return top.with_name(f"{top.name}.own")


def copy_whole(source: Path, target: Path) -> None:
    """Copy a file, which is never half there. Git takes the draft for one of its own."""
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"tmp_{os.urandom(8).hex()}")
    try:
        shutil.copyfile(source, draft)
        with draft.open("rb") as file:
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


async def remove(path: Path) -> None:
    await trio.to_thread.run_sync(remove_now, os.fspath(path))


def remove_now(path: str) -> None:
    """Remove whatever is there, read-only folders included. It follows no link."""
    if os.path.islink(path) or not os.path.isdir(path):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        os.chmod(path, 0o700)
        for parent, folders, _ in os.walk(path):
            for folder in (os.path.join(parent, name) for name in folders):
                if not os.path.islink(folder):
                    os.chmod(folder, 0o700)
        shutil.rmtree(path)


def is_file_in(top: str, path: str) -> bool:
    """Whether git would find a file or a link there. It looks behind no link to a folder."""
    full = os.path.join(top, path)
    parent = os.path.dirname(full)
    with contextlib.suppress(OSError):
        mode = os.lstat(full).st_mode
        return (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and os.path.realpath(parent) == parent
    return False
