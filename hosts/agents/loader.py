"""The agents that Creche can dispatch to: built in, set in the config, or from other packages."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points

from creche.actors.adapter.interface import Adapter, AgentError, AgentJob, AgentReport
from creche.actors.home import Home
from creche.actors.settings import AgentSettings, Settings
from creche.actors.system.spawner import Site
from creche.hosts.agents.acp.adapter import AcpAgent
from creche.hosts.agents.base.command import CommandAgent
from creche.hosts.agents.claude_code.adapter import ClaudeCode
from creche.hosts.agents.codex.adapter import Codex
from creche.hosts.agents.copilot.adapter import Copilot
from creche.hosts.agents.discovery.cache import cache_key, cached
from creche.hosts.agents.discovery.probe import probe_all
from creche.hosts.agents.gemini_cli.adapter import GeminiCli
from creche.protocol.parties import AgentInfo, Discovery
from creche.protocol.values import did_you_mean

ENTRY_POINT_GROUP = "creche.adapters"
DISCOVERY_TIMEOUT_S = 5

_BUILT_IN = (ClaudeCode, Codex, GeminiCli, Copilot)
_TYPES: dict[str, Callable[[str, AgentSettings], Adapter]] = {
    "acp": AcpAgent,
    "command": CommandAgent,
}


@dataclass(frozen=True)
class LocalAgents:
    adapters: Mapping[str, Adapter]
    home: Home
    settings: Settings

    async def discover(
        self, site: Site, force: bool = False, timeout_s: float = DISCOVERY_TIMEOUT_S
    ) -> Discovery:
        file = self.home.path / "discovery" / cache_key(self.adapters, site, self.settings)
        probe = functools.partial(probe_all, self.adapters, site, self.settings)
        agents = await cached(file, probe, timeout_s, force)
        env = {**site.env, **self.settings.added_env(site.cwd)}
        return Discovery(
            available=any(agent.installed for agent in agents),
            agents=agents,
            default_provider=env.get("ADAPTER_PROVIDER") or None,
            default_model=env.get("ADAPTER_MODEL") or None,
        )


def load_agents(home: Home, settings: Settings) -> LocalAgents:
    """A name is decided by the config's `type`, else by a built-in agent, else by a package."""
    adapters: dict[str, Adapter] = {
        kind.name: kind(settings.agents.get(kind.name, AgentSettings())) for kind in _BUILT_IN
    }
    for name, section in settings.agents.items():
        if section.type and section.command:
            adapters[name] = _TYPES[section.type](name, section)
        elif section.type:
            adapters[name] = _Broken(name, f"Give [agents.{name}] in config.toml a `command`.")
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if point.name not in adapters:
            adapters[point.name] = _plugin(point, settings.agents.get(point.name, AgentSettings()))
    for name in sorted(settings.agents.keys() - adapters.keys()):
        problem = f"[agents.{name}] in config.toml names no known agent: give it a `type`."
        adapters[name] = _Broken(name, problem + did_you_mean(name, adapters))
    return LocalAgents(adapters, home, settings)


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

    async def probe(self, site: Site) -> AgentInfo:
        return AgentInfo(self.name, self.name, probe_status="error", remedy=self.problem)

    async def run(self, job: AgentJob, site: Site, report: AgentReport) -> None:
        raise AgentError("not_installed", self.problem)
