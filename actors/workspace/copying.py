"""Copies files from one checkout to another, so that no link or script in them leads back."""

import contextlib
import os
import re
import shutil
import stat
from pathlib import Path

import trio

_LARGEST_COPY_BYTES = 100 * 2**20


def copy_path(origin: str, copy: str, path: str, *, link_large: bool = False) -> None:
    """Copy the file or folder at `path` from the checkout `origin` to the checkout `copy`.

    Call it in a thread. Git's own folders, sockets and what cannot be read are left out.
    """
    trio.from_thread.check_cancelled()
    source = os.path.join(origin, path)
    target = os.path.join(copy, path)
    with contextlib.suppress(FileNotFoundError, PermissionError):
        info = os.lstat(source)
        if stat.S_ISLNK(info.st_mode):
            os.symlink(_retargeted(os.readlink(source), origin, copy), target)
        elif stat.S_ISDIR(info.st_mode) and not (copy + "/").startswith(source + "/"):
            os.makedirs(target, exist_ok=True)
            for name in os.listdir(source):
                # Compiled tests and modules hold the path that they were compiled at.
                is_own_bytecode = name == "__pycache__" and "site-packages" not in path
                if name != ".git" and not is_own_bytecode:
                    copy_path(origin, copy, os.path.join(path, name), link_large=link_large)
        elif stat.S_ISREG(info.st_mode) and link_large and info.st_size > _LARGEST_COPY_BYTES:
            os.symlink(source, target)
        elif stat.S_ISREG(info.st_mode):
            shutil.copy2(source, target)
            _retarget_script(Path(target), origin, copy)


def _retargeted(text: str, origin: str, copy: str) -> str:
    """`text` with each path inside `origin` changed to the same path inside `copy`."""
    return re.sub(rf"(?<![\w./-]){re.escape(origin)}(?![\w.-])", lambda _: copy, text)


def _retarget_script(file: Path, origin: str, copy: str) -> None:
    """Have a virtualenv's script name the copy. Its `pip` would otherwise alter the original."""
    if file.parent.name != "bin":
        return
    marker = Path(origin, file.parent.parent.relative_to(copy), "pyvenv.cfg")
    if marker.exists() and b"\0" not in (content := file.read_bytes()):
        file.write_bytes(os.fsencode(_retargeted(os.fsdecode(content), origin, copy)))
