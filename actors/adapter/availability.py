"""Says ahead of a task why no agent could take it, as far as the probes are sure."""

from collections.abc import Mapping

from creche.actors.adapter.interface import Adapter
from creche.protocol.base.text import did_you_mean
from creche.protocol.journal.effects import AgentRequest
from creche.protocol.journal.parties import AgentInfo, Discovery

_NOBODY = "No agent is installed and logged in. `creche agents` says what to do."


def why_unavailable(
    task: AgentRequest, found: Discovery, adapters: Mapping[str, Adapter], has_host: bool
) -> str | None:
    """The cause and the remedy, unless the task's agent or one of its fallbacks may work."""
    probed = {agent.name: agent for agent in found.agents}

    def fault_of(name: str, is_fallback: bool = False) -> str | None:
        if name == "host" and has_host:
            return None
        if name not in adapters:
            return f"There is no agent `{name}`.{did_you_mean(name, adapters)}"
        model = task.model_for(name, is_fallback=is_fallback) or found.default_model
        return _fault_of(adapters[name], probed.get(name), model)

    default = found.default_provider if found.default_provider in adapters else None
    if first := task.adapter or default:
        fault = fault_of(first)
    else:
        may_choose = any(agent.usable or agent.probe_status == "timeout" for agent in found.agents)
        fault = None if may_choose else _NOBODY
    is_typo = first and first not in adapters  # No fallback should hide that for a night.
    if is_typo or all(fault_of(name, is_fallback=True) for name in task.fallback):
        return fault
    return None


def _fault_of(adapter: Adapter, info: AgentInfo | None, model: str | None) -> str | None:
    if info is None:  # Discovery lists none, if none is installed.
        return f"The agent `{adapter.name}` is not installed. `creche doctor` says more."
    # A budget in dollars may lack the price of its usual model, but a task can name another.
    if info.usable or info.probe_status in ("timeout", "unconfigured"):
        return None
    if info.probe_status == "error":
        problem = "does not work"
    elif not info.installed:
        problem = "is not installed"
    elif model and adapter.login_depends_on_model:
        return None
    else:
        problem = "is not logged in"
    return f"The agent `{adapter.name}` {problem}. {info.remedy or ''}".strip()
