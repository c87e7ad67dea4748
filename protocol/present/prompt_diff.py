"""Fits a change into a prompt: source comes first, and nothing is cut or altered in silence."""

import base64
import codecs
import contextlib
import fnmatch
import re
import zlib
from collections.abc import Sequence
from typing import NamedTuple

from creche.protocol.guard.package_files import is_lock_file
from creche.protocol.guard.strays import ENCRYPTED
from creche.protocol.journal.changes import FileChange

_LFS_POINTER = re.compile(rb"^[-+ ]version https://git-lfs\S+\n[-+ ]oid sha256:", re.MULTILINE)
_BUILT_FILES = [
    "*.min.js",
    "*.min.css",
    "*.map",
    "*.snap",
    "*.svg",
    "*.pb.go",
    "*_pb2.py",
    "*_pb2_grpc.py",
    "*.generated.*",
    "*_generated.*",
]
_BUILT_FOLDERS = ["generated", "vendor", "dist", "node_modules", "site-packages", "__pycache__"]
_PATTERNS = [*_BUILT_FILES, *(f"*/{folder}/*" for folder in _BUILT_FOLDERS)]
_GENERATED = re.compile("|".join(map(fnmatch.translate, _PATTERNS)))


class DiffSection(NamedTuple):
    """One file's part of a diff."""

    file: FileChange
    text: str | None  # None if it is too long by itself.


def for_reading(
    sections: Sequence[DiffSection], patch_path: str, limit: int
) -> tuple[str, tuple[str, ...]]:
    """A diff of about `limit` characters at most, and the paths that it leaves out."""
    source_first = sorted(sections, key=lambda section: _is_generated(section.file))
    texts = [section.text for section in source_first if section.text is not None]
    if len(texts) == len(sections) and sum(map(len, texts)) <= limit:
        return "".join(texts), ()
    shown = set[str]()
    room = limit
    for file, text in sorted(sections, key=_priority):
        if text is not None and len(text) <= room:
            shown.add(file.path)
            room -= len(text)
    omitted = [section.file for section in source_first if section.file.path not in shown]
    lines = [
        f"This diff is too long to give whole. It leaves out the files listed here, so read those "
        f"that matter. The whole patch is {patch_path}\n",
        *(f"{file.status} {file.path} (+{file.added} -{file.removed})\n" for file in omitted),
        "\n",
        *(section.text or "" for section in source_first if section.file.path in shown),
    ]
    return "".join(lines), tuple(file.path for file in omitted)


def as_text(section: bytes) -> str:
    """One file's part of a patch, which ends by saying why if it does not show the real bytes."""
    try:
        text = section.decode()
    except UnicodeDecodeError:
        text = section.decode(errors="replace")
        text += "That file is not UTF-8, so \ufffd stands above for each byte that is not.\n"
    if _LFS_POINTER.search(section):
        text += "That file is in Git LFS, so the above is only a pointer. Read the file itself.\n"
    return text


def in_place_of_binary(heading: bytes, data: bytes) -> str:
    """Why a file's content is not shown, from the first two lines of its binary patch."""
    start = b""
    if heading.startswith(b"literal"):  # The line is a length, and deflated bytes in base 85.
        with contextlib.suppress(ValueError, zlib.error):  # A part of it may have been hidden.
            start = zlib.decompressobj().decompress(base64.b85decode(data[1:].strip()))
    if start.startswith(ENCRYPTED):
        return "git-crypt encrypts this file, so its change is not shown. Read the file itself.\n"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "This file is UTF-16, so its change is not shown. Read the file itself.\n"
    return "A binary file. Its change is not shown.\n"


def _priority(section: DiffSection) -> tuple[bool, bool, int]:
    """Sorts source before generated files, deletions last in each, and otherwise short first."""
    return _is_generated(section.file), section.file.status == "deleted", len(section.text or "")


def _is_generated(file: FileChange) -> bool:
    return is_lock_file(file.path) or _GENERATED.match(f"/{file.path}") is not None
