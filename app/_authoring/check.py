"""Finds what would break a process, by reading it. None of it is run."""

import ast
import contextlib
import functools
import inspect
import os
import pkgutil
from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

import creche
from creche._authoring.check_imports import Imports, Surroundings
from creche._authoring.check_steps import Finding, Steps
from creche._runtime.library import LIBRARY
from creche.actors.worker import bundle, data, header, references
from creche.actors.worker.unfit import Unfit
from creche.protocol.base.record import Record
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.effects import AgentRequest, beyond_a_host
from creche.protocol.journal.events import Source
from creche.protocol.journal.parties import Discovery
from creche.protocol.journal.tasks import Agent, Shell
from creche.protocol.process.context import Context
from creche.protocol.process.requests import task_request

Function = ast.FunctionDef | ast.AsyncFunctionDef
_CTX = {name for name in vars(Context) if not name.startswith("_")} | {"random"}
_INNER_PACKAGES = ("actors", "hosts", "protocol")  # Private, though they have no underscore.
_ANSWERERS = ("host", "person")
_UNREPEATABLE = {  # By the start of a dotted name.
    "`await ctx.now()`": "time.time time.localtime time.gmtime time.ctime "
    "time.monotonic time.perf_counter datetime.datetime.now "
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
    """One thing that is wrong, and where."""

    file: str
    line: int
    severity: Literal["error", "warning"]
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.severity}: {self.message}"


class Report(Record, frozen=True):
    """What a check found. It is `ok` if there are only warnings."""

    ok: bool
    faults: list[Fault]

    def __str__(self) -> str:
        return "\n".join(map(str, self.faults)) or "No fault was found."


def source_of(reference: str, workspace: str) -> Source:
    path, name = references.locate(reference, workspace, LIBRARY)
    text = bundle.read_code(path)
    if isinstance(_parsed(path, text), Fault):
        return Source(path, name, {path: text})
    return bundle.code_of(path, name, workspace)


def names_agents(source: Source) -> bool:
    """Whether checking it needs a discovery, which takes a second or two."""
    words = ("adapter", "external", "fallback")
    return any(word in text for text in source.files.values() for word in words)


def check(source: Source, agents: Discovery, around: Surroundings | None = None) -> Report:
    around = around or Surroundings(os.path.dirname(source.path))
    faults: list[Fault] = []
    find = functools.partial(bundle.module_file, source, around.workspace)
    try:
        source = replace(source, dependencies=header.dependencies(source.files))
        left_out = data.gather(source, bundle.roots_of(source, around.workspace), find).left_out
    except Unfit as error:
        return Report(False, [Fault(error.file, error.line, "error", error.problem)])
    imports = Imports(source, around)
    for path, text in source.files.items():
        if isinstance(module := _parsed(path, text), Fault):
            faults.append(module)
            continue
        file = _File(module, source.function if path == source.path else None, left_out[path])
        errors = [*file.signature(), *file.imports(), *file.tasks(), *file.process_code()]
        warnings = [*file.agents(agents), *file.host_tasks(), *file.constants()]
        for finding, is_certain in imports.failures(path, module):
            (errors if is_certain else warnings).append(finding)
        steps = file.steps()
        errors += steps.changed_variables()
        warnings += steps.changed_arguments()
        found = {Fault(path, line, "error", message) for line, message in errors}
        found |= {Fault(path, line, "warning", message) for line, message in warnings}
        faults += sorted(found, key=lambda fault: (fault.line, fault.message))
    return Report(all(fault.severity == "warning" for fault in faults), faults)


def public_modules() -> list[str]:
    """The modules that `from creche import …` may name."""
    names = (module.name for module in pkgutil.iter_modules(creche.__path__))
    return [name for name in names if not (name.startswith("_") or name in _INNER_PACKAGES)]


