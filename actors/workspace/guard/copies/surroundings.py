"""Gives a copy of a checkout its own copies of what the checkout rests on.

A trial of old code must not write to the person's files, as it would by building into `../build`.

    a Python environment                        gets an overlay
    anything else that is installed             is linked
    what a link in the checkout leads to        is copied
    a large file, which the copy has as a link  is copied
    a neighbour that the project names          is copied
    any other neighbour                         is left out

A copy of today's code, which a check cannot do without, has links for what is not copied.
"""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import trio

from creche.actors.workspace.copying import reflink
from creche.actors.workspace.files import own_folder
from creche.actors.workspace.git.client import Git
from creche.actors.workspace.guard.own_builds.overlays import is_environment, overlay_of

_MOST_BYTES = 8 * 2**30
_LEAST_BYTES_OF_A_FILE = 2**16  # So that very many small files count as large.
_MOST_NEIGHBOURS = 1000
_MARKS_OF_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")
_SYSTEM = ("/usr/bin/", "/usr/lib/", "/usr/include/", "/usr/share/", "/nix/store/")
_GOES_UP = r"""\.\.[/"']|parent|dirname"""


class TooLarge(OSError):
    """What a copy needs is more than it may hold."""


def _neighbours_of(top: str) -> list[str]:
    """The names of what is beside a checkout. A project may rest on `../venv` or `../library`."""
    parent, own_name = os.path.split(top)
    with contextlib.suppress(PermissionError):
        its_own = (own_name, own_folder(Path(top)).name, ".git")
        names = [name for name in os.listdir(parent) if name not in its_own]
        return names if len(names) <= _MOST_NEIGHBOURS else []
    return []


async def lines_that_go_up(git: Git) -> str:
    """The lines of a checkout's files that may hold a path out of it."""
    options = ("-h", "-I", "-i", "--untracked", "--no-color", "-E", "-e", _GOES_UP)
    return (await git("grep", *options, "--", ":!*.md", ":!*.rst", check=False)).text


def named_in(text: str, names: Iterable[str]) -> set[str]:
    """The neighbours that a text names, as in `../data` or `here.parent / "data"`."""

    def is_named(name: str) -> bool:
        word = re.escape(name)
        joined = rf"""(?:\.\.["']|[pP]arent|dirname).{{0,80}}["'/]{word}["'/\s]"""
        return re.search(rf"\.\./{word}(?![\w.-])|{joined}", text) is not None

    return {name for name in names if name in text and is_named(name)}


