"""Finds what an author has written where git ignores it, and so in no snapshot.

What `setup` and checks write there is noted as they run. All else is taken for an author's.
"""

import contextlib
import itertools
import os
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path

import trio

from creche.actors.system.git.command import GitFailed, nul_separated, nul_terminated
from creche.actors.workspace.git.client import Git
from creche.protocol.guard import strays

_GENERATED = "generated"  # In a run's records: the absolute paths that are noted.
_MOST_FILES = 1000  # An ignored folder with more is data or output.
_START_BYTES = 500
_COMPILED_FROM = {
    ".js": (".ts", ".tsx", ".jsx"),
    ".mjs": (".mts", ".ts"),
    ".cjs": (".cts", ".ts"),
    ".css": (".scss", ".less"),
    ".html": (".md", ".rst"),
    ".c": (".pyx",),
}


@contextlib.asynccontextmanager
async def noting_generated(git: Git) -> AsyncIterator[None]:
    """Note the ignored files that appear in a checkout during the block as no author's."""
    before = await _listed(git)
    try:
        yield
    finally:
        if appeared := set(await _listed(git)).difference(before):
            git.records.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (git.records / _GENERATED).open("ab") as record:
                record.write(nul_terminated(f"{git.context.cwd}/{path}" for path in appeared))


async def authored(git: Git) -> list[str]:
    """The ignored files that an author may have written, in the checkout that `git` is atop."""
    record = git.records / _GENERATED
    generated = set(nul_separated(record.read_bytes())) if record.exists() else set()
    return [path for path in await _listed(git) if f"{git.context.cwd}/{path}" not in generated]


async def handwritten(git: Git, paths: Sequence[str]) -> list[str]:
    """Those of these ignored files that look like source, and not like what a build makes of it."""
    top = Path(git.context.cwd)
    source = await trio.to_thread.run_sync(lambda: [p for p in paths if _is_source(top, p)])
    if not any(Path(path).suffix in _COMPILED_FROM for path in source):
        return source
    names = {os.path.basename(path) for path in await git.unignored()}
    return [path for path in source if names.isdisjoint(_sources_of(Path(path)))]


async def _listed(git: Git) -> list[str]:
    """The ignored files, less caches, installed packages and private `.env` files."""
    top = git.context.cwd
    if not os.path.lexists(f"{top}/.git"):
        return []
    try:
        roots = await git.ignored()
    except GitFailed:  # A check also runs where git is of no use.
        return []
    home = os.path.relpath(git.home.path.resolve(), top) + "/"  # It may lie in the project.

    def walk() -> list[str]:
        found = set()
        for root in roots:
            files = list(itertools.islice(_files_at(top, root), _MOST_FILES + 1))
            if len(files) <= _MOST_FILES:
                found.update(files)
        return sorted(path for path in found if not path.startswith(home))

    return await trio.to_thread.run_sync(walk)


def _files_at(top: str, path: str) -> Iterator[str]:
    """The plain files at a path, which ends in a slash if it is a folder. It follows no link."""
    from creche.actors.system.secrets.env_files import is_private  # An idle daemon does without.

    full = os.path.join(top, path)
    if is_private(path) or strays.junk_at(path) or os.path.islink(full.rstrip("/")):
        return
    if Path(path).name == ".git":
        return
    if os.path.isfile(full):
        yield path
        return
    with contextlib.suppress(OSError):
        entries = list(os.scandir(full))
        if not any(entry.name in strays.MARKERS for entry in entries):
            for entry in entries:
                slash = "/" if entry.is_dir() else ""
                yield from _files_at(top, f"{path}{entry.name}{slash}")


def _is_source(top: Path, path: str) -> bool:
    file = top / path
    try:
        with file.open("rb") as content:
            if not strays.looks_handwritten(path, content.read(_START_BYTES)):
                return False
        return not any(_is_output(top, folder) for folder in Path(path).parents)
    except OSError:
        return False


def _is_output(top: Path, folder: Path) -> bool:
    """Whether a build writes there. `src/build/` is a package, though git may ignore it too."""
    if not strays.is_output_folder(folder.name):
        return False
    beside = (top / folder).parent
    return beside == top or any(map(strays.MANIFEST.fullmatch, os.listdir(beside)))


def _sources_of(file: Path) -> list[str]:
    """The names of the files that it could be compiled from."""
    return [file.stem + suffix for suffix in _COMPILED_FROM.get(file.suffix, ())]
