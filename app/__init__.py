"""Creche holds coding agents to a workflow written in Python.

The public API is the names here, and the modules beside this file that have no leading underscore.
Each name is imported on first use, so that a process file loads none of the supervisor.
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
    from creche.protocol.guard.evidence import ChangedTests, Tests, Trick
    from creche.protocol.guard.strays import Stray
    from creche.protocol.journal.changes import Changes, FileChange
    from creche.protocol.journal.commits import HookResult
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
    from creche.protocol.journal.verdicts import Verdict
    from creche.protocol.present.views import PendingEffect, RunView
    from creche.protocol.process.context import Context, Service
    from creche.protocol.process.handles import Checkpoint, Worktree

__all__ = [
    "Agent",
    "AgentInfo",
    "AgentUnavailable",
    "Answer",
    "BudgetExceeded",
    "ChangedTests",
    "Changes",
    "CheckResult",
    "Checkpoint",
    "Context",
    "Cost",
    "CrecheError",
    "Discovery",
    "FileChange",
    "HookResult",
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
    "Stray",
    "SubprocessDisabled",
    "Supervisor",
    "TaskCancelled",
    "TaskFailed",
    "TaskResult",
    "TaskTimeout",
    "Tests",
    "Trick",
    "Verdict",
    "Worktree",
    "connect",
    "discover_external_agents",
    "open_supervisor",
]

_MODULE_OF = {
    "Agent": "creche.protocol.journal.tasks",
    "AgentInfo": "creche.protocol.journal.parties",
    "AgentUnavailable": "creche.protocol.base.errors",
    "Answer": "creche.protocol.journal.tasks",
    "BudgetExceeded": "creche.protocol.base.errors",
    "ChangedTests": "creche.protocol.guard.evidence",
    "Changes": "creche.protocol.journal.changes",
    "CheckResult": "creche.protocol.journal.tasks",
    "Checkpoint": "creche.protocol.process.handles",
    "Context": "creche.protocol.process.context",
    "Cost": "creche.protocol.journal.cost",
    "CrecheError": "creche.protocol.base.errors",
    "Discovery": "creche.protocol.journal.parties",
    "FileChange": "creche.protocol.journal.changes",
    "HookResult": "creche.protocol.journal.commits",
    "Host": "creche.protocol.journal.parties",
    "HostTool": "creche.protocol.journal.parties",
    "PendingEffect": "creche.protocol.present.views",
    "Rejected": "creche.protocol.base.errors",
    "RunFailed": "creche.protocol.base.errors",
    "RunHandle": "creche._runtime.handles",
    "RunView": "creche.protocol.present.views",
    "Service": "creche.protocol.process.context",
    "Shell": "creche.protocol.journal.tasks",
    "ShellResult": "creche.protocol.journal.tasks",
    "Stray": "creche.protocol.guard.strays",
    "SubprocessDisabled": "creche.protocol.base.errors",
    "Supervisor": "creche._runtime.handles",
    "TaskCancelled": "creche.protocol.base.errors",
    "TaskFailed": "creche.protocol.base.errors",
    "TaskResult": "creche.protocol.journal.tasks",
    "TaskTimeout": "creche.protocol.base.errors",
    "Tests": "creche.protocol.guard.evidence",
    "Trick": "creche.protocol.guard.evidence",
    "Verdict": "creche.protocol.journal.verdicts",
    "Worktree": "creche.protocol.process.handles",
    "connect": "creche._runtime.embedding",
    "discover_external_agents": "creche.hosts.agents.loader",
    "open_supervisor": "creche._runtime.embedding",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'creche' has no attribute {name!r}")
    value = getattr(importlib.import_module(_MODULE_OF[name]), name)
    globals()[name] = value  # So that the next use does not come here.
    return value


def __dir__() -> list[str]:
    return __all__
