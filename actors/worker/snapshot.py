"""Finds a process's file, and copies it with its local imports, without running any of it."""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from creche.protocol.errors import CrecheError
from creche.protocol.events import Source
from creche.protocol.limits import MAX_VALUE_BYTES
from creche.protocol.values import did_you_mean

PROJECT_FOLDER = ".creche/processes"
_BUILT_IN = "<built-in>"
# Creche 0.1 stored the path at which it was installed.
_STORED_BUILT_IN = re.compile(rf"(?:{_BUILT_IN}|/.*/(?:creche|app)/_processes)/(\w+\.py)")
_REFERENCE = re.compile(r"[^\0\n:]{1,300}\.py(:\w+)?")


def split(reference: str) -> tuple[str, str]:
    """`file.py[:name]` as its file and its function."""
    file, colon, name = reference.rpartition(":")
    return (file, name) if colon and name.isidentifier() else (reference, "process")


def named(workspace: str, library: Path) -> dict[str, Path]:
    """The processes that go by a bare name. The project's own hide the built-in ones."""
    files = [*sorted(library.glob("*.py")), *sorted(Path(workspace, PROJECT_FOLDER).glob("*.py"))]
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


def snapshot(path: str, function: str, workspace: str) -> Source:
    """Raises CrecheError if the process's own file is not Python."""
    files, roots = {path: read(path)}, (os.path.dirname(path), workspace)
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
    return Source(path, function, files)


def take(reference: str, workspace: str, library: Path) -> Source:
    """A built-in is stored by its name, since an upgrade may move its file."""
    path, function = locate(reference, workspace, library)
    if Path(path).parent == library:
        name = f"{_BUILT_IN}/{Path(path).name}"
        return Source(name, function, {name: read(path)})
    return snapshot(path, function, workspace)


def within(parent: Source, reference: str, workspace: str) -> Source | None:
    """A child process from its parent's snapshot, if it is there."""
    file, function = split(reference)
    folders = (os.path.dirname(parent.path), workspace, os.path.join(workspace, PROJECT_FOLDER))
    for name in (file, f"{file}.py"):
        for folder in folders:
            if (path := os.path.normpath(os.path.join(folder, name))) in parent.files:
                return Source(path, function, parent.files)
    return None


def read(path: str) -> str:
    try:
        return decode_source(Path(path).read_bytes())
    except OSError as error:
        raise CrecheError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise CrecheError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None


@functools.lru_cache(maxsize=64)
def _mentions(file: str, text: str, roots: tuple[str, str]) -> tuple[str, ...]:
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
                above = os.path.normpath(os.path.join(here, *[".."] * (level - 1)))
                for alias in names:
                    dotted = f"{module}.{alias.name}" if module else alias.name
                    yield from _modules([above] if level else [here, *roots], dotted)
            case ast.Call(
                func=ast.Attribute(attr="subprocess"), args=[ast.Constant(str(name)), *_]
            ):
                child = split(name)[0].removesuffix(".py") + ".py"
                for folder in (*roots, os.path.join(roots[-1], PROJECT_FOLDER)):
                    yield os.path.normpath(os.path.join(folder, child))
            case ast.Constant(value=str(name)) if ":" in name and _REFERENCE.fullmatch(name):
                yield from (os.path.normpath(os.path.join(r, split(name)[0])) for r in roots)


def _modules(folders: Sequence[str], dotted: str) -> Iterator[str]:
    for folder in dict.fromkeys(folders):
        for part in dotted.split("."):
            folder = os.path.join(folder, part)
            yield f"{folder}.py"
            yield os.path.join(folder, "__init__.py")