def _parsed(path: str, text: str) -> ast.Module | Fault:
    try:
        module = ast.parse(text, path)
        compile(module, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        line, problem = getattr(error, "lineno", None) or 1, getattr(error, "msg", error)
        return Fault(path, line, "error", f"syntax: {problem}")
    return module


class _File:
    """One file's checks. `process` is the function that the run begins with, if it is here.

    `left_out` has its reads beside itself, each with what the bundle lacks for it, if anything.
    """

    def __init__(self, module: ast.Module, process: str | None, left_out: data.LeftOut) -> None:
        self._left_out = left_out
        self._module = module
        self._process = process
        self._nodes = list(ast.walk(module))
        self._functions = {n.name: n for n in self._nodes if isinstance(n, Function)}
        self._imported: dict[str, str] = {}
        for node in self._nodes:
            match node:
                case ast.Import(names):
                    for alias in names:
                        top = alias.name.partition(".")[0]
                        self._imported[alias.asname or top] = alias.name if alias.asname else top
                case ast.ImportFrom("creche", [ast.alias("*")]):
                    self._imported |= {name: f"creche.{name}" for name in creche.__all__}
                case ast.ImportFrom(home, names):
                    self._imported |= {a.asname or a.name: f"{home}.{a.name}" for a in names}

    def signature(self) -> Iterator[Finding]:
        if not (name := self._process):
            return
        remedy = f"define it as `async def {name}(inputs, ctx)`"
        found = [n for n in self._module.body if isinstance(n, Function) and n.name == name]
        if not found:
            stored = (n for n in self._nodes if isinstance(n, ast.Name))
            if name not in self._imported and not any(n.id == name for n in stored):
                yield 1, f"there is no `{name}`: {remedy}.{did_you_mean(name, self._functions)}"
            return
        arguments = found[-1].args
        most = len(arguments.posonlyargs) + len(arguments.args)
        fits = most - len(arguments.defaults) <= 2 and (most >= 2 or arguments.vararg)
        if not (
            fits and all(arguments.kw_defaults) and isinstance(found[-1], ast.AsyncFunctionDef)
        ):
            yield found[-1].lineno, f"`{name}` has the wrong signature: {remedy}"

    def imports(self) -> Iterator[Finding]:
        known = [*creche.__all__, *public_modules(), "*"]
        for node in self._nodes:
            if isinstance(node, ast.ImportFrom) and node.module == "creche":
                for alias in (alias for alias in node.names if alias.name not in known):
                    hint = did_you_mean(alias.name, known)
                    yield alias.lineno, f"creche has no `{alias.name}`.{hint}"

    def tasks(self) -> Iterator[Finding]:
        for kind, subject in ((Agent, "prompt"), (Shell, "command")):
            for call in self._calls_of(kind):
                yield from _unknown_options(call, kind.__name__, kind.__struct_fields__)
                by_name = any(keyword.arg in (subject, None) for keyword in call.keywords)
                if len(call.args) > 1 or not (call.args or by_name):
                    yield call.lineno, f"{kind.__name__} takes its {subject}, and the rest by name"
                for option, value in _literals(call).items():
                    if option in kind.__struct_fields__:
                        try:
                            task_request(kind(**{subject: "x", option: value}))
                        except ValueError as error:
                            yield call.lineno, str(error)

    def host_tasks(self) -> Iterator[Finding]:
        for call in self._calls_of(Agent):
            given = {keyword.arg for keyword in call.keywords}
            known = {
                k: v for k, v in _literals(call).items() if k in AgentRequest.__struct_fields__
            }
            options = beyond_a_host(replace(AgentRequest(""), **known))
            if options and not given & {"external", "adapter", "queue", None}:
                yield call.lineno, f"a host cannot honour `{options[0]}`: add external=True"

    def agents(self, found: Discovery) -> Iterator[Finding]:
        known = {agent.name: agent for agent in found.agents}
        usable = {"host", *(agent.name for agent in found.agents if agent.usable)}
        for call in self._calls_of(Agent):
            given, options = {keyword.arg for keyword in call.keywords}, _literals(call)
            if "queue" in given:
                continue
            fallback = options.get("fallback")
            others = fallback if isinstance(fallback, list | tuple) else ()
            names = [options.get("adapter"), *others]
            for name in (name for name in names if isinstance(name, str) and name not in usable):
                why = known[name].remedy if name in known else did_you_mean(name, known).strip()
                yield call.lineno, f"the agent `{name}` is not usable here. {why or ''}".strip()
            if options.get("external") and "adapter" not in given and usable == {"host"}:
                yield call.lineno, "no external agent is usable here. See `creche agents`."

    def constants(self) -> Iterator[Finding]:
        """They are computed again when a run is recovered, which matters only if they differ."""
        for statement in self._module.body if self._process else ():
            if isinstance(statement, ast.Assign | ast.AnnAssign):
                for node in _replayed(statement, ""):
                    yield from self._unrepeatable(node)

    def process_code(self) -> Iterator[Finding]:
        """The functions that take a context, and those that they call directly."""
        reached = {n: ctx for n, f in self._functions.items() if (ctx := self._context_of(f))}
        for name in (unread := list(reached)):
            ctx = reached[name]
            for node in _replayed(self._functions[name], ctx):
                callee = self._dotted(node.func) if isinstance(node, ast.Call) else ""
                if callee in self._functions and callee not in reached:
                    reached[callee] = ""
                    unread.append(callee)
                yield from self._unrepeatable(node)
                yield from _misuse(node, ctx)

    def steps(self) -> Steps:
        functions = (node for node in self._nodes if isinstance(node, Function))
        contexts = {function: self._context_of(function) for function in functions}
        return Steps(self._module, {f: ctx for f, ctx in contexts.items() if ctx}, _replayed)

    def _context_of(self, function: Function) -> str | None:
        arguments = [*function.args.posonlyargs, *function.args.args]
        if function.name == self._process and len(arguments) > 1:
            return arguments[1].arg
        for argument in arguments if isinstance(function, ast.AsyncFunctionDef) else ():
            kind = argument.annotation
            if self._dotted(kind) == "creche.Context" if kind else argument.arg == "ctx":
                return argument.arg
        return None

    def _unrepeatable(self, node: ast.AST) -> Iterator[Finding]:
        if isinstance(node, ast.Subscript) and self._dotted(node.value) == "os.environ":
            used, forms = node.value, ["os.environ."]
        elif isinstance(node, ast.Call):
            if (lack := self._left_out.get(data.position(node))) is not None:
                if lack:
                    yield node.lineno, f"{lack}, so the bundle lacks it: read it in a `ctx.step`"
                return
            used, name = node.func, self._dotted(node.func)
            if name in self._functions or (name == "random.Random" and node.args):
                return
            forms = [f"{name}()", f"*.{getattr(used, 'attr', '')}()"]
        else:
            return
        for remedy, starts in _UNREPEATABLE.items():
            if any(form.startswith(tuple(starts.split())) for form in forms):
                text = ast.unparse(used)
                yield node.lineno, f"`{text}` is not deterministic on replay: use {remedy}"
                return

    def _calls_of(self, kind: type) -> Iterator[ast.Call]:
        calls = (node for node in self._nodes if isinstance(node, ast.Call))
        return (call for call in calls if self._dotted(call.func) == f"creche.{kind.__name__}")

    def _dotted(self, node: ast.expr) -> str:
        """The full name of a bare name or of something imported. Anything else has none."""
        match node:
            case ast.Name(name):
                return self._imported.get(name, name)
            case ast.Attribute(ast.Name(owner)) if owner not in self._imported:
                return ""
            case ast.Attribute(owner, name) if home := self._dotted(owner):
                return f"{home}.{name}"
        return ""


def _replayed(node: ast.AST, ctx: str) -> Iterator[ast.AST]:
    """What runs in `node` on a replay: not a nested function, which may be a step or a cleanup."""
    for child in ast.iter_child_nodes(node):
        inside = ast.walk(child) if isinstance(child, ast.AsyncFunctionDef) else ()
        uses_ctx = any(isinstance(n, ast.Name) and n.id == ctx for n in inside)
        if uses_ctx or not isinstance(child, Function | ast.Lambda):
            yield child
            yield from _replayed(child, ctx)


def _misuse(node: ast.AST, ctx: str) -> Iterator[Finding]:
    match node:
        case ast.Attribute(ast.Name(owner), name) if owner == ctx and name not in _CTX:
            yield node.lineno, f"there is no `{ctx}.{name}`.{did_you_mean(name, _CTX)}"
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), name))) if owner == ctx:
            if inspect.iscoroutinefunction(getattr(Context, name, None)):
                yield node.lineno, f"`{ctx}.{name}(...)` does nothing without `await`"
        case ast.Call(ast.Attribute(ast.Name(owner), name)) if owner == ctx and name != "step":
            if (
                name in ("breakpoint", "ask")
                and _literals(node).get("by", "host") not in _ANSWERERS
            ):
                yield node.lineno, '`by` is "host" or "person"'
            if inspect.isfunction(method := getattr(Context, name, None)):
                yield from _unknown_options(
                    node, f"{ctx}.{name}", tuple(inspect.signature(method).parameters)
                )


def _unknown_options(call: ast.Call, name: str, known: tuple[str, ...]) -> Iterator[Finding]:
    for keyword in call.keywords:
        if keyword.arg and keyword.arg not in known:
            hint = did_you_mean(keyword.arg, known)
            yield keyword.lineno, f"{name} has no option `{keyword.arg}`.{hint}"


def _literals(call: ast.Call) -> dict[str, Any]:
    """The options whose values are written out."""
    found = {}
    for keyword in call.keywords:
        with contextlib.suppress(ValueError, TypeError):
            found[keyword.arg or "**"] = ast.literal_eval(keyword.value)
    return found
