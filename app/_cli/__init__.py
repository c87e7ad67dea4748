"""The `creche` command. Each subcommand's module is loaded only when it is used."""

import atexit
import gc
import importlib
import io
import os
import sys
from typing import Any

import click

from creche._cli.terminal import printable
from creche.protocol.errors import CrecheError, first_cause
from creche.protocol.values import did_you_mean
from creche.protocol.wire import RELEASE

_GROUPS = {
    "Run": {"running": "run watch start pause resume fork cancel"},
    "Talk to agents": {"talking": "ask tell", "attaching": "attach"},
    "Answer": {"answering": "next post approve reject answer"},
    "Look": {"reading": "runs show report diff events logs prune", "daemon": "ui"},
    "Write processes": {"authoring": "processes new check context agents"},
    "Share work": {"sharing": "queue join claim worker"},
    "Set up": {
        "setup": "install uninstall doctor statusline hook",
        "demo": "demo",
        "daemon": "serve status shutdown mcp copy-store schema",
        "completion": "completion",
    },
}
_MODULES = {
    name: module
    for group in _GROUPS.values()
    for module, names in group.items()
    for name in names.split()
}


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
            ctx.fail(f"There is no command `{args[0]}`.{did_you_mean(args[0], _MODULES)}")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, group in _GROUPS.items():
            commands = [self.get_command(ctx, n) for names in group.values() for n in names.split()]
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{c.name:10}", c.get_short_help_str(70)) for c in commands if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except Exception as error:
            if isinstance(cause := first_cause(error), CrecheError):
                raise click.ClickException(printable(str(cause))) from None
            raise
        except KeyboardInterrupt:
            ctx.exit(130)


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(RELEASE, prog_name="creche")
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
