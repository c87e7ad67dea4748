"""The agents that Creche can dispatch to: built in, set in the config, or from other packages."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any

import trio

from creche.actors.adapter.interface import (
    DISCOVERY_TIMEOUT_S,
    Adapter,
    AgentError,
    AgentJob,
    AgentReport,
)
from creche.actors.home import Home
from creche.actors.settings import AgentSettings, Settings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import Launch
from creche.actors.system.spawner import open_spawner
from creche.hosts.agents.acp.adapter import AcpAdapter
from creche.hosts.agents.base.dispatch.command import CommandAdapter
from creche.hosts.agents.base.dispatch.files import scratch_folder
from creche.hosts.agents.base.dispatch.program import ProgramAdapter
from creche.hosts.agents.discovery.cache import cache_key, cached
from creche.hosts.agents.discovery.probe import probe_all
from creche.hosts.agents.registry import load_classes
from creche.hosts.config import load_settings
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.parties import AgentInfo, Discovery

ENTRY_POINT_GROUP = "creche.adapters"

_REQUIRED_MEMBERS = ("name", "display_name", "capabilities", "probe", "run")
_TYPES: dict[str, Callable[[str, AgentSettings], Adapter]] = {
    "acp": AcpAdapter,
    "command": CommandAdapter,
}


@dataclass(frozen=True)
class LocalAgents:
    """This machine's adapters by name, and their discovery."""

    adapters: Mapping[str, Adapter]
    home: Home
    settings: Settings

    async def discover(
        self, context: ExecContext, force: bool = False, timeout_s: float = DISCOVERY_TIMEOUT_S
    ) -> Discovery:
        file = self.home.path / "discovery" / cache_key(self.adapters, context, self.settings)
        probe = functools.partial(probe_all, self.adapters, context, self.settings)
        agents = await cached(file, probe, timeout_s, force)
        env = {**context.env, **self.settings.added_env(context.cwd)}
        return Discovery(
            available=any(agent.installed for agent in agents),
            agents=agents,
            default_provider=env.get("ADAPTER_PROVIDER") or None,
            default_model=env.get("ADAPTER_MODEL") or None,
        )


def load_agents(home: Home, settings: Settings) -> LocalAgents:
    """Every adapter. A name goes to the config's `type`, else a built-in, else a package."""
    adapters: dict[str, Adapter] = {
        kind.name: kind(settings.agents.get(kind.name, AgentSettings()))
        for kind in load_classes("adapter", ProgramAdapter)
    }
    for name, section in settings.agents.items():
        if section.type and section.command:
            adapters[name] = _TYPES[section.type](name, section)
        elif section.type:
            adapters[name] = _Broken(name, f"Give [agents.{name}] in config.toml a `command`.")
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if point.name not in adapters:
            section = settings.agents.get(point.name, AgentSettings())
            adapters[point.name] = _from_package(point, section)
    for name in sorted(settings.agents.keys() - adapters.keys()):
        problem = f"[agents.{name}] in config.toml names no known agent: give it a `type`."
        adapters[name] = _Broken(name, problem + did_you_mean(name, adapters))
    return LocalAgents(adapters, home, settings)


async def discover_external_agents(
    timeout: float = DISCOVERY_TIMEOUT_S,
    cwd: str | os.PathLike[str] | None = None,
    force: bool = False,
) -> Discovery:
    """Probe every known agent, for at most `timeout` seconds. Await it under trio or asyncio.

    A result is reused for a minute where PATH, folder and credentials match, unless `force`.
    """
    if not timeout > 0:
        raise CrecheError(f"The timeout is {timeout}. Give a number of seconds above 0.")
    folder = os.path.abspath(cwd or ".")
    if not os.path.isdir(folder):
        raise CrecheError(f"There is no folder {folder}. Give one that exists.", "not_found")
    arguments = (Home.find(None, os.environ), folder, dict(os.environ), timeout, force)
    if trio.lowlevel.in_trio_task():
        return await discover(*arguments)
    import asyncio

    return await asyncio.to_thread(lambda: trio.run(discover, *arguments))


async def discover(
    home: Home,
    cwd: str,
    env: dict[str, str],
    timeout_s: float = DISCOVERY_TIMEOUT_S,
    force: bool = False,
) -> Discovery:
    agents = load_agents(home, load_settings(home))
    with scratch_folder() as scratch:
        # A probe has nothing to save, so a hung one gets no grace.
        async with open_spawner(Path(scratch), grace_s=0) as spawner:
            return await agents.discover(ExecContext(cwd, env, spawner), force, timeout_s)


def _from_package(point: EntryPoint, section: AgentSettings) -> Adapter:
    """The adapter that an entry point makes. One that fails harms no other agent."""
    try:
        made = point.load()(section)
        missing = [member for member in _REQUIRED_MEMBERS if not hasattr(made, member)]
        if missing:
            raise AttributeError(f"it has no `{missing[0]}`")
        if made.name != point.name:
            raise ValueError(f"it calls itself {made.name!r}")
    except (Exception, SystemExit) as error:
        return _Broken(
            point.name,
            f"The adapter `{point.value}` failed to load ({type(error).__name__}: {error}). "
            "Upgrade or uninstall its package.",
        )
    return made if isinstance(made, Adapter) else _DuckTyped(made)


class _DuckTyped(Adapter):
    """Gives the defaults of an `Adapter` to a package's object that fits it without subclassing."""

    def __init__(self, wrapped: Any) -> None:
        self.name = wrapped.name
        self.display_name = wrapped.display_name
        self.capabilities = wrapped.capabilities
        self._wrapped: Adapter = wrapped

    async def probe(self, context: ExecContext) -> AgentInfo:
        return await self._wrapped.probe(context)

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        await self._wrapped.run(job, context, report)

    def interactive(self, job: AgentJob, context: ExecContext) -> Launch | None:
        if not hasattr(self._wrapped, "interactive"):
            return None
        return self._wrapped.interactive(job, context)


class _Broken(Adapter):
    """Holds the place of an adapter that could not be made, and says why."""

    capabilities = ()

    def __init__(self, name: str, problem: str) -> None:
        self.name = self.display_name = name
        self._problem = problem

    async def probe(self, context: ExecContext) -> AgentInfo:
        return AgentInfo(
            name=self.name, display_name=self.name, probe_status="error", remedy=self._problem
        )

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        raise AgentError("not_installed", self._problem)
