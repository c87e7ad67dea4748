"""Adapters driven directly, on a scratch machine."""

import sys
import textwrap

import msgspec
import pytest

from creche.actors.adapter.interface import AgentError, AgentJob, AgentReport
from creche.actors.home import Home
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.placeholders import claimed
from creche.actors.system.spawner import open_spawner
from creche.hosts.agents.loader import load_agents
from tests.rig.conversation import Say
from tests.rig.server import scripted_model


class Model:
    """Gives its replies in order, and the last one for ever. A function computes its reply."""

    def __init__(self):
        self.will(Say("done"))

    def will(self, *replies):
        self.replies = list(replies)
        self.requests = []

    def __call__(self, conversation):
        if not conversation.tools:  # A side request, as for a session's title.
            return Say("a title", 0, 0)
        self.requests.append(conversation)
        reply = self.replies.pop(0) if len(self.replies) > 1 else self.replies[0]
        return reply(conversation) if callable(reply) else reply

    def heard(self, role):
        return "\n".join(turn.text for turn in self.requests[-1].turns if turn.role == role)


class Bench:
    def __init__(self, machine, spawner):
        self.machine = machine
        self.spawner = spawner
        self.settings = Settings()
        self.log = lambda _: None
        self.report = None

    def configure(self, **agents):
        self.settings = msgspec.convert({"agents": agents}, Settings)

    @property
    def context(self):
        return ExecContext(
            str(self.machine.project), dict(self.machine.env), self.spawner, self.log
        )

    @property
    def agents(self):
        return load_agents(Home(self.machine.state), self.settings)

    async def discover(self, **options):
        return await self.agents.discover(self.context, **options)

    async def run(self, agent, prompt="go", **options):
        self.report = AgentReport()
        adapter = self.agents.adapters[agent]
        job = AgentJob(prompt, **options)
        self.machine.state.mkdir(mode=0o700, exist_ok=True)
        placeholders = adapter.sandbox_placeholders(job.access, self.context)
        async with claimed(Home(self.machine.state), self.context.cwd, placeholders):
            await adapter.run(job, self.context, self.report)
        return self.report

    async def fail(self, agent, prompt="go", **options):
        with pytest.raises(AgentError) as raised:
            await self.run(agent, prompt, **options)
        return raised.value


@pytest.fixture
async def bench(machine):
    async with open_spawner(machine.root) as spawner:
        yield Bench(machine, spawner)


@pytest.fixture
def programs(machine):
    """Puts a Python program on the machine's PATH."""

    def add(name, source):
        file = machine.bin / name
        file.write_text(f"#!{sys.executable}\nimport json, os, sys\n{textwrap.dedent(source)}")
        file.chmod(0o755)

    return add


@pytest.fixture
def model(request, machine):
    """The scripted model, with each agent that the test is marked with pointed at it."""
    model = Model()
    with scripted_model(model) as url:
        for marker in request.node.iter_markers("agents"):
            machine.point_at(url, *marker.args)
        yield model
