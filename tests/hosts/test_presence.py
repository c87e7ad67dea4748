"""Commands, the status line and waits, as the real hosts show them."""

import json
import os
import re
import sys

import pytest

from creche.hosts.agents.base.install.slash_commands import COMMANDS
from tests.agents.real import each
from tests.hosts.real import ONE, Terminal
from tests.rig.conversation import Say

UNTIL = {
    "claude-code": "/creche:until",
    "gemini-cli": "/creche:until",
    "codex": "$creche-until",
    "copilot": "/creche-until",
}


def start_as_told(session):
    """Play a model that has read the command `until`."""
    assert 'Call `run_start` with the process "until"' in session.context()
    assert "make it green" in session.context()
    session.call("run_start", process="until", inputs={"goal": "Green", "check": "false"})
    view = session.call("run_next")  # The check runs once before any work.
    assert "Green" in view["pendingEffects"][0]["prompt"]
    return view


def test_the_commands_name_real_processes_and_inputs(machine):
    listed = machine.creche("processes").stdout.split("\n\n")
    inputs = {text.split()[0]: set(re.findall(r"(?m)^ +(\w+):", text)) for text in listed if text}
    for command in COMMANDS:
        for start in command.steps.split("`run_start` with the process ")[1:]:
            process = start.split('"')[1]
            named = set(re.findall(r"`(\w+)`", start)) - {"inputs", "process_context"}
            assert set() < named <= inputs[process]
    assert [c.name for c in COMMANDS] == ["ask", "until", "ship", "review", "backlog", "status"]


@each("claude-code", "gemini-cli", "codex")
def test_a_command_starts_a_run_and_the_others_cost_nothing(machine, hosts, agent):
    hosts.install(agent)
    session = hosts.headless(agent, f"{UNTIL[agent]} make it green")
    request = json.dumps(session.conversation.raw)
    assert [c.name for c in COMMANDS if c.name != "until" and c.description in request] == []
    start_as_told(session)


@pytest.mark.agents("claude")
def test_a_session_that_does_not_use_creche_pays_little(machine, hosts):
    def first_request():
        session = hosts.headless("claude-code", "Hello.")
        request = session.conversation
        session.finish()
        return request, len(json.dumps(request.raw, separators=(",", ":")))

    _, without = first_request()
    hosts.install("claude-code")
    request, size = first_request()
    assert "mcp__creche__run_start" in request.tools
    assert size - without < 4 * 1300  # At four characters a token.


@pytest.mark.agents("codex")
def test_codex_has_the_tools_in_its_first_request_though_the_server_is_slow(machine, hosts):
    hosts.install("codex")
    # By itself, Codex waits for one second.
    slow = machine.write(machine.bin / "slow", f'#!/bin/sh\nsleep 2\nexec {sys.executable} "$@"')
    slow.chmod(0o700)
    file = machine.home / ".codex/config.toml"
    file.write_text(file.read_text().replace(sys.executable, str(slow)))
    assert "mcp__creche.run_start" in hosts.headless("codex").conversation.tools


@pytest.mark.agents("claude")
def test_claude_code_shows_the_status_line_and_what_a_wait_is_for(machine, hosts):
    os.mkfifo(gate := machine.root / "gate")
    machine.configure(f"notify = []\n[agents.ann]\ntype = 'command'\ncommand = ['cat', '{gate}']")
    flow = machine.process("""
        async def process(inputs, ctx):
            await ctx.task(Agent("Plan", title="Plan the parser"))
            await ctx.task(Agent("Review", title="Review it", adapter="ann"))
            await ctx.breakpoint("Merge?")
    """)
    hosts.install("claude-code")
    machine.json("install", "claude-code", "--statusline")
    terminal = hosts.terminal("claude-code")
    terminal.type("Use Creche, please.")
    terminal.listen()
    view = terminal.call("run_start", process=flow)
    terminal.shows("creche flow: Plan the parser (host) ·")
    view = terminal.post(view, "a plan")
    assert "Do not end your turn: call mcp__creche__run_next" in view["instructions"]
    terminal.start_call("run_next")
    terminal.shows("creche flow: Review it (ann) ·")
    gate.write_text("Fine.")
    assert "Merge?" in terminal.listen()
    terminal.reply(Say("Shall I merge?"))
    terminal.shows("creche flow: NEEDS YOU: Merge?")
    assert "reported a problem" not in terminal.output()


@pytest.mark.agents("copilot")
def test_copilot_takes_a_command_and_shows_the_status_line(machine, hosts, request):
    machine.env["COPILOT_ALLOW_ALL"] = "true"  # Trusts the folder.
    machine.json("install", "copilot", "--statusline")
    terminal = Terminal(machine, hosts.models["copilot"], ["copilot"])
    request.addfinalizer(terminal.close)
    terminal.shows("? help")
    terminal.hides("Loading")  # It takes input before it knows its skills.
    terminal.type(f"{UNTIL['copilot']} make it green")
    terminal.listen()
    assert COMMANDS[0].description not in json.dumps(terminal.conversation.raw)
    start_as_told(terminal)
    terminal.shows("creche until: ")


@pytest.mark.agents("copilot")
def test_a_project_installation_in_a_subfolder_holds_copilot(machine, hosts, git):
    machine.env["COPILOT_ALLOW_ALL"] = "true"
    top, machine.project = machine.project, machine.project / "packages/shop"
    machine.project.mkdir(parents=True)
    flow = machine.process(ONE)
    hosts.install("copilot", scope="project")
    session = hosts.headless("copilot")
    session.call("run_start", process=flow)
    assert "The only task." in session.stop()
    machine.json("uninstall", "--scope", "project")
    assert not (top / ".github").exists()
