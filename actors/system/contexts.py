"""`ExecContext`: the folder, the environment and the log with which a program is run."""

import contextlib
import os
import signal
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from creche.actors.settings import Settings
from creche.actors.system.program import Program
from creche.actors.system.secrets import Secrets
from creche.actors.system.spawner import Spawner
from creche.protocol.base.errors import workspace_gone

_NOT_FOR_TASKS = ("CRECHE_TOKEN", "CRECHE_STORE")  # Either would let a task run code elsewhere.
_DISPATCHED = {"CRECHE_DISPATCHED": "1"}


@dataclass(frozen=True)
class ExecContext:
    """Where a program runs. `log` takes the output that `creche logs` shows."""

    cwd: str
    env: Mapping[str, str]
    spawner: Spawner
    log: Callable[[bytes], None] = lambda _: None
    workspace: str | None = None  # The run's, of which `cwd` may be a subfolder or a worktree.
    journaled_secrets: tuple[tuple[str, str], ...] = ()  # The run's, which `env` may have lost.

    @property
    def secrets(self) -> Secrets:
        """The secrets that a program here can read, as they are now."""
        from creche.actors.system.secrets import env_files  # An idle daemon does without it.

        in_files = env_files.secrets_of(self.workspace) if self.workspace else []
        return Secrets(self.env, [*in_files, *self.journaled_secrets])

    def spawn(
        self,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        polite: int = signal.SIGTERM,
    ) -> contextlib.AbstractAsyncContextManager[Program]:
        """Start `argv` with `env` added. Its whole process tree ends with the block."""
        return self.spawner.spawn(argv, self.cwd, {**self.env, **(env or {})}, polite)


@dataclass(frozen=True)
class ExecContexts:
    """Makes a run's contexts, by adding the configuration to its environment."""

    spawner: Spawner
    settings: Settings

    def at(self, workspace: str, env: Mapping[str, str] | None) -> ExecContext:
        """A context in `workspace`. With no `env`, its only credentials are the config's."""
        given = bare_environment() if env is None else env
        own = {name: value for name, value in given.items() if name not in _NOT_FOR_TASKS}
        added = self.settings.added_env(workspace)
        whole = {**own, **added, **_DISPATCHED}
        return ExecContext(workspace, whole, self.spawner, workspace=workspace)

    def for_agent(self, context: ExecContext, agent: str) -> ExecContext:
        """`context`, with what the configuration adds for one agent."""
        added = self.settings.agent(agent).env
        return replace(context, env={**context.env, **added, **_DISPATCHED})


def bare_environment() -> dict[str, str]:
    """The part of our own environment that holds no credential and suits any project."""
    names = ("PATH", "HOME", "LANG", "TMPDIR", "PYTHONPATH", "DISPLAY", "DBUS_SESSION_BUS_ADDRESS")
    return {name: os.environ[name] for name in names if name in os.environ}


def require_workspace(workspace: str) -> None:
    if not os.path.isdir(workspace):
        raise workspace_gone(workspace)