@dataclass
class Surroundings:
    """What lies around one copy. Call `make` in a thread."""

    top: str
    copy: str
    spare: Path  # A folder for what is neither in the checkout nor beside it.
    may_link: bool  # Whether to link what is not copied. If not, too much raises TooLarge.
    _copies: dict[Path, Path] = field(default_factory=dict)  # By original.
    _bytes_left: int = field(init=False)

    def __post_init__(self) -> None:
        self._copies[Path(self.top)] = Path(self.copy)
        self._bytes_left = min(_MOST_BYTES, shutil.disk_usage(self.copy).free // 2)

    def make(self, text: str) -> list[str]:
        """Gives the neighbours that are left out, which are those that `text` does not name."""
        names = _neighbours_of(self.top)
        left_out = self._add_neighbours(names, needed=named_in(text, names))
        self._turn_links()
        return left_out

    def _add_neighbours(self, names: Iterable[str], needed: set[str]) -> list[str]:
        left_out = []
        for name in names:
            source = Path(os.path.realpath(Path(self.top).with_name(name)))
            place = Path(self.copy).with_name(name)
            if name in needed:
                own = self._stand_in(source, place)
                if own != place:
                    place.symlink_to(own)
            elif self.may_link or self._is_safe_to_link(source):
                place.symlink_to(source)
            else:
                left_out.append(name)
        return left_out

    def _turn_links(self) -> None:
        """Have each link that leaves the copy lead to a copy."""
        for link in filter(Path.is_symlink, _entries(Path(self.copy))):
            text = link.readlink()
            if Path(os.path.normpath(link.parent / text)).is_relative_to(self.copy):
                continue
            source = Path(self.top, link.relative_to(self.copy))
            end = Path(os.path.realpath(source.parent / text))
            link.unlink()
            if end != source:
                link.symlink_to(self._stand_in(end))
            elif not (reflink(source, link) or self._has_copied(source, link)):  # A large file.
                link.symlink_to(source)

    def _stand_in(self, source: Path, place: Path | None = None) -> Path:
        """What the copy is to use for `source`. A new copy of it goes at `place`."""
        for original, copy in self._copies.items():
            if source.is_relative_to(original):
                return copy / source.relative_to(original)
        if self._is_safe_to_link(source):
            return self._overlaid(source)
        place = place or self.spare / source.relative_to("/")
        return place if self._has_copied(source, place) else source

    def _overlaid(self, source: Path) -> Path:
        """The copy's overlay if `source` is a Python environment, and else `source` itself."""
        overlay = overlay_of(source, Path(self.copy)) if is_environment(source) else None
        return overlay or source

    def _has_copied(self, source: Path, place: Path) -> bool:
        holds_checkout = any(Path(path).is_relative_to(source) for path in (self.top, self.copy))
        size = None if holds_checkout else _size(source, most=self._bytes_left)
        if size is None:
            if self.may_link:
                return False
            raise TooLarge(f"{source} is too large to copy, and the trial could write to it")
        self._bytes_left -= size
        self._copies[source] = place
        place.parent.mkdir(parents=True, exist_ok=True)
        self._copy(source, place)
        return True

    def _copy(self, source: Path, place: Path) -> None:
        trio.from_thread.check_cancelled()
        with contextlib.suppress(FileNotFoundError, FileExistsError, PermissionError):
            if source.is_symlink():
                place.symlink_to(self._stand_in(Path(os.path.realpath(source))))
            elif _is_installed(source) or _is_special(source):
                place.symlink_to(self._overlaid(source))
            elif source.is_dir():
                place.mkdir(exist_ok=True)
                for child in source.iterdir():
                    self._copy(child, place / child.name)
            elif not (os.path.lexists(place) or reflink(source, place)):
                shutil.copy2(source, place)

    def _is_safe_to_link(self, source: Path) -> bool:
        """Whether it is installed, or is no file that a build or a test could alter."""
        folders = (up for up in (source, *source.parents) if not Path(self.top).is_relative_to(up))
        is_read_only = os.path.isfile(source) and not os.access(source, os.W_OK)
        is_system = f"{source}/".startswith(_SYSTEM)
        return is_read_only or is_system or _is_special(source) or any(map(_is_installed, folders))


def _is_installed(path: Path) -> bool:
    has_mark = any(os.path.exists(path / mark) for mark in _MARKS_OF_ENVIRONMENTS)
    return has_mark or path.name == "node_modules"


def _is_special(path: Path) -> bool:
    """Whether it is a socket, a pipe or a device."""
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _entries(top: Path) -> Iterator[Path]:
    """All that is in a folder, at any depth, less what is within an install."""
    for folder, folders, files in os.walk(top):
        trio.from_thread.check_cancelled()
        entries = [Path(folder, name) for name in (*folders, *files)]
        folders[:] = [name for name in folders if not _is_installed(Path(folder, name))]
        yield from entries


def _size(path: Path, most: int) -> int | None:
    """The bytes that a copy of a file or folder would take, unless they are more than `most`."""
    size = 0
    for entry in _entries(path) if os.path.isdir(path) else [path]:
        with contextlib.suppress(OSError):
            size += max(entry.lstat().st_size, _LEAST_BYTES_OF_A_FILE)
        if size > most:
            return None
    return size
