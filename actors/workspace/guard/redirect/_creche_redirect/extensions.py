"""Tells the check of a compiled extension that is older than its source."""

import functools
import glob
import os
import re

from .places import BUILD_FILES, NOTES, PLACE, git, note, read, twins

_NATIVE = re.compile(r".*\.([ch](c|h|pp|xx)?|cu|pyx|px[di]|rs|f(90)?|zig)")
_NOT_BUILT_IN = re.compile(r"(.*/)?(tests?|docs?|examples?|bench\w*)/.*")


def vet(file: str, source: str) -> None:
    """`file` is about to be loaded. It would lie at `source` if it had been built in the place."""
    if not NOTES:
        return
    project = os.path.dirname(source)
    while project != PLACE and not any(os.path.exists(f"{project}/{n}") for n in BUILD_FILES):
        project = os.path.dirname(project)
    # A build leaves alone those extensions whose own source has not changed.
    siblings = glob.glob(f"{glob.escape(os.path.dirname(file))}/**/*.so", recursive=True)
    is_top_level = os.path.dirname(file).endswith("-packages")
    built_at = max(map(os.path.getmtime, [file] if is_top_level else [file, *siblings]))
    files = _files_in(project)
    if source in files:  # It is kept in git.
        return
    for path in files:
        name = os.path.relpath(path, project)
        is_input = _NATIVE.fullmatch(name) and not _NOT_BUILT_IN.fullmatch(name)
        if is_input and _has_changed(path, built_at):
            note(
                "refusal",
                f"{os.path.relpath(path, PLACE)} has changed since {file} was compiled. Have the "
                "check build it first, as with `pip install -e . && pytest`, or give a worktree a "
                "`setup` that does.",
            )
            return


@functools.lru_cache(maxsize=None)  # noqa: UP033 (Python 3.8 has no `cache`.)
def _files_in(project: str) -> "list[str]":
    names = git(project, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
    return [f"{project}/{name}" for name in names]


def _has_changed(path: str, since: float) -> bool:
    """A copy's files are all new, so an original that has the same bytes may vouch for one."""
    if not os.path.exists(path):
        return True
    old = (file for file in (path, *twins(path)) if os.path.getmtime(file) <= since)
    return read(path) not in map(read, old)
