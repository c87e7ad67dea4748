import pytest

from tests.agents.real import PROGRAMS
from tests.hosts.real import open_hosts


@pytest.fixture
def hosts(request, machine):
    """Each agent that the test is marked with, pointed at a scripted model."""
    marked = {name for marker in request.node.iter_markers("agents") for name in marker.args}
    with open_hosts(machine, *(a for a, program in PROGRAMS.items() if program in marked)) as hosts:
        yield hosts
