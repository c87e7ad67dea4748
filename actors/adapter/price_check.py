"""Keeps a run with a budget in dollars from paying an agent whose cost it could not count.

What can be known beforehand refuses the agent before it is launched. But many agents name their
model only as they work, or report dollars for only some models. Such an agent gets one task, and
if that has no price, the run gives it no other.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from creche.actors.adapter import prices
from creche.actors.adapter.interface import Adapter, AgentError, Agents
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.protocol.journal.cost import Budget, Cost
from creche.protocol.journal.parties import Discovery


class Hire(NamedTuple):
    """An agent as one run uses it."""

    root_id: str
    agent: str
    model: str | None  # The one that is asked for.


@dataclass(frozen=True)
class PriceCheck:
    """Knows which agents have no price. What it has learnt lasts as long as its `settings`."""

    settings: Settings
    _refusals: dict[Hire, str] = field(default_factory=dict)

    async def discover(self, agents: Agents, context: ExecContext, budget: Budget) -> Discovery:
        """The agents for a run to choose from, less those that its budget could never limit.

        If no other is usable they stay, so that the task that gets one says what is wrong.
        """
        found = await agents.discover(context)
        if budget.usd is None:
            return found
        barred = [name for name, one in agents.adapters.items() if self._is_unmetered(one, None)]
        others = tuple(agent for agent in found.agents if agent.name not in barred)
        return replace(found, agents=others) if any(agent.usable for agent in others) else found

    async def require(self, hire: Hire, adapter: Adapter, context: ExecContext) -> None:
        """Raises AgentError if the agent is known to have no price."""
        if refusal := self._refusals.get(hire):
            raise AgentError("unsupported", refusal)
        if self._is_unmetered(adapter, hire.model):
            raise AgentError("unsupported", _reports_no_cost(hire.agent))
        model = adapter.model_to_price(hire.model, context)
        if model and not await prices.is_known(hire.agent, model, self.settings):
            raise AgentError("unsupported", _has_no_price(hire.agent, model))

    def learn(self, hire: Hire, model: str | None, cost: Cost) -> str | None:
        """Take what a launch on `model` has cost. Gives a warning, if that rules the agent out."""
        if cost.usd is not None or prices.is_free(hire.agent, model, self.settings):
            return None
        refusal = _has_no_price(hire.agent, model) if cost.tokens else _reports_no_cost(hire.agent)
        self._refusals[hire] = refusal
        return f"its cost is not counted, and its agent gets no more of this run's tasks. {refusal}"

    def _is_unmetered(self, adapter: Adapter, model: str | None) -> bool:
        """Whether the agent may cost money, and never says how much."""
        return not (adapter.reports_cost or prices.is_free(adapter.name, model, self.settings))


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
