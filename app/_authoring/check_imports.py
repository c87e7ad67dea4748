"""Finds the imports that would fail in a worker. Nothing is imported or installed to tell."""

import ast
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from creche._authoring.check_steps import Finding
from creche.actors.home import Home
from creche.actors.worker import bundle
from creche.actors.worker.environments import folder_of
from creche.protocol.journal.events import Source

_NAME_IT = "name its package under `dependencies` in a `# /// script` header"


@dataclass(frozen=True)
class Surroundings:
    """Where a process would be started."""

    workspace: str
    home: Home | None = None
    python_path: tuple[str, ...] = ()


class Imports:
    """The imports of one bundle."""

    def __init__(self, source: Source, around: Surroundings) -> None:
        self._source = source
        self._workspace = around.workspace
        self._folders = [*bundle.roots_of(source, around.workspace), *around.python_path]
        self._folders += map(os.path.dirname, self._children())
        self._awaited = {canonicalize_name(Requirement(d).name) for d in source.dependencies}
        if around.home:
            folder = folder_of(source.dependencies, around.home.environments, around.workspace)
            if folder.exists():
                self._folders.append(str(folder))
                self._awaited.clear()
        self._changes_path = any("sys.path" in text for text in source.files.values())

    def failures(self, file: str, module: ast.Module) -> Iterator[tuple[Finding, bool]]:
        """Each with whether it is certain."""
        for node in _unconditional(module):
            match node:
                case ast.Import(aliases):
                    names = [alias.name for alias in aliases]
                case ast.ImportFrom(name, aliases, level):
                    names = ["." * level + (name or "")]
                    for lack in self._lacking(file, names[0], aliases):
                        yield (node.lineno, f"`{names[0]}` has no `{lack}`"), True
            for name in names:
                if found := self._failure(file, name):
                    yield (node.lineno, found[0]), found[1]

    def _children(self) -> list[str]:
        """A file may be a child process, whose own folder is then searched."""
        return [file for file, text in self._source.files.items() if "async def" in text]

    def _failure(self, file: str, name: str) -> tuple[str, bool] | None:
        top = name.partition(".")[0]
        if not top and file == self._source.path:
            return "a process's file is in no package: import without the leading dot", True
        if not name.strip(".") or self._local(file, name):
            return None
        if (package := top and self._local(file, top)) or not top:
            here = os.path.dirname(package or file)
            parts = name.lstrip(".").split(".")[bool(top) :]
            is_plain = not name.startswith("..") and not _is_on_disk(parts, here)
            return (f"there is no module `{name}`", True) if is_plain else None
        if self._is_installed(top) or canonicalize_name(top) in self._awaited:
            return None
        if self._awaited:
            doubt = "no dependency has that name, and they are not installed yet"
            return f"`{top}` may not import: {doubt}", False
        return f"`{top}` cannot be imported: {_NAME_IT}", not self._changes_path

    def _lacking(self, file: str, name: str, aliases: list[ast.alias]) -> Iterator[str]:
        """What a module of the project's does not so much as mention."""
        if not (home := self._local(file, name)) or home == file:
            return
        text = self._source.files[home]
        if not any(sign in text for sign in ("import *", "__getattr__", "globals(", "sys.modules")):
            for wanted in (alias.name for alias in aliases if alias.name != "*"):
                is_implicit = wanted.startswith("__") or _is_on_disk(
                    [wanted], os.path.dirname(home)
                )
                if not (is_implicit or re.search(rf"\b{wanted}\b", text)):
                    yield wanted

    def _local(self, file: str, name: str) -> str | None:
        return bundle.module_file(self._source, self._workspace, file, name)

    def _is_installed(self, top: str) -> bool:
        found = PathFinder.find_spec(top, self._folders)
        return bool(found or any(finder.find_spec(top, None) for finder in sys.meta_path))


def _is_on_disk(parts: list[str], folder: str) -> bool:
    """As a folder with no `__init__.py` is, or a compiled module."""
    return bool(PathFinder.find_spec(parts[-1], [os.path.join(folder, *parts[:-1])]))


def _unconditional(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """An import under `if`, `try` or `with` may be meant to fail, or never be reached."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child
        elif isinstance(child, ast.stmt) and not isinstance(child, ast.If | ast.Try | ast.With):
            yield from _unconditional(child)
