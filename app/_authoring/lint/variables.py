"""What reading a file can tell of its variables: which is meant, and what kind of value it has."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from creche.actors.worker.scopes import Function, Scope, Scopes, bound_name

_ITEM = "[…]"  # Stands in a path for any subscript.
_CONTAINERS = {"list", "dict", "set", "deque", "defaultdict", "counter", "ordereddict", "sorted"}
_DISPLAYS = ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp | ast.SetComp


class Variable(NamedTuple):
    """A variable, or a part of one, such as `tally.count`."""

    scope: Scope
    path: tuple[str, ...]  # The variable's name, and then the way to the part.

    def __str__(self) -> str:
        """As it is written, up to the first subscript."""
        return ".".join(self.path).partition(f".{_ITEM}")[0]

    def overlaps(self, other: "Variable") -> bool:
        """Whether they are the same, or one is a part of the other."""
        parts = zip(self.path, other.path, strict=False)
        return self.scope is other.scope and all(mine == theirs for mine, theirs in parts)

    def part(self, *way: str) -> "Variable":
        return Variable(self.scope, self.path + way)


class Callee(NamedTuple):
    """A function of this file, as a call names it."""

    function: Function
    receiver: list[ast.expr]  # What comes before the call's arguments: a method's object.


class Variables:
    """The variables of one file."""

    def __init__(self, module: ast.Module) -> None:
        self.scopes = Scopes([module])
        # The nodes that give an attribute a value, by its name alone.
        self._attributes: dict[str, list[ast.AST]] = defaultdict(list)
        for node in self.scopes.parents:
            name = bound_name(node)
            if name and isinstance(self.scopes.around(node), ast.ClassDef):
                self._attributes[name].append(node)
            elif isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
                self._attributes[node.attr].append(node)

    def named_by(self, node: ast.AST) -> Variable | None:
        """The variable that an expression is, or is a part of."""
        match node:
            case ast.Name(name):
                return Variable(self.scopes.owner(node), (name,))
            case ast.Attribute(owner, name) if whole := self.named_by(owner):
                return whole.part(name)
            case ast.Subscript(owner) if whole := self.named_by(owner):
                return whole.part(_ITEM)
        return None

    def callee(self, node: ast.expr) -> Callee | None:
        """The function or the method that an expression stands for, if it is in this file."""
        for meaning in [node, *self._meanings(node)]:
            if isinstance(meaning, Function):
                return Callee(meaning, [])
        if isinstance(node, ast.Attribute):
            return self._method(node.value, node.attr)
        return self._method(node, "__call__")

    def is_parameter(self, variable: Variable, function: Function) -> bool:
        """Whether a variable is a parameter of the function that still holds what was passed."""
        bindings = self.scopes.bindings(variable.scope, variable.path[0])
        return variable.scope is function and all(isinstance(node, ast.arg) for node in bindings)

    def is_container(self, variable: Variable) -> bool:
        """Whether a variable may hold a list, a dict or the like."""
        *owners, name = variable.path
        if name == _ITEM:
            return True
        bindings = self._attributes[name] if owners else self.scopes.bindings(variable.scope, name)
        return any(_may_be_container(value) for node in bindings for value in self._values(node))

    def _method(self, instance: ast.expr, name: str) -> Callee | None:
        for kind in self._classes_of(instance):
            for member in self.scopes.bindings(kind, name):
                if isinstance(member, ast.FunctionDef | ast.AsyncFunctionDef):
                    decorators = map(ast.unparse, member.decorator_list)
                    if "staticmethod" not in decorators:
                        return Callee(member, [instance])
        return None

    def _classes_of(self, instance: ast.expr) -> Iterator[ast.ClassDef]:
        for value in self._meanings(instance):
            maker = value.func if isinstance(value, ast.Call) else value
            for kind in [value, *self._meanings(maker)]:
                if isinstance(kind, ast.ClassDef):
                    yield kind

    def _meanings(self, node: ast.AST) -> list[ast.AST]:
        """The `_values` of all that binds a name. Any other node has none."""
        if not isinstance(node, ast.Name):
            return []
        return [value for each in self.scopes.bindings_of(node) for value in self._values(each)]

    def _values(self, binding: ast.AST) -> list[ast.AST]:
        """The definition, the value or the annotation that a binding gives."""
        parent = self.scopes.parents[binding]
        match binding, parent:
            case ast.arg(_, annotation), ast.arguments(args=[first, *_]):
                outside = self.scopes.around(self.scopes.parents[parent])
                if binding is first and isinstance(outside, ast.ClassDef):
                    return [outside]  # It is `self`.
                return [annotation] if annotation else []
            case ast.expr(), ast.Assign(_, value):
                return [value]
            case ast.expr(), ast.AnnAssign(_, annotation, value):
                return [annotation, value] if value else [annotation]
            case ast.expr(), ast.Tuple(targets):
                match self.scopes.parents[parent]:
                    case ast.Assign(_, ast.Tuple(values) | ast.List(values) | ast.Set(values)):
                        pairs = zip(targets, values, strict=False)
                        return [value for target, value in pairs if target is binding]
            case ast.stmt(), _:
                return [binding]
        return []


def _may_be_container(value: ast.AST) -> bool:
    if isinstance(value, _DISPLAYS | ast.Await):
        return True
    maker = ast.unparse(value).partition("(")[0].partition("[")[0]  # As of `dict[str, int]()`.
    return maker.rpartition(".")[2].lower() in _CONTAINERS
