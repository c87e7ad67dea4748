"""What a package needs to add an agent, through the entry-point group `creche.adapters`."""

from creche.actors.adapters import Adapter, AgentError, AgentJob, AgentReport, Site
from creche.actors.settings import AgentSettings

__all__ = ["Adapter", "AgentError", "AgentJob", "AgentReport", "AgentSettings", "Site"]
