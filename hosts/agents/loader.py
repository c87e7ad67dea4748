"""The agents that Creche can dispatch to: built in, set in the config, or from other packages."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import trio

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.home import Home
from creche.actors.settings import AgentSettings, Settings
from creche.actors.system.contexts import ExecContext
from creche.actors.system.spawner import open_spawner
from creche.hosts.agents.acp.adapter import AcpAgent
from creche.hosts.agents.base.dispatch.command import CommandAgent
from creche.hosts.agents.base.dispatch.program import ProgramAdapter, scratch_folder
from creche.hosts.agents.discovery.cache import cache_key, cached
from creche.hosts.agents.discovery.probe import probe_all
from creche.hosts.agents.registry import load_classes
from creche.hosts.config import load_settings
from creche.protocol.base.errors import CrecheError
from creche.protocol.base.values import did_you_mean
from creche.protocol.journal.parties import AgentInfo, Discovery

ENTRY_POINT_GROUP = "creche.adapters"
DISCOVERY_TIMEOUT_S = 5

_TYPES: dict[str, Callable[[str, AgentSettings], Adapter]] = {
    "acp": AcpAgent,
    "command": CommandAgent,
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
    """A name is decided by the config's `type`, else by a built-in agent, else by a package."""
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
        if point.name not in adapters or getattr(adapters[point.name], "gives_way", False):
            adapters[point.name] = _plugin(point, settings.agents.get(point.name, AgentSettings()))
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


def _plugin(point: EntryPoint, section: AgentSettings) -> Adapter:
    try:
        adapter: Adapter = point.load()(section)
        for member in ("name", "display_name", "capabilities", "probe", "run"):
            getattr(adapter, member)
        if adapter.name != point.name:
            raise ValueError(f"it calls itself {adapter.name!r}")
    except (Exception, SystemExit) as error:
        return _Broken(
            point.name,
            f"The adapter `{point.value}` failed to load ({type(error).__name__}: {error}). "
            "Upgrade or uninstall its package.",
        )
    return adapter


@dataclass(frozen=True)
class _Broken:
    """Holds the place of an adapter that could not be made, and says why."""

    name: str
    problem: str
    capabilities: tuple[str, ...] = ()

    @property
    def display_name(self) -> str:
        return self.name

    async def probe(self, context: ExecContext) -> AgentInfo:
        return AgentInfo(self.name, self.name, probe_status="error", remedy=self.problem)

    async def run(self, job: AgentJob, context: ExecContext, report: AgentReport) -> None:
        raise AgentError("not_installed", self.problem)
