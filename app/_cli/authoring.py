"""The commands that help to choose and write a process. None starts the daemon."""

import os
import sys

import click
import trio

from creche._authoring.brief import agent_line, brief
from creche._authoring.callers import agents_for, lint_for
from creche._cli.common import (
    caller,
    connected,
    home,
    host_option,
    json_option,
    sessionless_caller,
    workspace,
)
from creche._cli.terminal import dim, echo_either, echo_json, one_line, printable
from creche._runtime import library
from creche._runtime.defaults import listings_with_settings
from creche.hosts.agents.loader import discover_external_agents
from creche.hosts.agents.registry import BUILT_IN
from creche.hosts.client.connection import Connection
from creche.protocol import wire
from creche.protocol.journal.defaults import SETTINGS_FILE


@click.command()
@json_option
def processes(as_json: bool) -> None:
    """List the built-in processes and this project's. Each comes with its inputs."""
    found, fault = listings_with_settings(workspace())
    if fault:
        click.echo(printable(fault), err=True)
    if as_json:
        return echo_json(found)
    for listing in found:
        origin = "built in" if listing.built_in else os.path.relpath(listing.path)
        name = click.style(one_line(listing.name), bold=True)
        click.echo(f"{name}  {one_line(listing.summary)}  {dim(one_line(origin))}")
        lines = list(listing.inputs)
        if listing.settings:
            lines.append(f"From {SETTINGS_FILE}: {', '.join(listing.settings)}.")
        click.echo("".join(f"    {printable(line)}\n" for line in lines))
    return None


@click.command()
@click.argument("name")
@click.option(
    "--from", "model", metavar="BUILTIN", help="Begin with a copy of this built-in process."
)
@json_option
def new(name: str, model: str | None, as_json: bool) -> None:
    """Start a process of your own, in .creche/processes/.

    \b
    creche new release --from ship
    """
    path = library.create(name, workspace(), model)
    text = f"Wrote {os.path.relpath(path)}. Edit it, and then `creche check {path.stem}`."
    echo_either({"path": str(path)}, text, as_json)


@click.command()
@click.argument("process")
@json_option
def check(process: str, as_json: bool) -> None:
    """Find a process's faults without running it. Exits 1 on an error."""
    report = trio.run(lint_for, home(), caller(), process)
    echo_either(report, printable(str(report)), as_json)
    sys.exit(0 if report.ok else 1)


@click.command()
@host_option
@json_option
def context(host: str | None, as_json: bool) -> None:
    """Print the brief that an agent needs to write a process."""
    who = caller(host=host)
    found = trio.run(agents_for, home(), who)
    text = brief(who.host, found, workspace())
    if as_json:
        echo_json({"host": who.host, "externalAgents": found, "brief": text})
    else:
        click.echo(printable(text), nl=False)


@click.command()
@click.option("--force", is_flag=True, help="Probe again, and forget known usage limits.")
@click.option("--timeout", type=float, default=5, show_default=True, metavar="SECONDS")
@json_option
def agents(force: bool, timeout: float, as_json: bool) -> None:
    """List the agents that tasks can be sent to."""
    from creche.hosts.client import daemons

    async def refresh(connection: Connection) -> None:
        if await daemons.reach(connection.connect, home()):
            await connection.ask(wire.ListAgents(force, caller=sessionless_caller()))

    if force:
        connected(refresh, start=False)
    found = trio.run(discover_external_agents, timeout, None, force)
    if as_json:
        return echo_json(found)
    for agent in found.agents:
        click.echo(f"{one_line(agent_line(agent))}  {dim(one_line(agent.version or ''))}".rstrip())
        if agent.remedy:
            click.echo(f"    {one_line(agent.remedy)}")
    if any(agent.installed for agent in found.agents):
        click.echo(dim("Capabilities are those at `edit` access. `full` may add `bash`."))
    if not found.agents:
        labels = ", ".join(dialect.host.label for dialect in BUILT_IN)
        click.echo(f"No agent is installed. Creche works with: {labels}.")
    return None
