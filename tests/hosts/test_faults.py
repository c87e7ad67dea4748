"""Installing in Qwen Code and pi, and the settings of theirs that the doctor must notice."""

import json

import pytest

from creche.actors.home import Home
from creche.hosts.agents.base.install.setup import Target
from creche.hosts.install import installer

QWEN, PI = "home/.qwen/settings.json", "home/.pi/agent/settings.json"
ASKS_FOR_TRUST = {QWEN: {"security": {"folderTrust": {"enabled": True}}}}
TRUSTS_ALL = {PI: {"defaultProjectTrust": "always"}}
SERVER_OFF = {"mcpServers": {"creche": {"enabled": False}}}


def lay_out(machine, files):
    for name, value in files.items():
        (file := machine.root / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(value).replace("PROJECT", str(machine.project)))


def contents(machine):
    folders = (machine.home, machine.project)
    return {p: p.is_file() and p.read_bytes() for folder in folders for p in folder.rglob("*")}


@pytest.mark.parametrize("scope", ["user", "project"])
def test_uninstalling_leaves_what_was_there(machine, scope):
    theirs = {"mcpServers": {"other": {"command": "x"}}}
    names = (QWEN, "project/.qwen/settings.json", "home/.pi/agent/mcp.json", "project/.pi/mcp.json")
    lay_out(machine, dict.fromkeys(names, theirs))
    before = contents(machine)
    arguments = ["qwen", "pi"], Target(scope, machine.env, machine.project), Home(machine.state)
    assert installer.install(*arguments, status_line=True).hosts == ["qwen-code", "pi"]
    assert installer.install(*arguments).changes == []
    assert installer.uninstall(*arguments).hosts == ["qwen-code", "pi"]
    assert contents(machine) == before


@pytest.mark.parametrize(
    ("host", "files", "fix"),
    [
        ("qwen", {QWEN: {"disableAllHooks": True}}, "Remove `disableAllHooks`"),
        (
            "qwen",
            {
                QWEN: {"disableAllHooks": True},
                "project/.qwen/settings.json": {"disableAllHooks": False},
            },
            None,
        ),
        ("qwen", {QWEN: {"stopHookBlockingCap": 3}}, "QWEN_CODE_STOP_HOOK_BLOCK_CAP=3"),
        ("qwen", {QWEN: {"stopHookBlockingCap": 30}}, None),
        ("qwen", {QWEN: {"mcp": {"excluded": ["cre*"]}}}, "out of `mcp.excluded`"),
        ("qwen", {QWEN: {"mcp": {"allowed": ["other"]}}}, "to `mcp.allowed`"),
        ("qwen", {QWEN: {"mcp": {"allowed": ["*"]}}}, None),
        ("qwen", {QWEN: {"permissions": {"deny": ["mcp__creche"]}}}, "`permissions.deny`"),
        ("qwen", {"project/.mcp.json": {"mcpServers": {"creche": {"command": "x"}}}}, "approve"),
        ("qwen", ASKS_FOR_TRUST, "trust the folder"),
        (
            "qwen",
            ASKS_FOR_TRUST | {"home/.qwen/trustedFolders.json": {"PROJECT": "TRUST_FOLDER"}},
            None,
        ),
        ("pi", {PI: {"extensions": ["-builtin:mcp"]}}, "See `extensions`"),
        ("pi", {PI: {"extensions": ["-extensions/creche/index.js"]}}, "See `extensions`"),
        ("pi", {PI: {"extensions": ["!extensions/**"]}}, "See `extensions`"),
        ("pi", {PI: {"extensions": ["!extensions/**", "+extensions/creche/index.js"]}}, None),
        ("pi", {"home/.pi/agent/mcp.json": SERVER_OFF}, "Remove `enabled`"),
        ("pi", TRUSTS_ALL | {"project/.pi/mcp.json": SERVER_OFF}, "Remove `enabled`"),
        ("pi", {"project/.pi/mcp.json": SERVER_OFF}, None),  # It reads no untrusted folder.
    ],
)
async def test_a_setting_that_keeps_creche_out_is_found(machine, host, files, fix):
    lay_out(machine, files)
    [setup] = installer.named([host])
    target = Target("user", machine.env, machine.project)
    faults = setup.switched_off(target) or await setup.faults(target, None)
    assert [fix and fix in fault.fix for fault in faults] == ([True] if fix else [])


async def test_qwen_codes_safe_mode_is_found(machine):
    [setup] = installer.named(["qwen"])
    env = machine.env | {"QWEN_CODE_SAFE_MODE": "true"}
    [fault] = await setup.faults(Target("user", env, machine.project), None)
    assert fault.fix == "Unset QWEN_CODE_SAFE_MODE."


@pytest.mark.parametrize(("host", "fix"), [("qwen", "mcp approve"), ("pi", "trust the folder")])
async def test_a_project_installation_waits_for_the_persons_consent(machine, host, fix):
    target = Target("project", machine.env, machine.project)
    installer.install([host], target, Home(machine.state))
    [fault] = await installer.named([host])[0].faults(target, None)
    assert fix in fault.fix
