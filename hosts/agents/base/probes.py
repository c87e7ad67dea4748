"""Short conversations with a JSON-RPC server on its standard streams."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import trio

from creche.actors.system.exchange import Launch, Output, talk
from creche.actors.system.spawner import Site
from creche.hosts.agents.base.dialect import Json
from creche.hosts.agents.base.lines import decoded

TIMEOUT_S = 30


class _JsonRpc(Output):
    """Sends requests, and ends the server once it has answered the last."""

    def __init__(self, requests: Sequence[Json]) -> None:
        super().__init__("".join(json.dumps(request) + "\n" for request in requests).encode())
        self.has_more_to_say = True
        self.result: Any = None
        self._last_id = requests[-1]["id"]

    def hear(self, stdout: bytes) -> None:
        super().hear(stdout)
        for line in self.stdout.splitlines():
            if (message := decoded(line, Json) or {}).get("id") == self._last_id:
                self.result, self.has_heard_enough = message.get("result"), True


async def last_reply(site: Site, argv: Sequence[str], requests: Sequence[Json]) -> Any:
    """The result of the last of some JSON-RPC requests, or None if the server gives none."""
    exchange = _JsonRpc(requests)
    with contextlib.suppress(OSError), trio.move_on_after(TIMEOUT_S):
        await talk(site, Launch(argv), exchange)
    return exchange.result
