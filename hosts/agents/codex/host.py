"""Codex as a host."""

from collections.abc import Mapping
from typing import Any

from creche.hosts.agents.base.host.dialect import Dialect, Env, host_tools, text_or_none
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

_TOOLS = host_tools(
    [
        ("exec_command", "shell", "Runs commands, by default in a sandbox with no network"),
        ("write_stdin", "shell", "Writes to a running command"),
        ("apply_patch", "file", "Edits files"),
        ("view_image", "file", "Shows an image to the model"),
        ("web_search", "search", "Searches the web"),
        ("spawn_agent", "workflow", "Starts a subagent"),
        ("request_user_input", "interaction", "Asks the person to choose"),
    ],
    conditional=("apply_patch", "web_search", "spawn_agent", "request_user_input"),
)


class CodexDialect(Dialect):
    """Its hooks' events, its environment and its MCP calls."""

    host = Host(
        name="codex",
        label="Codex",
        capabilities=("file-edit", "bash", "subagents", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    # It cuts a reason at about 10,000 characters, and `codex exec` prints no hook's message.
    default_behaviour = HostBehaviour(
        "mcp__creche__", max_reason_chars=9000, shows_messages=False, wait_s=240
    )
    events = {
        "stop": "Stop",
        "tool": "PreToolUse",
        "prompt": "UserPromptSubmit",
        "interrupt": "Interrupt",
        "session-start": "SessionStart",
        "session-end": "SessionEnd",
    }
    configuration = (".codex",)
    hue = 175
    mcp_client = "codex-mcp-client"
    session_variable = "CODEX_SESSION_ID"
    shell_marks = ("CODEX_SESSION_ID", "CODEX_THREAD_ID")
    marks = (
        "CODEX_CI",
        "CODEX_SANDBOX",
        "CODEX_SANDBOX_NETWORK_DISABLED",
        "CODEX_VERSION",
        "PLUGIN_DATA",
        "PLUGIN_ROOT",
    )

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        # One server serves many sessions, so only the call itself can say which.
        return Caller("mcp", text_or_none(meta.get("sessionId")))

    def wake_command(self, session_id: str, text: str) -> list[str]:
        return ["codex", "queue", f"--thread={session_id}", f"--message={text}"]
