"""Short conversations with the programs that the doctor examines."""

import contextlib
import json
from collections.abc import Sequence
from typing import Any

import trio

from creche.actors.system.spawner import Site
from creche.hosts.agents.base.dialect import Json

TIMEOUT_S = 30


async def run_hook(site: Site, command: str) -> str:
    """All that a hook prints for a payload with no session, which no shortcut can answer."""
    said = b""
    with trio.move_on_after(TIMEOUT_S):
        async with site.spawn(["/bin/sh", "-c", f"exec 2>&1; echo {{}} | {command}"]) as hook:
            async for data in hook.stdout:
                said += data
    return said.decode(errors="replace").strip()


async def last_reply(site: Site, argv: Sequence[str], requests: Sequence[Json]) -> Any:
    """The result of the last of some JSON-RPC requests, or None if the server gives none."""
    with (
        contextlib.suppress(OSError, trio.BrokenResourceError, ValueError),
        trio.move_on_after(TIMEOUT_S),
    ):
        async with site.spawn(argv) as server:
            await server.stdin.send_all("".join(json.dumps(r) + "\n" for r in requests).encode())
            unread = b""
            async for data in server.stdout:
                *lines, unread = (unread + data).split(b"\n")
                for message in map(json.loads, lines):
                    if message.get("id") == requests[-1]["id"]:
                        return message.get("result")
    return None
