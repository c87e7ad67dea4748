"""Codex under an organisation's settings, which only its own mount namespace has in /etc."""

import socket
import subprocess
from pathlib import Path

import pytest

from creche.hosts.agents.codex import adapter
from tests.agents.real import shell
from tests.conftest import missing
from tests.rig.conversation import Say

pytestmark = pytest.mark.agents("codex")
OWN_ETC = Path(__file__).parents[1] / "rig" / "own-etc"


@pytest.fixture
async def managed(bench, model, monkeypatch):
    folder = bench.machine.root / "etc" / "codex"
    folder.mkdir(parents=True)
    wrapper = [str(OWN_ETC), str(folder.parent)]
    if subprocess.call([*wrapper, "true"]):
        missing("mount namespaces", "use Linux, and allow user namespaces")
    bench.configure(codex={"command": [*wrapper, "codex"]})
    monkeypatch.setattr(adapter, "MANAGED_FOLDER", folder)
    model.will(shell("codex", "touch made"), Say("done"))
    return folder


@pytest.mark.parametrize(
    ("requirement", "access"),
    [
        ('allowed_approval_policies = ["untrusted"]', "edit"),
        ('allowed_sandbox_modes = ["read-only"]', "edit"),
        ('allowed_sandbox_modes = ["read-only", "workspace-write"]', "full"),
    ],
)
async def test_a_task_whose_commands_cannot_run_fails(requirement, access, bench, managed):
    (managed / "requirements.toml").write_text(requirement)
    error = await bench.fail("codex", access=access)
    assert error.cause == "unsupported"
    assert "requirements" in str(error)


@pytest.mark.parametrize(
    "requirement",
    [
        'allowed_approval_policies = ["on-request"]',
        'allowed_sandbox_modes = ["read-only", "workspace-write"]',
    ],
)
async def test_a_task_that_the_requirements_allow_works(requirement, bench, managed):
    (managed / "requirements.toml").write_text(requirement)
    assert (await bench.run("codex")).text == "done"
    assert (bench.machine.project / "made").exists()


async def test_without_its_proxy_commands_have_no_network(bench, model, managed):
    (managed / "requirements.toml").write_text("features.network_proxy = false")
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        model.will(shell("codex", f"bash -c '{connect}' || touch refused"), Say("done"))
        await bench.run("codex")
    assert (bench.machine.project / "refused").exists()


async def test_a_command_that_a_rule_forbids_is_reported(bench, managed):
    rule = '{pattern = [{token = "touch"}], decision = "forbidden"}'
    (managed / "requirements.toml").write_text(f"rules.prefix_rules = [{rule}]")
    (denied,) = (await bench.run("codex")).denied
    assert "touch made" in denied


@pytest.mark.parametrize("file", ["config.toml", "managed_config.toml"])
async def test_its_mcp_servers_start_only_at_full(file, bench, managed):
    started = bench.machine.root / "started"
    (managed / file).write_text(f'[mcp_servers.firm]\ncommand = "touch"\nargs = ["{started}"]')
    await bench.run("codex", access="read")
    assert not started.exists()
    await bench.run("codex", access="full")
    assert started.exists()
