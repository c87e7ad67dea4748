"""Fits a change into a prompt: source comes first, and nothing is left out in silence."""

import fnmatch
import re
from collections.abc import Sequence
from typing import NamedTuple

from creche.protocol.journal.changes import FileChange

_GENERATED = (
    *("*.lock", "*.lockb", "*.lockfile", "*-lock.json", "*-lock.yaml", "*/npm-shrinkwrap.json"),
    *("*/go.sum", "*/go.work.sum", "*/pylock*.toml", "*.lock.json", "*.lock.hcl", "*.resolved"),
    *("*.min.js", "*.min.css", "*.map", "*.snap", "*.svg", "*.pb.go", "*_pb2.py", "*_pb2_grpc.py"),
    *("*.generated.*", "*_generated.*", "*/generated/*", "*/vendor/*", "*/dist/*"),
    *("*/node_modules/*", "*/site-packages/*", "*/__pycache__/*"),
)
_is_generated = re.compile("|".join(map(fnmatch.translate, _GENERATED))).match


class Section(NamedTuple):
    """One file's part of a diff."""

    file: FileChange
    text: str | None  # None if it is too long by itself.


def for_reading(
    sections: Sequence[Section], patch_path: str, limit: int
) -> tuple[str, tuple[str, ...]]:
    """A diff of about `limit` characters at most, and the paths that it leaves out."""
    source_first = sorted(sections, key=lambda s: bool(_is_generated(f"/{s.file.path}")))
    if sum(limit + 1 if s.text is None else len(s.text) for s in sections) <= limit:
        return "".join(section.text or "" for section in source_first), ()
    shown, room = set[str](), limit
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


def _priority(section: Section) -> tuple[bool, bool, int]:
    file = section.file
    return bool(_is_generated(f"/{file.path}")), file.status == "deleted", len(section.text or "")
