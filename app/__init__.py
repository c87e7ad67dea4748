"""Creche holds coding agents to a workflow written in Python.

The names here are the whole public API. They are imported on first use, so that a process file
loads none of the supervisor.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from creche._runtime.embedding import connect, open_supervisor
    from creche._runtime.handles import RunHandle, Supervisor
    from creche.hosts.agents.loader import discover_external_agents
    from creche.protocol.base.errors import (
        AgentUnavailable,
        BudgetExceeded,
        CrecheError,
        Rejected,
        RunFailed,
        SubprocessDisabled,
        TaskCancelled,
        TaskFailed,
        TaskTimeout,
    )
    from creche.protocol.journal.changes import Changes, FileChange
    from creche.protocol.journal.cost import Cost
    from creche.protocol.journal.parties import AgentInfo, Discovery, Host, HostTool
    from creche.protocol.journal.tasks import (
        Agent,
        Answer,
        CheckResult,
        Shell,
        ShellResult,
        TaskResult,
    )
    from creche.protocol.present.views import PendingEffect, RunView
    from creche.protocol.process.context import Context, Service
    from creche.protocol.process.handles import Checkpoint, Worktree

__all__ = [
    "Agent",
    "AgentInfo",
    "AgentUnavailable",
    "Answer",
    "BudgetExceeded",
    "Changes",
    "CheckResult",
    "Checkpoint",
    "Context",
    "Cost",
    "CrecheError",
    "Discovery",
    "FileChange",
    "Host",
    "HostTool",
    "PendingEffect",
    "Rejected",
    "RunFailed",
    "RunHandle",
    "RunView",
    "Service",
    "Shell",
    "ShellResult",
    "SubprocessDisabled",
    "Supervisor",
    "TaskCancelled",
    "TaskFailed",
    "TaskResult",
    "TaskTimeout",
    "Worktree",
    "connect",
    "discover_external_agents",
    "open_supervisor",
]

_MODULES = (  # The lightest first.
    "protocol.journal.tasks",
    "protocol.base.errors",
    "protocol.journal.parties",
    "protocol.journal.changes",
    "protocol.process.context",
    "protocol.present.views",
    "_runtime.handles",
    "_runtime.embedding",
    "hosts.agents.loader",
)


def __getattr__(name: str) -> Any:
    for module in _MODULES if name in __all__ else ():
        if found := vars(importlib.import_module(f"creche.{module}")).get(name):
            globals()[name] = found
            return found
    raise AttributeError(f"module 'creche' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
