"""Which agent does a task, and with which model."""

from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import Adapter, AgentError, Agents
from creche.actors.system.sites import Sites, require_workspace
from creche.actors.system.spawner import Site
from creche.protocol.effects import AgentRequest
from creche.protocol.values import did_you_mean


def adapter_named(agents: Agents, name: str) -> Adapter:
    if name not in (adapters := agents.adapters):
        known = f"{did_you_mean(name, adapters)} Creche knows: {', '.join(adapters)}."
        raise AgentError("not_installed", f"There is no agent `{name}`.{known}")
    return adapters[name]


def candidates(dispatch: Dispatch, request: AgentRequest) -> list[str | None]:
    """The agents to try, of which None is the default. One that has begun comes first."""
    first = request.adapter or (dispatch.thread.adapter if dispatch.thread else None)
    names = [first, *request.fallback]
    return sorted(names, key=lambda name: name is None or name != dispatch.effect.adapter)


async def choose(
    agents: Agents, sites: Sites, dispatch: Dispatch, request: AgentRequest, name: str | None
) -> tuple[Adapter, str | None]:
    """The agent, and its model. A model that the task names is for its first choice only."""
    if name == "host":
        raise AgentError("not_installed", "This run has no host to fall back on.")
    require_workspace(dispatch.workspace)
    site = sites.at(dispatch.workspace, dispatch.env)
    model = None if name in request.fallback else request.model
    provider = site.env.get("ADAPTER_PROVIDER")
    provider = provider if provider in agents.adapters else None
    chosen = name or dispatch.default_adapter or provider
    begun = next((n for n in dispatch.effect.conversations if n not in request.fallback), None)
    adapter = adapter_named(
        agents, chosen or begun or await _discover(agents, site, request, dispatch.host)
    )
    owner = dispatch.thread.adapter if dispatch.thread else None
    # This task's own fallback may have taken the thread over.
    if request.adapter and owner not in (None, request.adapter, *dispatch.effect.conversations):
        problem = f"The thread `{request.thread}` is {owner}'s."
        raise AgentError("unsupported", f"{problem} Name that agent, or another thread.")
    if lacking := sorted(_lacking(adapter, request, site)):
        problem = f"{adapter.name} lacks {', '.join(lacking)} at `{request.access}` access."
        raise AgentError("unsupported", f"{problem} Name another agent, or see `creche doctor`.")
    if adapter.name == provider or not (chosen or provider):
        model = model or site.env.get("ADAPTER_MODEL") or None
    return adapter, model


async def _discover(agents: Agents, site: Site, request: AgentRequest, host: str | None) -> str:
    found = (await agents.discover(site)).agents
    able = [a for a in found if a.usable and not _lacking(agents.adapters[a.name], request, site)]
    if not able:
        needs = f" that has {', '.join(request.needs)}" if request.needs else ""
        raise AgentError(
            "not_authenticated" if any(a.installed for a in found) else "not_installed",
            f"No agent{needs} is installed and logged in. `creche agents` says what to do.",
        )
    return min(able, key=lambda agent: agent.name == host).name


def _lacking(adapter: Adapter, request: AgentRequest, site: Site) -> set[str]:
    if request.needs and (knows := getattr(adapter, "capabilities_at", None)):
        return set(request.needs) - set(knows(request.access, site))
    return set(request.needs) - set(adapter.capabilities)
