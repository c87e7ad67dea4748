"""Finds, by reading a file, the steps that change something which the process reads.

A replay does not call a step, so it would miss the change. A change that only steps can see, as to
a cache or a connection, does no harm and is not reported.
"""

import ast
from collections.abc import Iterator
from typing import Literal, NamedTuple

from creche._authoring.lint.code import CodeFile, NamedFunction, replayed_in
from creche._authoring.lint.findings import LineFault
from creche._authoring.lint.variables import Callee, Variable, Variables
from creche.actors.worker.scopes import Function, defaults_of, passed_to

_Kind = Literal["read", "store", "mutator"]
_MUTATORS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault", "sort", "reverse"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
}
_COPY = ast.Constant(None)  # Stands for a step's argument, which is a copy and so no variable.


def findings(file: CodeFile) -> list[LineFault]:
    steps = _Steps(file)
    return [*steps.changed_variables(), *steps.changed_arguments]


class _Use(NamedTuple):
    """A read or a change of a variable."""

    variable: Variable
    kind: _Kind
    node: ast.expr
    in_step: bool


class _Steps:
    """Follows the calls from each function that takes a context, and notes each variable's uses."""

    def __init__(self, file: CodeFile) -> None:
        self.changed_arguments: set[LineFault] = set()
        self._variables = Variables(file.module)
        self._scopes = self._variables.scopes
        self._contexts: dict[Function, str] = {}  # The name that each function has for it.
        for node in file.nodes:
            if isinstance(node, NamedFunction) and (ctx := file.context_of(node)):
                self._contexts[node] = ctx
        self._known: dict[tuple[Function, bool], set[_Use]] = {}
        self._uses: set[_Use] = set()
        for function in self._contexts:
            self._uses |= self._uses_in(function, in_step=False)

    def changed_variables(self) -> Iterator[LineFault]:
        reads = [use for use in self._uses if use.kind == "read" and not use.in_step]
        changes = [use for use in self._uses if use.in_step and self._is_change(use)]
        for change in changes:
            affected = (read for read in reads if read.variable.overlaps(change.variable))
            readers = {self._scopes.around(read.node) for read in affected}
            # A helper that fills a cache and reads it gives the same to whoever calls it.
            helper = self._scopes.around(change.node)
            if isinstance(helper, ast.FunctionDef):
                readers.discard(helper)
            if readers:
                yield LineFault(
                    change.node.lineno,
                    f"a step changes `{change.variable}` for the process, but a replay skips "
                    "steps: return the value instead",
                )

    def _is_change(self, use: _Use) -> bool:
        if use.kind == "mutator":
            # Another object's `add` or `update` may well change only the world outside.
            return self._variables.is_container(use.variable)
        return use.kind == "store"

    def _uses_in(self, function: Function, in_step: bool) -> set[_Use]:
        """The uses that a call of the function makes, with those of what it calls."""
        key = function, in_step
        if key not in self._known:
            self._known[key] = set()  # It may call itself.
            ctx = self._contexts.get(function)
            nodes = ast.walk(function) if in_step else replayed_in(function, ctx)
            self._known[key] = {use for node in nodes for use in self._uses_at(node, in_step)}
        return self._known[key]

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
        """Whether it is read here: not just a part of it, nor by a function that is followed."""
        parent = self._scopes.parents[node]
        match parent:
            case ast.Attribute(owner) | ast.Subscript(owner):
                return owner is not node
            case ast.Call(function, arguments):
                is_called = node is function or (self._is_step(parent) and node is arguments[0])
                return not (is_called or self._variables.callee(function))
        return True

    def _step(
        self, function: ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> Iterator[_Use]:
        match function:
            case ast.Call(ast.Name("partial") | ast.Attribute(_, "partial"), [inner, *first], more):
                yield from self._step(inner, first + arguments, more + keywords)
                return
        copies: list[ast.expr] = [_COPY for _ in arguments]
        named_copies = [ast.keyword(keyword.arg, _COPY) for keyword in keywords]
        yield from self._call(function, copies, named_copies, in_step=True)
        if callee := self._variables.callee(function):
            self._note_changed_arguments(callee, arguments, keywords)

    def _note_changed_arguments(
        self, step: Callee, arguments: list[ast.expr], keywords: list[ast.keyword]
    ) -> None:
        given = passed_to(step.function, [*step.receiver, *arguments], keywords)
        for use in self._uses_in(step.function, in_step=True):
            name = use.variable.path[0]
            is_copy = name in given and given[name] not in step.receiver
            is_parameter = self._variables.is_parameter(use.variable, step.function)
            if use.kind != "read" and is_copy and is_parameter:
                problem = f"a step gets a copy of `{name}`, so the process will not see this change"
                finding = LineFault(use.node.lineno, f"{problem}: return the value", "warning")
                self.changed_arguments.add(finding)

    def _call(
        self,
        function: ast.expr,
        arguments: list[ast.expr],
        keywords: list[ast.keyword],
        in_step: bool,
    ) -> Iterator[_Use]:
        if callee := self._variables.callee(function):
            given = defaults_of(callee.function)
            given |= passed_to(callee.function, [*callee.receiver, *arguments], keywords)
            yield from self._seen_by_caller(callee.function, given, in_step)
        elif isinstance(function, ast.Attribute):
            owner = function.value
            yield from self._use(owner, "read", in_step)
            if function.attr in _MUTATORS:
                yield from self._use(owner, "mutator", in_step)
            elif ast.unparse(owner) in (f"{ctx}.random" for ctx in self._contexts.values()):
                yield from self._use(owner, "store", in_step)  # Each draw moves it on.

    def _seen_by_caller(
        self, function: Function, given: dict[str, ast.expr], in_step: bool
    ) -> Iterator[_Use]:
        """A function's uses of outer variables, and of its parameters as uses of its arguments."""
        for use in self._uses_in(function, in_step):
            name, *way = use.variable.path
            if not self._scopes.is_within(use.variable.scope, function):
                yield use
            elif name in given and self._variables.is_parameter(use.variable, function):
                argument = self._variables.named_by(given[name])
                if argument:
                    yield use._replace(variable=argument.part(*way))

    def _use(self, node: ast.expr, kind: _Kind, in_step: bool) -> Iterator[_Use]:
        if variable := self._variables.named_by(node):
            yield _Use(variable, kind, node, in_step)
