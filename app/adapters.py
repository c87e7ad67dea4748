"""What a package needs to add an agent, through the entry-point group `creche.adapters`."""

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.settings import AgentSettings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch, Output
from creche.hosts.agents.base.dispatch.program import ProgramAdapter
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.events import Thread
from creche.protocol.journal.parties import AgentInfo

__all__ = [
    "Adapter",
    "AgentError",
    "AgentInfo",
    "AgentJob",
    "AgentReport",
    "AgentSettings",
    "Cost",
    "ExecContext",
    "Launch",
    "Output",
    "ProgramAdapter",
    "Thread",
]
