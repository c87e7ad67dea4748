"""Finds the files that code reads beside itself, by reading that code. None of it is run.

A path is worked out as a glob pattern, in which `*` stands for what only a run can know. It counts
only if it begins at `__file__` or at a package, since any other path is into the work itself.
"""

import ast
import contextlib
import glob
import itertools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

from creche.actors.worker.overlay import RESOURCE_CALLS, is_reading
from creche.actors.worker.scopes import (
    Function,
    Scopes,
    defaults_of,
    last_name,
    passed_to,
    relative_name,
)

Finder = Callable[[str, str], str | None]  # The file of a dotted name, as another file imports it.
Patterns = set[str]
_ANY = "*"
_UNKNOWN = ast.Constant(None)  # Stands for a value that reading the code does not reveal.
# A pattern's first character is an anchor that says where it began, unless it was only written out.
_FILE = "\0"
_PACKAGE = "\1"
_ANCHORS = (_FILE, _PACKAGE)
_MOST_PATTERNS = 256
_MOST_LEVELS = 100
_SAME_PATH = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "normpath", "as_file"}
_SAME_ITEMS = {"sorted", "list", "tuple", "reversed"}
_LISTINGS = {"glob": "", "rglob": "**/", "iterdir": ""}  # What each puts before its pattern.


class Read(NamedTuple):
    """One call that reads files, or lists them."""

    file: str
    call: ast.Call
    patterns: list[str]
    is_known: bool  # Or else it may read other files too.
    is_listing: bool
    in_step: bool


