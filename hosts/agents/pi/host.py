"""pi as a host. It has no hooks, so `extension.js` calls ours, in the form that most hosts use."""

from collections.abc import Mapping
from typing import Any

from creche.hosts.agents.base.host.dialect import Dialect, Env, Payload, host_tools, text_or_none
from creche.protocol.host.sessions import Moment
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

_TOOLS = host_tools(
    [
        ("bash", "shell", "Runs commands"),
        ("read", "file", "Reads text and images"),
        ("edit", "file", "Replaces text in a file"),
        ("write", "file", "Writes a whole file"),
    ],
    conditional=(),
)


class PiDialect(Dialect):
    """Its events, its environment and its MCP calls."""

    host = Host(
        name="pi",
        label="pi",
        capabilities=("file-edit", "bash", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    default_behaviour = HostBehaviour("mcp__creche__", max_reason_chars=40_000)
    events = {
        "stop": "agent_end",
        "tool": "tool_call",
        "prompt": "input",
        "session-start": "session_start",
        "session-end": "session_shutdown",
        "wake": "agent_settled",
        "interrupt": "agent_settled",
        "failure": "agent_settled",
    }
    configuration = (".pi",)
    hue = 110
    mcp_client = "pi"
    session_variable = "PI_SESSION_ID"
    shell_marks = ("PI_CODING_AGENT", "PI_SESSION_ID")
    marks = ("PI_MODEL", "PI_PROVIDER", "PI_REASONING_LEVEL", "PI_SESSION_FILE")

    def text(self, moment: Moment, payload: Payload) -> str:
        return payload.text("error") if moment == "failure" else super().text(moment, payload)

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        # pi tells a server nothing of the session, so the extension adds this argument.
        return Caller("mcp", text_or_none(arguments.get("crecheSessionId")))
