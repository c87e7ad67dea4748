"""Describes the public surface of the Creche that this Python has installed, one part at a time."""

import importlib
import json
import re
import signal
import sys
from pathlib import Path

import click
import msgspec
import trio
from mcp import Client, StdioServerParameters

from creche.actors.settings import Settings
from tests.release.runs import git, started


def api(machine):
    git(machine, "init")
    ended = machine.run(sys.executable, "-P", Path(__file__).with_name("api.py"))
    assert ended.returncode == 0, ended.stderr
    return json.loads(ended.stdout)


def commands(machine):
    """Each command as a JSON Schema. Its arguments go by their positions."""
    members = vars(importlib.import_module("creche._cli")).values()
    [group] = [member for member in members if isinstance(member, click.Group)]
    context = click.Context(group, **group.context_settings)
    found = {name: group.get_command(context, name) for name in group.list_commands(context)}
    described = {name: _command(command.params) for name, command in found.items()}
    return {"creche": _command(group.get_params(context))} | described


def _command(parameters):
    properties, required = {}, []
    arguments = [p for p in parameters if isinstance(p, click.Argument)]
    for parameter in parameters:
        names = sorted(parameter.opts + parameter.secondary_opts)
        if parameter in arguments:
            names = [f"argument {arguments.index(parameter) + 1}"]
        properties |= dict.fromkeys(names, _parameter(parameter.to_info_dict()))
        required += names * parameter.required
    return {"properties": properties, "required": required}


def _parameter(info):
    if info.get("is_flag"):
        return {"type": "boolean", "default": bool(info["default"])}
    kind = info["type"]
    types = {"Int": "integer", "Float": "number"}
    schema = {
        "type": types.get(kind["param_type"].removesuffix("Range"), "string"),
        "enum": list(kind.get("choices", ())) or None,
        "minimum": kind.get("min"),
        "maximum": kind.get("max"),
        "default": info["default"],
        "withoutValue": info.get("flag_value"),
    }
    schema = {key: value for key, value in schema.items() if value is not None}
    return {"type": "array", "items": schema} if info["multiple"] or info["nargs"] < 0 else schema


def config(machine):
    return _without_prose(msgspec.json.schema(Settings))


def wire(machine):
    return _without_prose(json.loads(machine.creche("schema").stdout))


def tools(machine):
    async def listed():
        server = StdioServerParameters(
            command="creche", args=["mcp"], env=machine.env, cwd=machine.project
        )
        async with Client(server) as client:
            return (await client.list_tools()).tools

    return {tool.name: _without_prose(tool.input_schema) for tool in trio.run(listed)}


def _without_prose(schema):
    if isinstance(schema, list):
        return [_without_prose(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    return {
        key: _without_prose(value)
        for key, value in schema.items()
        # A field of either name has a schema, and not text. A discriminator names classes.
        if not (key in ("title", "description") and isinstance(value, str))
        and key != "discriminator"
    }


WAITING = """
    async def process(inputs, ctx):
        await ctx.task(Shell(inputs, external=True, check=True))
"""


def exits(machine):
    flow = machine.process(WAITING)

    def run(command):
        return ["run", flow, "--inputs", json.dumps(command)]

    def disturbed(disturb):
        with started(machine, *run("sleep 1000")) as (follower, run_id):
            disturb(follower, run_id)
            return follower.wait()

    return {
        "completed": machine.creche(*run("true")).returncode,
        "failed": machine.creche(*run("false")).returncode,
        "refused": machine.creche("show", "ffffffffffff").returncode,
        "faulty process": machine.creche("check", machine.process("(", "bad.py")).returncode,
        "wrong usage": machine.creche("run", "--no-such-flag").returncode,
        "paused": disturbed(lambda _, run_id: machine.json("pause", run_id, "--now")),
        "cancelled": disturbed(lambda _, run_id: machine.json("cancel", run_id)),
        "interrupted": disturbed(lambda follower, _: follower.send_signal(signal.SIGINT)),
    }


TOUR = """
    async def child(inputs, ctx):
        return await ctx.task(Shell("echo hello", external=True))

    async def process(inputs, ctx):
        ctx.on_cleanup(Shell("true"))
        ctx.log("Begun")
        await ctx.task(Agent("Count.", output={"type": "integer"}))
        await ctx.breakpoint("Where?", ["here", "there"])
        await ctx.breakpoint("More?", required=False)
        await ctx.task(Shell("make", queue="builds"))
        await ctx.task(Agent("Say it.", adapter="parrot"))
        await ctx.subprocess(child)
        await ctx.sleep(0)
        return "Done."
"""


def reports(machine):
    """The fields that each command prints with `--json`, and their types."""
    machine.configure('notify = []\n[agents.parrot]\ntype = "command"\ncommand = ["cat"]')
    flow, session, described = machine.process(TOUR), ("--session", "s"), {}

    def call(command, *arguments):
        ended = machine.creche(command, *arguments, "--json")
        printed = [json.loads(line) for line in ended.stdout.splitlines()]
        assert printed, ended.stderr
        fields = described.setdefault(command, {})
        for value in printed:
            for path, kind in _fields(value, value["type"] if command == "events" else ""):
                fields[path] = sorted({*fields.get(path, ()), kind})
        return printed[-1]

    def work():
        return call("next", *session, "--wait", "60")["pendingEffects"][0]["effectId"]

    run_id = call("start", flow, *session, "--host", "generic")["runId"]
    call("pause", run_id)
    call("resume", run_id, *session)
    call("post", work(), "--value", "1", *session)
    call("approve", work(), "--option", "here")
    call("reject", work(), "-m", "No.")
    call("join", "builds", *session)
    call("claim", shared := call("queue")[0]["effectId"], *session)
    machine.json("post", shared, "--value", '{"exitCode": 0}', *session)
    for command in ("events", "logs"):
        call(command, run_id, "--follow")
    call("show", run_id)
    call("fork", run_id, "--follow")
    call("cancel", machine.json("start", flow, "--session", "other")["runId"])
    call("run", machine.process("async def process(inputs, ctx): return 1", "one.py"))
    call("new", "mine")
    call("check", machine.process("import time\nasync def process(i, ctx): time.time()", "bad.py"))
    call("context", "--host", "claude-code")
    for command in ("install", "doctor", "uninstall"):
        call(command, "codex")
    for command in ("runs", "processes", "agents", "status", "ui"):
        call(command)
    call("prune", "--older-than", "0s")
    call("shutdown")
    return described


def _fields(value, path):
    if isinstance(value, dict):
        for key, inner in value.items():
            is_data = re.fullmatch("[0-9a-f]{12}|/.*", key)  # A run's id, or a file.
            yield from _fields(inner, f"{path}.{'*' if is_data else key}")
    elif isinstance(value, list):
        for item in value:
            yield from _fields(item, f"{path}[]")
    kinds = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    yield path or ".", kinds.get(type(value), "number")


PARTS = {part.__name__: part for part in (api, commands, config, exits, reports, tools, wire)}
