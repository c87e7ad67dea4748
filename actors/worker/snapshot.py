"""Finds a process's file, and copies it with what it imports and reads, without running any."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from msgspec.structs import replace

from creche.actors.worker.reads import RESOURCE_CALLS
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.base.values import did_you_mean
from creche.protocol.journal.events import Source

PROJECT_FOLDER = ".creche/processes"
_BUILT_IN = "<built-in>"
# Creche 0.1 stored the path at which it was installed.
_STORED_BUILT_IN = re.compile(rf"(?:{_BUILT_IN}|/.*/(?:creche|app)/_processes)/(\w+\.py)")
_REFERENCE = re.compile(r"[^\0\n:]{1,300}\.py(:\w+)?")


def split(reference: str) -> tuple[str, str]:
    """`file.py[:name]` as its file and its function."""
    file, colon, name = reference.rpartition(":")
    return (file, name) if colon and name.isidentifier() else (reference, "process")


def projects(workspace: str) -> list[str]:
    """The folders from the workspace up to its repository's top that have processes.

    One of another user's is passed over: anybody can make a folder in /tmp.
    """
    found, start = [], Path(os.path.abspath(workspace))
    for folder in (start, *start.parents):
        with contextlib.suppress(OSError):
            owner = (folder / PROJECT_FOLDER).stat().st_uid
            if folder == start or owner in (os.getuid(), start.stat().st_uid):
                found.append(str(folder))
        if os.path.exists(folder / ".git"):
            break
    return found


def named(workspace: str, library: Path) -> dict[str, Path]:
    """The processes that go by a bare name. The nearest hides the rest, and the built-in ones."""
    folders = [library, *(Path(top, PROJECT_FOLDER) for top in reversed(projects(workspace)))]
    files = [file for folder in folders for file in sorted(folder.glob("*.py"))]
    return {f.stem.replace("_", "-"): f for f in files if not f.name.startswith(("_", "."))}


def locate(reference: str, workspace: str, library: Path) -> tuple[str, str]:
    file, function = split(reference)
    if built_in := _STORED_BUILT_IN.fullmatch(file):
        return str(library / built_in[1]), function
    path = os.path.normpath(os.path.join(workspace, file))
    if file.endswith(".py") and os.path.isfile(path):
        return path, function
    known = named(workspace, library)
    if found := known.get(file.removesuffix(".py").replace("_", "-")):
        return str(found), function
    near = [*known, *(f.name for f in Path(workspace).glob("*.py"))]
    raise CrecheError(
        f"There is no process `{file}` in {workspace}.{did_you_mean(file, near)} Give a `.py` "
        "file, or a name from `creche processes`.",
        "not_found",
    )


def roots_of(source: Source, workspace: str) -> tuple[str, ...]:
    """Where its imports are looked for: its own folder, and then those of the project."""
    return os.path.dirname(source.path), workspace, *source.projects


def code(path: str, function: str, workspace: str) -> Source:
    """The file and its local imports. Raises CrecheError if the process's own is not Python."""
    above = tuple(top for top in projects(workspace) if top != os.path.abspath(workspace))
    source = Source(path, function, files := {path: read(path)}, projects=above)
    roots = roots_of(source, workspace)
    try:
        _mentions(path, files[path], roots)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = f"{path}:{getattr(error, 'lineno', None) or 1}"
        raise CrecheError(f"{where}: {getattr(error, 'msg', error)}. Fix the file.") from None
    unread, size = [path], 0
    for file in unread:
        others: tuple[str, ...] = ()
        with contextlib.suppress(SyntaxError, ValueError):  # It fails if it is ever imported.
            others = _mentions(file, files[file], roots)
        for other in others:
            if other not in files and os.path.isfile(other):
                files[other] = read(other)
                unread.append(other)
        if (size := size + len(files[file])) > MAX_VALUE_BYTES:
            raise CrecheError(
                f"{path} and its local imports exceed {MAX_VALUE_BYTES:,} bytes. "
                "Import less, or install the rest as a package."
            )
    return source


