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

    async def payable(self, found: Discovery, root_id: str, context: ExecContext) -> Discovery:
        """The agents for a run to choose from. One that lacks a price is "unconfigured".

        If that would leave none usable, all are as they were, and a task's refusal has the remedy.
        """
        agents = []
        for agent in found.agents:
            refusal = agent.usable and await self.refusal(Hire(root_id, agent.name, None), context)
            if refusal:
                agents.append(replace(agent, probe_status="unconfigured", remedy=refusal))
            else:
                agents.append(agent)
        is_any_usable = any(agent.usable for agent in agents)
        return replace(found, agents=tuple(agents)) if is_any_usable else found

    async def refusal(self, hire: Hire, context: ExecContext) -> str | None:
        """Why the agent is not to be paid, with the remedy, if it is known to have no price."""
        if hire in self._refusals:
            return self._refusals[hire]
        if not (adapter := self.agents.adapters.get(hire.agent)):
            return None
        if not adapter.reports_cost:
            is_free = prices.is_free(hire.agent, hire.model, self.contexts.settings)
            return None if is_free else _reports_no_cost(hire.agent)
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
