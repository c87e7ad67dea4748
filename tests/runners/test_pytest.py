"""What a check shows of each of pytest's tests."""

import re
import sys

import pytest

from creche.actors.workspace.guard.runners.observing import add_canary
from tests.conftest import RUNNERS, missing
from tests.runners.project import Project, outcomes

TWO = {"tests/test_a.py": "def test_good(): pass\ndef test_bad(): assert 1 == 2\n"}
BOTH = {"tests/test_a.py::test_good": "passed", "tests/test_a.py::test_bad": "failed"}
IN_SRC = {"src/shop.py": "", "tests/conftest.py": "import shop\n", **TWO}
QUICK = {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}


def project_of(tmp_path, files, **more):
    return Project(tmp_path, files, QUICK, **more)


def tool(name):
    path = RUNNERS / "python" / "bin" / name
    if not path.exists():
        missing(name, "run scripts/install-runners")
    return path


def test_nothing_that_it_prints_changes(tmp_path):
    project = project_of(tmp_path, TWO)
    result, results = project.observe("pytest --junitxml=own.xml")
    assert outcomes(results) == BOTH
    assert results.cases["tests/test_a.py::test_bad"].message == "assert 1 == 2"
    assert results.has_run_all
    assert (project.top / "own.xml").exists()
    plain = project.run("pytest --junitxml=own.xml")
    assert re.sub(r"in [\d.]+s", "", repr(result)) == re.sub(r"in [\d.]+s", "", repr(plain))


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("PYTHONPATH=src pytest -p xdist.plugin -n 1", {}),
        ("cd tests; PYTHONPATH=../src pytest -k good; PYTHONPATH=../src pytest -k bad", {}),
        (["env", "PYTHONPATH=src", "python", "-m", "pytest"], {}),
        ("make", {"Makefile": "test:\n\tPYTHONPATH=src pytest\n"}),
        ("make", {"Makefile": "export PYTHONPATH ?= src\ntest:\n\tpython -m pytest\n"}),
        ("sh run.sh", {"run.sh": "export PYTHONPATH=${PYTHONPATH:-src}\npytest\n"}),
    ],
)
def test_however_it_is_started(tmp_path, command, files):
    _, results = project_of(tmp_path, IN_SRC | files).observe(command)
    assert outcomes(results) == BOTH
    assert results.has_run_all


def test_behind_tox_and_coverage(tmp_path):
    tox_ini = f"""
        [testenv]
        skip_install = true
        set_env = PYTHONPATH=src
        allowlist_externals = *
        commands = {tool("coverage")} run -m pytest
    """
    project = Project(tmp_path, IN_SRC | {"tox.ini": tox_ini}, {"VIRTUALENV_NO_SEED": "1"})
    assert outcomes(project.observe([str(tool("tox")), "-e", "py"])[1]) == BOTH


@pytest.mark.parametrize("options", ["", "--branch"])
def test_coverage_does_not_measure_the_hooks(tmp_path, options):
    project = project_of(tmp_path, TWO)
    command = f"{tool('coverage')} run {options} -m pytest > log; {tool('coverage')} report"
    assert project.observe(command)[0] == project.run(command)


