import pytest

from tests.agents.real import *
from tests.rig.conversation import *


@each("gemini-cli")
@pytest.mark.parametrize("n", [100, 5000, 19000, 19000])
async def test_c(agent, bench, model, n):
    log = []
    bench.log = log.append
    try:
        await bench.run(agent, "Some words to fill a line.\n" * n, access="read")
        print("OK")
    except Exception:
        print("ERR")
    l = b"".join(log)
    print(len(model.requests), len(l), l[-300:])
