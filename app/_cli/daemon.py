"""The commands that run, reach and stop the long-lived programs."""

import contextlib
import os
import sys
from functools import partial
from typing import Any

import click
import trio

from creche._cli.common import ask, caller, connected, home, json_option, workspace
from creche._cli.terminal import echo_either, printable
from creche.actors.kernel.clock import AwakeClock
from creche.hosts.client.connection import Connection
from creche.hosts.client.socket import VersionMismatch
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError


@click.command()
@click.option("--listen", metavar="HOST:PORT", help="Also take connections over TCP, with a token.")
@click.option("--tls-cert", type=click.Path(), help="A PEM certificate. Required beyond loopback.")
@click.option("--tls-key", type=click.Path(), help="Its key.")
@click.option(
    "--allow-host", "names", multiple=True, metavar="NAME", help="A name that clients reach it by."
)
@click.option(
    "--use-own-environment", is_flag=True, help="Give this environment to runs that have none."
)
def serve(
    listen: str | None,
    tls_cert: str | None,
    tls_key: str | None,
    names: tuple[str, ...],
    use_own_environment: bool,
) -> None:
    """Run the daemon in the foreground.

    Other commands start it by themselves, so this is for servers. The token is CRECHE_TOKEN, or
    else the file `token` in CRECHE_HOME.

    \b
    creche serve --listen 0.0.0.0:7420 --tls-cert cert.pem --tls-key key.pem
    """
    from creche import _daemon
    from creche.hosts.server.listeners import TcpOptions

    def announce(url: str) -> None:
        click.echo(f"Listening on {url}")

    token = os.environ.get("CRECHE_TOKEN")
    tcp = TcpOptions(listen, tls_cert, tls_key, names, token) if listen else None
    main = partial(_daemon.serve, home(), announce, tcp, use_own_environment=use_own_environment)
    trio.run(main, clock=AwakeClock())


@click.command()
@json_option
def status(as_json: bool) -> None:
    """Say whether the daemon is running. It does not start it."""
    from creche.hosts.client import daemons

    async def inspect(connection: Connection) -> Any:
        if await daemons.reach(connection.connect, home()):
            return await connection.ask(wire.Inspect())
        return wire.SupervisorStatus(pid=None, version=wire.RELEASE, home=str(home().path))

    found = connected(inspect, start=False)
    text = f"No daemon runs in {found.home}. It starts when it is needed."
    if found.pid:
        text = f"Creche {found.version} runs as pid {found.pid} in {found.home}. "
        text += f"Its store is {found.store}. Unfinished runs: {found.live_runs}."
    echo_either(found, printable(text), as_json)


@click.command()
@json_option
def shutdown(as_json: bool) -> None:
    """Stop the daemon and its agents. Every run stays resumable."""
    from creche.hosts.client import daemons

    async def stop(connection: Connection) -> bool:
        try:
            if not (socket := await daemons.reach(connection.connect, home())):
                return False
        except VersionMismatch:  # It speaks another protocol, so only a signal can stop it.
            if connection.url:
                raise
            socket = None
        await daemons.stop(socket, None if connection.url else home())
        return True

    stopped = connected(stop, start=False)
    echo_either({"stopped": stopped}, "Stopped." if stopped else "No daemon was running.", as_json)


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="PORT",
    help="By default, a free one.",
)
@click.option("--no-open", is_flag=True, help="Only print the address.")
@click.option("--stop", is_flag=True, help="Close the dashboard's port.")
@json_option
def ui(port: int, no_open: bool, stop: bool, as_json: bool) -> None:
    """Open the dashboard in a browser."""
    if not (stop or caller().is_person):
        raise CrecheError(
            "The dashboard answers for a person. Run `creche ui` in a terminal of your own."
        )
    url = ask(wire.ServeDashboard(port, stop))
    echo_either({"url": url}, url or "The dashboard is closed.", as_json)
    has_desktop = sys.platform == "darwin" or os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    if url and has_desktop and not (no_open or as_json):
        # Through a private file, since every user of the machine can read a command line.
        page = home().path / "dashboard.html"
        page.touch(0o600)
        page.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
        click.launch(page.as_uri())


@click.command()
@click.pass_obj
def mcp(replay: list[bytes] | None) -> None:
    """Serve Creche's tools over stdio. Hosts start this."""
    from creche._authoring.callers import brief_for, lint_for
    from creche.hosts.mcp.server import McpServer

    async def check(who: wire.Caller, process: str) -> str:
        return str(await lint_for(home(), who, process))

    async def serve_tools(connection: Connection) -> None:
        brief = partial(brief_for, home())
        server = McpServer(connection, os.environ, workspace(), brief, check)
        await server.serve(replay or ())

    connected(serve_tools)


@click.command("copy-store")
@click.argument("url", required=False)
@json_option
def copy_store(url: str | None, as_json: bool) -> None:
    """Copy this home's SQLite store into PostgreSQL.

    URL is postgresql://…, or by default the configured store. Run `creche shutdown` first. Runs
    that are already there are left as they are, and so is the SQLite file.
    """
    from creche._runtime.assembly import open_store
    from creche.actors.home import locked
    from creche.hosts.config import load_settings

    url = url or os.environ.get("CRECHE_STORE") or load_settings(home()).store
    if not url:
        raise CrecheError("Give the PostgreSQL URL, or set CRECHE_STORE.")
    if not home().store.exists():
        raise CrecheError(f"There is no store at {home().store}. Check CRECHE_HOME.", "not_found")
    with (
        locked(home()),
        contextlib.closing(open_store(home(), None)) as source,
        contextlib.closing(open_store(home(), url)) as target,
    ):
        copied = source.copy_into(target)
    echo_either({"copied": copied}, f"Copied {copied} runs to {target.name}.", as_json)


@click.command()
def schema() -> None:
    """Print the JSON Schema of the wire protocol."""
    import msgspec

    from creche.protocol.wire.schema import json_schema

    click.echo(msgspec.json.format(msgspec.json.encode(json_schema()), indent=1))
