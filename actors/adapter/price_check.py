"""Keeps a run with a budget in dollars from paying an agent whose cost it could not count.

What can be known beforehand refuses the agent before it is launched. But many agents name their
model only as they work, or report dollars for only some models. Such an agent gets one task, and
if that has no price, the run gives it no other.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from creche.actors.adapter import prices
from creche.actors.adapter.interface import AgentError, Agents
from creche.actors.system.contexts import ExecContext, ExecContexts
from creche.protocol.journal.cost import Cost
from creche.protocol.journal.parties import Discovery


class Hire(NamedTuple):
    """An agent as one run uses it."""

    root_id: str
    agent: str
    model: str | None  # The one that is asked for.


@dataclass(frozen=True)
class PriceCheck:
    """Knows which agents have no price. What it has learnt lasts as long as the settings."""

    agents: Agents
    contexts: ExecContexts
    _refusals: dict[Hire, str] = field(default_factory=dict)

    async def ranked(self, found: Discovery, root_id: str, context: ExecContext) -> Discovery:
        """The agents for a run to choose from. Those that are "unpriced" come last.

        Those that report no cost are left out, if any other is usable.
        """
        agents = list(found.agents)
        metered = [agent for agent in agents if not self._is_unmetered(agent.name, None)]
        if any(agent.usable for agent in metered):
            agents = metered
        for at, agent in enumerate(agents):
            hire = Hire(root_id, agent.name, None)
            if agent.usable and (refusal := await self.refusal(hire, context)):
                agents[at] = replace(agent, probe_status="unpriced", remedy=refusal)
        agents.sort(key=lambda agent: agent.probe_status == "unpriced")
        return replace(found, agents=tuple(agents))

    async def refusal(self, hire: Hire, context: ExecContext) -> str | None:
        """Why the agent is not to be paid, with the remedy, if it is known to have no price."""
        if hire in self._refusals:
            return self._refusals[hire]
        if self._is_unmetered(hire.agent, hire.model):
            return _reports_no_cost(hire.agent)
        if not (adapter := self.agents.adapters.get(hire.agent)):
            return None
        try:
            model = adapter.model_to_price(hire.model, self.contexts.for_agent(context, hire.agent))
        except AgentError:
            return None  # Its settings are unreadable, which its launch will say.
        if model and not await prices.is_known(hire.agent, model, self.contexts.settings):
            return _has_no_price(hire.agent, model)
        return None

    def learn(self, hire: Hire, model: str | None, cost: Cost) -> str | None:
        """Take what a launch on `model` has cost. Gives a warning, if that rules the agent out."""
        if cost.usd is not None or prices.is_free(hire.agent, model, self.contexts.settings):
            return None
        refusal = _has_no_price(hire.agent, model) if cost.tokens else _reports_no_cost(hire.agent)
        self._refusals[hire] = refusal
        return f"its cost is not counted, and its agent gets no more of this run's tasks. {refusal}"

    def _is_unmetered(self, agent: str, model: str | None) -> bool:
        """Whether the agent may cost money, and never says how much."""
        adapter = self.agents.adapters.get(agent)
        if not adapter or adapter.reports_cost:
            return False
        return not prices.is_free(agent, model, self.contexts.settings)


def _has_no_price(agent: str, model: str | None) -> str:
    of_what = f"its model `{model}`" if model else "its model"
    return (
        f"`--budget-usd` cannot limit {agent}, since no price is known for {of_what}. "
        f'Give `input` and `output` under [prices."{model or agent}"] in config.toml, in dollars '
        "for a million tokens, and run `creche shutdown`. Or use `--budget-tokens` instead."
    )


def _reports_no_cost(agent: str) -> str:
    return (
        f"`--budget-usd` cannot limit {agent}, which reports no cost and so has no known price. "
        "Use another agent, or no budget. If it is free, give `input = 0` and `output = 0` under "
        f'[prices."{agent}"] in config.toml, and run `creche shutdown`.'
    )
