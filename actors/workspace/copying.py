"""Copies files from one checkout to another, so that no link or script in them leads back."""

import contextlib
import fcntl
import os
import re
import shlex
import shutil
import stat
import sys
from pathlib import Path

import trio

# The files in `site-packages` in which an editable install names its project.
EDITABLE_RECORD = re.compile(r".*\.(pth|egg-link)$|_+editable_.*\.py$")
_LARGEST_COPY_BYTES = 100 * 2**20
# A script's first lines, as pip and uv write them: for a plain path, and for any other.
_SHEBANG = re.compile(r"""#!/bin/sh\n'''exec' (["']?)(?P<any>/.+?)\1 |#! ?(?P<plain>/\S+)""")
_LONGEST_SHEBANG = 127
_FICLONE = 0x40049409  # `fcntl` has it from Python 3.12.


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
            os.symlink(_retargeted(_link_of(origin, path), origin, copy), target)
        elif stat.S_ISDIR(info.st_mode) and not (copy + "/").startswith(source + "/"):
            os.makedirs(target, exist_ok=True)
            # As an installer does, it writes the records last, whose names begin with a dot.
            for name in sorted(os.listdir(source), reverse=True):
                # Compiled tests and modules hold the path that they were compiled at.
                is_own_bytecode = name == "__pycache__" and "site-packages" not in path
                if name != ".git" and not is_own_bytecode:
                    copy_path(origin, copy, os.path.join(path, name), link_large=link_large)
        elif stat.S_ISREG(info.st_mode) and link_large and info.st_size > _LARGEST_COPY_BYTES:
            os.symlink(source, target)
        elif stat.S_ISREG(info.st_mode):
            shutil.copy2(source, target)
            _retarget_install(Path(target), origin, copy)


def reflink(source: Path, target: Path) -> bool:
    """Make a new file that shares another's blocks until it is written, if the disk can."""
    if sys.platform != "linux":
        return False
    try:
        with source.open("rb") as original, target.open("xb") as copy:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
    except OSError:
        target.unlink(missing_ok=True)
        return False
    shutil.copystat(source, target)
    return True


def interpreter_of(script: str) -> Path | None:
    """The program that a script's first lines name."""
    found = _SHEBANG.match(script)
    return Path(found["any"] or found["plain"]) if found else None


def retargeted_script(script: str, origin: str, copy: str) -> str:
    """A virtualenv's script that names `copy` in place of `origin`, whatever is in that path."""
    found = _SHEBANG.match(script)
    if found and found["plain"] and "python" in os.path.basename(found["plain"]):
        python = _retargeted(found["plain"], origin, copy)
        if shlex.quote(python) != python or len(python) > _LONGEST_SHEBANG:
            # No kernel would run it. A shell runs these lines, and to Python they are a string.
            options, _, body = script[found.end() :].partition("\n")
            start = f"'''exec' {shlex.quote(python)}{options} \"$0\" \"$@\"\n' '''"
            return f"#!/bin/sh\n{start}\n{_retargeted(body, origin, copy)}"
    # `activate` has a plain path without quotes.
    bare = rf"(?:(?<=VIRTUAL_ENV[= ])|(?<=cygpath )){re.escape(origin)}(?![\w.-])"
    parts = (_retargeted(part, origin, copy) for part in re.split(bare, script))
    return shlex.quote(copy).join(parts)


def _retargeted(text: str, origin: str, copy: str) -> str:
    """`text` with each path inside `origin` changed to the same path inside `copy`."""
    return re.sub(rf"(?<![\w./-]){re.escape(origin)}(?![\w.-])", lambda _: copy, text)


def _link_of(origin: str, path: str) -> str:
    """Where a link leads. `npm link` makes relative ones that leave the checkout."""
    link = os.readlink(os.path.join(origin, path))
    end = os.path.normpath(os.path.join(os.path.dirname(path), link))
    if "node_modules" in Path(path).parts and end.startswith("../"):
        return os.path.normpath(os.path.join(origin, end))
    return link


def _retarget_install(file: Path, origin: str, copy: str) -> None:
    """Have a virtualenv name the copy. It would otherwise test the original, and `pip` alter it."""
    if file.parent.name == "bin":
        names_checkout = Path(origin, file.parent.parent.relative_to(copy), "pyvenv.cfg").exists()
    elif file.parent.name == "site-packages":
        names_checkout = bool(EDITABLE_RECORD.match(file.name))
    else:
        names_checkout = file.name == ".pdm-python"
    if names_checkout and b"\0" not in (content := file.read_bytes()):
        file.write_bytes(os.fsencode(retargeted_script(os.fsdecode(content), origin, copy)))
