"""The `creche` command. Each subcommand's module is loaded only when it is used."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

_GROUPS = {  # Each command's module, and its summary, so that `--help` imports none of them.
    "Run": {
        "run": ("running", "Run a process to its end, with no host."),
        "watch": ("running", "Follow a run to its end, as `run` does."),
        "start": ("running", "Start a run for a host, and return at once."),
        "pause": ("running", "Hold a run."),
        "resume": ("running", "Go on with a run, here or in another session."),
        "fork": ("running", "Run a finished run again from its results."),
        "cancel": ("running", "End a run and run its cleanups, or give up one effect."),
    },
    "Talk to agents": {
        "ask": ("talking", "Ask one or more agents a question."),
        "tell": ("talking", "Send a message to the agent that has a task."),
        "attach": ("attaching", "Take over a task, in its agent's own interface."),
    },
    "Answer": {
        "next": ("answering", "Say what is to be done now."),
        "post": ("answering", "Answer a task."),
        "approve": ("answering", "Say yes to a question."),
        "reject": ("answering", "Say no to a question."),
        "answer": ("answering", "Answer a question from an agent, or from a process."),
    },
    "Look": {
        "runs": ("reading", "List runs, the newest first."),
        "show": ("reading", "Show a run's tree and cost, and what it waits for."),
        "report": ("reading", "Say what a run did and what needs you, in Markdown."),
        "diff": ("reading", "Show all that a run changed, or the change that a question carries."),
        "events": ("reading", "Print a run's journal, an event a line."),
        "logs": ("reading", "Print what a dispatch did, or what each dispatch of a run did."),
        "prune": ("reading", "Delete old finished runs, with their logs and patches."),
        "ui": ("daemon", "Open the dashboard in a browser."),
    },
    "Write processes": {
        "processes": (
            "authoring",
            "List the built-in processes and this project's, with their inputs.",
        ),
        "new": ("authoring", "Start a process of your own, in .creche/processes/."),
        "check": ("authoring", "Find a process's faults without running it."),
        "context": ("authoring", "Print the brief that an agent needs to write a process."),
        "agents": ("authoring", "List the agents that tasks can be sent to."),
    },
    "Share work": {
        "queue": ("sharing", "List the shared work, the oldest first."),
        "join": ("sharing", "Have a session take work from a queue when it has none of its own."),
        "claim": ("sharing", "Take one item of shared work for a session."),
        "worker": ("sharing", "Do queued tasks in this folder, with this environment."),
    },
    "Set up": {
        "install": ("setup", "Add Creche to the hosts named, or to all that are on PATH."),
        "uninstall": ("setup", "Take back what `install` added."),
        "doctor": ("setup", "Try the hooks, the MCP server and the logins."),
        "statusline": ("setup", "Print a session's run in one line, or nothing if it has none."),
        "hook": ("setup", "Answer a host's hook, whose payload is on stdin."),
        "demo": ("demo", "See a whole run in a scratch project."),
        "serve": ("daemon", "Run the daemon in the foreground."),
        "status": ("daemon", "Say whether the daemon is running."),
        "shutdown": ("daemon", "Stop the daemon and its agents."),
        "mcp": ("daemon", "Serve Creche's tools over stdio."),
        "copy-store": ("daemon", "Copy this home's SQLite store into PostgreSQL."),
        "schema": ("daemon", "Print the JSON Schema of the wire protocol."),
        "completion": ("completion", "Print the script that completes commands in a shell."),
    },
}
_MODULES = {name: module for group in _GROUPS.values() for name, (module, _) in group.items()}


class _Commands(click.Group):
    """The subcommands, each imported when it is first asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(importlib.import_module(f"creche._cli.{_MODULES[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _MODULES and not (ctx.resilient_parsing or args[0].startswith("-")):
            from creche.protocol.base.values import did_you_mean

            ctx.fail(f"There is no command `{args[0]}`.{did_you_mean(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in _GROUPS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:10}", text) for name, (_, text) in group.items()])

    def invoke(self, ctx: click.Context) -> Any:
        from creche.protocol.base.errors import CrecheError, first_cause
        from creche.protocol.present.phrases import printable

        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(cause := first_cause(error), CrecheError):
                raise click.ClickException(printable(str(cause))) from None
            raise
        except KeyboardInterrupt:
            ctx.exit(130)


def _show_version(ctx: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked and not ctx.resilient_parsing:
        from creche.protocol.wire import RELEASE

        click.echo(f"creche, version {RELEASE}")
        ctx.exit()


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
def _creche() -> None:
    """Hold coding agents to a workflow written in Python.

    \b
    creche demo        See a whole run. It needs no agent and spends nothing.
    creche install     Plug Creche into your agents, and then ask one to use it.
    creche run until -i goal="Fix the tests" -i check="pytest -q"

    A run's id may be shortened to any beginning that is unique. Exit codes: 0 done, 1 refused or
    failed, 2 wrong usage, 3 paused or in need of a person (--no-input), 4 cancelled, 5 completed
    with warnings (--strict), 130 interrupted.
    """


def main(replay: list[bytes] | None = None) -> None:
    """`replay` is for `mcp`: what the greeter has read."""
    # Imports make many objects and no garbage, and looking for some is a fifth of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Python does this for stderr itself.
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get("NO_COLOR"):
        _creche.context_settings["color"] = False
    _creche(prog_name="creche", obj=replay)
