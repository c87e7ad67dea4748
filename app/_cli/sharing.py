"""The commands for shared work."""

import secrets
import signal
import socket
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from creche._cli import reports
from creche._cli.common import (
    ask,
    binding_caller,
    caller,
    connected,
    echo_view,
    home,
    host_option,
    json_option,
    session_option,
    workspace,
)
from creche._cli.terminal import echo_json, printable
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal.effects import QueueName

if TYPE_CHECKING:
    from creche.hosts.client.connection import Connection


def _queue_name(given: str) -> str:
    try:
        return str(msgspec.convert(given, QueueName))
    except ValueError:
        raise ValueError("a queue's name has 1 to 100 characters, and no spaces.") from None


@click.command()
@click.argument("queues", nargs=-1, metavar="[QUEUE]...")
@json_option
def queue(queues: tuple[str, ...], as_json: bool) -> None:
    """List the shared work, the oldest first."""
    shared = ask(wire.Tasks(queues)).shared
    if as_json:
        echo_json(shared)
    else:
        click.echo("\n".join(map(reports.pending, shared)) or "There is no shared work.")


@click.command()
@click.argument("name", metavar="QUEUE", type=_queue_name)
@session_option
@host_option
@click.option("--leave", is_flag=True, help="Take no more work from it.")
@json_option
def join(name: str, session: str | None, host: str | None, leave: bool, as_json: bool) -> None:
    """Have a session take work from a queue when it has none of its own."""
    echo_view(ask(wire.JoinQueue(name, leave, caller=binding_caller(session, host))), as_json)


@click.command()
@click.argument("effect_id", metavar="EFFECT")
@session_option
@host_option
@json_option
def claim(effect_id: str, session: str | None, host: str | None, as_json: bool) -> None:
    """Take one item of shared work for a session."""
    echo_view(ask(wire.Claim(effect_id, caller=binding_caller(session, host))), as_json)


@click.command()
@click.option("--queue", "queues", multiple=True, required=True, metavar="QUEUE", type=_queue_name)
@click.option(
    "--adapter", metavar="AGENT", help="The agent for agent tasks. By default, a usable one."
)
@click.option(
    "--concurrency", type=click.IntRange(1, 1000), default=1, metavar="N", help="Tasks at once."
)
def worker(queues: tuple[str, ...], adapter: str | None, concurrency: int) -> None:
    """Do queued tasks in this folder, with this environment.

    It runs whatever the queue's runs ask for. SIGTERM or Ctrl-C lets its tasks finish, and a
    second one ends them.

    \b
    creche worker --queue builds --adapter AGENT
    """
    connected(lambda connection: _work(connection, queues, adapter, concurrency))


async def _work(
    connection: "Connection", queues: tuple[str, ...], adapter: str | None, concurrency: int
) -> None:
    import tempfile

    import trio

    from creche.actors.adapter.choice import adapter_named
    from creche.actors.adapter.dispatch import Dispatcher
    from creche.actors.adapter.interface import AgentError
    from creche.actors.kernel.nursery import nursery_until_exit
    from creche.actors.project_settings import sandbox_settings
    from creche.actors.system.contexts import ExecContexts
    from creche.actors.system.spawner import open_spawner
    from creche.hosts.agents.loader import load_agents
    from creche.hosts.config import load_settings
    from creche.hosts.queue_worker import QueueWorker

    def say(line: str) -> None:
        click.echo(printable(line), err=True)

    async def drain_on_signal() -> None:
        await anext(signals)
        say("Finishing the tasks in hand.")
        member.draining.set()
        await anext(signals)
        raise KeyboardInterrupt

    settings = load_settings(home())
    name = f"worker-{socket.gethostname()[:60]}-{secrets.token_hex(3)}"
    env = caller().env or {}
    with (
        tempfile.TemporaryDirectory() as scratch,
        trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals,
    ):
        async with open_spawner(
            Path(scratch), settings.timeouts.grace, settings.subreaper
        ) as spawner:
            dispatcher = Dispatcher(load_agents(home(), settings), ExecContexts(spawner, settings))
            try:
                capabilities = (
                    adapter_named(dispatcher.agents, adapter).capabilities if adapter else ()
                )
            except AgentError as error:
                raise CrecheError(str(error), "not_found") from None
            take = wire.Take(queues, adapter or "", capabilities)
            member = QueueWorker(
                connection=connection,
                dispatcher=dispatcher,
                home=home(),
                workspace=workspace(),
                env=env,
                take=take,
                say=say,
                draining=trio.Event(),
                sandbox=sandbox_settings(workspace()),
            )
            await connection.connect()
            connection.may_start = False  # A worker must not undo `creche shutdown`.
            say(f"{name} takes work from: {', '.join(queues)}.")
            async with dispatcher.pool.open(), nursery_until_exit() as background:
                background.start_soon(drain_on_signal)
                await member.work(name, concurrency)
