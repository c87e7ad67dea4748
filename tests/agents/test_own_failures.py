"""A failure of Creche's own never passes for a program's or an agent's."""

import contextlib
import os

import pytest
from click.testing import CliRunner

from creche._cli import _creche
from creche.actors.settings import Settings
from creche.actors.system.command import Command
from creche.actors.system.spawner import Spawner
from creche.hosts.agents.notify import deliver
from creche.protocol.base.errors import OwnFailure
from creche.protocol.host.sessions import Alert
from creche.protocol.journal.effects import ShellRequest

CAUSE = "There are no descriptors left."


@pytest.fixture(params=["starting", "waiting"])
def failing(request, monkeypatch):
    """Makes the spawner fail, and gives a function that repairs it."""
    spawn = Spawner.spawn

    async def fail():
        raise OwnFailure(CAUSE)

    @contextlib.asynccontextmanager
    async def broken(self, argv, *rest):
        if request.param == "starting":
            await fail()
        async with spawn(self, ["true"], *rest) as process:
            process.wait = fail
            try:
                yield process
            finally:
                del process.wait

    monkeypatch.setattr(Spawner, "spawn", broken)
    return lambda: setattr(Spawner, "spawn", spawn)


async def test_it_passes_bare_through_a_command_and_an_adapter(bench, failing):
    bench.configure(cat={"type": "command", "command": ["cat"]})
    with pytest.raises(OwnFailure, match=CAUSE):
        await Command(ShellRequest("true"), bench.context).run()
    with pytest.raises(OwnFailure, match=CAUSE):
        await bench.run("cat")


async def test_discovery_raises_it_and_does_not_remember_it(bench, programs, failing):
    programs("codex", "print('1.2')")

    async def codex():
        return next(agent for agent in (await bench.discover()).agents if agent.name == "codex")

    with pytest.raises(OwnFailure, match=CAUSE):
        await codex()
    failing()
    assert (await codex()).version == "1.2"


async def test_a_notification_logs_it(bench, failing, caplog):
    await deliver(Alert("run", "Done."), bench.context, Settings(notify=["true"]))
    assert CAUSE in caplog.text and "nobody was notified" in caplog.text


@pytest.mark.parametrize("failing", ["starting"], indirect=True)
@pytest.mark.parametrize("command", ["doctor", "demo"])
def test_a_command_ends_with_its_text(machine, monkeypatch, failing, command):
    monkeypatch.chdir(machine.project)
    ended = CliRunner().invoke(_creche, [command], env=dict.fromkeys(os.environ) | machine.env)
    assert (ended.exit_code, ended.stderr) == (1, f"Error: {CAUSE}\n")