def test_each_way_for_a_test_to_end(tmp_path):
    tests = """
        import pytest, shop
        @pytest.fixture
        def broken(): raise OSError("no disk")
        @pytest.fixture
        def untidy():
            yield
            raise OSError("left open")
        def test_setup(broken): pass
        def test_teardown(untidy): pass
        def test_skip(): pytest.skip()
        @pytest.mark.xfail
        def test_xfail(): assert False
        def test_subtests(subtests):
            for number in 0, 1:
                with subtests.test(): assert number
        class TestNames:
            def test_function(self): shop.total()
            def test_method(self): shop.Cart().total()
            def test_keyword(self): shop.find(by="name")
            def test_wrong_value(self): shop.find().name
    """
    files = {
        "test_a.py": tests,
        "shop.py": "class Cart: pass\ndef find(): pass\n",
        "test_b.py": "from shop import total\n",
        "test_c.py": "def (\n",
    }
    _, results = project_of(tmp_path, files).observe(
        "pytest --continue-on-collection-errors || true"
    )
    assert results.named("passed") == set()
    assert results.named("skipped") == {"test_a.py::test_skip", "test_a.py::test_xfail"}
    assert results.cases["test_a.py::test_teardown"].message == "OSError: left open"
    assert {name: case.lacks_name for name, case in results.failures.items()} == {
        "test_a.py::test_setup": False,
        "test_a.py::test_teardown": False,
        "test_a.py::test_subtests": False,
        "test_a.py::TestNames::test_function": True,
        "test_a.py::TestNames::test_method": True,
        "test_a.py::TestNames::test_keyword": True,
        "test_a.py::TestNames::test_wrong_value": False,
        "test_b.py": True,
        "test_c.py": False,
    }
    assert results.unloaded["test_c.py"].message.startswith("SyntaxError")
    assert results.unloaded["test_c.py"].file == "test_c.py"


@pytest.mark.parametrize(
    ("command", "files", "has_ended"),
    [
        ("pytest -x", {}, True),
        ("pytest", {"tests/test_b.py": "import absent\n"}, True),
        ("pytest", {"tests/conftest.py": "import absent\n"}, True),
        ("pytest", {"tests/conftest.py": "raise SystemExit(0)\n"}, False),
        ("pytest", {"tests/test_0.py": "import os\ndef test_exit(): os._exit(0)\n"}, False),
    ],
)
def test_a_run_that_stops_short(tmp_path, command, files, has_ended):
    _, results = project_of(tmp_path, TWO | files).observe(command)
    assert results.has_ended == has_ended
    assert not results.has_run_all


def test_what_runs_no_tests_has_no_results(tmp_path):
    command = "pytest --help; pytest --collect-only; pytest --wrong; python -c 'import unittest'"
    result, results = project_of(tmp_path, TWO).observe(command)
    assert result.ok
    assert results is None


def test_a_name_is_the_same_in_a_copy(tmp_path):
    tests = """
        import pytest
        @pytest.mark.parametrize("path", [__file__])
        def test_path(path): raise OSError(path)
    """
    files = {"api/test_a.py": tests}
    _, first = project_of(tmp_path, files).observe("pytest", cwd="api")
    _, second = project_of(tmp_path, files, name="copy").observe("pytest", cwd="api")
    assert first == second
    assert list(first.cases) == ["api/test_a.py::test_path[api/test_a.py]"]


def test_runs_that_tests_start_do_not_count_or_differ(tmp_path):
    outer = """
        import os, subprocess, sys, pytest
        def test_outer():
            assert not {"PYTHONPATH", "CRECHE_RESULTS"} & set(os.environ)
            assert pytest.main(["tests/test_a.py"]) == 1
            assert subprocess.call([sys.executable, "-m", "pytest", "tests/test_a.py"]) == 1
    """
    _, results = project_of(tmp_path, TWO | {"test_outer.py": outer}).observe(
        "pytest test_outer.py"
    )
    assert outcomes(results) == {"test_outer.py::test_outer": "passed"}


def test_the_canary_is_run_under_the_commands_own_filters(tmp_path):
    project = project_of(tmp_path, {})
    tests = "\ufeffimport pytest\r\nclass TestA:\r\n\t@pytest.mark.filterwarnings('ignore')\r\n"
    tests += "\t@pytest.mark.parametrize('n', ['é'])\r\n\tdef test_sum(self, n):\r\n\t\tpass"
    (project.top / "test_a.py").write_bytes(tests.encode())
    command = [sys.executable, "-m", "pytest", "-k", "sum", "-m", "filterwarnings"]
    _, before = project.observe(command)
    assert add_canary(before, str(project.top))
    _, after = project.observe(command)
    assert after.named("passed") == before.named("passed")
    assert list(after.failures) == ["test_a.py::TestA::test_sum_creche_canary[\\xe9]"]
