from pathlib import Path

import pytest


@pytest.fixture(params=sorted(Path(__file__).parent.glob("[0-9]*")), ids=lambda folder: folder.name)
def release(request):
    """The folder of each release in turn."""
    return request.param
