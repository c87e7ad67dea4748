"""Finds, by reading a file, the steps that change something which the process reads.

A replay does not call a step, so it would miss the change. A change that only steps can see, as to
a cache or a connection, does no harm and is not reported.
"""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Finding = tuple[int, str]  # A line, and what is wrong with it.
_ITEM = "[…]"
_CONTAINERS = {"list", "dict", "set", "deque", "defaultdict", "counter", "ordereddict", "sorted"}
_DISPLAYS = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp
_MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "sort", "reverse"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
}


@dataclass(frozen=True)
class _Use:
    """A read or a change of a variable, or of a part of one, such as `tally.count`."""

    scope: ast.AST  # The function or module that the variable belongs to.
    path: tuple[str, ...]
    kind: Literal["read", "store", "mutator"]  # A mutator is a change if it is a container's.
    node: ast.expr
    in_step: bool = False

    def overlaps(self, other: "_Use") -> bool:
        parts = zip(self.path, other.path, strict=False)
        return self.scope is other.scope and all(mine == theirs for mine, theirs in parts)


class Steps:
    """What the steps of one file change.

    `contexts` has the functions that take a context, with its name. `replayed` gives the nodes of a
    function that run on a replay.
    """

    def __init__(
        self,
        module: ast.Module,
        contexts: Mapping[Function, str],
        replayed: Callable[[ast.AST, str], Iterable[ast.AST]],
    ) -> None:
        self._names = _Names(module)
        self._contexts = contexts
        self._replayed = replayed
        self._known: dict[tuple[Function, bool], set[_Use]] = {}
        self._changed_arguments: set[Finding] = set()
        self._uses = {use for function in contexts for use in self._uses_in(function, False)}

    def changed_arguments(self) -> set[Finding]:
        return self._changed_arguments

    def changed_variables(self) -> Iterator[Finding]:
        reads = [use for use in self._uses if use.kind == "read" and not use.in_step]
        for change in (use for use in self._uses if use.in_step and self._is_change(use)):
            # A helper that fills a cache and reads it gives the same to whoever calls it.
            helper = self._names.scope_around(change.node)
            readers = {self._names.scope_around(r.node) for r in reads if r.overlaps(change)}
            if isinstance(helper, ast.FunctionDef):
                readers.discard(helper)
            if readers:
                name = ".".join(change.path).partition(f".{_ITEM}")[0]
                problem = f"a step changes `{name}` for the process, but a replay skips steps"
                yield change.node.lineno, f"{problem}: return the value instead"

    def _is_change(self, use: _Use) -> bool:
        is_container = use.kind == "mutator" and self._names.is_container(use.scope, use.path)
        return use.kind == "store" or is_container

    def _uses_in(self, function: Function, in_step: bool) -> set[_Use]:
        if (function, in_step) not in self._known:
            uses = self._known[function, in_step] = set()  # It may call itself.
            ctx = self._contexts.get(function, "")
            nodes = ast.walk(function) if in_step else self._replayed(function, ctx)
            uses.update([use for node in nodes for use in self._uses_at(node, in_step)])
        return self._known[function, in_step]

    def _uses_at(self, node: ast.AST, in_step: bool) -> Iterator[_Use]:
        match node:
            case ast.Call(_, [function, *arguments], keywords) if self._is_step(node):
                yield from self._step(function, arguments, keywords)
            case ast.Call(function, arguments, keywords):
                yield from self._call(function, arguments, keywords, in_step)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                if not isinstance(node.ctx, ast.Load):
                    yield from self._use(node, "store", in_step)
                elif self._is_read_whole(node):
                    yield from self._use(node, "read", in_step)

    def _is_step(self, call: ast.Call) -> bool:
        match call.func:
            case ast.Attribute(ast.Name(owner), "step"):
                return owner in self._contexts.values()
        return False

    def _is_read_whole(self, node: ast.expr) -> bool:
        """Not just on the way to a part of it, nor handed to a function whose uses are followed."""
        match parent := self._names.parents[node]:
            case ast.Attribute(owner) | ast.Subscript(owner):
                return owner is not node
            case ast.Call(function, arguments):
                is_called = node is function or (self._is_step(parent) and node is arguments[0])
                return not (is_called or self._names.function(function)[0])
        return True

    def _step(
        self, function: ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> Iterator[_Use]:
        match function:
            case ast.Call(ast.Name("partial") | ast.Attribute(_, "partial"), [inner, *first], more):
                yield from self._step(inner, first + arguments, more + keywords)
                return
        # Its arguments are copies, so they stand for no variable.
        copies: list[ast.expr] = [ast.Constant(None) for _ in arguments]
        by_name = [ast.keyword(keyword.arg, ast.Constant(None)) for keyword in keywords]
        yield from self._call(function, copies, by_name, True)
        callee, receiver = self._names.function(function)
        if callee is None:
            return
        given = _bound(callee, [*receiver, *arguments], keywords)
        for use in self._uses_in(callee, True):
            name = use.path[0]
            is_argument = name in given and given[name] not in receiver
            if is_argument and use.kind != "read" and self._names.is_parameter(use, callee):
                problem = f"a step gets a copy of `{name}`, so the process will not see this change"
                self._changed_arguments.add((use.node.lineno, f"{problem}: return the value"))

    def _call(
        self,
        function: ast.expr,
        arguments: list[ast.expr],
        keywords: list[ast.keyword],
        in_step: bool,
    ) -> Iterator[_Use]:
        callee, receiver = self._names.function(function)
        if callee:
            given = _defaults(callee) | _bound(callee, [*receiver, *arguments], keywords)
            for use in list(self._uses_in(callee, in_step)):
                if not self._names.is_within(use.scope, callee):
                    yield use
                elif self._names.is_parameter(use, callee):
                    argument = given.get(use.path[0])
                    if found := argument and self._names.path(argument):
                        scope, path = found
                        yield replace(use, scope=scope, path=path + use.path[1:])
        elif isinstance(function, ast.Attribute):
            yield from self._use(function.value, "read", in_step)
            if function.attr in _MUTATORS:
                yield from self._use(function.value, "mutator", in_step)
            elif ast.unparse(function.value) in (f"{c}.random" for c in self._contexts.values()):
                yield from self._use(function.value, "store", in_step)  # Each draw moves it on.

    def _use(
        self, node: ast.expr, kind: Literal["read", "store", "mutator"], in_step: bool
    ) -> Iterator[_Use]:
        if found := self._names.path(node):
            yield _Use(*found, kind, node, in_step)


class _Names:
    """Which variable each name in a file stands for, and what is known of its value."""

    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self.parents = {child: n for n in ast.walk(module) for child in ast.iter_child_nodes(n)}
        self._outer = {
            (self.scope_around(node), name): node
            for node in self.parents
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        # The nodes that give each variable a value, and each attribute by its name alone.
        self._bindings: dict[tuple[ast.AST, str], list[ast.AST]] = defaultdict(list)
        self._attributes: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self.parents:
            match node:
                case (
                    ast.Name(name, ast.Store())
                    | ast.arg(name)
                    | ast.FunctionDef(name)
                    | ast.AsyncFunctionDef(name)
                    | ast.ClassDef(name)
                ):
                    if isinstance(scope := self.scope_around(node), ast.ClassDef):
                        self._attributes[name].append(node)
                    if (scope, name) not in self._outer:
                        self._bindings[scope, name].append(node)
                case ast.Attribute(_, name, ast.Store()):
                    self._attributes[name].append(node)

    def scope_around(self, node: ast.AST) -> ast.AST:
        while True:
            parent = self.parents[node]
            if isinstance(parent, ast.arguments) and not isinstance(node, ast.arg):
                node = self.parents[parent]  # A default is evaluated outside its function.
            elif isinstance(parent, Function | ast.ClassDef | ast.Module):
                return parent
            elif isinstance(parent, ast.arguments):
                return self.parents[parent]
            else:
                node = parent

    def is_within(self, node: ast.AST, function: Function) -> bool:
        while node is not function and node is not self._module:
            node = self.parents[node]
        return node is function

    def is_parameter(self, use: _Use, function: Function) -> bool:
        """One that still holds what was passed."""
        bindings = self._bindings[use.scope, use.path[0]]
        return use.scope is function and all(isinstance(node, ast.arg) for node in bindings)

    def path(self, node: ast.AST) -> tuple[ast.AST, tuple[str, ...]] | None:
        """The scope of the variable that an expression begins with, and the way from there."""
        match node:
            case ast.Name(name):
                return self._scope_of(node), (name,)
            case ast.Attribute(owner) | ast.Subscript(owner) if found := self.path(owner):
                return found[0], (*found[1], getattr(node, "attr", _ITEM))
        return None

    def function(self, node: ast.expr) -> tuple[Function | None, list[ast.expr]]:
        """The function in this file that `node` stands for, and its object if it is a method."""
        for meaning in [node, *self._meanings(node)]:
            if isinstance(meaning, Function):
                return meaning, []
        owner, name = (node.value, node.attr) if isinstance(node, ast.Attribute) else (node, "")
        for kind in self._classes(owner):
            for method in self._bindings[kind, name or "__call__"]:
                is_static = "staticmethod" in map(
                    ast.unparse, getattr(method, "decorator_list", ())
                )
                if isinstance(method, Function) and not is_static:
                    return method, [owner]
        return None, []

    def is_container(self, scope: ast.AST, path: tuple[str, ...]) -> bool:
        """Another object's `add` or `update` may well change only the world outside."""
        bindings = self._attributes[path[-1]] if path[1:] else self._bindings[scope, path[0]]
        for value in (value for node in bindings for value in self._values(node)):
            maker = ast.unparse(value).partition("(")[0].partition("[")[0].rpartition(".")[2]
            if isinstance(value, _DISPLAYS | ast.Await) or maker.lower() in _CONTAINERS:
                return True
        return path[-1] == _ITEM

    def _scope_of(self, name: ast.Name) -> ast.AST:
        scope = self.scope_around(name)
        while scope is not self._module:
            if isinstance(self._outer.get((scope, name.id)), ast.Global):
                break
            if self._bindings[scope, name.id] and not isinstance(scope, ast.ClassDef):
                return scope
            scope = self.scope_around(scope)
        return self._module

    def _meanings(self, node: ast.AST) -> list[ast.AST]:
        if not isinstance(node, ast.Name):
            return []
        bindings = self._bindings[self._scope_of(node), node.id]
        return [value for binding in bindings for value in self._values(binding)]

    def _values(self, binding: ast.AST) -> list[ast.AST]:
        """The definition, the value or the annotation that a binding gives."""
        match binding, self.parents[binding]:
            case ast.arg(_, annotation), ast.arguments(args=[first, *_]) as arguments:
                owner = self.scope_around(self.parents[arguments])
                is_self = binding is first and isinstance(owner, ast.ClassDef)
                return [owner] if is_self else [annotation] if annotation else []
            case ast.expr(), ast.Assign(_, value):
                return [value]
            case ast.expr(), ast.AnnAssign(_, annotation, value):
                return [annotation, value] if value else [annotation]
            case ast.expr(), ast.Tuple(targets) as together:
                values = getattr(getattr(self.parents[together], "value", None), "elts", ())
                return [v for t, v in zip(targets, values, strict=False) if t is binding]
        return [binding] if isinstance(binding, ast.stmt) else []

    def _classes(self, instance: ast.expr) -> Iterator[ast.ClassDef]:
        for value in self._meanings(instance):
            named = self._meanings(value.func if isinstance(value, ast.Call) else value)
            yield from (kind for kind in [value, *named] if isinstance(kind, ast.ClassDef))


def _bound(
    function: Function, arguments: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> dict[str, ast.expr]:
    """The expression that each parameter is given."""
    names = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
    by_name = {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
    return dict(zip(names, arguments, strict=False)) | by_name


def _defaults(function: Function) -> dict[str, ast.expr]:
    names = [parameter.arg for parameter in function.args.posonlyargs + function.args.args]
    return dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
