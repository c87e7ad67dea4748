"""Saves and loads what Creche must remember of a run's files. Later releases must read it too."""

import contextlib
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from creche.protocol.base.values import encode

T = TypeVar("T")


def save(path: Path, record: object) -> None:
    """Write a record. After a crash or a power cut, the file has the old one or the new one."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_suffix(".draft")
    with draft.open("wb") as file:
        file.write(encode(record))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # The journal may now rely on it.
    finally:
        os.close(folder)


def load(path: Path, kind: type[T]) -> T | None:
    with contextlib.suppress(FileNotFoundError):
        return msgspec.json.decode(path.read_bytes(), type=kind)
    return None


def as_stored(record: object) -> object:
    """The JSON value that the journal gives back. A name that is not UTF-8 shows as an escape."""
    return msgspec.json.decode(encode(record))
