"""Prints a description of the public modules, and of the objects that they hand out.

Run it in a git repository, with a scratch CRECHE_HOME. Annotations are left out.
"""

import dataclasses
import inspect
import json
import sys
import tempfile
from pathlib import Path

import msgspec
import trio

import creche
import creche.adapters
import creche.testing
import creche.tickets

# Creche makes these, so their constructors are its own affair.
HANDED_OUT = ("Context", "RunHandle", "Service", "Simulation", "Supervisor", "Worktree")
SPECIAL = ("__enter__", "__exit__", "__aenter__", "__aexit__")

# Some attributes exist only on instances, and some classes have no public name.
seen = {}


class Witness:
    """An adapter that keeps what it is given."""

    name = display_name = "witness"
    capabilities = ()

    def __init__(self, settings):
        pass

    async def probe(self, site):
        return creche.AgentInfo(self.name, self.display_name, installed=True, authenticated=True)

    async def run(self, job, site, report):
        async with site.spawn(["true"]) as program:
            seen["Site.spawn()"], seen["Site.spawn().wait()"] = program, await program.wait()
        report.text = "Done."


async def process(inputs, ctx):
    seen["Context"] = ctx
    seen["Worktree"] = await ctx.worktree()
    seen["Service"] = await ctx.service(creche.Shell("sleep 1000"))
    await ctx.task(creche.Agent("Work.", adapter="witness"))


async def asking(inputs, ctx):
    await ctx.task(creche.Agent("Work."))
    await ctx.task(creche.Shell("true"))
    await ctx.breakpoint("Go on?")
    await ctx.sleep(1)


async def run_embedded():
    seen["open_supervisor()"], seen["connect()"] = creche.open_supervisor(), creche.connect()
    async with seen["open_supervisor()"] as supervisor:
        seen["Supervisor"], seen["RunHandle"] = supervisor, await supervisor.start(process)
        await seen["RunHandle"].result()


def gather_instances():
    with tempfile.TemporaryDirectory() as folder:
        package = Path(folder, "witness-1.dist-info")
        package.mkdir()
        (package / "METADATA").write_text("Name: witness\nVersion: 1\n")
        (package / "entry_points.txt").write_text("[creche.adapters]\nwitness = __main__:Witness\n")
        sys.path.append(folder)
        trio.run(run_embedded)
    answers = {"Work": "Done.", "true": 0, "Go on": True}
    for effect in creche.testing.simulate(asking, answers=answers).effects:
        seen[f"Effect.request of kind {effect.kind}"] = effect.request
    seen["InTurn"], seen["Output"] = creche.testing.InTurn(), creche.adapters.Output()


def shown(value):
    """Like `repr`, but the same on every run, and when a record gains a field."""
    if isinstance(value, msgspec.Struct):
        fields = msgspec.structs.fields(value)
        given = [(f.name, getattr(value, f.name), f.default) for f in fields]
        parts = [f"{name}={shown(held)}" for name, held, default in given if held != default]
        return f"{type(value).__name__}({', '.join(parts)})"
    return "<function>" if inspect.isfunction(value) else repr(value)


def factories(kind):
    """What makes the defaults that a signature shows only as `<factory>`."""
    if dataclasses.is_dataclass(kind):
        fields = dataclasses.fields(kind)
    else:
        is_struct = inspect.isclass(kind) and issubclass(kind, msgspec.Struct)
        fields = msgspec.structs.fields(kind) if is_struct else ()
    return {f.name: f.default_factory for f in fields if callable(f.default_factory)}


def parameters(function):
    """As they are written, with the markers `/` and `*`."""
    made, words = factories(function), []
    for name, parameter in inspect.signature(function).parameters.items():
        default = made[name]() if name in made else parameter.default
        word = name if default is parameter.empty else f"{name}={shown(default)}"
        match parameter.kind:
            case parameter.POSITIONAL_ONLY:
                words = [*words[:-1], word, "/"]
            case parameter.VAR_POSITIONAL:
                words.append(f"*{name}")
            case parameter.VAR_KEYWORD:
                words.append(f"**{name}")
            case parameter.KEYWORD_ONLY if not any(w.startswith("*") for w in words):
                words += ["*", word]
            case _:
                words.append(word)
    return words


def describe_function(function):
    is_async = inspect.iscoroutinefunction(function)
    kind = "async generator" if inspect.isasyncgenfunction(function) else "async def"
    is_plain = not (is_async or inspect.isasyncgenfunction(function))
    return {"is": "def" if is_plain else kind, "parameters": parameters(function)}


def describe_members(kind, instance):
    names = {*dir(kind), *dir(instance)}
    for base in kind.__mro__:
        names |= inspect.get_annotations(base).keys()
    names = {n for n in names - set(dir(Exception)) if n in SPECIAL or not n.startswith("_")}
    methods = sorted(name for name in names if inspect.isfunction(getattr(kind, name, None)))
    return {
        "attributes": sorted(names.difference(methods)),
        "methods": {name: describe_function(getattr(kind, name)) for name in methods},
    }


def describe_class(kind):
    is_protocol = getattr(kind, "_is_protocol", False)
    instance, described = seen.pop(kind.__name__, None), {}
    if issubclass(kind, BaseException):
        described["bases"] = [base.__name__ for base in kind.__mro__[1:-1]]
        written = parameters(kind) if inspect.isfunction(kind.__init__) else ["*args"]
        described["parameters"] = written
        instance = kind(*(word for word in written if "=" not in word))
    elif not (is_protocol or kind.__name__ in HANDED_OUT):
        described["parameters"] = parameters(kind)
    if fields := getattr(kind, "__match_args__", ()):
        described["order"] = [name for name in fields if not name.startswith("_")]
    described |= describe_members(kind, instance)
    if is_protocol:
        described["required"] = [*described["attributes"], *described["methods"]]
    elif inspect.isabstract(kind):
        described["required"] = sorted(kind.__abstractmethods__)
    return described


def describe():
    gather_instances()
    described = {}
    for module in (creche, creche.adapters, creche.testing, creche.tickets):
        for name in module.__all__:
            value = getattr(module, name)
            tell = describe_class if inspect.isclass(value) else describe_function
            described[f"{module.__name__}.{name}"] = tell(value)
    return described | {name: describe_members(type(held), held) for name, held in seen.items()}


if __name__ == "__main__":
    print(json.dumps(describe()))
