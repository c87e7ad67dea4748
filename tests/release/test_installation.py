"""The hook and the host settings that a release installed work with today's Creche."""

import json
import re
import shlex
import sys
import tomllib
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

from tests.hosts.real import _trust_codex, open_hosts
from tests.release import installation, runs

CAPTURES = Path(__file__).parents[1] / "captures"
STOPS = {"claude-code": "stop", "codex": "stop", "gemini-cli": "AfterAgent", "copilot": "agentStop"}
MCP_SETTINGS = {
    "claude-code": ".claude.json",
    "codex": ".codex/config.toml",
    "gemini-cli": ".gemini/settings.json",
    "copilot": ".copilot/mcp-config.json",
}
ASKING = """
    async def process(inputs, ctx):
        return await ctx.task(Agent("Water the plants."))
"""

each_host = pytest.mark.parametrize("host", installation.HOSTS)


class Installed:
    """A machine that was upgraded, and on which nobody ran `creche install` again."""

    def __init__(self, machine, release):
        self._machine = machine
        self._starts = machine.root / "starts"
        self._starts.touch()
        python = machine.write(
            machine.bin / "noting-python",
            f'#!/bin/sh\necho "$*" >> {shlex.quote(str(self._starts))}\n'
            f'exec {shlex.quote(sys.executable)} "$@"\n',
        )
        python.chmod(0o700)
        self.files = installation.restore(machine, (release / "installed.txt").read_text(), python)

    @property
    def slow_calls(self):
        """How often the hook has started `creche hook`, for want of an answer from a daemon."""
        return self._starts.read_text().count("-m creche hook")

    def commands(self, host):
        """The hooks in the host's settings, by moment."""
        found = re.findall(rf'"([^"]*creche-hook\.py {host} ([\w-]+)[^"]*)"', self.text)
        return {moment: command for command, moment in found}

    @property
    def text(self):
        return "".join(self.files.values())

    def call(self, host, moment, session):
        """What the hook prints. A host does not give it CRECHE_HOME."""
        payload = json.loads((CAPTURES / host / f"hook-{STOPS[host]}.json").read_text())
        key = "sessionId" if "sessionId" in payload else "session_id"
        payload |= {key: session, "cwd": str(self._machine.project)}
        relay = self._machine.state / "hook/creche-hook.py"
        assert relay.read_text() == self.files[relay]
        argv = ["env", "-u", "CRECHE_HOME", "sh", "-c", self.commands(host)[moment]]
        ended = self._machine.run(*argv, stdin=json.dumps(payload))
        assert (ended.returncode, ended.stderr) == (0, "")
        return json.loads(ended.stdout.splitlines()[-1])


@pytest.fixture
def installed(machine, release):
    machine.configure("notify = []")
    return Installed(machine, release)


def start(machine, host):
    return machine.json("start", machine.process(ASKING), "--session", "s", "--host", host)["runId"]


def assert_blocks_with_the_task(answer):
    assert answer.get("decision") in ("block", "deny"), answer
    assert "Water the plants." in answer["reason"]


@each_host
def test_the_daemon_holds_a_session_until_its_work_is_done(machine, installed, host):
    run_id = start(machine, host)
    assert_blocks_with_the_task(installed.call(host, "stop", "s"))
    assert installed.call(host, "stop", "another") == {}
    runs.post(machine, "s", "Done.")
    machine.creche("events", run_id, "--follow")
    assert "Result: Done." in installed.call(host, "stop", "s")["reason"]
    assert installed.call(host, "stop", "s") == {}
    assert installed.slow_calls == 0


@each_host
def test_with_no_daemon_the_hook_starts_one(machine, installed, host):
    start(machine, host)
    machine.json("shutdown")
    assert_blocks_with_the_task(installed.call(host, "stop", "s"))
    assert installed.slow_calls == 1


def test_a_session_with_no_run_hears_nothing_and_starts_nothing(machine, installed):
    for host in installation.HOSTS:
        moments = installed.commands(host).keys() - {"tool"}  # That one is about to call Creche.
        assert {"stop", "prompt", "session-start"} <= moments
        for moment in moments:
            assert installed.call(host, moment, "s") == {}
    assert (installed.slow_calls, machine.json("status")["pid"]) == (0, None)


@each_host
async def test_the_settings_start_a_server_with_the_tools_they_allow(machine, installed, host):
    text = installed.files[machine.home / MCP_SETTINGS[host]]
    servers = (
        tomllib.loads(text)["mcp_servers"] if host == "codex" else json.loads(text)["mcpServers"]
    )
    entry, run_id = servers["creche"], start(machine, host)
    env = machine.env | {"CRECHE_HOME": entry["env"]["CRECHE_HOME"]}
    server = StdioServerParameters(
        command=entry["command"], args=entry["args"], env=env, cwd=machine.project
    )
    async with Client(server) as client:
        tools = {tool.name for tool in (await client.list_tools()).tools}
        status = await client.call_tool("run_status", {"runId": run_id})
    assert {"task_post"} < set(re.findall(r'"mcp__creche__(\w+)"', installed.text)) <= tools
    assert not status.is_error and run_id in status.content[0].text


def test_uninstall_takes_back_what_the_release_added(machine, installed):
    machine.json("uninstall")
    left = [file for file in machine.home.rglob("*") if file.is_file()]
    assert [file for file in left if "creche" in file.read_text().lower()] == []


def test_install_upgrades_what_the_release_added_and_uninstall_takes_it_all(machine, installed):
    hooks = machine.home / ".codex/hooks.json"
    machine.json("install", *installation.HOSTS)
    assert hooks.read_text() == installed.files[hooks]  # Codex trusts a hook by its text.
    assert "startup_timeout_sec" in hooks.with_name("config.toml").read_text()
    assert (machine.home / ".claude/commands/creche/ship.md").exists()
    assert not (machine.state / "hook/python").is_symlink()
    machine.json("uninstall")
    assert [*machine.home.iterdir(), *machine.state.glob("hook/*.json")] == []


@pytest.mark.agents("codex")
def test_codex_still_trusts_its_hooks_after_an_upgrade(machine):
    machine.configure("notify = []")
    with open_hosts(machine, "codex") as hosts:
        config = machine.home / ".codex/config.toml"
        model = config.read_text()
        Installed(machine, Path(__file__).with_name("0.2.0"))
        config.write_text(f"{model}\n{config.read_text()}")
        _trust_codex(machine)
        hosts.install("codex", trust=False)
        session = hosts.headless("codex")
        session.call("run_start", process=machine.process(ASKING))
        assert "Water the plants." in session.stop()
