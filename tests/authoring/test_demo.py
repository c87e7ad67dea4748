import json
import re
import signal
import subprocess
import sys

import pytest

from tests.machine import survivors
from tests.rig.agents import codex
from tests.rig.conversation import Call, Fail, Say
from tests.rig.server import scripted_model

FIXED = "from calendar import isleap as is_leap\n"


def test_the_demo_shows_a_whole_run_and_leaves_nothing(machine):
    ended = machine.creche("demo")

    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert "Scripted programs play the host and the reviewer" in ended.stdout
    assert "is blocked by the stop hook" in ended.stdout
    assert re.findall(r"─ (. [\w .:?]+?)(?: →|  )", ended.stdout) == [
        "✗ Run the tests",
        "✓ Fix leap.py",
        "✓ Run the tests",
        "✓ Review the fix",
        "✓ Package it?",
        "✓ release.py:package",
        "✓ Make the archive",
        "✓ Check the archive",
        "✓ Remove the archive",
    ]
    assert ended.stdout.splitlines()[-1].startswith("Cost: nothing")
    assert not machine.processes()
    assert not machine.state.exists()
    assert not [*machine.project.iterdir(), *machine.home.iterdir(), *machine.root.glob("tmp/*")]


def test_the_demo_ignores_the_agent_and_the_supervisor_around_it(machine):
    around = {
        "CLAUDECODE": "1",
        "AGENT_SESSION_ID": "outer",
        "CRECHE_DISPATCHED": "1",
        "CRECHE_STORE": "not a store",
        "CRECHE_URL": "not a url",
    }
    assert machine.json("demo", env=around)["status"] == "completed"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_demo_that_is_cut_short_leaves_no_process(machine, number):
    argv = [sys.executable, "-m", "creche", "demo"]
    with subprocess.Popen(argv, env=machine.env, stdout=subprocess.PIPE, text=True) as demo:
        next(line for line in demo.stdout if "run_start" in line)
        started = machine.processes()
        demo.send_signal(number)

    survivors(started, timeout=30)
    assert not machine.processes()
    if number != signal.SIGKILL:
        assert demo.returncode == 130
        assert not list(machine.root.glob("tmp/*"))


def test_an_agent_that_is_missing_is_named_with_its_remedy(machine):
    machine.env["PATH"] = str(machine.bin)
    ended = machine.run(sys.executable, "-m", "creche", "demo", "--reviewer", "codex")

    assert ended.returncode == 1
    assert "Codex is not usable here" in ended.stderr
    assert "npm install" in ended.stderr


def lazy_model(conversation):
    """As the host it stops whenever it can, so only the hook gets the task done."""
    if not conversation.tools:
        return Say("a title", 0, 0)
    heard = "\n".join(turn.text for turn in conversation.turns if turn.role != "tool_result")
    if "Review leap.py" in heard:
        review = {"approved": True, "summary": "It follows the calendar."}
        if "StructuredOutput" in conversation.tools and "follows the calendar" not in heard:
            return Call("StructuredOutput", review)
        return Say(json.dumps(review))

    def tool(name):
        return next(known for known in conversation.tools if known.endswith(name))

    calls = sum(turn.role == "tool_call" for turn in conversation.turns)
    if calls == 0:
        return Call(tool("run_start"), json.loads(re.search(r"run_start with (.*})\.", heard)[1]))
    if task := re.search(r"## Task (\S+):", heard):
        is_claude = "Bash" in conversation.tools
        work = [
            Call("Read", {"file_path": "leap.py"}) if is_claude else codex.shell("cat leap.py"),
            Call("Write", {"file_path": "leap.py", "content": FIXED})
            if is_claude
            else codex.shell(f"echo '{FIXED}' > leap.py"),
            Call(tool("task_post"), {"effectId": task[1], "value": "Fixed."}),
        ]
        if calls <= len(work):
            return work[calls - 1]
    return Say("That will do.")


def settings(machine):
    files = [".claude/settings.json", ".codex/config.toml", ".codex/hooks.json"]
    texts = {file: (machine.home / file).read_text() for file in files}
    return texts, json.loads((machine.home / ".claude.json").read_text())["mcpServers"]


@pytest.mark.agents("claude", "codex")
@pytest.mark.parametrize(("host", "reviewer"), [("claude-code", "codex"), ("codex", "claude-code")])
def test_real_agents_play_it_beside_an_installed_creche_and_no_setting_changes(
    machine, host, reviewer
):
    with scripted_model(lazy_model) as url:
        machine.point_at(url, "claude", "codex")
        machine.json("install", "claude-code", "codex")
        before = settings(machine)
        ended = machine.creche("demo", "--host", host, "--reviewer", reviewer)

    assert ended.returncode == 0, ended.stdout + ended.stderr
    assert re.search(rf"✓ Review the fix .* {reviewer} ", ended.stdout)
    assert re.search(r"^Cost: .* \d+ tokens", ended.stdout, re.MULTILINE)
    assert settings(machine) == before
    assert not (machine.state / "journal.db").exists()
    assert not machine.processes()


@pytest.mark.agents("claude")
def test_a_host_that_never_starts_the_run_is_quoted(machine):
    with scripted_model(lambda _: Fail(400, "the account is closed")) as url:
        machine.point_at(url, "claude")
        ended = machine.creche("demo", "--host", "claude-code")

    assert ended.returncode == 1
    assert "without starting the run" in ended.stderr
    assert "the account is closed" in ended.stderr
