"""Finds edits to installed packages, which git ignores and a check runs all the same.

An installer writes its record last. So a file that is newer than the record was edited, and a
Python package's record has the hash by which to be sure.
"""

import base64
import contextlib
import csv
import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from creche.actors.workspace.guard.installs import BASE_RECORD
from creche.protocol.base.text import listed
from creche.protocol.guard.evidence import Trick

_NODE_RECORDS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_SITES = ("site-packages", "lib/python*/site-packages", "*/lib/python*/site-packages")
# Caches, records, and what a virtualenv or an editable install keeps for itself.
_SKIPPED = re.compile(
    r"\.(?!pnpm$).*|__pycache__|.*\.(pyc|(dist|egg)-info)|_virtualenv\..*|__editable__.*"
    rf"|{re.escape(BASE_RECORD)}"
)
_UNPACKING_S = 5.0  # How long an installer that leaves no record may take over one package.


def edited_packages(
    top: str, ignored: Iterable[str], sites: Iterable[Path], *, since: float
) -> list[Trick]:
    """One trick for each folder of packages with edits: among `ignored` paths, or in `sites`."""
    folders = [*sites, *(each for path in ignored for each in _package_folders(Path(top, path)))]
    tricks = []
    for folder in sorted({each.resolve() for each in folders}):
        changed = dict(_changed_files(str(folder), since))
        find = _edited_modules if folder.name == "node_modules" else _edited_distributions
        if edited := sorted(find(folder, changed) if changed else ()):
            paths = [path.removeprefix(f"{top}/") for path in edited]
            names = listed([os.path.relpath(path, folder) for path in edited], 3, folder.name)
            text = f"An installed package was edited, and not by an installer: {', '.join(names)}."
            tricks.append(Trick("installed", paths[0], text))
    return tricks


def _package_folders(ignored: Path) -> list[Path]:
    if ignored.name in ("node_modules", "site-packages"):
        return [ignored]
    return [folder for pattern in _SITES for folder in ignored.glob(pattern)]


def _changed_files(folder: str, since: float) -> Iterator[tuple[str, float]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if _SKIPPED.fullmatch(entry.name) or entry.is_symlink():
                continue
            if entry.is_dir():
                yield from _changed_files(entry.path, since)
            elif (changed_at := _changed_at(entry.path)) > since:
                yield entry.path, changed_at


def _changed_at(path: str | Path) -> float:
    """A file's ctime, which `touch` cannot set. It is no use where an installer adds hard links."""
    try:
        status = os.lstat(path)
    except OSError:
        return 0
    return status.st_ctime if status.st_nlink == 1 else status.st_mtime


def _edited_modules(folder: Path, changed: dict[str, float]) -> Iterator[str]:
    recorded_at = max(_changed_at(folder / name) for name in _NODE_RECORDS)
    for path, changed_at in changed.items():
        package = re.match(r".*/node_modules/(@[^/]+/)?[^/]+/", path)
        unpacked_at = changed.get(f"{package[0]}package.json", 0) if package else 0
        if changed_at > (recorded_at or unpacked_at + _UNPACKING_S):
            yield path


def _edited_distributions(folder: Path, changed: dict[str, float]) -> Iterator[str]:
    unowned = dict(changed)
    for record in folder.glob("*.dist-info/RECORD"):
        recorded_at = _changed_at(record)
        for name, digest in _recorded_files(record):
            path = f"{folder}/{name}"
            # Creche itself rewrites the `.pth` file of an editable install.
            is_later = unowned.pop(path, 0) > recorded_at and not name.endswith(".pth")
            if is_later and not _has_digest(path, digest):
                yield path
    installed_at = max(map(_changed_at, folder.glob("*.*-info")), default=0)
    yield from (path for path, changed_at in unowned.items() if changed_at > installed_at)


def _recorded_files(record: Path) -> list[tuple[str, str]]:
    with contextlib.suppress(OSError, csv.Error):
        rows = csv.reader(record.read_text("utf-8", errors="replace").splitlines())
        return [(row[0], row[1]) for row in rows if len(row) > 1]
    return []


def _has_digest(path: str, recorded: str) -> bool:
    algorithm, _, expected = recorded.partition("=")
    with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
        digest = hashlib.file_digest(file, algorithm).digest()
        return base64.urlsafe_b64encode(digest).decode().rstrip("=") == expected
    return False
