"""Makes a run's bundle: its copy of a process's code, and of the files that the code reads.

The bundle is journaled as the run's `Source`, so a replay runs the same code whatever has become of
the files. It is made by reading the code, and none of that is run.
"""

import ast
import contextlib
import functools
import os
import re
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path

from msgspec.structs import replace

from creche.actors.worker import references
from creche.actors.worker.overlay import RESOURCE_CALLS
from creche.actors.worker.stored_work import with_work
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.limits import MAX_VALUE_BYTES
from creche.protocol.journal.events import Source

PARSE_ERRORS = (SyntaxError, ValueError, RecursionError, MemoryError)  # What `ast.parse` raises.
_REFERENCE = re.compile(r"[^\0\n:]{1,300}\.py:\w+")


def make(reference: str, workspace: str, library: Path) -> Source:
    """The whole bundle of a process. Raises CrecheError if it cannot be found or bundled."""
    from creche.actors.worker import data, header  # A worker loads this module, and needs neither.

    path, function = references.locate(reference, workspace, library)
    if Path(path).parent == library:
        stored_path = f"{references.BUILT_IN}/{Path(path).name}"
        return with_work(Source(stored_path, function, {stored_path: read_code(path)}))
    source = code_of(path, function, workspace)
    source = replace(source, dependencies=header.dependencies(source.files))
    find = functools.partial(module_file, source, workspace)
    return with_work(data.gather(source, roots_of(source, workspace), find).source)


def code_of(path: str, function: str, workspace: str) -> Source:
    """A bundle of only a file and its local imports. Raises CrecheError if it is not Python."""
    above = [top for top in references.projects(workspace) if top != os.path.abspath(workspace)]
    source = Source(path, function, {path: read_code(path)}, projects=tuple(above))
    roots = roots_of(source, workspace)
    try:
        _possible_imports(path, source.files[path], roots)
    except PARSE_ERRORS as error:
        line, problem = parse_problem(error)
        raise CrecheError(f"{path}:{line}: {problem}. Fix the file.") from None
    return replace(source, files=_with_imports(source, roots))


def child_within(parent: Source, reference: str, workspace: str) -> Source | None:
    """A child process from its parent's bundle, if it is there."""
    file, function = references.split(reference)
    for name in (file, f"{file}.py"):
        for folder in _folders_of_children(roots_of(parent, workspace)):
            path = os.path.normpath(os.path.join(folder, name))
            if path in parent.files:
                return replace(parent, path=path, function=function)
    return None


def roots_of(source: Source, workspace: str) -> tuple[str, ...]:
    """Where a bundle's imports are looked for: its own folder, and then those of the project."""
    return os.path.dirname(source.path), workspace, *source.projects


def module_file(source: Source, workspace: str, importer: str, dotted: str) -> str | None:
    """The bundle's file for a module's name, which may begin with dots."""
    name = dotted.lstrip(".")
    level = len(dotted) - len(name)
    for folder in _search_path(importer, level, roots_of(source, workspace)):
        base = os.path.normpath(os.path.join(folder, *name.split(".")))
        for file in (os.path.join(base, "__init__.py"), f"{base}.py"):
            if file in source.files:
                return file
    return None


def read_code(path: str) -> str:
    """The text of a file, decoded as Python would. Raises CrecheError if it cannot be read."""
    try:
        return decode_source(Path(path).read_bytes())
    except OSError as error:
        raise CrecheError(f"Cannot read {path}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        raise CrecheError(f"Cannot read {path}: {error}. Save it as UTF-8.") from None


def parse_problem(error: Exception) -> tuple[int, str]:
    """The line and the message of one of `PARSE_ERRORS`."""
    if isinstance(error, SyntaxError):
        return error.lineno or 1, error.msg
    return 1, str(error)


def _with_imports(source: Source, roots: tuple[str, ...]) -> dict[str, str]:
    """The files of `source`, and every local file that they import, directly or not."""
    files = dict(source.files)
    queue = list(files)
    size = 0
    for file in queue:
        imports: tuple[str, ...] = ()
        with contextlib.suppress(SyntaxError, ValueError):  # It fails if it is ever imported.
            imports = _possible_imports(file, files[file], roots)
        for other in imports:
            if other not in files and os.path.isfile(other):
                files[other] = read_code(other)
                queue.append(other)
        size += len(files[file])
        if size > MAX_VALUE_BYTES:
            raise CrecheError(
                f"{source.path} and its local imports exceed {MAX_VALUE_BYTES:,} bytes. "
                "Import less, or install the rest as a package."
            )
    return files


@functools.lru_cache(maxsize=64)
def _possible_imports(file: str, text: str, roots: tuple[str, ...]) -> tuple[str, ...]:
    """The paths that `text` may import, or run as a child process. Most do not exist."""
    nodes = ast.walk(ast.parse(text))
    paths = (path for node in nodes for path in _paths_named_by(node, file, roots))
    return tuple(dict.fromkeys(paths))


def _paths_named_by(node: ast.AST, file: str, roots: Sequence[str]) -> Iterator[str]:
    match node:
        case ast.Import(names=aliases):
            for alias in aliases:
                yield from _module_paths(alias.name, _search_path(file, 0, roots))
        case ast.ImportFrom(module=module, names=aliases, level=level):
            for alias in aliases:
                dotted = f"{module}.{alias.name}" if module else alias.name
                yield from _module_paths(dotted, _search_path(file, level, roots))
        case ast.Call(func=ast.Attribute(attr="subprocess"), args=[ast.Constant(str(name)), *_]):
            child, _ = references.split(name)
            child = child.removesuffix(".py") + ".py"
            for folder in _folders_of_children(roots):
                yield os.path.normpath(os.path.join(folder, child))
        case ast.Call(
            func=ast.Attribute(attr=reader) | ast.Name(reader),
            args=[ast.Constant(str(package)), *_],
        ) if reader in RESOURCE_CALLS and package.replace(".", "_").isidentifier():
            yield from _module_paths(package, _search_path(file, 0, roots))
        case ast.Constant(value=str(text)) if ":" in text and _REFERENCE.fullmatch(text):
            child, _ = references.split(text)
            for folder in roots:
                yield os.path.normpath(os.path.join(folder, child))


def _folders_of_children(roots: Sequence[str]) -> list[str]:
    """Where the file that `ctx.subprocess` names is looked for."""
    own_folder, workspace, *above = roots
    named = [os.path.join(top, references.PROJECT_FOLDER) for top in (workspace, *above)]
    return [own_folder, workspace, *named]


def _search_path(importer: str, level: int, roots: Sequence[str]) -> list[str]:
    """The folders in which an import with `level` leading dots is looked for."""
    folder = os.path.dirname(importer)
    if level == 0:
        return [folder, *roots]
    for _ in range(level - 1):
        folder = os.path.join(folder, os.pardir)
    return [os.path.normpath(folder)]


def _module_paths(dotted: str, folders: Sequence[str]) -> Iterator[str]:
    """The paths that a module, and each package above it, would have in these folders."""
    for folder in dict.fromkeys(folders):
        base = folder
        for part in dotted.split("."):
            base = os.path.join(base, part)
            yield f"{base}.py"
            yield os.path.join(base, "__init__.py")
