import pytest

from creche import Host
from tests.work.stage import Stage


@pytest.fixture(params=["under a host", "with no host"])
def stage(request):
    """The author is `ann` either way: as the host, or as an agent that Creche starts."""
    return Stage(Host(name="ann", label="Ann") if request.param == "under a host" else None)


@pytest.fixture
def hostless():
    return Stage(None)
