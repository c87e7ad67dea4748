"""The folder and the environment that a run's programs get."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from creche.actors.settings import Settings
from creche.actors.system.spawner import ExecContext, Spawner, bare_environment
from creche.protocol.base.errors import workspace_gone

_NOT_FOR_TASKS = ("CRECHE_TOKEN", "CRECHE_STORE")  # Either would let a task run code elsewhere.


@dataclass(frozen=True)
class ExecContexts:
    """Adds the configuration to a run's environment."""

    spawner: Spawner
    settings: Settings

    def at(
        self, workspace: str, env: Mapping[str, str] | None, agent: str | None = None
    ) -> ExecContext:
        """With no `env`, the context has no credential but those of the configuration."""
        given = bare_environment() if env is None else env
        own = {name: value for name, value in given.items() if name not in _NOT_FOR_TASKS}
        added = self.settings.added_env(workspace, agent)
        whole = {**own, **added, "CRECHE_DISPATCHED": "1"}
        return ExecContext(workspace, whole, self.spawner, workspace=workspace)


def require_workspace(workspace: str) -> None:
    if not os.path.isdir(workspace):
        raise workspace_gone(workspace)
