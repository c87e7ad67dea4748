"""Writing records, and copying and removing folders as people really have them."""

import contextlib
import os
import re
import shutil
import stat
import tempfile
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TypeVar

import msgspec
import trio

from creche.protocol.base.values import encode

T = TypeVar("T")
LARGEST_COPY_BYTES = 100 * 2**20


def save(path: Path, record: object) -> None:
    """After a crash the file has the old record or the new one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    (draft := path.with_suffix(".draft")).write_bytes(encode(record))
    draft.replace(path)


def load(path: Path, kind: type[T]) -> T | None:
    with contextlib.suppress(FileNotFoundError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None


@contextlib.asynccontextmanager
async def scratch(records: Path) -> AsyncIterator[Path]:
    """A folder for the block. Those that a crash leaves go when their run ends."""
    (parent := records / "scratch").mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=parent))
    try:
        yield folder
    finally:
        with trio.CancelScope(shield=True), contextlib.suppress(OSError):
            await remove(folder)


async def remove(path: Path) -> None:
    await trio.to_thread.run_sync(remove_now, os.fspath(path))


def remove_now(path: str) -> None:
    """Whatever is there, read-only folders included. It follows no link."""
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
    parent = os.path.dirname(full := os.path.join(top, path))
    with contextlib.suppress(OSError):
        mode = os.lstat(full).st_mode
        return (stat.S_ISREG(mode) or stat.S_ISLNK(mode)) and os.path.realpath(parent) == parent
    return False


def transplant(origin: str, copy: str, path: str, link_large: bool = False) -> None:
    """Copy a file or a folder from one checkout to another, where it will not lead back.

    Call it in a thread. Git's own folders, sockets and what cannot be read are left out.
    """
    trio.from_thread.check_cancelled()
    source, target = os.path.join(origin, path), os.path.join(copy, path)
    with contextlib.suppress(FileNotFoundError, PermissionError):
        info = os.lstat(source)
        if stat.S_ISLNK(info.st_mode):
            os.symlink(moved(os.readlink(source), origin, copy), target)
        elif stat.S_ISDIR(info.st_mode) and not (copy + "/").startswith(source + "/"):
            os.makedirs(target, exist_ok=True)
            for name in os.listdir(source):
                # Compiled tests and modules hold the path that they were compiled at.
                if name != ".git" and (name != "__pycache__" or "site-packages" in path):
                    transplant(origin, copy, os.path.join(path, name), link_large)
        elif stat.S_ISREG(info.st_mode) and link_large and info.st_size > LARGEST_COPY_BYTES:
            os.symlink(source, target)
        elif stat.S_ISREG(info.st_mode):
            shutil.copy2(source, target)
            _redirect_script(Path(target), origin, copy)


def moved(text: str, origin: str, copy: str) -> str:
    """`text` with each path inside `origin` changed to the same path inside `copy`."""
    return re.sub(rf"(?<![\w./-]){re.escape(origin)}(?![\w.-])", lambda _: copy, text)


def _redirect_script(file: Path, origin: str, copy: str) -> None:
    """A virtualenv's scripts name it by its path, so its `pip` would alter the original."""
    if file.parent.name != "bin":
        return
    marker = Path(origin, file.parent.parent.relative_to(copy), "pyvenv.cfg")
    if marker.exists() and b"\0" not in (content := file.read_bytes()):
        file.write_bytes(os.fsencode(moved(os.fsdecode(content), origin, copy)))
