"""Claude Code as a host."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

from creche.hosts.agents.base.host.dialect import Dialect, Env, Payload, host_tools, text_or_none
from creche.protocol.host.sessions import Moment
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

_TOOLS = host_tools(
    [
        ("Bash", "shell", "Runs commands, also in the background"),
        ("Read", "file", "Reads text, images, PDFs and notebooks"),
        ("Edit", "file", "Replaces text in a file"),
        ("Write", "file", "Writes a whole file"),
        ("NotebookEdit", "file", "Edits a notebook's cells"),
        ("Grep", "search", "Searches in files"),
        ("Glob", "search", "Finds files by name"),
        ("WebFetch", "browser", "Fetches a page"),
        ("WebSearch", "search", "Searches the web"),
        ("Agent", "workflow", "Starts a subagent"),
        ("Skill", "workflow", "Loads a skill"),
        ("AskUserQuestion", "interaction", "Asks the person to choose"),
    ],
    conditional=("Grep", "Glob", "WebSearch", "AskUserQuestion"),
)


class ClaudeCodeDialect(Dialect):
    """Its hooks' payloads, its environment and its MCP calls."""

    host = Host(
        name="claude-code",
        label="Claude Code",
        capabilities=("file-edit", "bash", "web", "subagents", "ask-user", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    # In a terminal it moves a call to the background after 120 s.
    default_behaviour = HostBehaviour(
        "mcp__creche__", max_reason_chars=40_000, block_cap=8, wait_s=110
    )
    events = {
        "stop": "Stop",
        "wake": "Stop",
        "tool": "PreToolUse",
        "prompt": "UserPromptSubmit",
        "session-start": "SessionStart",
        "session-end": "SessionEnd",
        "failure": "StopFailure",
    }
    alias = "claude"
    configuration = (".claude",)
    hue = 45
    mcp_client = "claude-code"
    session_variable = "CLAUDE_CODE_SESSION_ID"
    shell_marks = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID")
    marks = (
        "CLAUDE_CODE_CHILD_SESSION",
        "CLAUDE_CODE_ENTRYPOINT",
        "CLAUDE_CODE_EXECPATH",
        "CLAUDE_CODE_MESSAGING_SOCKET",
        "CLAUDE_CODE_MESSAGING_TOKEN",
        "CLAUDE_CODE_SESSION_ATTENDED",
        "CLAUDE_EFFORT",
        "CLAUDE_ENV_FILE",
        "CLAUDE_PID",
        "CLAUDE_PLUGIN_DATA",
        "CLAUDE_PLUGIN_ROOT",
        "CLAUDE_PROJECT_DIR",
    )

    def behaviour(self, env: Env) -> HostBehaviour:
        behaviour = replace(self.default_behaviour, shows_messages=not _is_headless(env))
        cap = env.get("CLAUDE_CODE_STOP_HOOK_BLOCK_CAP", "")
        if not cap.isdecimal():
            return behaviour
        return replace(behaviour, block_cap=int(cap) or None)  # Zero lifts the cap.

    def ignores(self, moment: Moment, payload: Payload, env: Env) -> bool:
        # Copilot runs a project's Claude Code hooks too. The variable alone could be inherited.
        if "timestamp" in payload and "COPILOT_CLI" in env:
            return True
        if moment == "wake" and _is_headless(env):
            return True  # `claude -p` would wait for the hook before it exits.
        if moment == "prompt" and payload.text("prompt").startswith("<task-notification>"):
            return True
        return super().ignores(moment, payload, env)

    def ticket(self, payload: Payload, env: Env) -> str | None:
        return payload.text("tool_use_id") or None

    def text(self, moment: Moment, payload: Payload) -> str:
        if moment == "failure":
            return payload.text("last_assistant_message") or payload.text("error")
        return super().text(moment, payload)

    def is_busy(self, payload: Payload) -> bool:
        return bool(payload.fields.get("background_tasks"))

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        # The session id in the server's environment is stale after /clear.
        return Caller("mcp", ticket=text_or_none(meta.get("claudecode/toolUseId")))


def _is_headless(env: Env) -> bool:
    return env.get("CLAUDE_CODE_ENTRYPOINT", "").startswith("sdk-")
