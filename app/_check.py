"""Finds what would break a process, by reading it. None of it is run."""

import ast
import inspect
from collections.abc import Iterator
from typing import Literal

from creche._library import LIBRARY
from creche.actors import snapshot
from creche.protocol.context import Context
from creche.protocol.parties import Discovery
from creche.protocol.record import Record
from creche.protocol.tasks import Agent, Shell
from creche.protocol.values import did_you_mean

Function = ast.FunctionDef | ast.AsyncFunctionDef
_TASKS = {"creche.Agent": Agent, "creche.Shell": Shell}
_CTX = {name for name in vars(Context) if not name.startswith("_")} | {"random"}
_UNREPEATABLE = {  # By the start of a dotted name.
    "`await ctx.now()`": "time.time time.monotonic time.perf_counter datetime.datetime.now "
    "datetime.datetime.utcnow datetime.datetime.today datetime.date.today",
    "`ctx.random`": "random. secrets. uuid.uuid1 uuid.uuid4 os.urandom",
    "`ctx.sleep`": "time.sleep asyncio.sleep trio.sleep anyio.sleep",
    "`ctx.parallel` or `ctx.race`": "asyncio. trio. anyio.",
    "`ctx.task(Shell(...))`": "subprocess. os.system os.popen",
    "`ctx.step`": "open() input() os.getenv os.environ. os.getpid os.listdir os.walk os.scandir "
    "os.remove os.mkdir os.makedirs os.path.exists os.path.isfile os.path.isdir glob.glob shutil. "
    "tempfile. requests. httpx. urllib.request. socket. *.read_text() *.read_bytes() "
    "*.write_text() *.write_bytes() *.iterdir() *.glob() *.rglob() *.exists() *.is_file()",
}


class Fault(Record, frozen=True):
    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


class Report(Record, frozen=True):
    ok: bool
    faults: list[Fault]

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults)) or "No fault was found."


def names_agents(reference: str, workspace: str) -> bool:
    """Whether checking it needs a discovery, which takes a second or two."""
    text = snapshot.read(snapshot.locate(reference, workspace, LIBRARY)[0])
    return any(word in text for word in ("adapter", "external", "fallback"))


def check(reference: str, workspace: str, agents: Discovery) -> Report:
    path, name = snapshot.locate(reference, workspace, LIBRARY)
    faults = _faults(path, snapshot.read(path), name, agents)
    if not any(fault.message.startswith("syntax") for fault in faults):
        for file, text in snapshot.snapshot(path, name, workspace).files.items():
            faults += _faults(file, text, None, agents) if file != path else []
    return Report(all(fault.severity == "warning" for fault in faults), faults)


