"""Reads `adapters doctor --json`, which may know of agents that no adapter of ours has found."""

from collections.abc import Container

import msgspec

from creche.actors.system.contexts import ExecContext
from creche.actors.system.exchange import ask
from creche.hosts.agents.base.dispatch.lines import decoded
from creche.hosts.agents.registry import find_dialect
from creche.protocol.journal.parties import AgentInfo


class _Install(msgspec.Struct, frozen=True):  # Whether an agent is there.
    installed: bool = False
    version: str | None = None


class _Auth(msgspec.Struct, frozen=True):
    """An agent's login. It leaves out `identity`, which can hold part of a key."""

    status: str = "unknown"


class _Entry(msgspec.Struct, frozen=True):  # One agent in the report.
    agent: str
    install: _Install = _Install()
    auth: _Auth = _Auth()


async def ask_adapters_cli(context: ExecContext, known: Container[str]) -> tuple[AgentInfo, ...]:
    """The agents that it lists, if any is installed. `known` names those that have an adapter."""
    try:
        output = await ask(context, ["adapters", "doctor", "--json"])
    except OSError:
        return ()
    agents = read_report(bytes(output.stdout), known)
    return agents if any(agent.installed for agent in agents) else ()


def read_report(report: bytes, known: Container[str]) -> tuple[AgentInfo, ...]:
    match decoded(report, object):
        case (
            {"agents": [*rows]}
            | {"data": {"agents": [*rows]}}
            | {"report": {"agents": [*rows]}}
            | {"result": {"agents": [*rows]}}
        ):
            entries = (decoded(msgspec.json.encode(row), _Entry) for row in rows)
            return tuple(_info(entry, known) for entry in entries if entry)
    return ()


def _info(entry: _Entry, known: Container[str]) -> AgentInfo:
    dialect = find_dialect(entry.agent)
    name = dialect.host.name if dialect else entry.agent
    keys = "`command`" if name in known else '`type` ("acp" or "command") and `command`'
    return AgentInfo(
        name=name,
        display_name=name,
        installed=entry.install.installed,
        authenticated=entry.auth.status == "authenticated",
        version=entry.install.version,
        probe_status="unconfigured" if entry.install.installed else "not_installed",
        remedy=f"To dispatch to it, set {keys} under [agents.{name}] in config.toml.",
    )
