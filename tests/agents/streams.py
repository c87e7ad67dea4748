"""The captured output of the real agents, and their readers fed without a process."""

import json
from pathlib import Path

from creche.actors.adapter.interface import AgentJob, AgentReport
from creche.actors.system.program import Exit
from creche.hosts.agents.acp.reader import AcpReader
from creche.hosts.agents.claude_code.reader import ClaudeCodeReader
from creche.hosts.agents.codex.reader import CodexReader
from creche.hosts.agents.copilot.reader import CopilotReader
from creche.hosts.agents.gemini_cli.reader import GeminiReader
from creche.hosts.agents.opencode.reader import OpenCodeReader
from creche.hosts.agents.pi.reader import PiReader
from creche.hosts.agents.qwen_code.reader import QwenCodeReader

CAPTURES = Path(__file__).parents[1] / "captures"
READERS = {
    "claude-code": ClaudeCodeReader,
    "codex": CodexReader,
    "gemini-cli": GeminiReader,
    "copilot": CopilotReader,
    "opencode": OpenCodeReader,
    "qwen-code": lambda *arguments: QwenCodeReader(*arguments, "/home/user/project"),
    "pi": PiReader,
    "acp": lambda *arguments: AcpReader(*arguments, "/home/user/project"),
}


def reader_for(agent, **options):
    return READERS[agent](agent, AgentJob("go", **options), AgentReport())


def finish(reader, *chunks, exit_code=0):
    """The report and the fault, once the agent has printed `chunks` and ended."""
    for chunk in filter(None, chunks):
        reader.hear(chunk)
    reader.hear(b"")
    reader.exit = Exit(exit_code)
    reader.close()
    return reader.report, reader.verdict()


def lines(*events):
    return b"".join(json.dumps(event).encode() + b"\n" for event in events)


def acp_capture(agent):
    """What the agent said in a captured session."""
    rows = map(json.loads, (CAPTURES / agent / "acp.jsonl").read_text().splitlines())
    return lines(*(row["message"] for row in rows if row["from"] == "agent"))


def streams(agent):
    if agent == "acp":
        return [acp_capture("gemini-cli"), acp_capture("copilot")]
    files = sorted((CAPTURES / agent).glob("*.jsonl"))
    return [file.read_bytes() for file in files if file.name.startswith(("headless", "stream"))]
