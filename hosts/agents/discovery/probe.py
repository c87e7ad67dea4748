"""Finding out which agents are usable: every probe at once, under one deadline."""

from collections.abc import Mapping
from dataclasses import replace

import trio

from creche.actors.adapter.interface import Adapter, AgentError
from creche.actors.settings import Settings
from creche.actors.system.contexts import ExecContext
from creche.hosts.agents.discovery.adapters_cli import ask_adapters_cli
from creche.hosts.agents.registry import DISPATCHED
from creche.protocol.base.errors import OwnFailure, first_cause
from creche.protocol.journal.parties import AgentInfo, ProbeStatus


def probe_context(context: ExecContext, settings: Settings, agent: str) -> ExecContext:
    """The context as a dispatch to `agent` would have it. Our hooks stay out of a probe, too."""
    env = {**context.env, **settings.added_env(context.cwd, agent), **DISPATCHED}
    return ExecContext(context.cwd, env, context.spawner)


async def probe_all(
    adapters: Mapping[str, Adapter], context: ExecContext, settings: Settings, timeout_s: float
) -> tuple[AgentInfo, ...]:
    """What each adapter's probe finds. If no agent is installed, the `adapters` CLI is asked."""
    deadline = trio.current_time() + timeout_s
    late = f"It did not answer within {timeout_s:g} s. Check that it starts, or allow more time."
    found = {name: _failed(adapter, "timeout", late) for name, adapter in adapters.items()}

    async def probe(name: str, adapter: Adapter) -> None:
        found[name] = await _probe(adapter, probe_context(context, settings, name))

    with trio.move_on_at(deadline):
        try:
            async with trio.open_nursery() as nursery:
                for name, adapter in adapters.items():
                    nursery.start_soon(probe, name, adapter)
        except BaseExceptionGroup as errors:  # Creche's own failure says nothing of any agent.
            raise first_cause(errors.subgroup(OwnFailure) or errors) from None
    if any(agent.installed for agent in found.values()):
        return tuple(found.values())
    broken = tuple(agent for agent in found.values() if agent.probe_status != "not_installed")
    unconfigured: tuple[AgentInfo, ...] = ()
    with trio.move_on_at(deadline):
        dispatched = replace(context, env={**context.env, **DISPATCHED})
        unconfigured = await ask_adapters_cli(dispatched, adapters)
    return unconfigured + broken


async def _probe(adapter: Adapter, context: ExecContext) -> AgentInfo:
    try:
        info = await adapter.probe(context)
        if not isinstance(info, AgentInfo):
            raise TypeError("a probe must return an AgentInfo")
    except AgentError as error:
        return _failed(adapter, "error", str(error))
    except OwnFailure:
        raise
    except Exception as error:
        # Not the exception's text, which may quote a key.
        problem = f"Its probe raised {type(error).__name__}. Check that it runs, or reinstall it."
        return _failed(adapter, "error", problem)
    return info


def _failed(adapter: Adapter, status: ProbeStatus, remedy: str) -> AgentInfo:
    return AgentInfo(
        name=adapter.name,
        display_name=adapter.display_name,
        installed=True,  # A probe of a missing program ends at once, and well.
        capabilities=adapter.capabilities,
        probe_status=status,
        remedy=remedy,
    )
