"""`creche init`, on small projects with the real npm."""

import json
import os
import signal
import subprocess
import tomllib

import pytest

from tests.conftest import NODE, missing
from tests.daemon.support import commit_all

FILE = ".creche/config.toml"
TEST = 'require("node:test")("one", () => {});\n'


@pytest.fixture
def npm_project(machine):
    if not NODE.exists():
        missing("Node.js", "run scripts/install-agents")
    machine.env["PATH"] = f"{NODE.parent}{os.pathsep}{machine.env['PATH']}"

    def make(**scripts):
        manifest = json.dumps({"name": "a", "scripts": {"test": "node --test", **scripts}})
        machine.write("package.json", f"\ufeff{manifest}\r\n")
        machine.write("a.test.js", TEST)
        commit_all(machine)

    return make


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_nothing_is_left(machine):
    assert not machine.state.exists()
    assert not machine.processes()
    assert not list((machine.root / "tmp").glob("creche*"))


def test_it_writes_what_has_passed_and_nothing_else(machine, npm_project):
    npm_project(typecheck="true")
    machine.write("specs/001-a/tasks.md", "- [ ] T001 Add a flag\n")
    before = files_of(machine.project)
    ended = machine.run("sh", "-c", "cd specs && creche init", env={"CRECHE_STORE": "elsewhere"})
    assert ended.returncode == 0, ended.stderr
    assert "npm run test  (1 of 1 tests pass)" in ended.stderr
    assert "hooks" not in ended.stderr
    assert "`creche backlog start`" in ended.stdout
    after = files_of(machine.project)
    assert tomllib.loads(after.pop(machine.project / FILE).decode()) == {
        "setup": "npm install --no-package-lock",
        "check": "npm run test && npm run typecheck",
        "backlog": {"tickets": "specs/001-a/tasks.md"},
    }
    assert after == before
    assert_nothing_is_left(machine)


def test_tests_that_need_the_build_get_it(machine, npm_project):
    machine.write(".gitignore", "dist.js\n")
    npm_project(build="touch dist.js", test="node --require ./dist.js --test")
    assert machine.creche("init").returncode == 0
    settings = tomllib.loads((machine.project / FILE).read_text())
    assert settings["check"] == "npm run build && npm run test"


def test_the_projects_own_gate_is_kept_though_it_fails(machine, npm_project):
    npm_project(**{"format:write": "echo >> a.test.js", "tsc": "seq 9999; exit 3"})
    machine.write(".git/hooks/pre-commit", "#!/bin/sh\necho Not today; exit 1").chmod(0o755)
    ended = machine.creche("init", "--json")
    assert ended.returncode == 1
    faults = {step["command"]: step.get("fault") for step in json.loads(ended.stdout)["steps"]}
    assert "changes a.test.js before any work" in faults["npm run format:write"]
    assert "Not today" in faults["git commit"]
    assert "exits with 3" in faults["npm run tsc"]
    assert "`creche " not in faults["npm run tsc"]  # Its run is gone, with the logs.
    settings = tomllib.loads((machine.project / FILE).read_text())
    assert settings["check"] == "npm run test && npm run tsc"
    assert (machine.project / "a.test.js").read_text() == TEST


def test_a_guess_that_fails_is_left_out_and_a_lock_may_edit(machine):
    machine.write("go.mod", "")
    machine.write("a.go", "")
    commit_all(machine)
    edits = 'case $* in "mod tidy") echo >> go.mod;; fmt*) echo >> a.go;; esac'
    (machine.bin / "go").write_text(f"#!/bin/sh\n{edits}\n")
    (machine.bin / "go").chmod(0o755)
    ended = machine.creche("init")
    assert ended.returncode == 0, ended.stderr
    assert "skipped fix    go fmt" in ended.stderr
    assert "changes a.go before any work" in ended.stderr
    settings = tomllib.loads((machine.project / FILE).read_text())
    assert settings["lock"] == "go mod tidy" and "fix" not in settings


def test_a_formatter_that_is_left_out_is_not_tried_as_a_check(machine):
    machine.write("Cargo.toml", "")
    commit_all(machine)
    (machine.bin / "cargo").write_text('#!/bin/sh\n[ "$*" != "fmt --all" ] || echo >> Cargo.toml\n')
    (machine.bin / "cargo").chmod(0o755)
    steps = json.loads(machine.creche("init", "--json").stdout)["steps"]
    skipped = [step["command"] for step in steps if step["status"] == "skipped"]
    assert skipped == ["cargo fmt --all", "cargo fmt --all --check"]


def test_a_file_that_exists_is_only_tried(machine, npm_project):
    npm_project()
    text = 'check = "true"\nsetup = "touch ready"\nlock = "false"\n'
    text += '[backlog]\ncheck = "test ! -e ready"\n'
    file = machine.write(FILE, text)
    ended = machine.creche("init")
    assert ended.returncode == 1
    assert "passed  setup" in ended.stderr and "failed  lock   false" in ended.stderr
    assert "failed  check  test ! -e ready" in ended.stderr
    assert file.read_text() == text


def test_an_unknown_project_gets_a_file_to_fill_in(machine):
    machine.write("main.c", "")
    refused = machine.creche("init")
    assert refused.returncode == 1 and "`git init`" in refused.stderr
    assert not (machine.project / ".creche").exists()

    commit_all(machine)
    ended = machine.creche("init")
    assert ended.returncode == 1
    assert "uv, Poetry" in ended.stderr and "as `check`" in ended.stdout
    assert '# check = "make test"' in (machine.project / FILE).read_text()


def test_ctrl_c_leaves_nothing(machine, npm_project):
    machine.env["XDG_CACHE_HOME"] = str(machine.home)  # So that the sandbox may write there.
    os.mkfifo(machine.home / "begun")
    npm_project(test="echo > ~/begun && sleep 600")
    before = files_of(machine.project)
    with subprocess.Popen(["creche", "init"], cwd=machine.project, env=machine.env) as program:
        try:
            (machine.home / "begun").read_text()
        finally:
            program.send_signal(signal.SIGINT)
    assert program.returncode == 130
    assert files_of(machine.project) == before
    assert_nothing_is_left(machine)
