"""Which inputs a process declares, as far as can be told with none of a user's code run."""

import ast
import contextlib
import importlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle, references
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.events import Source
from creche.protocol.process.context import Process
from creche.protocol.process.inputs import declared_by
from creche.protocol.process.signatures import input_type

_BASES_WITH_NO_FIELDS = ("Struct", "TypedDict", "BaseModel")


@dataclass(frozen=True)
class Declaration:
    """A process's inputs. The type of a user's is known only to the worker that loads it."""

    names: list[str] | None = None  # None if it takes any, or its code does not show which.
    kind: Any = Any


def declarations(workspace: str) -> dict[str, Declaration]:
    """Those of all the processes that go by a name."""
    found = {}
    for name, path in references.by_name(workspace, LIBRARY).items():
        found[name] = Declaration()
        with contextlib.suppress(CrecheError):  # A broken file must not stop the other processes.
            found[name] = of_source(source_at(str(path), "process", workspace))
    return found


def source_at(path: str, function: str, workspace: str) -> Source:
    """As much of a process's bundle as `of_source` needs."""
    if Path(path).parent == LIBRARY:
        return Source(f"{references.BUILT_IN}/{Path(path).name}", function)
    return bundle.code_of(path, function, workspace)


def of_function(function: Process) -> Declaration:
    kind = input_type(function)
    return Declaration(declared_by(kind), kind)


def of_source(source: Source) -> Declaration:
    if source.path.startswith(references.BUILT_IN):
        module = importlib.import_module(f"creche._processes.{Path(source.path).stem}")
        function = getattr(module, source.function, None)
        return of_function(function) if function else Declaration()
    classes: dict[str, ast.ClassDef] = {}
    for path in sorted(source.files, key=source.path.__eq__):  # Its own file's names win.
        classes |= {n.name: n for n in _statements(source, path) if isinstance(n, ast.ClassDef)}
    for node in _statements(source, source.path):
        match node:
            case ast.AsyncFunctionDef(name, ast.arguments(args=[first, *_])):
                if name == source.function and first.annotation:
                    return Declaration(_fields(first.annotation, classes))
    return Declaration()


def _statements(source: Source, path: str) -> list[ast.stmt]:
    try:
        return ast.parse(source.files[path]).body
    except bundle.PARSE_ERRORS:  # It fails if it is ever imported.
        return []


def _fields(reference: ast.expr, classes: dict[str, ast.ClassDef]) -> list[str] | None:
    """The fields of the class that an expression names, with those it inherits. None if unsure."""
    name = ast.unparse(reference).strip("'").removesuffix(" | None").rpartition(".")[2]
    if name not in classes:
        return [] if name in _BASES_WITH_NO_FIELDS else None
    definition = classes[name]
    keywords = {node.arg for node in ast.walk(definition) if isinstance(node, ast.keyword)}
    if keywords & {"rename", "name", "alias"}:  # Its inputs are not called as its fields are.
        return None
    others = {other: node for other, node in classes.items() if other != name}
    fields = []
    for base in definition.bases:
        inherited = _fields(base, others)
        if inherited is None:
            return None
        fields += inherited
    own = (node for node in definition.body if isinstance(node, ast.AnnAssign))
    return fields + [ast.unparse(n.target) for n in own if "ClassVar" not in ast.dump(n.annotation)]
