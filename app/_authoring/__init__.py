"""The brief and the check, for whoever calls: the CLI or a host's model."""

import os

from creche._authoring import check
from creche._authoring.brief import brief
from creche._authoring.check_imports import Surroundings
from creche.actors.home import Home
from creche.hosts.agents.loader import discover
from creche.hosts.config import load_settings
from creche.protocol.journal.parties import Discovery
from creche.protocol.wire import Caller


async def agents_for(home: Home, caller: Caller) -> Discovery:
    return await discover(home, caller.workspace or ".", caller.env or {})


async def brief_for(home: Home, caller: Caller) -> str:
    return brief(caller.host, await agents_for(home, caller), caller.workspace or ".")


async def check_for(home: Home, caller: Caller, process: str) -> check.Report:
    workspace = os.path.realpath(caller.workspace or ".")
    source = check.source_of(process, workspace)
    agents = await agents_for(home, caller) if check.names_agents(source) else Discovery()
    env = {**(caller.env or {}), **load_settings(home).added_env(workspace)}
    python_path = filter(None, env.get("PYTHONPATH", "").split(os.pathsep))
    return check.check(source, agents, Surroundings(workspace, home, tuple(python_path)))
