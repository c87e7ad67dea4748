"""What a check shows of each of Go's tests."""

import os
import re

import pytest

from creche.actors.workspace.guard.runners.observing import add_canary
from tests.conftest import RUNNERS, missing
from tests.runners.project import Project, outcomes

TESTS = """
    package shop
    import ("fmt"; "os"; "strings"; "testing")
    func TestGood(t *testing.T) {
        t.Log("a note\\n" + strings.Repeat("long ", 2000))
        fmt.Println("printed")
        if os.Getenv("CRECHE_RESULTS") != "" { t.Fail() }
    }
    func TestTable(t *testing.T) {
        t.Log("before")
        t.Run("a/b", func(t *testing.T) { t.Error("got 1\\nwant 2") })
        t.Run("later", func(t *testing.T) { t.Skip("not yet") })
        t.Log("after")
    }
"""
ALL = {
    ".::TestGood": "passed",
    ".::TestTable": "failed",
    ".::TestTable/a/b": "failed",
    ".::TestTable/later": "skipped",
}


@pytest.fixture
def project(tmp_path):
    if not (RUNNERS / "go" / "bin" / "go").exists():
        missing("Go", "run scripts/install-runners")
    env = {
        "PATH": f"{RUNNERS}/go/bin:{os.environ['PATH']}",
        "GOCACHE": str(RUNNERS / "go-cache"),
        "GOFLAGS": "-vet=off -trimpath=false",
        "CGO_ENABLED": "0",
    }
    return Project(tmp_path, {"go.mod": "module x.test/shop\ngo 1.19\n", "a_test.go": TESTS}, env)


def timeless(result):
    return re.sub(r"\d+\.\d+s|\(cached\)", "", repr(result))


@pytest.mark.parametrize("command", ["go test", "go test -v . 2>&1 | grep -v RUN"])
def test_each_test_is_named_and_the_output_is_the_same(project, command):
    result, results = project.observe(command)
    assert outcomes(results) == ALL
    assert results.cases[".::TestTable/a/b"].message == "a_test.go:10: got 1"
    assert results.has_run_all
    assert timeless(result) == timeless(project.run(command))


def test_several_packages_and_other_commands(project):
    project.write(
        {
            "cart/a_test.go": 'package cart\nimport "testing"\nfunc TestGood(t *testing.T) {}',
            "new/a_test.go": 'package new\nimport "testing"\nfunc TestX(t *testing.T) { Sum() }',
            "typo/a_test.go": "package typo\nfunc {",
            "untested/a.go": "package untested",
        }
    )
    command = "go list ./cart && go build ./untested && go test ./..."
    result, results = project.observe(command)
    assert outcomes(results) == ALL | {"cart::TestGood": "passed"}
    assert {case.file: case.lacks_name for case in results.unloaded.values()} == {
        "new": True,
        "typo": False,
    }
    assert timeless(result) == timeless(project.run(command))


def test_json_that_was_asked_for_stays_json(project):
    result, results = project.observe("go test -json -failfast | grep -vc '^{'")
    assert result.stdout == "0\n"
    assert outcomes(results)[".::TestTable"] == "failed"
    assert not results.has_run_all


@pytest.mark.parametrize(("body", "has_ended"), [('panic("no")', True), ("syscall.Exit(0)", False)])
def test_a_run_that_stops_short(project, body, has_ended):
    tests = f'package shop\nimport ("syscall"; "testing")\nfunc TestA(t *testing.T) {{ {body} }}'
    project.write({"0_test.go": f"{tests}\nvar _ = syscall.Exit"})
    _, results = project.observe("go test")
    assert results.has_ended == has_ended
    assert not results.has_run_all
    assert not results.named("passed")


def test_the_canary_is_run_under_the_commands_own_filter(project):
    assert add_canary(project.observe("go test -run Good")[1], str(project.top))
    assert list(project.observe("go test -run Good")[1].failures) == [".::TestGood_creche_canary"]
