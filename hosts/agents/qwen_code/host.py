"""Qwen Code as a host."""

from creche.hosts.agents.base.dialect import Dialect
from creche.protocol.parties import Host, Manners


class QwenCode(Dialect):
    """Its hooks' events and its environment."""

    host = Host("qwen-code", "Qwen Code", ("file-edit", "bash", "web", "subagents", "mcp"))
    default_manners = Manners("mcp__creche__")
    events = {"stop": "Stop"}
    alias = "qwen"
    configuration = (".qwen",)
    account_files = (".qwen/settings.json", ".qwen/.env")
    hue = 290
    session_variable = "QWEN_CODE_SESSION_ID"
    shell_marks = ("QWEN_CODE", "QWEN_CODE_SESSION_ID")
    marks = (
        "QWEN_CODE_AGENT_ID",
        "QWEN_CODE_CLI",
        "QWEN_CODE_MESSAGING_SOCKET",
        "QWEN_CODE_MESSAGING_TOKEN",
        "QWEN_CODE_MODEL",
        "QWEN_CODE_MODEL_IDENTITY",
        "QWEN_CODE_PROJECT_DIR",
        "QWEN_CODE_PROMPT_ID",
        "QWEN_PROJECT_DIR",
    )
