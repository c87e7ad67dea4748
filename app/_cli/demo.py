"""The command that shows a whole run."""

import sys
from typing import TYPE_CHECKING

import click
import trio

from creche._cli import reports
from creche._cli.common import json_option
from creche._cli.interruptible import run_until_interrupted
from creche._cli.terminal import dim, echo_json, one_line, price, printable
from creche.actors.kernel.nursery import nursery_until_exit
from creche.hosts.agents.base.install.setup import Setup
from creche.hosts.install.installer import SETUPS
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.journal import events as ev
from creche.protocol.journal.tasks import Answer
from creche.protocol.present.tree import RunTree
from creche.protocol.present.views import RunView

if TYPE_CHECKING:
    from creche._demo.project import DemoProject

_HOSTS = ["scripted", *(s.name for s in SETUPS if type(s).demo_command != Setup.demo_command)]
_REVIEWERS = ["scripted", *(setup.name for setup in SETUPS)]
_PERSON = wire.Caller("cli")


@click.command()
@click.option("--host", type=click.Choice(_HOSTS), default="scripted", help="The agent to hold.")
@click.option(
    "--reviewer", type=click.Choice(_REVIEWERS), default="scripted", help="The one that reviews."
)
@json_option
def demo(host: str, reviewer: str, as_json: bool) -> None:
    """See a whole run in a scratch project.

    With no flags, scripted programs play both agents: it asks nothing and spends nothing. A real
    agent uses your login, and your settings are not changed.
    """
    whole = run_until_interrupted(_Demo(host, reviewer, to_stderr=as_json).run)
    if as_json:
        echo_json(whole.run)
    else:
        cost = price(whole.run.cost) or "nothing, as no model was sent a task"
        own = "" if host == "scripted" else f" Creche does not see what {host} spent as the host."
        click.echo(f"\n{reports.tree(whole)}\nCost: {cost}.{own}")
    sys.exit(0 if whole.run.status == "completed" else 1)


class _Demo:
    """One run of the demo, told in the terminal as it happens."""

    def __init__(self, host: str, reviewer: str, to_stderr: bool) -> None:
        self._host = host
        self._reviewer = reviewer
        self._to_stderr = to_stderr

    async def run(self) -> RunTree:
        from creche._demo.project import open_project  # `creche --help` should not load it.

        async with open_project([self._host, self._reviewer]) as project:
            self._introduce()
            async with nursery_until_exit() as nursery:
                nursery.start_soon(self._narrate, project)
                ended = await project.host(self._host, self._reviewer, self._show_output)
                if not (run_id := await project.run_id()):
                    said = f"{ended.stdout}\n{ended.stderr}".strip()  # No log outlives the demo.
                    raise CrecheError(f"The host ended without starting the run. It said: {said}")
                await self._approve(project, run_id)
            whole: RunTree = await project.connection.ask(wire.Tree(run_id, caller=_PERSON))
        return whole

    def _introduce(self) -> None:
        text = "A scratch project has a bug, and a process holds an agent to fixing it.\n"
        if self._host == "scripted" and self._reviewer == "scripted":
            text += "Scripted programs play the host and the reviewer, so nothing is spent.\n"
        else:
            text += f"The host is {self._host}, and the reviewer is {self._reviewer}. "
            text += "A real agent uses your login.\n"
        text += "The daemon, the stop hook, the MCP server and the dispatches are real.\n"
        click.echo(text, err=self._to_stderr)

    async def _narrate(self, project: "DemoProject") -> None:
        async def take(page: list[ev.Event]) -> None:
            for event in page:
                if isinstance(event, ev.EffectRequested):
                    self._say("process", f'asks for {event.kind} "{event.title}"')

        while not (run_id := await project.run_id()):
            await trio.sleep(0.05)
        await project.connection.stream(wire.Events(run_id, follow=True), take)

    async def _approve(self, project: "DemoProject", run_id: str) -> None:
        """Say yes to the run's question. If the host gave up first, there is none."""
        ask = project.connection.ask
        view: RunView = await ask(wire.Next(run_id, 600, caller=_PERSON))
        for question in (effect for effect in view.pending_effects if effect.by == "person"):
            self._say("person", f'is asked "{question.prompt}" The demo approves for you')
            await ask(wire.Post(question.effect_id, Answer(approved=True), caller=_PERSON))
            await ask(wire.Wait(run_id, caller=_PERSON))

    def _show_output(self, output: bytes) -> None:
        if self._host == "scripted":
            for line in printable(output.decode(errors="replace")).splitlines():
                self._say("host", line)

    def _say(self, who: str, words: str) -> None:
        if words:
            click.echo(f"{dim(f'{who:8}')} {one_line(words)}", err=self._to_stderr)
