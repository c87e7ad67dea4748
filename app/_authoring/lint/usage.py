"""Finds wrong uses of Creche's API: the process's signature, its tasks and its context."""

import ast
import contextlib
import inspect
import pkgutil
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

import creche
from creche._authoring.lint.code import CodeFile, NamedFunction
from creche._authoring.lint.findings import LineFault
from creche.actors.worker.scopes import positional_parameters
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.effects import AgentRequest, beyond_a_host
from creche.protocol.journal.parties import Discovery
from creche.protocol.journal.tasks import Agent, Shell
from creche.protocol.process.context import Context
from creche.protocol.process.requests import task_request

_CONTEXT_MEMBERS = {name for name in vars(Context) if not name.startswith("_")} | {"random"}
_INNER_PACKAGES = ("actors", "hosts", "protocol")  # Private, though they have no underscore.
_ANSWERERS = ("host", "person")
_UNPACKED = "**"  # Stands for the name of a call's `**options`, which may hold any option.


def findings(file: CodeFile, agents: Discovery) -> Iterator[LineFault]:
    if file.process:
        yield from _signature(file, file.process)
    yield from _imports_from_creche(file)
    for call in file.calls_of(Shell):
        yield from _task(call, Shell, subject="command")
    for call in file.calls_of(Agent):
        yield from _task(call, Agent, subject="prompt")
        yield from _options_beyond_a_host(call)
        yield from _unusable_agents(call, agents)
    for node, ctx in file.replayed_nodes():
        if ctx:
            yield from _use_of_context(node, ctx)


def _signature(file: CodeFile, name: str) -> Iterator[LineFault]:
    remedy = f"define it as `async def {name}(inputs, ctx)`"
    top_level = {node.name: node for node in file.module.body if isinstance(node, NamedFunction)}
    if function := top_level.get(name):
        if not _takes_inputs_and_context(function):
            yield LineFault(function.lineno, f"`{name}` has the wrong signature: {remedy}")
        return
    is_variable = any(isinstance(node, ast.Name) and node.id == name for node in file.nodes)
    if not (is_variable or name in file.imported):
        yield LineFault(1, f"there is no `{name}`: {remedy}.{did_you_mean(name, file.functions)}")


def _takes_inputs_and_context(function: NamedFunction) -> bool:
    """Whether `await function(inputs, ctx)` is a valid call."""
    positional = len(positional_parameters(function))
    required = positional - len(function.args.defaults)
    accepts_two = positional >= 2 or function.args.vararg is not None
    needs_more = required > 2 or not all(function.args.kw_defaults)
    return isinstance(function, ast.AsyncFunctionDef) and accepts_two and not needs_more


def _imports_from_creche(file: CodeFile) -> Iterator[LineFault]:
    public = [*creche.__all__, *_public_modules()]
    for node in file.nodes:
        if isinstance(node, ast.ImportFrom) and node.module == "creche":
            for alias in node.names:
                if alias.name != "*" and alias.name not in public:
                    hint = did_you_mean(alias.name, public)
                    yield LineFault(alias.lineno, f"creche has no `{alias.name}`.{hint}")


def _public_modules() -> list[str]:
    names = (module.name for module in pkgutil.iter_modules(creche.__path__))
    return [name for name in names if not (name.startswith("_") or name in _INNER_PACKAGES)]


def _task(call: ast.Call, kind: type[Agent[Any] | Shell], subject: str) -> Iterator[LineFault]:
    """The faults in making a task. `subject` is the one field that it takes by position."""
    yield from _unknown_options(call, kind.__name__, kind.__struct_fields__)
    has_subject = call.args or _option_names(call) & {subject, _UNPACKED}
    if len(call.args) > 1 or not has_subject:
        yield LineFault(call.lineno, f"{kind.__name__} takes its {subject}, and the rest by name")
    for option, value in _literal_options(call).items():
        if option in kind.__struct_fields__:
            try:
                task_request(kind(**{subject: "x", option: value}))
            except ValueError as error:
                yield LineFault(call.lineno, str(error))


def _options_beyond_a_host(call: ast.Call) -> Iterator[LineFault]:
    if _option_names(call) & {"external", "adapter", "queue", _UNPACKED}:
        return
    literals = _literal_options(call).items()
    fields = {name: value for name, value in literals if name in AgentRequest.__struct_fields__}
    if isinstance(fields.get("model"), dict):  # Which agent will be the host is not known yet.
        del fields["model"]
    if options := beyond_a_host(replace(AgentRequest(""), **fields)):
        message = f"a host cannot honour `{options[0]}`: add external=True"
        yield LineFault(call.lineno, message, "warning")


def _unusable_agents(call: ast.Call, found: Discovery) -> Iterator[LineFault]:
    given = _option_names(call)
    if "queue" in given:
        return  # Its agents are on another machine.
    known = {agent.name: agent for agent in found.agents}
    usable = {agent.name for agent in found.agents if agent.usable}
    options = _literal_options(call)
    names = [options.get("adapter")]
    if isinstance(fallback := options.get("fallback"), list | tuple):
        names += fallback
    for name in names:
        if isinstance(name, str) and name != "host" and name not in usable:
            remedy = known[name].remedy if name in known else did_you_mean(name, known).strip()
            message = f"the agent `{name}` is not usable here. {remedy or ''}".strip()
            yield LineFault(call.lineno, message, "warning")
    if options.get("external") and "adapter" not in given and not usable:
        message = "no external agent is usable here. See `creche agents`."
        yield LineFault(call.lineno, message, "warning")


def _use_of_context(node: ast.AST, ctx: str) -> Iterator[LineFault]:
    match node:
        case ast.Attribute(ast.Name(owner), name) if owner == ctx and name not in _CONTEXT_MEMBERS:
            hint = did_you_mean(name, _CONTEXT_MEMBERS)
            yield LineFault(node.lineno, f"there is no `{ctx}.{name}`.{hint}")
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(owner), name))) if owner == ctx:
            if inspect.iscoroutinefunction(vars(Context).get(name)):
                yield LineFault(node.lineno, f"`{ctx}.{name}(...)` does nothing without `await`")
        # A step's options are those of its function.
        case ast.Call(ast.Attribute(ast.Name(owner), name)) if owner == ctx and name != "step":
            is_question = name in ("breakpoint", "ask")
            if is_question and _literal_options(node).get("by", "host") not in _ANSWERERS:
                yield LineFault(node.lineno, '`by` is "host" or "person"')
            if inspect.isfunction(method := vars(Context).get(name)):
                parameters = list(inspect.signature(method).parameters)
                yield from _unknown_options(node, f"{ctx}.{name}", parameters)


def _unknown_options(call: ast.Call, callee: str, known: Sequence[str]) -> Iterator[LineFault]:
    for keyword in call.keywords:
        if keyword.arg and keyword.arg not in known:
            hint = did_you_mean(keyword.arg, known)
            yield LineFault(keyword.lineno, f"{callee} has no option `{keyword.arg}`.{hint}")


def _option_names(call: ast.Call) -> set[str]:
    return {keyword.arg or _UNPACKED for keyword in call.keywords}


def _literal_options(call: ast.Call) -> dict[str, Any]:
    """The options whose values are written out."""
    found = {}
    for keyword in call.keywords:
        with contextlib.suppress(ValueError, TypeError):
            found[keyword.arg or _UNPACKED] = ast.literal_eval(keyword.value)
    return found
