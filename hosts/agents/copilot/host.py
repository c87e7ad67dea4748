"""GitHub Copilot CLI as a host."""

from collections.abc import Mapping
from typing import Any

from creche.hosts.agents.base.host.dialect import Dialect, Env, Json, Payload, host_tools
from creche.protocol.host.sessions import Moment, Verdict
from creche.protocol.journal.parties import Host, HostBehaviour
from creche.protocol.wire import Caller

_TOOLS = host_tools(
    [
        ("bash", "shell", "Runs commands, also in the background"),
        ("view", "file", "Reads a file or lists a folder"),
        ("edit", "file", "Replaces text in a file"),
        ("create", "file", "Writes a new file"),
        ("grep", "search", "Searches in files"),
        ("glob", "search", "Finds files by name"),
        ("web_fetch", "browser", "Fetches a page"),
        ("task", "workflow", "Starts a subagent"),
        ("skill", "workflow", "Loads a skill"),
        ("ask_user", "interaction", "Asks the person to choose"),
    ],
    conditional=("web_fetch", "ask_user"),
)

# Its payloads do not name their event. The first of these fields that is present does.
_EVENT_FIELDS: Mapping[str, Moment | None] = {
    "toolResult": None,
    "serverName": None,
    "trigger": None,
    "error": None,
    "toolName": "tool",
    "prompt": "prompt",
    "source": "session-start",
    "reason": "session-end",
}


class CopilotDialect(Dialect):
    """Its hooks' payloads and replies, its environment and its MCP calls."""

    host = Host(
        name="copilot",
        label="GitHub Copilot CLI",
        capabilities=("file-edit", "bash", "subagents", "ask-user", "mcp"),
        tools=_TOOLS,
        tools_source="observed",
    )
    default_behaviour = HostBehaviour(
        "creche-",
        max_reason_chars=18_000,  # It moves a tool's result of 20 KB to a file.
        block_cap=8,
        cap_resets_on_work=False,
        shows_messages=False,
    )
    events = {
        "stop": "agentStop",
        "tool": "preToolUse",
        "prompt": "userPromptSubmitted",
        "session-start": "sessionStart",
        "session-end": "sessionEnd",
    }
    hue = 315
    mcp_client = "copilot-cli"
    session_variable = "COPILOT_AGENT_SESSION_ID"
    shell_marks = ("COPILOT_CLI", "COPILOT_AGENT_SESSION_ID")
    marks = ("COPILOT_PROJECT_DIR",)
    allow_all_variable = "COPILOT_ALLOW_ALL"
    configuration = (
        ".copilot",
        ".github/hooks",
        ".github/copilot",
        ".github/extensions",
        ".github/mcp.json",
        ".github/lsp.json",
    )
    acp_name = "Copilot"
    acp_notices = ("Info: ", "Warning: ", "Error: ")  # It ends a failed turn as any other.

    def moment(self, payload: Payload, given: Moment | None) -> Moment | None:
        implied = (moment for field, moment in _EVENT_FIELDS.items() if field in payload)
        moment = given or next(implied, "stop")
        # `errorOccurred` fires for each attempt. Only this says that the last one has failed.
        if moment == "session-end" and payload.text("reason") == "error":
            return "failure"
        return moment

    def ignores(self, moment: Moment, payload: Payload, env: Env) -> bool:
        return "agentId" in payload or payload.text("prompt").startswith("<system_notification>")

    def session_id(self, payload: Payload, env: Env) -> str:
        return payload.text("sessionId") or payload.text("session_id")

    def text(self, moment: Moment, payload: Payload) -> str:
        return "the model's API failed" if moment == "failure" else super().text(moment, payload)

    def reply(self, moment: Moment, payload: Payload, verdict: Verdict) -> list[Json]:
        answer: Json = {}  # Never an "allow", which would cancel another hook's block.
        if verdict.reason and moment == "stop":
            answer = {"decision": "block", "reason": verdict.reason}
        if verdict.context and moment in ("prompt", "session-start"):
            answer = {"additionalContext": verdict.context}
        if verdict.message:
            return [{"type": "progress", "message": verdict.message}, answer]
        return [answer]

    def mcp_caller(self, meta: Mapping[str, Any], arguments: Mapping[str, Any], env: Env) -> Caller:
        # It restarts the server for each session. A hook inside a subagent has another id, so
        # this one is truer than any that a hook could add to the call.
        return Caller("mcp", env.get("COPILOT_AGENT_SESSION_ID") or None)
