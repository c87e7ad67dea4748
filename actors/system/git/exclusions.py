"""Has a repository's git ignore some paths, by lines in its `info/exclude`.

The file may be the person's. So it is never written anew, and no link to it is followed.
"""

import contextlib
import os
import re
from collections.abc import Sequence
from pathlib import Path

_SPECIAL = re.compile(r"[][*?\\ ]")
_BEGINNING = b"\n# Creche has added these for as long as an agent works."
_END = b"# That is all of them.\n"
_LENT = re.compile(re.escape(_BEGINNING) + b".*?" + re.escape(_END), re.DOTALL)


def add(repository: str | Path, paths: Sequence[str]) -> None:
    """Ignore these for good. They start from the checkout's top."""
    _append(repository, _lines(paths))


def lend(repository: str, paths: Sequence[str]) -> None:
    """Ignore these until they are taken back, if the file can be written."""
    if paths:
        with contextlib.suppress(OSError):
            _append(repository, _BEGINNING + _lines(paths) + _END)


def take_back(repository: str, paths: Sequence[str]) -> None:
    if file := _file_of(repository):
        with contextlib.suppress(OSError), file.open("r+b") as opened:
            before, ours, after = opened.read().partition(_BEGINNING + _lines(paths) + _END)
            if ours:
                opened.seek(len(before))
                opened.write(after)
                opened.truncate()


def drop_lent(copy: Path) -> None:
    """Remove all that were lent from a new copy of a repository, where nobody else would."""
    file = copy / "info/exclude"
    if file.is_file() and _BEGINNING in (text := file.read_bytes()):
        file.write_bytes(_LENT.sub(b"", text))


def _lines(paths: Sequence[str]) -> bytes:
    escaped = (_SPECIAL.sub(r"\\\g<0>", path) for path in paths)
    return os.fsencode("".join(f"\n/{path}" for path in escaped) + "\n")


def _append(repository: str | Path, text: bytes) -> None:
    if file := _file_of(repository):
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as opened:
            opened.write(text)


def _file_of(repository: str | Path) -> Path | None:
    file = Path(repository, "info/exclude")
    is_plain = os.path.isfile(file) or not os.path.exists(file)
    return file if is_plain and os.path.realpath(file) == str(file) else None
