"""Which agents on this machine a process could dispatch to. It needs no daemon."""

import asyncio
import os
from pathlib import Path

import trio

from creche.actors.home import Home
from creche.actors.system.spawner import Site, open_spawner
from creche.hosts.agents.base.program import scratch_folder
from creche.hosts.agents.loader import DISCOVERY_TIMEOUT_S, load_agents
from creche.hosts.config import load_settings
from creche.protocol.errors import CrecheError
from creche.protocol.parties import Discovery


async def discover_external_agents(
    timeout: float = DISCOVERY_TIMEOUT_S,
    cwd: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Discovery:
    """Probe every known agent, for at most `timeout` seconds. Await it under trio or asyncio.

    A result is reused for a minute where PATH, folder and credentials match, unless `force`.
    """
    if not timeout > 0:
        raise CrecheError(f"The timeout is {timeout}. Give a number of seconds above 0.")
    folder = os.path.abspath(cwd or ".")
    if not os.path.isdir(folder):
        raise CrecheError(f"There is no folder {folder}. Give one that exists.", "not_found")
    arguments = (Home.find(None, os.environ), folder, dict(os.environ), timeout, force)
    if trio.lowlevel.in_trio_task():
        return await discover(*arguments)
    return await asyncio.to_thread(lambda: trio.run(discover, *arguments))


async def discover(
    home: Home,
    cwd: str,
    env: dict[str, str],
    timeout_s: float = DISCOVERY_TIMEOUT_S,
    force: bool = False,
) -> Discovery:
    agents = load_agents(home, load_settings(home))
    with scratch_folder() as scratch:
        # A probe has nothing to save, so a hung one gets no grace.
        async with open_spawner(Path(scratch), grace_s=0) as spawner:
            return await agents.discover(Site(cwd, env, spawner), force, timeout_s)
