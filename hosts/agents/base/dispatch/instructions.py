"""Passes on the instructions that an agent would find by hand, and does not find in a dispatch.

It may be started in a mode that reads none, or in a worktree, which has other folders above it.
"""

import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import trio

from creche.actors.system import instructions
from creche.actors.system.contexts import ExecContext
from creche.actors.system.git import supervised
from creche.actors.system.git.command import GitCommand, GitFailed
from creche.actors.system.retries import with_retries
from creche.actors.system.secrets import env_files
from creche.hosts.agents.base.dispatch.checkouts import checkouts_around, original_of
from creche.hosts.agents.base.dispatch.files import user_home
from creche.hosts.agents.base.host.dialect import Json
from creche.protocol.guard import strays

_PREFACE = (
    "Follow these instructions of the user's and the project's. Those of a subfolder hold for the "
    "files in it, and those that begin with `paths:` for the files that match."
)
_LATER = "Read each of these further instructions before you work on the files that it is for:"
_MOST_SCOPED_BYTES = 40_000  # By hand it gets one only when it reads a file that it is for.
_MOST_WALKED_FOLDERS = 1000


def context_names(settings: Json, usual: Sequence[str]) -> Sequence[str]:
    """The names of the instructions of an agent that has the setting `context.fileName`."""
    match settings:
        case {"context": {"fileName": str(name)}}:
            return [name]
        case {"context": {"fileName": [*names]}} if names:
            return list(map(str, names))
    return usual


def persons_folder(context: ExecContext) -> Path:
    """The folder in which the person would start the agent for this task."""
    cwd = Path(context.cwd).resolve()
    return original_of(cwd, Path(context.workspace or cwd).resolve())


def folders_above(context: ExecContext) -> list[Path]:
    """Each folder from the root down to the task's. Above a worktree, they are the person's."""
    cwd = Path(context.cwd).resolve()
    original = persons_folder(context)
    folders = [cwd, *cwd.parents]
    if original != cwd:
        top = next(checkouts_around(Path(context.workspace or cwd).resolve())).top
        depth = len(original.relative_to(top).parts)
        folders = [*folders[: depth + 1], *top.parents]
    return folders[::-1]


def out_of_sight(folders: Iterable[Path], context: ExecContext) -> list[Path]:
    """Those of the folders that an agent does not come to, as it goes up from the task's."""
    cwd = Path(context.cwd).resolve()
    return [folder for folder in folders if not cwd.is_relative_to(folder)]


async def folders_below(context: ExecContext) -> list[Path]:
    """The subfolders of the task's that hold the project's files, from the nearest."""
    cwd = Path(context.cwd).resolve()
    listing = GitCommand(("ls-files", "-z", "--cached", "--others", "--exclude-standard"), str(cwd))
    try:
        paths = (await with_retries(partial(supervised.run, listing, context))).items
        folders = instructions.folders_of(cwd, paths)
    except GitFailed:
        walk = itertools.islice(_walk(cwd), _MOST_WALKED_FOLDERS)
        folders = await trio.to_thread.run_sync(list, walk)
    own = [f for f in folders[1:] if not strays.junk_at(f"{f.relative_to(cwd)}/")]
    return sorted(own, key=lambda folder: len(folder.parts))


def as_text(
    files: Sequence[Path],
    context: ExecContext,
    *,
    of_subfolders: Sequence[Path] = (),
    is_withheld: Callable[[Path], bool] = lambda _: False,
    may_import_anything: bool = False,
) -> str | None:
    """The files and their imports, for a system prompt. None if they say nothing.

    A project's file imports only the project's, since the person may not have written it. For
    the same reason no import or link leads to a `.env` file.
    """
    cwd = Path(context.cwd).resolve()
    top = next((checkout.top for checkout in checkouts_around(cwd)), cwd)
    seen: set[Path] = set()

    def may_quote(file: Path) -> bool:
        is_private = any(env_files.is_private(str(path)) for path in (file, file.resolve()))
        return not (is_private or is_withheld(file))

    def quoted(file: Path) -> str:
        is_trusted = may_import_anything or not file.is_relative_to(top)

        def may_read(imported: Path) -> bool:
            is_allowed = is_trusted or imported.resolve().is_relative_to(top)
            return is_allowed and may_quote(imported)

        parts = []
        for each in instructions.with_imports([file], may_read=may_read, home=user_home(context)):
            if each.resolve() not in seen and (text := instructions.text_of(each).strip()):
                parts.append(f"Instructions from {each}:\n{text}")
            seen.add(each.resolve())
        return "\n\n".join(parts)

    files = list(filter(may_quote, files))
    scoped = [*filter(_has_paths, files), *filter(may_quote, of_subfolders)]
    sections = [quoted(file) for file in files if file not in scoped]
    later = []
    room = _MOST_SCOPED_BYTES
    for file in scoped:
        section = quoted(file)
        if len(section) <= room:
            sections.append(section)
            room -= len(section)
        else:
            later.append(str(file))
    if later:
        sections.append("\n".join([_LATER, *later]))
    return "\n\n".join([_PREFACE, *filter(None, sections)]) if any(sections) else None


def _has_paths(file: Path) -> bool:
    """Whether it is a rule whose front matter names the files that it is for."""
    text = instructions.text_of(file)
    return text.startswith("---") and "\npaths:" in text.split("---")[1]


def _walk(top: Path) -> Iterator[Path]:
    """`top` and the folders in it, less hidden ones, caches and installed packages."""
    for folder, names, _ in os.walk(top):
        names[:] = sorted(n for n in names if not (n.startswith(".") or strays.junk_at(f"{n}/")))
        yield Path(folder)
