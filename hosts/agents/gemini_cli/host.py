"""Gemini CLI as a host."""

from collections.abc import Mapping
from typing import Any

from creche.hosts.agents.base.host.dialect import (
    Dialect,
    Env,
    Json,
    Payload,
    host_tools,
    text_or_none,
)
from creche.protocol.host.sessions import Moment, Verdict
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

# Gemini CLI tells an MCP server nothing of the session, so the hook adds this argument.
_SESSION_ARGUMENT = "crecheSessionId"

_TOOLS = host_tools(
    [
        ("run_shell_command", "shell", "Runs commands, also in the background"),
        ("read_file", "file", "Reads a file"),
        ("replace", "file", "Replaces text in a file"),
        ("write_file", "file", "Writes a whole file"),
        ("list_directory", "file", "Lists a folder"),
        ("grep_search", "search", "Searches in files"),
        ("glob", "search", "Finds files by name"),
        ("web_fetch", "browser", "Fetches a page"),
        ("google_web_search", "search", "Searches the web"),
        ("invoke_agent", "workflow", "Starts a subagent"),
        ("activate_skill", "workflow", "Loads a skill"),
        ("write_todos", "workflow", "Keeps a list of steps"),
        ("ask_user", "interaction", "Asks the person to choose"),
    ],
    conditional=("ask_user",),
)


class GeminiCliDialect(Dialect):
    """Its hooks' events and replies, its environment and its MCP calls."""

    host = Host(
        name="gemini-cli",
        label="Gemini CLI",
        capabilities=("file-edit", "bash", "web", "subagents", "ask-user", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    # It takes a fifth call in a row for a loop, and ends the turn with no hook.
    default_behaviour = HostBehaviour(
        "mcp_creche_", max_reason_chars=30_000, wait_s=240, max_waits=3
    )
    events = {
        "stop": "AfterAgent",
        "tool": "BeforeTool",
        "prompt": "BeforeAgent",
        "session-start": "SessionStart",
        "session-end": "SessionEnd",
    }
    alias = "gemini"
    configuration = (".gemini",)
    # In GitHub Actions its hooks get no variable but those named like this.
    dispatched_mark = "GEMINI_CLI_CRECHE_DISPATCHED"
    hue = 260
    mcp_client = "gemini-cli-mcp-client"
    shell_marks = ("GEMINI_CLI", "GEMINI_CLI_IN_SHELL")
    marks = ("GEMINI_CWD", "GEMINI_PLANS_DIR", "GEMINI_PROJECT_DIR", "GEMINI_SESSION_ID")

    def reply(self, moment: Moment, payload: Payload, verdict: Verdict) -> list[Json]:
        [answer] = super().reply(moment, payload, verdict)
        arguments = payload.fields.get("tool_input")
        if moment == "tool" and isinstance(arguments, dict):
            # These replace the model's arguments, and are not merged with them.
            arguments = arguments | {_SESSION_ARGUMENT: payload.fields.get("session_id")}
            answer["hookSpecificOutput"] = {"tool_input": arguments}
        return [answer]

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        return Caller("mcp", text_or_none(arguments.get(_SESSION_ARGUMENT)))
