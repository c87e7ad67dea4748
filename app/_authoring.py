"""The brief and the check, for whoever calls: the CLI or a host's model."""

from creche import _check
from creche._brief import brief
from creche.actors.home import Home
from creche.hosts.agents.loader import discover
from creche.protocol.parties import Discovery
from creche.protocol.wire import Caller


async def agents_for(home: Home, caller: Caller) -> Discovery:
    return await discover(home, caller.workspace or ".", caller.env or {})


async def brief_for(home: Home, caller: Caller) -> str:
    return brief(caller.host, await agents_for(home, caller), caller.workspace or ".")


async def check_for(home: Home, caller: Caller, process: str) -> _check.Report:
    source = _check.source_of(process, caller.workspace or ".")
    agents = await agents_for(home, caller) if _check.names_agents(source) else Discovery()
    return _check.check(source, agents)
