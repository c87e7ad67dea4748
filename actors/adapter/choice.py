"""Which agent does a task, and with which model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from creche.actors.adapter.gate import Dispatch
from creche.actors.adapter.interface import Adapter, AgentError, Agents
from creche.actors.adapter.price_check import PriceCheck
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.effects import AgentRequest


class Candidate(NamedTuple):
    """An agent to try, and its model, unless that is left to the agent."""

    name: str
    model: str | None
    is_fallback: bool = False


def adapter_named(agents: Agents, name: str) -> Adapter:
    """The adapter of that name. Raises AgentError if there is none."""
    adapters = agents.adapters
    if name not in adapters:
        known = f"{did_you_mean(name, adapters)} Creche knows: {', '.join(adapters)}."
        raise AgentError("not_installed", f"There is no agent `{name}`.{known}")
    return adapters[name]


def model_in(env: Mapping[str, str], agent: str) -> str | None:
    """The model that the environment names, if this is its agent."""
    if agent != env.get("ADAPTER_PROVIDER"):
        return None
    return env.get("ADAPTER_MODEL") or None


@dataclass(frozen=True)
class AgentChoice:
    """The agents that one task may go to."""

    agents: Agents
    price_check: PriceCheck
    dispatch: Dispatch
    request: AgentRequest

    async def first(self) -> Candidate:
        """The first choice. Raises AgentError if nothing names an agent, and none is usable."""
        dispatch = self.dispatch
        request = self.request
        owner = self._thread_owner
        if owner and owner in request.fallback and not request.adapter:
            return Candidate(owner, self._model(owner, is_fallback=True))
        provider = self.dispatch.context.env.get("ADAPTER_PROVIDER")
        provider = provider if provider in self.agents.adapters else None
        if name := request.adapter or owner or dispatch.default_adapter or provider:
            return Candidate(name, self._model(name))
        begun = [name for name in dispatch.effect.conversations if name not in request.fallback]
        name = begun[0] if begun else await self._discover()
        model = request.model_for(name) or self.dispatch.context.env.get("ADAPTER_MODEL") or None
        return Candidate(name, model)

    def in_order(self, first: Candidate | None) -> list[Candidate]:
        """The first choice and its fallbacks. One that has the task or its thread comes first."""
        found = [first] if first else []
        for name in self.request.fallback:
            model = self._model(name, is_fallback=True)
            if not any(known.name == name and known.model == model for known in found):
                found.append(Candidate(name, model, is_fallback=True))
        holder = self.dispatch.effect.adapter or self._thread_owner
        return sorted(found, key=lambda candidate: candidate.name != holder)

    def adapter(self, name: str) -> Adapter:
        """An agent's adapter. Raises AgentError if that agent cannot take the task."""
        if name == "host":
            raise AgentError("not_installed", "This run has no host to fall back on.")
        adapter = adapter_named(self.agents, name)
        request = self.request
        owner = self._thread_owner
        if request.adapter and owner not in (None, request.adapter, *request.fallback):
            problem = f"The thread `{request.thread}` is {owner}'s."
            raise AgentError("unsupported", f"{problem} Name that agent, or another thread.")
        if lacking := sorted(self._lacking(adapter)):
            problem = f"{adapter.name} lacks {', '.join(lacking)} at `{request.access}` access."
            remedy = "Name another agent, or see `creche doctor`."
            raise AgentError("unsupported", f"{problem} {remedy}")
        return adapter

    def warnings(self) -> tuple[str, ...]:
        """Warnings of names that could never serve, ahead of the night that needs them."""
        request = self.request
        known = ["host", *self.agents.adapters]
        roles = {name: f"its fallback `{name}`" for name in request.fallback}
        if isinstance(request.model, dict) and not request.queue:  # Workers know other agents.
            roles |= {name: f"`{name}` in its `model`" for name in request.model}
        return tuple(
            f"{role} is no agent.{did_you_mean(name, known)}"
            for name, role in roles.items()
            if name not in known
        )

    @property
    def _thread_owner(self) -> str | None:
        return self.dispatch.thread.adapter if self.dispatch.thread else None

    def _model(self, name: str, *, is_fallback: bool = False) -> str | None:
        """The task's model for an agent, or else the environment's, if this is its agent."""
        model = self.request.model_for(name, is_fallback=is_fallback)
        return model or model_in(self.dispatch.context.env, name)

    async def _discover(self) -> str:
        """The name of an agent that can do the task. It prefers one that is not the host."""
        dispatch = self.dispatch
        discovery = await self.agents.discover(dispatch.context)
        if dispatch.needs_prices:
            discovery = await self.price_check.payable(
                discovery, dispatch.root_id, dispatch.context
            )
        found = discovery.agents
        able = [a for a in found if a.usable and not self._lacking(self.agents.adapters[a.name])]
        if not able:
            needs = f" that has {', '.join(self.request.needs)}" if self.request.needs else ""
            raise AgentError(
                "not_authenticated" if any(a.installed for a in found) else "not_installed",
                f"No agent{needs} is installed and logged in. `creche agents` says what to do.",
            )
        return min(able, key=lambda agent: agent.name == self.dispatch.host).name

    def _lacking(self, adapter: Adapter) -> set[str]:
        if not self.request.needs:
            return set()
        capabilities = adapter.capabilities_at(self.request.access, self.dispatch.context)
        return set(self.request.needs) - set(capabilities)
