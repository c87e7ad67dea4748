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

    def server(self, host):
        """The command, the arguments and the state folder of the host's MCP server."""
        text = self.files[self._machine.home / MCP_SETTINGS[host]]
        if host == "codex":
            entry = tomllib.loads(text)["mcp_servers"]["creche"]
        else:
            entry = json.loads(text)["mcpServers"]["creche"]
        return entry["command"], tuple(entry["args"]), entry["env"]["CRECHE_HOME"]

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
    """Starts a run in a session that is named after its host. The hosts share a daemon."""
    flow = machine.process(ASKING)
    return machine.json("start", flow, "--session", host, "--host", host)["runId"]


def assert_blocks_with_the_task(installed, host):
    answer = installed.call(host, "stop", host)
    assert answer.get("decision") in ("block", "deny"), (host, answer)
    assert "Water the plants." in answer["reason"], host


def test_the_daemon_holds_a_session_until_its_work_is_done(machine, installed):
    for host in installation.HOSTS:
        run_id = start(machine, host)
        assert_blocks_with_the_task(installed, host)
        assert installed.call(host, "stop", "another") == {}, host
        runs.post(machine, host, "Done.")
        machine.creche("events", run_id, "--follow")
        assert "Result: Done." in installed.call(host, "stop", host)["reason"], host
        assert installed.call(host, "stop", host) == {}, host
        assert installed.slow_calls == 0, host


def test_with_no_daemon_the_hook_starts_one(machine, installed):
    for count, host in enumerate(installation.HOSTS, 1):
        start(machine, host)
        machine.json("shutdown")
        assert_blocks_with_the_task(installed, host)
        assert installed.slow_calls == count, host


def test_a_session_with_no_run_hears_nothing_and_starts_nothing(machine, installed):
    for host in installation.HOSTS:
        moments = installed.commands(host).keys() - {"tool"}  # That one is about to call Creche.
        assert {"stop", "prompt", "session-start"} <= moments
        for moment in moments:
            assert installed.call(host, moment, "s") == {}
    assert (installed.slow_calls, machine.json("status")["pid"]) == (0, None)


async def test_the_settings_start_a_server_with_the_tools_they_allow(machine, installed):
    run_id = start(machine, "codex")
    allowed = set(re.findall(r'"mcp__creche__(\w+)"', installed.text))
    for command, arguments, home in {installed.server(host) for host in installation.HOSTS}:
        env = machine.env | {"CRECHE_HOME": home}
        server = StdioServerParameters(
            command=command, args=list(arguments), env=env, cwd=machine.project
        )
        async with Client(server) as client:
            tools = {tool.name for tool in (await client.list_tools()).tools}
            status = await client.call_tool("run_status", {"runId": run_id})
        assert {"task_post"} < allowed <= tools, arguments
        assert not status.is_error and run_id in status.content[0].text, arguments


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
