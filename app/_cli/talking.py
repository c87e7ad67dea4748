"""The commands that put a question to agents, and that send one a message as it works."""

import os
import select
import signal
import sys
from typing import TYPE_CHECKING

import click
from msgspec.structs import replace

from creche._cli import reports
from creche._cli.common import (
    ask,
    connected,
    home,
    json_option,
    piped_text,
    prepare_daemon,
    require_task_id,
    sessionless_caller,
    text_from,
)
from creche._cli.terminal import dim, echo_either, echo_json, price, printable
from creche.hosts.client.direct import NeedsConnection, ask_directly
from creche.protocol import wire
from creche.protocol.present.views import RunView

if TYPE_CHECKING:
    from creche.hosts.client.connection import Connection

_QUIET_STDIN_S = 2


@click.command("ask")
@click.argument("words", metavar="AGENT... PROMPT", nargs=-1, required=True)
@click.option("-t", "--thread", metavar="NAME", help="Begin a conversation, or follow up on one.")
@json_option
def ask_(words: tuple[str, ...], thread: str | None, as_json: bool) -> None:
    """Ask one or more agents a question. They can read this folder, and change nothing.

    What is piped in comes after the question. Ctrl-C cancels it.

    \b
    creche ask AGENT "Why is parse() slow?"
    git diff | creche ask AGENT AGENT "Is this change safe?"
    """
    agents = words[:-1]
    if not agents:
        raise click.UsageError("Give an agent and then a question, or - to read that from stdin.")
    request = wire.Ask(agents, _with_context(words[-1]), thread, caller=sessionless_caller())
    view, interrupted = _follow(request)
    if as_json:
        echo_json(view)
    elif view.status == "completed":
        _print_answers(view, thread, is_one=len(agents) == 1)
    elif not (view.status == "failed" and view.warnings):  # Those have said why.
        click.echo(reports.ending(replace(view, notice=None), view.warnings), err=True)
    sys.exit(130 if interrupted and view.status != "completed" else reports.exit_code(view))


@click.command(context_settings={"ignore_unknown_options": True})  # TEXT may begin with a dash.
@click.argument("effect_id", metavar="EFFECT")
@click.argument("text")
@json_option
def tell(effect_id: str, text: str, as_json: bool) -> None:
    """Send a message to the agent that has a task. With -, it is read from stdin.

    \b
    creche tell 3fa9-4 "Leave the schema alone"
    """
    require_task_id(effect_id)
    view: RunView = ask(wire.Tell(effect_id, text_from(text), caller=sessionless_caller()))
    held = (printable(line) for line in view.waiting_for if view.status == "paused")
    echo_either(view, "\n".join([printable(view.notice or ""), *held]), as_json)


def _follow(request: wire.Ask) -> tuple[RunView, bool]:
    """Put the question, and wait. Gives the run's last view, and whether a signal came.

    The agents start while the event loop loads.
    """
    prepare_daemon()
    # Once the question is put, a signal must cancel it. So signals wait until they can.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
    try:
        early: RunView | None = ask_directly(home(), os.environ, request)
    except NeedsConnection:
        early = None
    from creche._cli.following import Follower, interruptions

    async def follow(connection: "Connection") -> tuple[RunView, bool]:
        with interruptions() as signals:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            begun = early or await connection.ask(request)
            assert begun.run_id
            if begun.notice:
                click.echo(dim(printable(begun.notice)), err=True)
            follower = Follower(connection, request.caller, True, only_watches=True, is_quiet=True)
            view = await follower.follow(begun.run_id, signals)
            if follower.interrupted and view.status in ("running", "waiting", "paused"):
                cancel = wire.Cancel(view.run_id, "it was interrupted", caller=request.caller)
                view = await connection.ask(cancel)
            return replace(view, notice=begun.notice), follower.interrupted

    return connected(follow)


def _with_context(prompt: str) -> str:
    if not sys.stdin or sys.stdin.isatty():
        return prompt
    if not select.select([sys.stdin], [], [], _QUIET_STDIN_S)[0]:
        click.echo("Waiting for stdin to end. If it has nothing, add </dev/null.", err=True)
    context = piped_text().rstrip()
    if prompt == "-":
        return context
    if not context:
        return prompt
    return f"{prompt}\n\nThis came with the question:\n\n{context}"


def _print_answers(view: RunView, thread: str | None, is_one: bool) -> None:
    texts = []
    for name, text in view.output["answers"].items():
        if not is_one:
            texts.append(click.style(f"## {name}", bold=True))
        texts.append(printable(text))
    click.echo("\n\n".join(texts))
    how = f"To follow up, add `--thread {thread or view.run_id}`."
    click.echo(dim(printable(" · ".join(filter(None, [price(view.cost), how])))), err=True)
