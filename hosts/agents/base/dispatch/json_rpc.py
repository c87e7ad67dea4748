"""Short conversations with a JSON-RPC server on its standard streams."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import trio

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, Output, talk
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.base.host.dialect import Json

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
            message = decoded(line, Json) or {}
            if message.get("id") == self._last_id:
                self.result = message.get("result")
                self.has_heard_enough = True


class RpcReply(NamedTuple):
    """How a server answered a request."""

    result: Any  # None if the server gave none.
    complaint: str  # The last line of its stderr.


async def last_reply(
    context: ExecContext, argv: Sequence[str], requests: Sequence[Json]
) -> RpcReply:
    """Start a server, send it `requests`, and give its reply to the last."""
    exchange = _JsonRpc(requests)
    with contextlib.suppress(OSError), trio.move_on_after(TIMEOUT_S):
        await talk(context, Launch(argv), exchange)
    said = exchange.stderr_tail.decode(errors="replace").strip()
    return RpcReply(exchange.result, said.rpartition("\n")[2])
