"""An agent's capabilities are those that it has at the task's access level."""

import shutil
import sys

import pytest

from creche.actors.system.sandbox import probe
from tests.conftest import missing

EDITS, BOTH = ("file-edit",), ("file-edit", "bash")
linux = pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the sandbox is built in")


@pytest.fixture
def bare(machine):
    """A PATH that holds only what a test puts there."""
    (machine.bin / "creche").symlink_to(shutil.which("creche", path=machine.env["PATH"]))
    machine.env["PATH"] = str(machine.bin)


def install(machine, tool):
    if not shutil.which(tool):
        missing(tool, "install bubblewrap and socat")
    (machine.bin / tool).symlink_to(shutil.which(tool))


@pytest.mark.parametrize(
    ("agent", "tools", "at_read", "at_edit"),
    [
        ("claude-code", ["bwrap", "socat"], (), BOTH),
        pytest.param("claude-code", ["bwrap"], (), EDITS, marks=linux),
        ("codex", [], ("bash",), BOTH),
        ("gemini-cli", [], (), EDITS),
        ("copilot", [], (), EDITS),
        ("opencode", [], (), EDITS),
        ("qwen-code", [], (), EDITS),
        ("pi", [], (), EDITS),
        ("mine", [], (), EDITS),
    ],
)
async def test_at_each_level(agent, tools, at_read, at_edit, bench, bare):
    bench.configure(mine={"type": "acp", "command": ["mine"]})
    for tool in tools:
        install(bench.machine, tool)
    await probe.find(bench.context)  # As a dispatch does.
    adapter = bench.agents.adapters[agent]
    found = [adapter.capabilities_at(access, bench.context) for access in ("read", "edit", "full")]
    assert found == [at_read, at_edit, BOTH]


@linux
def test_agents_and_doctor_say_how_claude_code_gets_a_shell(machine, programs, bare):
    programs("claude", "print('1.0')")

    def creche(*arguments):
        return machine.creche(*arguments).stdout

    assert "authenticated): file-edit  1.0" in creche("agents", "--timeout=60")
    assert "bubblewrap and socat" in creche("doctor")
    install(machine, "socat")
    programs("bwrap", "sys.exit('bwrap: No permissions to create a new namespace')")
    listed = creche("agents", "--force", "--timeout=60")
    assert ("file-edit  1.0" in listed, "No permissions" in listed) == (True, True), listed
    (machine.bin / "bwrap").unlink()
    install(machine, "bwrap")
    listed = creche("agents", "--force", "--timeout=60")
    assert "authenticated): file-edit, bash" in listed
    assert "bubblewrap" not in listed
