"""What differs between the real agents, for tests that treat them alike."""

import importlib

import pytest

from tests.rig.conversation import Call

PROGRAMS = {
    "claude-code": "claude",
    "codex": "codex",
    "gemini-cli": "gemini",
    "copilot": "copilot",
    "qwen-code": "qwen",
    "pi": "pi",
    "opencode": "opencode",
}
FIRST_FOUR = ("claude-code", "codex", "gemini-cli", "copilot")


def each(*agents):
    """Run a test for each of these agents, or for the first four."""
    cases = [pytest.param(a, marks=pytest.mark.agents(PROGRAMS[a])) for a in agents or FIRST_FOUR]
    return pytest.mark.parametrize("agent", cases)


def shell(agent, command):
    return importlib.import_module(f"tests.rig.agents.{PROGRAMS[agent]}").shell(command)


def write(agent, path):
    """A call of the agent's own editing tool."""
    patch = f"*** Begin Patch\n*** Add File: {path}\n+x\n*** End Patch"
    return {
        "claude-code": Call("Write", {"file_path": str(path), "content": "x"}),
        "codex": shell("codex", f"apply_patch <<'END'\n{patch}\nEND"),
        "gemini-cli": Call("write_file", {"file_path": str(path), "content": "x"}),
        "copilot": Call("create", {"path": str(path), "file_text": "x"}),
        "qwen-code": Call("write_file", {"file_path": str(path), "content": "x"}),
        "pi": Call("write", {"path": str(path), "content": "x"}),
        "opencode": Call("write", {"filePath": str(path), "content": "x"}),
    }[agent]


def served(tool, **arguments):
    """A call of a tool that Creche serves. Each agent but pi puts its own prefix on the name."""

    def call(conversation):
        (name,) = (name for name in conversation.tools if name.endswith(tool))
        return Call(name, arguments)

    return call
