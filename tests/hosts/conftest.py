import shutil

import pytest

from tests.agents.real import PROGRAMS
from tests.conftest import missing
from tests.hosts.real import open_hosts, until


class Notices:
    """What the `notify` command has been given."""

    def __init__(self, machine):
        self._file = machine.root / "notices"
        self._file.touch()
        script = f'echo \\"$CRECHE_RUN_ID: $0\\" >> {self._file}'
        machine.configure(f'notify = ["sh", "-c", "{script}"]')

    def all(self):
        return self._file.read_text().splitlines()

    def wait_for(self, text):
        return until(lambda: next((n for n in self.all() if text in n), None), self.all)


@pytest.fixture
def notices(machine):
    return Notices(machine)


@pytest.fixture
def hosts(request, machine):
    """Each agent that the test is marked with, pointed at a scripted model."""
    marked = {name for marker in request.node.iter_markers("agents") for name in marker.args}
    with open_hosts(machine, *(a for a, program in PROGRAMS.items() if program in marked)) as hosts:
        yield hosts


@pytest.fixture
def terminal(hosts, agent):
    if not shutil.which("tmux"):
        missing("tmux", "install it")
    hosts.install(agent)
    terminal = hosts.terminal(agent)
    terminal.type("Use Creche, please.")
    terminal.listen()
    return terminal
