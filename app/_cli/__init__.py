"""The `creche` command. Each subcommand's module is loaded only when it is used."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

# What a person types: each command's module, and its summary, so that `--help` imports none.
_GROUPS = {
    "Set up": {
        "demo": ("demo", "See a whole run in a scratch project."),
        "init": ("initializing", "Write this project's settings, and try them."),
        "agents": ("authoring", "List the agents that tasks can be sent to."),
        "install": ("setup", "Add Creche to the hosts named, or to all that are on PATH."),
        "doctor": ("setup", "Try the hooks, the MCP server and the logins."),
        "uninstall": ("setup", "Take back what `install` added."),
        "completion": ("completion", "Print the script that completes commands in a shell."),
    },
    "Run": {
        "run": ("running", "Run a process to its end, with no host."),
        "backlog": ("backlog", "List, plan or start the project's tickets."),
        "watch": ("running", "Follow a run to its end, as `run` does."),
        "pause": ("running", "Hold a run."),
        "resume": ("running", "Go on with a run, here or in another session."),
        "fork": ("running", "Run a finished run again from its results."),
        "cancel": ("running", "End a run and run its cleanups, or give up one effect."),
    },
    "Look": {
        "runs": ("inspecting", "List runs, the newest first."),
        "report": ("inspecting", "Say what a run did and what needs you, in Markdown."),
        "show": ("inspecting", "Show a run's tree and cost, and what it waits for."),
        "diff": ("inspecting", "Show a run's whole change, or the one that a question carries."),
        "logs": ("inspecting", "Print what the agent or command of a task did."),
        "events": ("inspecting", "Print a run's journal, an event a line."),
        "ui": ("daemon", "Open the dashboard in a browser."),
    },
    "Answer": {
        "approve": ("answering", "Say yes to a question."),
        "reject": ("answering", "Say no to a question."),
        "answer": ("answering", "Answer a question from an agent, or from a process."),
    },
    "Talk to agents": {
        "ask": ("talking", "Ask one or more agents a question."),
        "tell": ("talking", "Send a message to the agent that has a task."),
        "attach": ("attaching", "Take over a task, in its agent's own interface."),
    },
    "Write processes": {
        "processes": ("authoring", "List the built-in processes and this project's."),
        "new": ("authoring", "Start a process of your own, in .creche/processes/."),
        "check": ("authoring", "Find a process's faults without running it."),
    },
    "Look after the daemon": {
        "status": ("daemon", "Say whether the daemon is running."),
        "shutdown": ("daemon", "Stop the daemon and its agents."),
        "prune": ("inspecting", "Delete old finished runs, with their logs and patches."),
    },
    "Share work in a team": {
        "serve": ("daemon", "Run the daemon in the foreground."),
        "worker": ("sharing", "Do queued tasks in this folder, with this environment."),
        "queue": ("sharing", "List the shared work, the oldest first."),
        "copy-store": ("daemon", "Copy this home's SQLite store into PostgreSQL."),
    },
}
# What hosts and scripts run, with each command's module. Help and completion leave these out.
_PLUMBING = {
    "start": "running",
    "next": "answering",
    "post": "answering",
    "join": "sharing",
    "claim": "sharing",
    "context": "authoring",
    "hook": "setup",
    "statusline": "setup",
    "mcp": "daemon",
    "schema": "daemon",
}
_MODULES = {
    **{name: module for group in _GROUPS.values() for name, (module, _) in group.items()},
    **_PLUMBING,
}


class _Commands(click.Group):
    """The subcommands, each imported when it is first asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for group in _GROUPS.values() for name in group]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        module = importlib.import_module(f"creche._cli.{_MODULES[cmd_name]}")
        commands = (member for member in vars(module).values() if isinstance(member, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in _MODULES and not (ctx.resilient_parsing or args[0].startswith("-")):
            from creche.protocol.base.text import did_you_mean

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
    epilog="Commands that only hosts and scripts need are in the manual's reference.",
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
    """Run the command line. `replay` is what the MCP greeter has read, for `creche mcp`."""
    # Imports make many objects and no garbage, and looking for some is a fifth of a command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Python does this for stderr itself.
        sys.stdout.reconfigure(errors="backslashreplace")
    if os.environ.get("NO_COLOR"):
        _creche.context_settings["color"] = False
    _creche(prog_name="creche", obj=replay)
