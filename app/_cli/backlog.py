"""`creche backlog`, and the commands under it."""

from typing import Any

import click

from creche._cli import running
from creche._cli.common import json_option
from creche._cli.run_options import start_options

_branch_option = click.option("--branch", metavar="NAME", help="The result branch.")


@click.group()
def backlog() -> None:
    """List, plan or start the project's tickets."""


@backlog.command()
@start_options
@_branch_option
@json_option
@click.pass_context
def start(ctx: click.Context, pairs: tuple[str, ...], branch: str | None, **options: Any) -> None:
    """Leave the tickets to the daemon, as `creche run backlog --detach` does.

    It returns once all that is checked before paying has passed.

    \b
    creche backlog start --budget-usd 20
    """
    pairs = _with_branch(pairs, branch)
    ctx.invoke(running.run, process="backlog", pairs=pairs, detach=True, **options)


def _with_branch(pairs: tuple[str, ...], branch: str | None) -> tuple[str, ...]:
    return (*pairs, f"branch={branch}") if branch else pairs
