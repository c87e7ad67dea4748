"""What `config.toml` can set."""

import os
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from creche.protocol.journal.effects import Seconds

GRACE_S = 3.0


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Timeouts(_Section, frozen=True):
    agent: Seconds = 3600
    limit: Seconds = 8 * 24 * 3600  # For a task to wait for usage limits, in all.
    silence: Seconds = 900  # For an agent to print nothing, while none of its tools runs.
    shell: Seconds = 1800
    cleanup: Seconds = 60
    git: Seconds = 600  # For each git command that Creche runs itself.
    turn: Seconds = 10  # For a process to get from one effect to the next.
    load: Seconds = 60  # For a process file and its imports to load.
    grace: Seconds = GRACE_S
    idle: Seconds = 600
    settle: Seconds = 5  # For a watched file to stay as it is, before its change counts.
    ready: Seconds = 120  # For a service's `ready` to pass.
    claim: Seconds = 1800  # For a session that holds a claim to be heard from.
    worker_claim: Seconds = 30  # The same for a worker, which renews by itself.


class AgentSettings(_Section, frozen=True):
    type: Literal["acp", "command"] | None = None  # Defines a new agent.
    command: list[str] = []  # For a built-in agent, replaces the program's name.
    display_name: str | None = None
    capabilities: list[str] = []
    concurrency: Annotated[int, Meta(gt=0)] = 4
    env: dict[str, str] = {}
    env_file: str | None = None


class ProjectSettings(_Section, frozen=True):
    env: dict[str, str] = {}
    env_file: str | None = None


class Price(_Section, frozen=True):
    """In dollars for a million tokens."""

    input: Annotated[float, Meta(ge=0)]
    output: Annotated[float, Meta(ge=0)]
    cached: Annotated[float, Meta(ge=0)] | None = None


class Settings(_Section, frozen=True):
    timeouts: Timeouts = Timeouts()
    agents: dict[str, AgentSettings] = {}
    projects: dict[str, ProjectSettings] = {}  # By folder.
    prices: dict[str, Price] = {}  # By model, or by agent.
    notify: list[str] | None = None  # A command that gets the message as its last argument.
    use_own_environment: bool = False  # For runs that have none, as after a restart.
    worker_memory_mib: Annotated[int, Meta(gt=0)] = 2048
    subreaper: bool = True
    store: str | None = None  # A PostgreSQL URL. CRECHE_STORE outranks it.

    def added_env(self, workspace: str, agent: str | None = None) -> dict[str, str]:
        """What the config adds to a dispatch's environment, the most specific last."""
        added: dict[str, str] = {}
        for folder in sorted(self.projects, key=len):
            if os.path.commonpath([folder, workspace]) == folder:
                added |= self.projects[folder].env
        if agent in self.agents:
            added |= self.agents[agent].env
        return added

    def agent(self, name: str) -> AgentSettings:
        """An agent's section, or the defaults if it has none."""
        return self.agents.get(name, AgentSettings())