def module_file(source: Source, workspace: str, importer: str, dotted: str) -> str | None:
    """The snapshot's file for a module's name, which may begin with dots."""
    name, here = dotted.lstrip("."), os.path.dirname(importer)
    level = len(dotted) - len(name)
    for folder in [_above(here, level)] if level else [here, *roots_of(source, workspace)]:
        base = os.path.normpath(os.path.join(folder, *name.split(".")))
        for file in (os.path.join(base, "__init__.py"), f"{base}.py"):
            if file in source.files:
                return file
    return None


def take(reference: str, workspace: str, library: Path) -> Source:
    """A built-in is stored by its name, since an upgrade may move its file."""
    from creche.actors.worker import data, header  # A worker loads this module, and needs neither.

    path, function = locate(reference, workspace, library)
    if Path(path).parent == library:
        name = f"{_BUILT_IN}/{Path(path).name}"
        return Source(name, function, {name: read(path)})
    source = code(path, function, workspace)
    source = replace(source, dependencies=header.dependencies(source.files))
    find = functools.partial(module_file, source, workspace)
    return data.gather(source, roots_of(source, workspace), find).source


def within(parent: Source, reference: str, workspace: str) -> Source | None:
    """A child process from its parent's snapshot, if it is there."""
    file, function = split(reference)
    for name in (file, f"{file}.py"):
        for folder in _homes_of_children(roots_of(parent, workspace)):
            if (path := os.path.normpath(os.path.join(folder, name))) in parent.files:
                return replace(parent, path=path, function=function)
    return None


def read(path: str) -> str:
    try:
        return decode_source(Path(path).read_bytes())
    except OSError as error:
        raise CrecheError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise CrecheError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None


@functools.lru_cache(maxsize=64)
def _mentions(file: str, text: str, roots: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(_mentioned(file, text, roots)))


def _mentioned(file: str, text: str, roots: Sequence[str]) -> Iterator[str]:
    """The files that `text` may import, or run as a child process."""
    here = os.path.dirname(file)
    for node in ast.walk(ast.parse(text)):
        match node:
            case ast.Import(names=names):
                for alias in names:
                    yield from _modules([here, *roots], alias.name)
            case ast.ImportFrom(module=module, names=names, level=level):
                above = _above(here, level)
                for alias in names:
                    dotted = f"{module}.{alias.name}" if module else alias.name
                    yield from _modules([above] if level else [here, *roots], dotted)
            case ast.Call(
                func=ast.Attribute(attr="subprocess"), args=[ast.Constant(str(name)), *_]
            ):
                child = split(name)[0].removesuffix(".py") + ".py"
                for folder in _homes_of_children(roots):
                    yield os.path.normpath(os.path.join(folder, child))
            case ast.Call(
                func=ast.Attribute(attr=reader) | ast.Name(reader),
                args=[ast.Constant(str(name)), *_],
            ) if reader in RESOURCE_CALLS and name.replace(".", "_").isidentifier():
                yield from _modules([here, *roots], name)
            case ast.Constant(value=str(name)) if ":" in name and _REFERENCE.fullmatch(name):
                yield from (os.path.normpath(os.path.join(r, split(name)[0])) for r in roots)


def _homes_of_children(roots: Sequence[str]) -> list[str]:
    return [*roots[:2], *(os.path.join(top, PROJECT_FOLDER) for top in roots[1:])]


def _above(folder: str, level: int) -> str:
    """Where an import with so many leading dots begins."""
    return os.path.normpath(os.path.join(folder, *[".."] * (level - 1)))


def _modules(folders: Sequence[str], dotted: str) -> Iterator[str]:
    for folder in dict.fromkeys(folders):
        for part in dotted.split("."):
            folder = os.path.join(folder, part)
            yield f"{folder}.py"
            yield os.path.join(folder, "__init__.py")
