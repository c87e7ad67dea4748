"""The doctor finds the settings that switch Creche off, and says where they are."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from creche.actors.home import Home
from creche.hosts.agents.base.install.setup import Target
from creche.hosts.install import installer
from tests.conftest import missing
from tests.hosts.test_install import faults

ROOT = Path(__file__).parents[2]
CLAUDE, GEMINI = ("claude-code", ".claude/settings.json"), ("gemini-cli", ".gemini/settings.json")
CODEX, COPILOT = ("codex", ".codex/config.toml"), ("copilot", ".copilot/settings.json")


@pytest.mark.parametrize(
    ("host", "file", "text", "fix"),
    [
        (*GEMINI, '{"mcp": {"allowed": ["mine"]}}', 'Add "creche" to `mcp.allowed`'),
        (*GEMINI, '{"mcp": {"allowed": ["mine", "creche"], "excluded": ["other"]}}', None),
        (*GEMINI, '{"mcp": {"excluded": ["creche"]}}', 'Take "creche" out of `mcp.excluded`'),
        (*GEMINI, '{"hooksConfig": {"disabled": ["creche-stop"]}}', 'Take "creche-stop"'),
        ("gemini-cli", "../project/.gemini/settings.json", '{"mcp": {"allowed": []}}', "Add"),
        (*CLAUDE, '{"permissions": {"deny": ["mcp__*"]}}', "`permissions.deny`"),
        (*CLAUDE, '{"permissions": {"deny": ["mcp__creche__agent_ask", "Bash(*)"]}}', None),
        (*CLAUDE, '{"allowedMcpServers": [{"serverName": "mine"}]}', "`allowedMcpServers`"),
        (*CLAUDE, '{"allowedMcpServers": [{"serverName": "creche"}]}', None),
        (*CODEX, "[mcp_servers.creche]\nenabled = false", "Remove `mcp_servers.creche.enabled`"),
        (*CODEX, "[features]\nhooks = false", "Remove `features.hooks`"),
        (*COPILOT, '{"disableAllHooks": true}', "Remove `disableAllHooks`"),
        (*COPILOT, '{"disabledMcpServers": ["creche"]}', "`disabledMcpServers`"),
    ],
)
def test_install_names_the_setting_and_its_file(machine, host, file, text, fix):
    machine.write(machine.home / file, text)
    target = Target("user", machine.env, machine.project)
    notes = installer.install([host], target, Home(machine.state), dry_run=True).notes
    assert len(notes) == bool(fix)
    assert all(fix in note and note.endswith(f"{file.lstrip('./')}.") for note in notes)


@pytest.mark.agents("gemini")
def test_the_doctor_agrees_with_gemini_about_its_allow_list(machine, hosts):
    hosts.install("gemini-cli")
    file = machine.home / GEMINI[1]
    file.write_text(json.dumps(json.loads(file.read_text()) | {"mcp": {"allowed": ["mine"]}}))
    listing = machine.run("gemini", "mcp", "list")
    assert "Blocked" in listing.stdout + listing.stderr
    [fault] = faults(machine)
    assert f'Add "creche" to `mcp.allowed` in {file}' in fault


@pytest.mark.agents("claude", "codex")
def test_the_doctor_sees_an_organisations_settings(machine, hosts):
    wrapper = ROOT / "tests/rig/own-etc", machine.root / "etc"
    machine.write(
        wrapper[1] / "claude-code/managed-settings.json", '{"allowManagedHooksOnly": true}'
    )
    machine.write(
        wrapper[1] / "codex/requirements.toml", '[mcp_servers.firm.identity]\ncommand = "x"'
    )
    if subprocess.call([*wrapper, "true"]):
        missing("mount namespaces", "use Linux, and allow user namespaces")
    hosts.install("claude-code", "codex")
    findings = json.loads(machine.run(*wrapper, "creche", "doctor", "--json").stdout)["findings"]
    claude, codex = (finding["text"] for finding in findings if not finding["ok"])
    assert claude == "its hooks do not run, because of `allowManagedHooksOnly`"
    assert "does not start Creche's MCP server, because of requirements" in codex


def test_a_version_that_was_not_tested_is_noted(machine):
    machine.write(machine.bin / "copilot", "#!/bin/sh\necho 9.9.9").chmod(0o700)
    machine.json("install", "copilot")
    ended = machine.creche("doctor", env={"COPILOT_GITHUB_TOKEN": "not-a-real-token"})
    assert ended.returncode == 0, ended.stdout
    assert "note  copilot: it is version 9.9.9, and Creche was tested with 1.0" in ended.stdout


def test_the_tested_versions_are_those_that_the_tests_and_the_manual_have():
    pinned = re.findall(r"@(\d[\d.]+)", (ROOT / "scripts/install-agents").read_text())
    for setup in installer.SETUPS:
        assert setup.tested_version in pinned
        assert f" {setup.tested_version}**" in (ROOT / "docs/reference/hosts.md").read_text()


def test_the_doctor_says_why_the_mcp_server_does_not_answer(machine):
    broken = machine.write(machine.root / "broken/mcp_types.py", "raise ImportError('half gone')")
    ended = machine.creche("doctor", env={"PYTHONPATH": str(broken.parent)})
    assert "It said: ImportError: half gone. Reinstall Creche." in ended.stdout
