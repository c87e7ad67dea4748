"""Any other host, whose wrapper describes it through the environment."""

from collections.abc import Iterable

import msgspec

from creche.hosts.agents.base.host.dialect import Dialect, Env, Json, Payload
from creche.protocol.base.record import Record
from creche.protocol.host.sessions import Moment, Verdict
from creche.protocol.journal.parties import Host, HostBehaviour, HostTool

_CATEGORIES = ("file", "shell", "search", "browser", "workflow", "interaction", "mcp")
_AVAILABILITIES = ("built-in", "conditional")


class _Tool(Record, frozen=True):
    """A tool as a wrapper declares it."""

    name: str | None = None
    category: str | None = None
    description: str | None = None
    availability: str | None = None

    def as_host_tool(self) -> HostTool:
        return HostTool(
            name=self.name or "",
            category=self.category if self.category in _CATEGORIES else "other",
            description=self.description or "",
            availability=self.availability if self.availability in _AVAILABILITIES else "unknown",
        )


class Declaration(Record, frozen=True):
    """The contents of AGENT_CAPABILITIES_JSON."""

    name: str | None = None
    host_agent_name: str | None = None
    host_agent_label: str | None = None
    host_capabilities: tuple[str, ...] | None = None
    supports_block: bool | None = None
    supports_ask: bool | None = None
    host_tools: tuple[_Tool, ...] | None = None
    tools: tuple[_Tool, ...] | None = None

    @classmethod
    def read(cls, env: Env) -> "Declaration":
        try:
            return msgspec.json.decode(env.get("AGENT_CAPABILITIES_JSON") or "{}", type=cls)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            import logging  # Every command loads this module, and would wait for that one.

            log = logging.getLogger(__name__)
            log.warning("AGENT_CAPABILITIES_JSON is ignored until it is corrected: %s", error)
            return cls()

    @property
    def host_name(self) -> str | None:
        """The name of the host that the wrapper stands for."""
        return self.host_agent_name or self.name

    def applied_to(self, known: Host) -> Host:
        """What is declared, with `known` for the rest."""
        capabilities = self.host_capabilities
        if capabilities is None:
            capabilities = known.capabilities
        if self.supports_ask and "ask-user" not in capabilities:
            capabilities += ("ask-user",)
        label = self.host_agent_label or known.label
        declared = self.tools if self.host_tools is None else self.host_tools
        if declared is None:
            return Host(
                name=known.name,
                label=label,
                capabilities=capabilities,
                tools=known.tools,
                tools_source=known.tools_source,
            )
        tools = tuple(tool.as_host_tool() for tool in declared if tool.name)
        return Host(
            name=known.name,
            label=label,
            capabilities=capabilities,
            tools=tools,
            tools_source="declared",
        )


class GenericDialect(Dialect):
    """The dialect of a host that Creche does not know."""

    host = Host(name="generic", label="a coding agent")
    default_behaviour = HostBehaviour()
    events = {
        "stop": "Stop",
        "tool": "PreToolUse",
        "prompt": "UserPromptSubmit",
        "session-start": "SessionStart",
        "session-end": "SessionEnd",
    }
    session_variable = "AGENT_SESSION_ID"
    shell_marks: tuple[str, ...] = ("AGENT_SESSION_ID", "AI_AGENT")
    marks: tuple[str, ...] = ("AGENT_CAPABILITIES_JSON", "AGENT_WORKSPACE_ROOT")

    def __init__(self, others: Iterable[Dialect] = ()) -> None:
        """Take on the variables of `others`, which are no hosts: their shells are no person's."""
        for other in others:
            self.shell_marks += other.shell_marks
            self.marks += other.marks

    def session_id(self, payload: Payload, env: Env) -> str:
        if "session_id" in payload:
            return payload.text("session_id")
        return env.get("AGENT_SESSION_ID", "")

    def workspace(self, payload: Payload, env: Env) -> str:
        return payload.text("cwd") or env.get("AGENT_WORKSPACE_ROOT", "")

    def reply(self, moment: Moment, payload: Payload, verdict: Verdict) -> list[Json]:
        [answer] = super().reply(moment, payload, verdict)
        if "decision" in answer:
            answer["pendingEffects"] = msgspec.to_builtins(verdict.pending_effects)
        return [answer]
