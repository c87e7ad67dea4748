"""The installed hook command without a real host, and who hears when no hook is there."""

import json

import pytest

from creche.hosts.agents.notify import desktop_command
from tests.hosts.real import ONE, until

GATED = """
    async def process(inputs, ctx):
        await ctx.breakpoint("Is a < b?", by="person")
        return await ctx.task(Agent("The gated task."))
"""


def hook(machine, host, moment, **payload):
    command = machine.creche("hook", host, moment, "--print-command").stdout
    payload = {"session_id": "s", "cwd": str(machine.project), **payload}
    ended = machine.run("sh", "-c", command, stdin=json.dumps(payload))
    assert (ended.returncode, ended.stderr) == (0, "")
    return json.loads(ended.stdout)


def start(machine, host, source):
    return machine.json("start", machine.process(source), "--session", "s", "--host", host)["runId"]


def program(machine, name, script):
    (machine.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (machine.bin / name).chmod(0o755)


@pytest.mark.parametrize("moment", ["stop", "prompt", "session-start", "session-end", "wake"])
def test_a_session_with_no_run_starts_no_daemon(machine, moment):
    assert hook(machine, "claude-code", moment) == {}
    assert not (machine.state / "journal.db").exists()


def test_with_the_package_gone_the_hook_says_so_and_allows(machine):
    start(machine, "claude-code", ONE)
    command = machine.creche("hook", "claude-code", "--print-command").stdout
    machine.creche("shutdown")
    relay = machine.state / "hook" / "creche-hook.py"
    relay.write_text(relay.read_text().replace("'-m', 'creche'", "'-m', 'uninstalled'"))
    ended = machine.run("sh", "-c", command, stdin='{"session_id": "s"}')
    [(key, message)] = json.loads(ended.stdout).items()
    assert (ended.returncode, key) == (0, "systemMessage")
    assert "Reinstall Creche" in message


@pytest.mark.parametrize("host", ["gemini-cli", "codex"])
def test_the_person_is_notified_when_the_session_cannot_be_woken(machine, notices, host):
    program(machine, "codex", "exit 1")
    run_id = start(machine, host, GATED)
    assert hook(machine, host, "stop")["decision"] == "block"
    assert "decision" not in hook(machine, host, "stop")
    [question] = machine.json("show", run_id)["pendingEffects"]
    machine.json("approve", question["effectId"])
    assert notices.wait_for('The host, to do "The gated task."').startswith(f"{run_id}: ")


def test_a_failed_turn_is_reported_with_its_error(machine, notices):
    start(machine, "claude-code", ONE)
    hook(machine, "claude-code", "failure", last_assistant_message="API Error: 500\x1b[2J")
    assert "turn failed (API Error: 500 [2J)" in notices.wait_for("continue the Creche run")


def test_with_no_command_set_the_desktop_is_notified(machine):
    shown = machine.root / "shown"
    program(machine, "notify-send", f'echo "$@" > {shown}.part && mv {shown}.part {shown}')
    machine.env["DISPLAY"] = "none"
    start(machine, "generic", GATED)
    until(shown.exists, "a notification")
    assert 'An answer to "Is a &lt; b?"' in shown.read_text()
    assert desktop_command("hello", {}, "linux") is None
    assert desktop_command("-e x", {}, "darwin")[-2:] == ["--", "-e x"]