def _faults(path: str, text: str, process: str | None, agents: Discovery) -> list[Fault]:
    try:
        module = ast.parse(text, path)
        compile(module, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        return [Fault(path, line, "error", f"syntax: {problem}")]
    file = _File(module)
    errors = [*(file.signature(process) if process else ()), *file.tasks(), *file.process_code()]
    faults = {Fault(path, line, "error", message) for line, message in errors}
    faults |= {Fault(path, line, "warning", message) for line, message in file.agents(agents)}
    return sorted(faults, key=lambda fault: (fault.line, fault.message))


class _File:
    def __init__(self, module: ast.Module) -> None:
        self._module = module
        self._functions = {n.name: n for n in ast.walk(module) if isinstance(n, Function)}
        self._imported = {"Agent": "creche.Agent", "Shell": "creche.Shell"}
        for node in ast.walk(module):
            if isinstance(node, ast.Import):
                self._imported |= {a.asname or a.name: a.name for a in node.names}
            elif isinstance(node, ast.ImportFrom):
                self._imported |= {
                    a.asname or a.name: f"{node.module}.{a.name}" for a in node.names
                }
        self._calls = [node for node in ast.walk(module) if isinstance(node, ast.Call)]

    def signature(self, name: str) -> Iterator[tuple[int, str]]:
        remedy = f"define it as `async def {name}(inputs, ctx)`"
        found = [n for n in self._module.body if isinstance(n, Function) and n.name == name]
        if not found:
            stored = (n for n in ast.walk(self._module) if isinstance(n, ast.Name))
            if name not in self._imported and not any(n.id == name for n in stored):
                yield 1, f"there is no `{name}`: {remedy}.{did_you_mean(name, self._functions)}"
            return
        arguments = found[-1].args
        most = len(arguments.posonlyargs) + len(arguments.args)
        fits = most - len(arguments.defaults) <= 2 and (most >= 2 or arguments.vararg)
        if not (fits and isinstance(found[-1], ast.AsyncFunctionDef)):
            yield found[-1].lineno, f"`{name}` has the wrong signature: {remedy}"

    def tasks(self) -> Iterator[tuple[int, str]]:
        for call in self._calls:
            if kind := _TASKS.get(self._dotted(call.func)):
                yield from _unknown_options(call, kind.__name__, kind.__struct_fields__)
                if len(call.args) > 1:
                    yield call.lineno, f"{kind.__name__} takes one argument, and the rest by name"
                if (access := _literal(call, "access")) not in (None, "read", "edit", "full"):
                    yield call.lineno, f'`access` is "read", "edit" or "full", not {access!r}'

    def agents(self, found: Discovery) -> Iterator[tuple[int, str]]:
        known = {agent.name: agent for agent in found.agents}
        for call in (c for c in self._calls if self._dotted(c.func) == "creche.Agent"):
            adapter, fallback = _literal(call, "adapter"), _literal(call, "fallback")
            if _literal(call, "queue"):
                continue
            for name in [adapter, *(fallback if isinstance(fallback, list | tuple) else ())]:
                if (
                    isinstance(name, str)
                    and name != "host"
                    and not (name in known and known[name].usable)
                ):
                    why = known[name].remedy if name in known else did_you_mean(name, known).strip()
                    yield call.lineno, f"the agent `{name}` is not usable here. {why or ''}".strip()
            if (
                _literal(call, "external")
                and not adapter
                and not any(a.usable for a in found.agents)
            ):
                yield call.lineno, "no external agent is usable here. See `creche agents`."

    def process_code(self) -> Iterator[tuple[int, str]]:
        """The functions that take a context, and those that they call directly."""
        reached = {n: ctx for n, f in self._functions.items() if (ctx := _context_of(f))}
        for name in (unread := list(reached)):
            ctx = reached[name]
            for node in _replayed(self._functions[name], ctx):
                if isinstance(node, ast.Call):
                    if (
                        callee := ast.unparse(node.func)
                    ) in self._functions and callee not in reached:
                        reached[callee] = ctx
                        unread.append(callee)
                    yield from self._unrepeatable(node)
                yield from _misuse(node, ctx)

    def _unrepeatable(self, call: ast.Call) -> Iterator[tuple[int, str]]:
        name = self._dotted(call.func)
        imported = ast.unparse(call.func).partition(".")[0] in self._imported or "." not in name
        forms = [f"{name}()"] * imported + [f"*.{name.rpartition('.')[2]}()"] * ("." in name)
        if name == "random.Random" and call.args:
            return
        for remedy, starts in _UNREPEATABLE.items():
            if any(form.startswith(tuple(starts.split())) for form in forms):
                yield (
                    call.lineno,
                    f"`{ast.unparse(call.func)}` is not deterministic on replay: use {remedy}",
                )
                return

    def _dotted(self, node: ast.expr) -> str:
        first, dot, rest = ast.unparse(node).partition(".")
        return self._imported.get(first, first) + dot + rest


def _context_of(function: Function) -> str | None:
    for argument in function.args.args:
        kind = ast.unparse(argument.annotation) if argument.annotation else ""
        if argument.arg == "ctx" or kind in ("Context", "creche.Context"):
            return argument.arg if isinstance(function, ast.AsyncFunctionDef) else None
    is_process = function.name == "process" and len(function.args.args) > 1
    return function.args.args[1].arg if is_process else None


def _replayed(node: ast.AST, ctx: str) -> Iterator[ast.AST]:
    """What runs in `node` on a replay: not a nested function, which may be a step or a cleanup."""
    for child in ast.iter_child_nodes(node):
        uses_ctx = any(isinstance(n, ast.Name) and n.id == ctx for n in ast.walk(child))
        if not isinstance(child, Function | ast.Lambda) or (
            uses_ctx and isinstance(child, ast.AsyncFunctionDef)
        ):
            yield child
            yield from _replayed(child, ctx)


def _misuse(node: ast.AST, ctx: str) -> Iterator[tuple[int, str]]:
    match node:
        case ast.Attribute(ast.Name(owner), name) if owner == ctx and name not in _CTX:
            yield node.lineno, f"there is no `{ctx}.{name}`.{did_you_mean(name, _CTX)}"
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), name))) if owner == ctx:
            if inspect.iscoroutinefunction(getattr(Context, name, None)):
                yield node.lineno, f"`{ctx}.{name}(...)` does nothing without `await`"
        case ast.Call(ast.Attribute(ast.Name(owner), name)) if owner == ctx and name != "step":
            if inspect.isfunction(method := getattr(Context, name, None)):
                yield from _unknown_options(
                    node, f"{ctx}.{name}", tuple(inspect.signature(method).parameters)
                )


def _unknown_options(
    call: ast.Call, name: str, known: tuple[str, ...]
) -> Iterator[tuple[int, str]]:
    for keyword in call.keywords:
        if keyword.arg and keyword.arg not in known:
            hint = did_you_mean(keyword.arg, known)
            yield keyword.lineno, f"{name} has no option `{keyword.arg}`.{hint}"


def _literal(call: ast.Call, option: str) -> object:
    try:
        return next((ast.literal_eval(k.value) for k in call.keywords if k.arg == option), None)
    except (ValueError, TypeError):
        return None
