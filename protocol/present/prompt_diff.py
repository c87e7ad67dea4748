"""Fits a change into a prompt: source comes first, and nothing is left out in silence."""

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from creche.protocol.journal.changes import FileChange

_LOCK_FILES = [
    "*.lock",
    "*.lockb",
    "*.lockfile",
    "*-lock.json",
    "*-lock.yaml",
    "*.lock.json",
    "*.lock.hcl",
    "*.resolved",
    "*/npm-shrinkwrap.json",
    "*/go.sum",
    "*/go.work.sum",
    "*/pylock*.toml",
]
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
_PATTERNS = [*_LOCK_FILES, *_BUILT_FILES, *(f"*/{folder}/*" for folder in _BUILT_FOLDERS)]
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


def _priority(section: DiffSection) -> tuple[bool, bool, int]:
    """Sorts source before generated files, deletions last in each, and otherwise short first."""
    return _is_generated(section.file), section.file.status == "deleted", len(section.text or "")


def _is_generated(file: FileChange) -> bool:
    return _GENERATED.match(f"/{file.path}") is not None
