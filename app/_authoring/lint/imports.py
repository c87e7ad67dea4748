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

from creche._authoring.lint.findings import LineFault, Severity
from creche.actors.home import Home
from creche.actors.worker import bundle
from creche.actors.worker.dependencies import folder_of
from creche.actors.worker.scopes import relative_name
from creche.protocol.journal.events import Source

_REMEDY = "name its package under `dependencies` in a `# /// script` header"
_SIGNS_OF_HIDDEN_NAMES = ("import *", "__getattr__", "globals(", "sys.modules")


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
        for file, text in source.files.items():
            if "async def" in text:  # It may be a child process, whose own folder is searched.
                self._folders.append(os.path.dirname(file))
        self._uninstalled = {canonicalize_name(Requirement(d).name) for d in source.dependencies}
        if around.home:
            folder = folder_of(source.dependencies, around.home.environments, around.workspace)
            if folder.exists():
                self._folders.append(str(folder))
                self._uninstalled.clear()
        self._changes_path = any("sys.path" in text for text in source.files.values())

    def findings(self, file: str, module: ast.Module) -> Iterator[LineFault]:
        """An import that is certain to fail is an error, and one that only may is a warning."""
        for node in _unconditional(module):
            if isinstance(node, ast.Import):
                for alias in node.names:
                    yield from self._missing_module(file, node.lineno, alias.name)
            else:
                name = relative_name(node.module or "", node.level)
                yield from self._missing_module(file, node.lineno, name)
                for member in self._missing_members(file, name, node.names):
                    yield LineFault(node.lineno, f"`{name}` has no `{member}`")

    def _missing_module(self, file: str, line: int, name: str) -> Iterator[LineFault]:
        is_relative = name.startswith(".")
        if is_relative and file == self._source.path:
            yield LineFault(
                line, "a process's file is in no package: import without the leading dot"
            )
            return
        if not name.strip(".") or self._local(file, name):
            return
        top, *inside = name.split(".")  # A relative name has an empty top.
        package = file if is_relative else self._local(file, top)
        if package is None:
            yield from self._missing_package(line, top)
        elif not (name.startswith("..") or _is_on_disk(inside, os.path.dirname(package))):
            yield LineFault(line, f"there is no module `{name}`")

    def _missing_package(self, line: int, top: str) -> Iterator[LineFault]:
        if self._is_installed(top) or canonicalize_name(top) in self._uninstalled:
            return
        if self._uninstalled:
            doubt = "no dependency has that name, and they are not installed yet"
            yield LineFault(line, f"`{top}` may not import: {doubt}", "warning")
        else:
            severity: Severity = "warning" if self._changes_path else "error"
            yield LineFault(line, f"`{top}` cannot be imported: {_REMEDY}", severity)

    def _missing_members(self, file: str, module: str, aliases: list[ast.alias]) -> Iterator[str]:
        """The names that a module of the project's does not so much as mention."""
        module_file = self._local(file, module)
        if module_file is None or module_file == file:
            return
        text = self._source.files[module_file]
        if any(sign in text for sign in _SIGNS_OF_HIDDEN_NAMES):
            return
        for name in (alias.name for alias in aliases if alias.name != "*"):
            is_implicit = name.startswith("__") or _is_on_disk([name], os.path.dirname(module_file))
            if not (is_implicit or re.search(rf"\b{name}\b", text)):
                yield name

    def _local(self, file: str, name: str) -> str | None:
        return bundle.module_file(self._source, self._workspace, file, name)

    def _is_installed(self, top: str) -> bool:
        if PathFinder.find_spec(top, self._folders):
            return True
        return any(finder.find_spec(top, None) for finder in sys.meta_path)


def _is_on_disk(parts: list[str], folder: str) -> bool:
    """Whether the folder has a module that no bundle holds: a compiled one, or a bare folder."""
    return bool(PathFinder.find_spec(parts[-1], [os.path.join(folder, *parts[:-1])]))


def _unconditional(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """The imports outside any `if`, `try` or `with`. Others may be meant to fail, or not be run."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            yield child
        elif isinstance(child, ast.stmt) and not isinstance(child, ast.If | ast.Try | ast.With):
            yield from _unconditional(child)
