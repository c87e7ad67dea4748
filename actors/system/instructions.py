"""Finds files of instructions for agents, such as AGENTS.md, and the files that they import."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from creche.protocol.base.text import text_of_file

_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s*)])+)")  # As in `See @docs/style.md.`
_CODE = re.compile(r"^[ \t]*```.*?^[ \t]*```|`[^`\n]+`", re.MULTILINE | re.DOTALL)
_MOST_HOPS = 5
_MOST_BYTES = 2**20


def folders_of(top: Path, paths: Iterable[str]) -> list[Path]:
    """`top`, and each folder that holds any of these paths from it, however far down."""
    names = {""}
    for path in paths:
        while (path := os.path.dirname(path)) not in names:
            names.add(path)
    return [top / name for name in sorted(names)]


def matching(folders: Iterable[Path], patterns: Sequence[str]) -> list[Path]:
    """The files that match a glob pattern from any of the folders, in the order of those."""
    starts = {pattern: pattern.partition("/")[0] for pattern in filter(_is_usable, patterns)}
    files: list[Path] = []
    for folder in folders:
        names = _names_in(folder)  # A project has many folders, and few of them are worth a glob.
        for pattern, start in starts.items():
            if start in names or glob.has_magic(start):
                files += filter(os.path.isfile, sorted(folder.glob(pattern)))
    return list(dict.fromkeys(files))


def with_imports(
    files: Iterable[Path], *, may_read: Callable[[Path], bool], home: Path | None = None
) -> list[Path]:
    """The files, each followed by those that it imports. `home` is what a `~` stands for."""
    found: dict[Path, None] = {}

    def add(file: Path, hops: int) -> None:
        if file in found:
            return
        found[file] = None
        if hops < _MOST_HOPS:
            for imported in filter(may_read, _imports_of(file, home)):
                add(imported, hops + 1)

    for file in files:
        add(file, hops=0)
    return list(found)


def read(file: Path) -> bytes:
    """A file's bytes, up to more than any model would take. It is empty if it cannot be read."""
    if not os.path.isfile(file):  # To open a named pipe would block.
        return b""
    try:
        with file.open("rb") as opened:
            return opened.read(_MOST_BYTES)
    except OSError:
        return b""


def text_of(file: Path) -> str:
    return _decoded(file).replace("\0", "")


def _decoded(file: Path) -> str:
    return text_of_file(read(file)).removeprefix("\N{BYTE ORDER MARK}")


def _imports_of(file: Path, home: Path | None) -> Iterator[Path]:
    for word in _IMPORT.findall(_CODE.sub(" ", text_of(file))):
        name = word.replace("\\ ", " ").partition("#")[0].rstrip(".,;:")
        # Agents differ in whether a link's imports begin from its own folder, or its target's.
        folders = [home] if name.startswith("~/") else [file.parent, file.resolve().parent]
        for folder in filter(None, folders):
            imported = os.path.normpath(folder / name.removeprefix("~/"))
            if os.path.isfile(imported) and "\0" not in _decoded(Path(imported)):  # Not binary.
                yield Path(imported)


def _is_usable(pattern: str) -> bool:
    """Whether `Path.glob` takes a pattern, which may be from settings, and stays in the folder."""
    names = pattern.split("/")
    return all(name not in ("", ".", "..") and (name == "**" or "**" not in name) for name in names)


def _names_in(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []
