"""The checkout whose files are to be tested, and the checkouts that it is a copy of."""

import os
import sys

PLACE, *ORIGINALS = map(os.path.realpath, os.environ.get("CRECHE_REDIRECT", "").split("\n"))
BUILD_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
NOTES = os.environ.get("CRECHE_NOTES")  # A folder that a check reads afterwards.
# Where this Python is installed, and each environment whose packages it sees.
_SITES = (entry for entry in sys.path if entry.endswith("/site-packages") and "/lib/" in entry)
_PREFIXES = (sys.prefix, sys.base_prefix, *(site.rpartition("/lib/")[0] for site in _SITES))
PREFIXES = set(map(os.path.realpath, _PREFIXES))


def note(name: str, text: str = "") -> None:
    if NOTES and os.path.isdir(NOTES):
        with open(f"{NOTES}/{name}", "w", encoding="utf-8", errors="replace") as file:
            file.write(text)


def is_inside(path: str, folder: str) -> bool:
    return (path + os.sep).startswith(folder + os.sep)


def moved(path: str, old: str, new: str) -> str:
    """A path that is inside the folder `old`, as it would be inside `new`."""
    return new + path[len(old) :]


def twins(path: str) -> "list[str]":
    """What the originals have for a path in the place."""
    there = (moved(path, PLACE, original) for original in ORIGINALS)
    return list(filter(os.path.exists, there))


def read(path: str) -> "bytes | None":
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def text_of(path: str) -> str:
    return (read(path) or b"").decode("utf-8-sig", "replace")


def git(folder: str, *arguments: str) -> "list[str]":
    """The paths that git lists when it is given `-z`. None are listed outside a repository."""
    import subprocess

    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        )
    except OSError:
        return []
    return [os.fsdecode(path) for path in done.stdout.split(b"\0") if path]
