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

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Finder = Callable[[str, str], str | None]  # The file of a dotted name, as another file imports it.
Patterns = set[str]
_ANY = "*"
# A pattern's first character says where it came from, unless it was only written out.
_ANCHORS = _FILE, _PACKAGE = "\0", "\1"
_MOST_PATTERNS = 256
_SAME_PATH = {"Path", "PurePath", "str", "fspath", "abspath", "realpath", "normpath", "as_file"}
_SAME_ITEMS = {"sorted", "list", "tuple", "reversed"}
_LISTINGS = {"glob": "", "rglob": "**/", "iterdir": ""}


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
        self._file: dict[ast.AST, str] = {}
        self._parent: dict[ast.AST, ast.AST] = {}
        self._bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        self._mentions: dict[str, list[ast.expr]] = defaultdict(list)
        self._known: dict[ast.AST, Patterns] = {}
        for file, text in files.items():
            with contextlib.suppress(SyntaxError, ValueError):  # It fails if it is ever imported.
                self._index(file, ast.parse(text))

    def __iter__(self) -> Iterator[Read]:
        """A step sees the disk, so its reads count only where they are of a package's resources."""
        for call in (node for node in self._parent if isinstance(node, ast.Call)):
            with contextlib.suppress(RecursionError):
                paths = self._read_by(call)
                in_step = any(p.startswith(_ANCHORS) for p in paths) and self._is_in_step(call)
                starts = _PACKAGE if in_step else _ANCHORS
                anchored = (p[1:] for p in paths if p.startswith(starts))
                if found := {os.path.normpath(p) for p in anchored if _FILE not in p}:
                    is_listing = _name(call.func) in _LISTINGS
                    is_known = all(path.startswith(starts) for path in paths)
                    yield Read(self._file[call], call, sorted(found), is_known, is_listing, in_step)

    def _index(self, file: str, module: ast.Module) -> None:
        self._modules[file] = module
        for parent in ast.walk(module):
            for node in ast.iter_child_nodes(parent):
                self._file[node], self._parent[node] = file, parent
                match node:
                    case ast.Name(name, ast.Store()) | ast.arg(name):
                        self._bindings[self._scope(node), name].append(node)
                    case ast.alias(name, other):
                        bound = other or name.partition(".")[0]
                        self._bindings[self._scope(node), bound].append(node)
                    case ast.Name(name) | ast.Attribute(_, name):
                        self._mentions[name].append(node)

    def _read_by(self, call: ast.Call) -> Patterns:
        name, arguments = _name(call.func), call.args
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        if name in RESOURCE_CALLS and len(arguments) > 1 and (top := self._package(call)):
            return _joined(top, self._value(arguments[1]))
        if name in _LISTINGS:
            return self._value(call)
        if name == "open":
            given = [owner, *arguments] if owner and _name(owner) != "io" else arguments
            modes = [*given[1:2], *(k.value for k in call.keywords if k.arg == "mode")]
            reads = all(isinstance(m, ast.Constant) and is_reading(str(m.value)) for m in modes)
            return self._any_of(given[:1]) if reads else set()
        if owner and name in ("read_text", "read_bytes", "exists", "is_file") and not arguments:
            return self._value(owner)
        return set()

    def _value(self, node: ast.AST) -> Patterns:
        """What an expression may be, or for a collection, what its items may be."""
        if node not in self._known:
            self._known[node] = set()  # It may be defined by itself.
            found = self._evaluate(node)
            self._known[node] = found if 0 < len(found) <= _MOST_PATTERNS else {_ANY}
        return self._known[node]

    def _evaluate(self, node: ast.AST) -> Patterns:
        match node:
            case ast.Constant(str(text)) if not any(anchor in text for anchor in _ANCHORS):
                return {glob.escape(text)}
            case ast.Name("__file__"):
                return {_FILE + glob.escape(self._file[node])}
            case ast.Name():
                return self._any_of(self._meanings(node))
            case ast.Attribute(owner, "parent"):
                return _above(self._value(owner), 1)
            case ast.Attribute(owner, "__file__"):
                return {_FILE + glob.escape(file) for file in self._files_of(owner)}
            case ast.Attribute(owner, name):
                return self._any_of(self._globals(self._files_of(owner), name))
            case ast.Subscript(ast.Attribute(owner, "parents"), ast.Constant(int(number))):
                return _above(self._value(owner), min(number, 99) + 1)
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
                return self._any_of(self._globals(self._imported(node, whole=False), name))
        return set()

    def _result(self, call: ast.Call) -> Patterns:
        name, given = _name(call.func), [self._value(argument) for argument in call.args]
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
        return _above(given[0], 1) if name == "dirname" else set()

    def _package(self, call: ast.Call) -> Patterns:
        """The folder of the package that a call of `importlib.resources` or `pkgutil` names."""
        match call.args[:1] or [keyword.value for keyword in call.keywords]:
            case [] | [ast.Name("__package__" | "__name__")]:
                files = [self._file[call]]
            case [anchor, *_]:
                named = (self._find(self._file[call], name) for name in self._value(anchor))
                files = [*self._files_of(anchor), *filter(None, named)]
        return {_PACKAGE + glob.escape(os.path.dirname(file)) for file in files}

    def _any_of(self, nodes: Iterable[ast.AST]) -> Patterns:
        return {pattern for node in nodes for pattern in self._value(node)}

    def _text(self, parts: list[ast.expr]) -> Patterns:
        return {re.sub(r"\*+", _ANY, "".join(each)) for each in _product(map(self._value, parts))}

    def _meanings(self, name: ast.Name) -> list[ast.AST]:
        scope = self._scope(name)
        while not (self._bindings[scope, name.id] or isinstance(scope, ast.Module)):
            scope = self._scope(scope)
        return list(map(self._assigned, self._bindings[scope, name.id]))

    def _globals(self, files: Iterable[str], name: str) -> list[ast.AST]:
        modules = (self._modules[file] for file in files if file in self._modules)
        return [self._assigned(node) for module in modules for node in self._bindings[module, name]]

    def _assigned(self, binding: ast.AST) -> ast.AST:
        if isinstance(binding, ast.Name):
            for field in ("value", "iter", "context_expr"):
                if isinstance(value := getattr(self._parent[binding], field, None), ast.expr):
                    return value
            return ast.Constant(None)
        return binding

    def _arguments(self, parameter: ast.arg) -> Iterator[ast.AST]:
        """What the calls of its function give a parameter."""
        function = self._scope(parameter)
        assert isinstance(function, Function)
        named = [*function.args.posonlyargs, *function.args.args]
        defaults = dict(zip(reversed(named), reversed(function.args.defaults), strict=False))
        is_method = isinstance(self._parent[function], ast.ClassDef)
        for mention in self._mentions[getattr(function, "name", "")]:
            given: dict[str | None, ast.expr] = {}
            if isinstance(call := self._parent[mention], ast.Call) and call.func is mention:
                given |= {p.arg: v for p, v in zip(named[is_method:], call.args, strict=False)}
                given |= {keyword.arg: keyword.value for keyword in call.keywords}
            yield given.get(parameter.arg) or defaults.get(parameter) or ast.Constant(None)

    def _files_of(self, module: ast.expr) -> list[str]:
        """The files of the project's module that an expression names."""
        _, *rest = ast.unparse(module).split(".")
        while isinstance(module, ast.Attribute):
            module = module.value
        meanings = self._meanings(module) if isinstance(module, ast.Name) else []
        aliases = (node for node in meanings if isinstance(node, ast.alias))
        return [file for alias in aliases for file in self._imported(alias, True, *rest)]

    def _imported(self, alias: ast.alias, whole: bool, *inside: str) -> list[str]:
        """The file of what is imported, or if not `whole`, of the module that it comes from."""
        statement = self._parent[alias]
        if isinstance(statement, ast.ImportFrom):
            dots, parts = "." * statement.level, [statement.module, alias.name if whole else None]
        else:
            dots, parts = "", [alias.name if alias.asname else alias.name.partition(".")[0]]
        found = self._find(self._file[alias], dots + ".".join(filter(None, [*parts, *inside])))
        return [found] if found else []

    def _is_in_step(self, call: ast.Call) -> bool:
        """Whether only steps and cleanups get to it, going by the names of functions."""
        seen, is_step = {self._scope(call)}, False
        for scope in (unread := list(seen)):
            is_lambda = isinstance(scope, ast.Lambda)
            if not (uses := [scope] if is_lambda else self._mentions[getattr(scope, "name", "")]):
                return False  # It is a module, or a process.
            if isinstance(scope, ast.AsyncFunctionDef) and scope.name == "process":
                return False  # Whatever else has that name.
            callers = {self._scope(use) for use in uses if not self._is_deferred(use)} - seen
            is_step |= any(map(self._is_deferred, uses))
            unread += callers
            seen |= callers
        return is_step

    def _is_deferred(self, function: ast.AST) -> bool:
        match call := self._parent[function]:
            case ast.Call(taker, [first, *_]) if first is function:
                if _name(taker) == "partial":
                    return self._is_deferred(call)
                return _name(taker) in ("step", "on_cleanup")
        return False

    def _scope(self, node: ast.AST) -> ast.AST:
        while not isinstance(node := self._parent[node], Function | ast.Module):
            pass
        return node


def _name(node: ast.expr) -> str:
    return str(getattr(node, "attr", None) or getattr(node, "id", ""))


def _above(paths: Patterns, levels: int) -> Patterns:
    above = os.path.join(*[os.pardir] * levels)
    return {p[0] + os.path.normpath(f"{p[1:]}/{above}") for p in paths if p.startswith(_ANCHORS)}


def _joined(*parts: Patterns) -> Patterns:
    return {os.path.join(*each) for each in _product(parts)}


def _product(parts: Iterable[Patterns]) -> Iterator[tuple[str, ...]]:
    return itertools.islice(itertools.product(*parts), _MOST_PATTERNS + 1)
