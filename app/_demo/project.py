"""A scratch project with a daemon of its own, and the demo's run in it."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

import tomlkit
import trio

from creche.actors.home import Home
from creche.actors.system.command import Command
from creche.actors.system.contexts import ExecContext
from creche.actors.system.spawner import open_spawner
from creche.hosts.agents.base.host.dialect import Json
from creche.hosts.agents.base.install.launcher import Launcher
from creche.hosts.agents.identity import without_marks
from creche.hosts.agents.loader import discover
from creche.hosts.client.connection import Connection, open_connection
from creche.hosts.install import installer
from creche.hosts.install.relay_files import write_hook
from creche.protocol import wire
from creche.protocol.base.errors import CrecheError
from creche.protocol.host.sessions import Moment
from creche.protocol.journal.effects import ShellRequest
from creche.protocol.journal.tasks import ShellResult

SCRIPTED = "scripted"
# With this in a host's environment, the hooks of a Creche that the person has installed keep out.
_SILENCER = "CRECHE_DISPATCHED"
_PYTHON = [sys.executable, "-P", "-m"]
_CONFIG = {
    "notify": [],
    "agents": {
        SCRIPTED: {
            "type": "command",
            "command": [*_PYTHON, "creche._demo.scripted_reviewer", "{access}"],
        }
    },
}
_PROJECT = {
    "leap.py": "def is_leap(year):\n    return year % 4 == 0\n",
    "test_leap.py": """\
import unittest

from leap import is_leap


class Leap(unittest.TestCase):
    def test_years(self):
        for year, leaps in {2023: False, 2024: True, 1900: False, 2000: True}.items():
            self.assertEqual(is_leap(year), leaps, year)
""",
}


class _DemoLauncher(Launcher):
    """The demo's own hooks and server, which are the only ones that are not silenced."""

    def hook(self, host: str, moment: Moment) -> str:
        return f"unset {_SILENCER}; {super().hook(host, moment)}"

    def server(self, **env: str) -> Json:
        return super().server(**env, **{_SILENCER: ""})


@dataclass(frozen=True)
class DemoProject:
    """The scratch project, and a connection to its daemon."""

    connection: Connection
    home: Home
    context: ExecContext

    async def host(self, name: str, reviewer: str, log: Callable[[bytes], None]) -> ShellResult:
        """Have a host start the run, and wait until it is let go."""
        launcher = _DemoLauncher(self.home)
        write_hook(launcher)
        inputs = {"python": sys.executable, "reviewer": reviewer}
        start = {"process": "release.py", "inputs": inputs}
        context = replace(self.context, env={**self.context.env, _SILENCER: "1"}, log=log)
        if name == SCRIPTED:
            script = json.dumps([launcher.hook("generic", "stop"), launcher.server(), start])
            argv = [*_PYTHON, "creche._demo.scripted_host", script]
            context = replace(context, env={**context.env, "AGENT_SESSION_ID": "demo"})
        else:
            [setup] = installer.named([name])
            tool = f"{setup.dialect.default_behaviour.tool_prefix}run_start"
            prompt = (
                f"Call the tool {tool} with {json.dumps(start)}. Then do as Creche's replies say."
            )
            argv = await setup.demo_command(launcher, prompt, context)
        return await Command(ShellRequest(argv), context).run()

    async def run_id(self) -> str | None:
        runs = await self.connection.ask(wire.ListRuns())
        return next((run.run_id for run in runs if not run.parent_id), None)


@contextlib.asynccontextmanager
async def open_project(agents: Collection[str]) -> AsyncIterator[DemoProject]:
    """The scratch project. All its programs start through a spawner, so none outlives it."""
    with tempfile.TemporaryDirectory(prefix="creche-demo-") as scratch:
        root = Path(scratch).resolve()
        home = Home(root / "state")
        project = root / "project"
        _write_files(home, project)
        env = {k: v for k, v in without_marks(os.environ).items() if "CRECHE_" not in k}
        env["CRECHE_HOME"] = str(home.path)
        await _require(set(agents) - {SCRIPTED}, home, str(project), env)
        async with open_spawner(root) as spawner:
            context = ExecContext(str(project), env, spawner)
            async with context.spawn([*_PYTHON, "creche", "serve"]) as daemon:
                if not await daemon.stdout.receive_some():  # It prints a line once it listens.
                    said = (await daemon.stderr.receive_some()).decode(errors="replace")
                    raise CrecheError(f"The demo's daemon did not start: {said}")
                async with open_connection(home, env, start=False) as connection:
                    yield DemoProject(connection, home, context)
                    with contextlib.suppress(CrecheError):  # It may go before it has replied.
                        await connection.ask(wire.Shutdown())
                with trio.move_on_after(10):
                    await daemon.wait()


def _write_files(home: Home, project: Path) -> None:
    home.create()
    home.config.write_text(tomlkit.dumps(_CONFIG), "utf-8")
    project.mkdir()
    process = Path(__file__).with_name("release.py").read_text("utf-8")
    for name, text in (_PROJECT | {"release.py": process}).items():
        (project / name).write_text(text, "utf-8")


async def _require(names: set[str], home: Home, project: str, env: dict[str, str]) -> None:
    """Refuse unless each of these agents is usable."""
    if not names:
        return
    found = await discover(home, project, env, timeout_s=30)
    for agent in found.agents:
        if agent.name in names and not agent.usable:
            raise CrecheError(
                f"{agent.display_name} is not usable here. {agent.remedy} "
                "With no flags, the demo needs no agent."
            )
