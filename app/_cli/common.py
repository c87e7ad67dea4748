"""What the commands share: their common options, and how they reach the supervisor.

Most commands `ask` one thing, which needs no event loop. So trio, and whatever imports it, is
imported only by the functions that use it.
"""

import contextlib
import os
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click
import msgspec

from creche._cli import reports
from creche._cli.terminal import echo_either
from creche.actors.home import Home
from creche.actors.toml_files import read_text
from creche.hosts.agents.identity import caller_from_shell, doubt_about_session, require_one_session
from creche.hosts.agents.registry import HOST_NAMES
from creche.hosts.client.calls import keyed
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.present.views import RunView

if TYPE_CHECKING:
    from creche.hosts.client.connection import Connection

T = TypeVar("T")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
session_option = click.option(
    "--session",
    metavar="ID",
    help="The host's session. By default, the one that the environment names.",
)
host_option = click.option("--host", metavar="HOST", help=f"One of: {HOST_NAMES}.")


def home() -> Home:
    return Home.find(None, os.environ)


def workspace() -> str:
    try:
        return os.getcwd()
    except OSError:
        raise CrecheError("This folder no longer exists. Change to one that does.") from None


def caller(session: str | None = None, host: str | None = None) -> wire.Caller:
    return caller_from_shell(os.environ, workspace(), session, host)


def sessionless_caller() -> wire.Caller:
    """A caller that is no host's session, even where the environment names one."""
    return caller(session="")


def binding_caller(session: str | None, host: str | None) -> wire.Caller:
    """The caller of a command that gives its session work, which must be the right session."""
    if session is None and host is None:
        require_one_session(os.environ)
        if doubt := doubt_about_session(os.environ):
            click.echo(doubt, err=True)
    return caller(session, host)


def read_only_caller() -> wire.Caller:
    """A caller that brings no session and no environment, so that looking changes nothing."""
    return wire.Caller(caller().channel, workspace=workspace())


def connected(action: Callable[["Connection"], Awaitable[T]], start: bool = True) -> T:
    """Run `action` on a connection to the supervisor. `start` allows starting the daemon."""
    import trio

    from creche.actors.kernel.clock import AwakeClock
    from creche.hosts.client.connection import open_connection

    async def run() -> T:
        async with open_connection(home(), os.environ, start) as connection:
            return await action(connection)

    return trio.run(run, clock=AwakeClock())


def prepare_daemon() -> None:
    """Start a daemon if one is needed. Call it before importing trio, so both load at once."""
    from creche.hosts.client.launch import launch_ahead

    launch_ahead()


def ask(request: wire.OneShot | wire.ServeDashboard) -> Any:
    """Send one request, and give its reply. Where a daemon is up, it needs no event loop."""
    from creche.hosts.client.direct import NeedsConnection, ask_directly

    request = keyed(request)
    with contextlib.suppress(NeedsConnection):
        return ask_directly(home(), os.environ, request)
    prepare_daemon()
    return connected(lambda connection: connection.ask(request))


def echo_view(view: RunView, as_json: bool) -> None:
    echo_either(view, reports.view(view), as_json)


def is_effect_id(target: str) -> bool:
    """Whether an argument names an effect, as `3fa9-2` does, and not a run."""
    return "-" in target


def require_task_id(target: str) -> None:
    if not is_effect_id(target):
        raise CrecheError(f"Name a task, not a run. `creche show {target}` lists them.")


def text_from(given: str) -> str:
    """The text itself, or `-` for stdin."""
    return piped_text().strip() if given == "-" else given


def piped_text() -> str:
    """All of stdin. A byte that is not UTF-8, as in an old file's diff, shows as an escape."""
    if not sys.stdin:
        return ""
    text = sys.stdin.buffer.read().decode("utf-8-sig", "backslashreplace")
    if "\0" in text:
        raise CrecheError("What is piped in is not UTF-8 text: it may be UTF-16. Convert it.")
    return text


def json_from(given: str, option: str) -> Any:
    """JSON itself, `@file`, or `-` for stdin."""
    if given == "-":
        text = read_text(Path("/dev/stdin"))
    elif given.endswith(".json") and os.path.isfile(given):
        text = read_text(Path(given))
    elif given.startswith("@"):
        text = read_text(Path(given[1:]))
    else:
        text = given
    try:
        return msgspec.json.decode(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise CrecheError(
            f"{option} is not JSON: {problem}. Text needs its quotes, as in '\"done\"', and a "
            "file is given as @file."
        ) from None