class Reads:
    """The reads of some files of code."""

    def __init__(self, files: Mapping[str, str], find: Finder) -> None:
        self._find = find
        self._modules: dict[str, ast.Module] = {}
        for file, text in files.items():
            with contextlib.suppress(SyntaxError, ValueError):  # It fails if it is ever imported.
                self._modules[file] = ast.parse(text)
        self._files = {module: file for file, module in self._modules.items()}
        self._scopes = Scopes(self._modules.values())
        self._mentions: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self._scopes.parents:
            match node:
                case ast.Name(name, ast.Load() | ast.Del()) | ast.Attribute(_, name):
                    self._mentions[name].append(node)
        self._values: dict[ast.AST, Patterns] = {}

    def __iter__(self) -> Iterator[Read]:
        for node in self._scopes.parents:
            if isinstance(node, ast.Call):
                with contextlib.suppress(RecursionError):
                    if read := self._as_read(node):
                        yield read

    def _as_read(self, call: ast.Call) -> Read | None:
        """A call's read, if any. A step sees the disk, so only its reads of resources count."""
        paths = self._read_by(call)
        if not any(path.startswith(_ANCHORS) for path in paths):
            return None
        in_step = self._is_in_step(call)
        anchors = _PACKAGE if in_step else _ANCHORS
        anchored = (path[1:] for path in paths if path.startswith(anchors))
        patterns = {os.path.normpath(path) for path in anchored if _FILE not in path}
        if not patterns:
            return None
        return Read(
            file=self._file_of(call),
            call=call,
            patterns=sorted(patterns),
            is_known=all(path.startswith(anchors) for path in paths),
            is_listing=last_name(call.func) in _LISTINGS,
            in_step=in_step,
        )

    def _read_by(self, call: ast.Call) -> Patterns:
        name = last_name(call.func)
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if name in RESOURCE_CALLS and len(call.args) > 1 and (package := self._package(call)):
            return _joined(package, self._value(call.args[1]))
        if name in _LISTINGS:
            return self._value(call)
        if name == "open":
            given = [owner, *call.args] if owner and last_name(owner) != "io" else call.args
            modes = [*given[1:2], *(k.value for k in call.keywords if k.arg == "mode")]
            reads = all(isinstance(m, ast.Constant) and is_reading(str(m.value)) for m in modes)
            return self._any_of(given[:1]) if reads else set()
        if owner and name in ("read_text", "read_bytes", "exists", "is_file") and not call.args:
            return self._value(owner)
        return set()

    def _value(self, node: ast.AST) -> Patterns:
        """What an expression may be, or for a collection, what its items may be."""
        if node not in self._values:
            self._values[node] = set()  # It may be defined by itself.
            found = self._evaluate(node)
            is_known = found and len(found) <= _MOST_PATTERNS
            self._values[node] = found if is_known else {_ANY}
        return self._values[node]

    def _evaluate(self, node: ast.AST) -> Patterns:
        match node:
            case ast.Constant(str(text)) if not any(anchor in text for anchor in _ANCHORS):
                return {glob.escape(text)}
            case ast.Name("__file__"):
                return {_FILE + glob.escape(self._file_of(node))}
            case ast.Name():
                return self._any_of(self._meanings(node))
            case ast.Attribute(owner, "parent"):
                return _above(self._value(owner), 1)
            case ast.Attribute(owner, "__file__"):
                return {_FILE + glob.escape(file) for file in self._module_files(owner)}
            case ast.Attribute(owner, name):
                return self._any_of(self._globals(self._module_files(owner), name))
            case ast.Subscript(ast.Attribute(owner, "parents"), ast.Constant(int(number))):
                return _above(self._value(owner), min(number + 1, _MOST_LEVELS))
            case ast.BinOp(left, ast.Div(), right):
                return _joined(self._value(left), self._value(right))
            case ast.BinOp(left, ast.Add(), right):
                return self._text([left, right])
            case ast.JoinedStr(parts):
                return self._text(parts)
            case ast.FormattedValue(value, -1, None):
                return self._value(value)
            case ast.IfExp(_, one, other):
                return self._any_of([one, other])
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return self._any_of(items)
            case ast.Call():
                return self._result(node)
            case ast.arg():
                return self._any_of(self._arguments(node))
            case ast.alias(name):
                return self._any_of(self._globals(self._imported_from(node), name))
        return set()

    def _result(self, call: ast.Call) -> Patterns:
        """What a call may return, if it is one of those that make paths."""
        name = last_name(call.func)
        given = [self._value(argument) for argument in call.args]
        owner = self._value(call.func.value) if isinstance(call.func, ast.Attribute) else {_ANY}
        if name == "files":
            return self._package(call)
        if name in ("resolve", "absolute"):
            return owner
        if name in _LISTINGS:
            match call.args:
                case [ast.Constant(str(pattern))]:
                    return _joined(owner, {_LISTINGS[name] + pattern})
            return _joined(owner, {_LISTINGS[name] + _ANY})
        if name == "joinpath":
            return _joined(owner, *given)
        if not given:
            return set()
        if name in _SAME_PATH | _SAME_ITEMS or ast.unparse(call.func).endswith("path.join"):
            return _joined(*given)
        if name == "with_name":
            return _joined(_above(owner, 1), given[0])
        if name == "with_suffix":
            return {os.path.splitext(path)[0] + suffix for path in owner for suffix in given[0]}
        if name == "dirname":
            return _above(given[0], 1)
        return set()

    def _package(self, call: ast.Call) -> Patterns:
        """The folder of the package that a call of `importlib.resources` or `pkgutil` names."""
        match call.args[:1] or [keyword.value for keyword in call.keywords]:
            case [] | [ast.Name("__package__" | "__name__")]:
                files = [self._file_of(call)]
            case [package, *_]:
                named = (self._find(self._file_of(call), name) for name in self._value(package))
                files = [*self._module_files(package), *filter(None, named)]
        return {_PACKAGE + glob.escape(os.path.dirname(file)) for file in files}

    def _any_of(self, nodes: Iterable[ast.AST]) -> Patterns:
        return {pattern for node in nodes for pattern in self._value(node)}

    def _text(self, parts: list[ast.expr]) -> Patterns:
        """What the parts may be when they are put end to end."""
        texts = map("".join, _product(map(self._value, parts)))
        return {re.sub(r"\*+", _ANY, text) for text in texts}

    def _file_of(self, node: ast.AST) -> str:
        return self._files[self._scopes.module_of(node)]

    def _meanings(self, name: ast.Name) -> list[ast.AST]:
        """The expressions, parameters and imports that a name may stand for."""
        return [self._assigned(binding) for binding in self._scopes.bindings_of(name)]

    def _globals(self, files: Iterable[str], name: str) -> list[ast.AST]:
        """The meanings of a name at the top level of these files."""
        modules = (self._modules[file] for file in files if file in self._modules)
        bindings = (node for module in modules for node in self._scopes.bindings(module, name))
        return [self._assigned(binding) for binding in bindings]

    def _assigned(self, binding: ast.AST) -> ast.AST:
        """The expression that gives a target its value. Any other binding is its own meaning."""
        if not isinstance(binding, ast.Name):
            return binding
        match self._scopes.parents[binding]:
            case (
                ast.Assign(value=value)
                | ast.AnnAssign(value=ast.expr() as value)
                | ast.AugAssign(value=value)
                | ast.NamedExpr(value=value)
                | ast.For(iter=value)
                | ast.AsyncFor(iter=value)
                | ast.comprehension(iter=value)
                | ast.withitem(context_expr=value)
            ):
                return value
        return _UNKNOWN

    def _arguments(self, parameter: ast.arg) -> Iterator[ast.AST]:
        """What the calls of its function give a parameter."""
        function = self._scopes.around(parameter)
        assert isinstance(function, Function)
        is_method = isinstance(self._scopes.parents[function], ast.ClassDef)
        receiver = [_UNKNOWN] if is_method else []
        for mention in self._mentions_of(function):
            given = defaults_of(function)
            call = self._scopes.parents[mention]
            if isinstance(call, ast.Call) and call.func is mention:
                given |= passed_to(function, [*receiver, *call.args], call.keywords)
            yield given.get(parameter.arg, _UNKNOWN)

    def _mentions_of(self, scope: Function | ast.Module) -> list[ast.AST]:
        """The uses of a function, going only by its name."""
        if isinstance(scope, ast.Lambda | ast.Module):
            return []
        return self._mentions[scope.name]

    def _module_files(self, module: ast.expr) -> list[str]:
        """The files of the project's module that an expression names."""
        _, *inside = ast.unparse(module).split(".")
        while isinstance(module, ast.Attribute):
            module = module.value
        meanings = self._meanings(module) if isinstance(module, ast.Name) else []
        aliases = (node for node in meanings if isinstance(node, ast.alias))
        return [file for alias in aliases for file in self._imported(alias, inside)]

    def _imported(self, alias: ast.alias, inside: list[str]) -> list[str]:
        """The file, if any, of the module that an import binds, or of one `inside` that."""
        statement = self._scopes.parents[alias]
        if isinstance(statement, ast.Import) and not alias.asname:
            return self._resolve(statement, [alias.name.partition(".")[0], *inside])
        return self._resolve(statement, [alias.name, *inside])

    def _imported_from(self, alias: ast.alias) -> list[str]:
        """The file, if any, of the module that an imported name comes from."""
        statement = self._scopes.parents[alias]
        return self._resolve(statement, []) if isinstance(statement, ast.ImportFrom) else []

    def _resolve(self, statement: ast.AST, parts: list[str]) -> list[str]:
        """The file, if any, of a module's name, which continues the statement's `from`."""
        dotted = ".".join(parts)
        if isinstance(statement, ast.ImportFrom):
            dotted = ".".join(filter(None, [statement.module, dotted]))
            dotted = relative_name(dotted, statement.level)
        file = self._find(self._file_of(statement), dotted)
        return [file] if file else []

    def _is_in_step(self, call: ast.Call) -> bool:
        """Whether only steps and cleanups get to a call, going by the names of functions."""
        queue = [self._scopes.function_around(call)]
        is_step = False
        for scope in queue:
            if isinstance(scope, ast.AsyncFunctionDef) and scope.name == "process":
                return False  # Whatever else has that name.
            uses = [scope] if isinstance(scope, ast.Lambda) else self._mentions_of(scope)
            if not uses:
                return False  # It is a module, or a process.
            for use in uses:
                if self._is_deferred(use):
                    is_step = True
                elif (caller := self._scopes.function_around(use)) not in queue:
                    queue.append(caller)
        return is_step

    def _is_deferred(self, function: ast.AST) -> bool:
        """Whether this use of a function hands it to `ctx.step` or `ctx.on_cleanup`."""
        call = self._scopes.parents[function]
        match call:
            case ast.Call(taker, [first, *_]) if first is function:
                if last_name(taker) == "partial":
                    return self._is_deferred(call)
                return last_name(taker) in ("step", "on_cleanup")
        return False


def _above(paths: Patterns, levels: int) -> Patterns:
    """The folders so many levels above those of the paths that have an anchor."""
    up = "/".join(itertools.repeat(os.pardir, levels))
    anchored = (path for path in paths if path.startswith(_ANCHORS))
    return {path[0] + os.path.normpath(f"{path[1:]}/{up}") for path in anchored}


def _joined(*parts: Patterns) -> Patterns:
    return {os.path.join(*each) for each in _product(parts)}


def _product(parts: Iterable[Patterns]) -> Iterator[tuple[str, ...]]:
    """Each combination of the parts. It stops once there are too many to be of use."""
    return itertools.islice(itertools.product(*parts), _MOST_PATTERNS + 1)
