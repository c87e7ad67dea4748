"""One file of a process's code, with what every rule needs to know of it."""

import ast
from collections.abc import Iterator

import creche
from creche.actors.worker.scopes import Function, positional_parameters

NamedFunction = ast.FunctionDef | ast.AsyncFunctionDef


class CodeFile:
    """A parsed file. `process` names the function that the run begins with, if it is here."""

    def __init__(self, module: ast.Module, process: str | None) -> None:
        self.module = module
        self.process = process
        self.nodes = list(ast.walk(module))
        self.functions = {node.name: node for node in self.nodes if isinstance(node, NamedFunction)}
        self.imported: dict[str, str] = {}  # The full name of each name that an import binds.
        for node in self.nodes:
            self.imported.update(_imported_by(node))

    def full_name(self, node: ast.expr) -> str | None:
        """The dotted name of a bare name, or of something imported."""
        match node:
            case ast.Name(name):
                return self.imported.get(name, name)
            case ast.Attribute(ast.Name(owner)) if owner not in self.imported:
                return None
            case ast.Attribute(owner, name) if prefix := self.full_name(owner):
                return f"{prefix}.{name}"
        return None

    def calls_of(self, kind: type) -> Iterator[ast.Call]:
        """The calls that make an instance of one of Creche's public classes."""
        for node in self.nodes:
            if (
                isinstance(node, ast.Call)
                and self.full_name(node.func) == f"creche.{kind.__name__}"
            ):
                yield node

    def context_of(self, function: NamedFunction) -> str | None:
        """The name of the function's parameter for a `Context`, if it has one."""
        parameters = positional_parameters(function)
        if function.name == self.process and len(parameters) > 1:
            return parameters[1].arg
        if isinstance(function, ast.AsyncFunctionDef):
            for parameter in parameters:
                if self._is_context(parameter):
                    return parameter.arg
        return None

    def replayed_nodes(self) -> Iterator[tuple[ast.AST, str | None]]:
        """What a replay runs, each with the name that the context has there.

        That is the functions that take a context, and those that they call directly.
        """
        contexts = {name: self.context_of(function) for name, function in self.functions.items()}
        queue = [name for name, ctx in contexts.items() if ctx]
        for name in queue:
            for node in replayed_in(self.functions[name], contexts[name]):
                callee = self.full_name(node.func) if isinstance(node, ast.Call) else None
                if callee in self.functions and callee not in queue:
                    queue.append(callee)
                yield node, contexts[name]

    def _is_context(self, parameter: ast.arg) -> bool:
        if parameter.annotation:
            return self.full_name(parameter.annotation) == "creche.Context"
        return parameter.arg == "ctx"


def replayed_in(node: ast.AST, ctx: str | None) -> Iterator[ast.AST]:
    """What runs in `node` on a replay: not a nested function, which may be a step or a cleanup."""
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, Function) or _uses_context(child, ctx):
            yield child
            yield from replayed_in(child, ctx)


def _uses_context(function: Function, ctx: str | None) -> bool:
    """Whether a nested function is part of the process, as a branch of `ctx.parallel` is."""
    if not isinstance(function, ast.AsyncFunctionDef):
        return False
    return any(isinstance(node, ast.Name) and node.id == ctx for node in ast.walk(function))


def _imported_by(node: ast.AST) -> Iterator[tuple[str, str]]:
    """The names that a node imports, each with its full name."""
    match node:
        case ast.Import(aliases):
            for alias in aliases:
                top = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (top, top)
        case ast.ImportFrom("creche", [ast.alias("*")]):
            for name in creche.__all__:
                yield name, f"creche.{name}"
        case ast.ImportFrom(module, aliases):
            for alias in aliases:
                yield alias.asname or alias.name, f"{module}.{alias.name}"
