"""Qwen Code as a host."""

import os
from collections.abc import Mapping
from typing import Any

from msgspec.structs import replace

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

# A call names no session, a hook cannot add to it, and the id in the server's environment is stale
# after /clear. So the ticket is the process that started both the hook and the server.
PARENT_VARIABLE = "CRECHE_HOOK_PARENT"
CAP_VARIABLE = "QWEN_CODE_STOP_HOOK_BLOCK_CAP"
DEFAULT_CAP = 8  # The block that reaches its cap is dropped, so it honours one fewer.
_MAX_CAP = 100

_TOOLS = host_tools(
    [
        ("run_shell_command", "shell", "Runs commands, also in the background"),
        ("read_file", "file", "Reads a file"),
        ("edit", "file", "Replaces text in a file"),
        ("write_file", "file", "Writes a whole file"),
        ("grep_search", "search", "Searches in files"),
        ("glob", "search", "Finds files by name"),
        ("web_fetch", "browser", "Fetches a page"),
        ("agent", "workflow", "Starts a subagent"),
        ("skill", "workflow", "Loads a skill"),
        ("ask_user_question", "interaction", "Asks the person to choose"),
    ],
    conditional=("web_fetch", "ask_user_question"),
)


class QwenCodeDialect(Dialect):
    """Its hooks' payloads and replies, its environment and its MCP calls."""

    host = Host(
        name="qwen-code",
        label="Qwen Code",
        capabilities=("file-edit", "bash", "web", "subagents", "ask-user", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    default_behaviour = HostBehaviour(
        "mcp__creche__",
        max_reason_chars=25_000,  # It moves a tool's result of 28,000 characters to a file.
        block_cap=DEFAULT_CAP - 1,
        cap_resets_on_work=False,
        shows_messages=False,  # Not with JSON output, which a hook cannot tell from a terminal.
        allows_repeats=False,
        wait_s=240,
    )
    # Its turn dies once a hook has taken a minute. A stop is held twice if the daemon restarts.
    max_hold_s = 20
    events = {
        "stop": "Stop",
        "tool": "PreToolUse",
        "prompt": "UserPromptSubmit",
        "session-start": "SessionStart",
        "session-end": "SessionEnd",
        "failure": "StopFailure",
    }
    alias = "qwen"
    configuration = (".qwen",)
    hue = 290
    mcp_client = "qwen-cli-mcp-client-creche"
    session_variable = "QWEN_CODE_SESSION_ID"
    shell_marks = ("QWEN_CODE", "QWEN_CODE_SESSION_ID")
    marks = (
        PARENT_VARIABLE,
        "QWEN_CODE_AGENT_ID",
        "QWEN_CODE_CLI",
        "QWEN_CODE_LAUNCHER_PID",
        "QWEN_CODE_MANAGED_NPM_PIN",
        "QWEN_CODE_MESSAGING_SOCKET",
        "QWEN_CODE_MESSAGING_TOKEN",
        "QWEN_CODE_MODEL",
        "QWEN_CODE_MODEL_IDENTITY",
        "QWEN_CODE_NO_RELAUNCH",
        "QWEN_CODE_PRIVATE_RELAUNCH_ENV_PROVENANCE",
        "QWEN_CODE_PROJECT_DIR",
        "QWEN_CODE_PROMPT_ID",
        "QWEN_CODE_STARTUP_VERSION",
        "QWEN_PROJECT_DIR",
    )

    def behaviour(self, env: Env) -> HostBehaviour:
        given = env.get(CAP_VARIABLE, "").strip()
        cap = int(given) if given.isdecimal() and int(given) > 0 else DEFAULT_CAP
        return replace(self.default_behaviour, block_cap=min(cap, _MAX_CAP) - 1)

    def ignores(self, moment: Moment, payload: Payload, env: Env) -> bool:
        if moment == "prompt" and not payload.text("prompt"):
            return True  # It submits each tool's result as an empty prompt.
        return super().ignores(moment, payload, env)

    def ticket(self, payload: Payload, env: Env) -> str | None:
        return env.get(PARENT_VARIABLE)

    def text(self, moment: Moment, payload: Payload) -> str:
        if moment == "failure":
            return payload.text("error_details") or payload.text("error")
        return super().text(moment, payload)

    def is_busy(self, payload: Payload) -> bool:
        tasks = payload.fields.get("background_tasks")
        return isinstance(tasks, list) and any(
            isinstance(task, dict) and task.get("status") == "running" for task in tasks
        )

    def reply(self, moment: Moment, payload: Payload, verdict: Verdict) -> list[Json]:
        if moment == "session-start" and verdict.message:  # It shows a message only at a stop.
            told = f"In your first reply, tell the person this: {verdict.message}"
            verdict = Verdict(context=f"{verdict.context or ''}\n{told}".lstrip())
        return super().reply(moment, payload, verdict)

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        # Under an editor one process has many sessions, and there the call does name its own.
        call = meta.get("qwen-code/invocation")
        if isinstance(call, dict) and (session_id := text_or_none(call.get("sessionId"))):
            return Caller("mcp", session_id)
        return Caller("mcp", ticket=f"{os.uname().nodename}:{os.getppid()}")
