"""A shim must not fail a command, whatever the real program does."""

import os
import signal

import pytest

from creche.actors.workspace.guard.runners import events, shims
from tests.runners.project import Project


def project_with(tmp_path, program, script):
    project = Project(tmp_path, {f"bin/{program}": f"#!/bin/sh\n{script}\n"})
    (project.top / "bin" / program).chmod(0o755)
    project.env["PATH"] = f"{project.top}/bin:{project.env['PATH']}"
    return project


@pytest.mark.parametrize("program", ["go", "cargo"])
def test_output_that_is_not_understood_passes_through(tmp_path, program):
    script = """echo '{"reason": 1}'; printf 'no end' >&2; exit 7"""
    project = project_with(tmp_path, program, script)
    assert project.observe(f"{program} test") == (project.run(f"{program} test"), None)


def test_retracting_again_deletes_nothing_else(tmp_path, monkeypatch):
    null = tmp_path / "null"
    null.touch()
    monkeypatch.setattr(os, "devnull", str(null))
    monkeypatch.setenv(events.VARIABLE, str(tmp_path))
    listener = shims.Listener("go")
    listener.begin()

    listener.retract()
    listener.retract()
    assert null.exists()

    listener.report(events.End())
    assert list(tmp_path.iterdir()) == [null]


def test_a_version_manager_may_search_the_path_again(tmp_path):
    project = project_with(tmp_path, "go", 'PATH=$(echo "$PATH" | sed "s|$PWD/bin|$PWD/real|") go')
    project.write({"real/go": "#!/bin/sh\necho real"})
    (project.top / "real/go").chmod(0o755)
    assert project.observe("go version")[0].stdout == "real\n"


def test_it_does_not_wait_for_what_the_tests_leave_running(tmp_path):
    project = project_with(tmp_path, "cargo", "sleep 600 & echo $!")
    result, _ = project.observe("cargo test")
    os.kill(int(result.stdout), signal.SIGKILL)
    assert result.ok


def test_the_real_program_gets_the_path_as_it_was(tmp_path):
    project = project_with(tmp_path, "cargo", 'echo "$PATH"')
    (project.top / "bin/go").symlink_to("cargo")
    assert project.observe("cargo build")[0] == project.run("cargo build")
