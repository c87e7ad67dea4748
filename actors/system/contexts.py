"""`ExecContext`: the folder, the environment and the log with which a program is run."""

import contextlib
import os
import signal
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from creche.actors.settings import Settings
from creche.actors.system.program import Program
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.system.secrets import Secrets, secrets_in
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
    worktree: str | None = None  # The one that the work is in. `setup` may have fetched a `.env`.
    other_secrets: tuple[tuple[str, str], ...] = ()  # Besides those of `env`, each with its name.
    sandbox: Sandbox | None = None  # For the project's commands. Git and agents start outside it.

    @property
    def secrets(self) -> Secrets:
        """All that must be hidden here, with what the project's `.env` files hold now."""
        from creche.actors.system.secrets import env_files  # An idle daemon does without it.

        in_files = env_files.secrets_of(self.workspace, self.worktree) if self.workspace else []
        return Secrets(self.env, [*in_files, *self.other_secrets])

    def with_secrets(self, secrets: Iterable[tuple[str, str]]) -> "ExecContext":
        return replace(self, other_secrets=(*self.other_secrets, *secrets))

    def allowing(self, folder: str | os.PathLike[str]) -> "ExecContext":
        """The same, in which a sandboxed command may write to `folder` too."""
        return replace(self, sandbox=self.sandbox and self.sandbox.allowing(folder))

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
        context = ExecContext(workspace, whole, self.spawner, workspace=workspace)
        # An agent may write its own key into a file, which a command then prints or commits.
        of_agents = (item for agent in self.settings.agents.values() for item in agent.env.items())
        return context.with_secrets(secret for item in of_agents for secret in secrets_in(*item))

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
