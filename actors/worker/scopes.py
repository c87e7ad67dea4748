"""Resolves the names in syntax trees as Python would: which variable each is, and what binds it."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Sequence

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
Scope = ast.Module | ast.ClassDef | Function


class Scopes:
    """The scopes of some modules. A comprehension is taken to be part of the scope around it."""

    def __init__(self, modules: Iterable[ast.Module]) -> None:
        self.parents = {
            child: parent
            for module in modules
            for parent in ast.walk(module)
            for child in ast.iter_child_nodes(parent)
        }
        self._declarations = {
            (self.around(node), name): node
            for node in self.parents
            if isinstance(node, ast.Global | ast.Nonlocal)
            for name in node.names
        }
        self._bindings: dict[tuple[Scope, str], list[ast.AST]] = defaultdict(list)
        declared = []
        for node in self.parents:
            if name := bound_name(node):
                scope = self.around(node)
                if (scope, name) in self._declarations:
                    declared.append((scope, name, node))
                else:
                    self._bindings[scope, name].append(node)
        for scope, name, node in declared:  # Last, since the others decide whose a `nonlocal` is.
            self._bindings[self._owner(scope, name), name].append(node)

    def around(self, node: ast.AST) -> Scope:
        """The scope that a node is in. A parameter is in its function's, but its default is not."""
        while not isinstance(parent := self.parents[node], Scope):
            is_default = isinstance(parent, ast.arguments) and not isinstance(node, ast.arg)
            node = self.parents[parent] if is_default else parent
        return parent

    def function_around(self, node: ast.AST) -> Function | ast.Module:
        """The function or the module whose running evaluates a node."""
        scope = self.around(node)
        while isinstance(scope, ast.ClassDef):
            scope = self.around(scope)
        return scope

    def module_of(self, node: ast.AST) -> ast.Module:
        while not isinstance(node, ast.Module):
            node = self.parents[node]
        return node

    def is_within(self, node: ast.AST, function: Function) -> bool:
        """Whether a node is the function, or is anywhere inside it."""
        while node is not function and not isinstance(node, ast.Module):
            node = self.parents[node]
        return node is function

    def owner(self, name: ast.Name) -> Scope:
        """The scope of the variable that a name stands for. A built-in's is the module."""
        return self._owner(self.around(name), name.id)

    def bindings(self, scope: Scope, name: str) -> Sequence[ast.AST]:
        """The nodes that give a variable of this scope a value. See `bound_name`."""
        return self._bindings.get((scope, name), ())

    def bindings_of(self, name: ast.Name) -> Sequence[ast.AST]:
        """The nodes that may have given a name the value that it has where it stands."""
        owner = self.owner(name)
        if isinstance(owner, ast.ClassDef):  # Until its body has bound the name, it looks outside.
            outer = self._owner(self.function_around(owner), name.id)
            return [*self.bindings(owner, name.id), *self.bindings(outer, name.id)]
        return self.bindings(owner, name.id)

    def _owner(self, scope: Scope, name: str) -> Scope:
        while not isinstance(scope, ast.Module):
            if isinstance(self._declarations.get((scope, name)), ast.Global):
                return self.module_of(scope)
            if self.bindings(scope, name):
                return scope
            scope = self.function_around(scope)  # A method does not see its class's variables.
        return scope


def bound_name(node: ast.AST) -> str | None:
    """The name that a node binds, if it is a target, a parameter, a definition or an import."""
    match node:
        case (
            ast.Name(name, ast.Store())
            | ast.arg(name)
            | ast.FunctionDef(name)
            | ast.AsyncFunctionDef(name)
            | ast.ClassDef(name)
        ):
            return name
        case ast.alias(dotted, as_name):
            return as_name or dotted.partition(".")[0]
    return None


def last_name(node: ast.AST) -> str | None:
    """The name that an expression ends with: `c`, for both `c` and `a.b.c`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name):
            return name
    return None


def relative_name(dotted: str, level: int) -> str:
    """A module's name as an import writes it, after a dot for each level."""
    return "." * level + dotted


def positional_parameters(function: Function) -> list[ast.arg]:
    return [*function.args.posonlyargs, *function.args.args]


def passed_to(
    function: Function, arguments: Sequence[ast.expr], keywords: Sequence[ast.keyword]
) -> dict[str, ast.expr]:
    """The expression that a call gives each parameter, by the parameter's name."""
    names = [parameter.arg for parameter in positional_parameters(function)]
    by_position = dict(zip(names, arguments, strict=False))
    by_name = {keyword.arg: keyword.value for keyword in keywords if keyword.arg}
    return by_position | by_name


def defaults_of(function: Function) -> dict[str, ast.expr]:
    """The default of each positional parameter that has one, by its name."""
    names = [parameter.arg for parameter in positional_parameters(function)]
    return dict(zip(reversed(names), reversed(function.args.defaults), strict=False))
