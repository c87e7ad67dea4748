"""Package managers work inside the sandbox as they do by hand, or fail at once and say why."""

import shutil
import subprocess

import pytest

from creche.actors.system.sandbox import caches
from creche.actors.system.sandbox.launching import inside
from creche.actors.system.sandbox.policy import Sandbox
from creche.actors.system.sandbox.variables import variables
from tests.conftest import NODE, missing


@pytest.fixture
def sandbox(machine):
    if not (program := shutil.which("bwrap")):
        missing("bubblewrap", "install it, as with `apt-get install bubblewrap`")
    machine.env["PATH"] += f":{NODE.parent}"
    machine.env["XDG_DATA_HOME"] = str(machine.home / "data")
    machine.env["XDG_RUNTIME_DIR"] = str(machine.write(machine.home / "run/bus", "").parent)
    machine.write(machine.home / "data/pnpm/pnpm", "")
    return Sandbox(program).allowing(machine.project, *caches.folders(machine.env))


@pytest.fixture
def run(machine, sandbox):
    def run(script):
        argv, env = inside(sandbox, ["sh", "-c", script], str(machine.project), machine.env)
        done = subprocess.run(argv, env=env, capture_output=True, text=True, timeout=300)
        return done.stdout + done.stderr

    return run


def test_a_download_is_tried_once_and_the_sandbox_is_named(sandbox, run):
    npm = run("npm view absent --registry http://127.0.0.1:9 --loglevel http")
    assert "ECONNREFUSED" in npm and "attempt 2" not in npm, npm
    uv = run("uvx --index-url http://127.0.0.1:9 absent")
    assert "`network = true`" in sandbox.explain(uv), uv


def test_tools_keep_their_locks_apart_from_the_persons_programs_and_sockets(machine, run):
    folders = "$XDG_RUNTIME_DIR $UV_TOOL_DIR $pnpm_config_global_dir $pnpm_config_store_dir"
    pnpm = machine.home / "data/pnpm"
    script = f"for f in {folders} {pnpm}/.tools {pnpm}; do touch $f/lock && echo locked; done"
    assert run(script).count("locked") == 5
    assert (pnpm / "store/lock").exists() and not (pnpm / "lock").exists()
    assert not (machine.home / "run/lock").exists()


def test_what_the_person_has_set_or_opened_stands(machine, sandbox):
    env = machine.env | {"NPM_CONFIG_FETCH_RETRIES": "5"}
    added = variables(sandbox.allowing(machine.home / "run", machine.home / "data/uv"), env)
    assert not {"npm_config_fetch_retries", "XDG_RUNTIME_DIR", "UV_TOOL_DIR"} & set(added)
