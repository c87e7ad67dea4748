"""A lenient runner exits with 0 if nothing but tests failed, so that the command goes on."""

import pytest

from tests.conftest import RUNNERS, missing
from tests.runners import test_cargo, test_go, test_javascript
from tests.runners.project import Project
from tests.runners.test_javascript import BAD, GOOD, JEST, MOCHA, NODE_TEST, every_runner

make = test_javascript.make
go = test_go.project
cargo = test_cargo.project

CASES = """
    import unittest

    class Cases(unittest.TestCase):
        def test_bad(self): self.fail()
        def test_error(self): 1 / 0
        def test_good(self): pass
        def test_parts(self):
            with self.subTest(1): self.fail()
        @unittest.expectedFailure
        def test_unexpected(self): pass
"""
# As pytest-cov fails a threshold.
THRESHOLD = """
    import pytest

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtestloop(session):
        yield
        session.testsfailed += 1
"""
UNLOADABLE = {"test_b.py": "import nothing_of_the_kind"}
CRASH = {"test_b.py": CASES.replace("self.fail()", "__import__('os')._exit(1)")}
CLASS_SETUP = {"test_b.py": f"{CASES}        setUpClass = classmethod(lambda cls: 1 / 0)"}


def goes_on(project, command):
    """Whether what follows the command runs. Either way, its failures must be known."""
    result, results = project.observe(f"{command} && echo went on", is_lenient=True)
    assert results.failures, result
    return result.stdout.endswith("went on\n")


@pytest.mark.parametrize(
    ("command", "files", "is_forgiven"),
    [
        ("make -s", {"Makefile": "check: ; pytest"}, True),
        ("pytest -n 1", {}, True),
        ("pytest -x", {}, False),
        ("pytest", {"conftest.py": THRESHOLD}, False),
        ("pytest", CRASH, False),
        ("pytest --continue-on-collection-errors", UNLOADABLE, False),
        ("python -m unittest", {}, True),
        ("python -m unittest -f", {}, False),
        ("python -m unittest", UNLOADABLE, False),
        ("python -m unittest", CLASS_SETUP, False),
    ],
)
def test_python_forgives_only_failed_tests(tmp_path, command, files, is_forgiven):
    project = Project(tmp_path, {"test_a.py": CASES, **files})

    assert goes_on(project, command) == is_forgiven


def test_django_forgives_them_and_still_prints_that_they_failed(tmp_path):
    django = RUNNERS / "python" / "bin" / "django-admin"
    if not django.exists():
        missing("Django", "run scripts/install-runners")
    project = Project(tmp_path, {"test_a.py": CASES, "settings.py": "SECRET_KEY = 'x'"})

    assert goes_on(project, f"{django} test --settings settings --pythonpath .")
    assert b"FAILED (failures=2" in project.log


def test_a_pass_in_a_later_run_does_not_make_up_for_a_forgiven_failure(tmp_path):
    project = Project(tmp_path, {"test_a.py": "import os\ndef test_a(): os.environ['NEW']"})

    assert goes_on(project, "pytest && NEW=1 pytest")


def test_a_run_that_a_test_starts_is_not_lenient(tmp_path):
    outer = "import os\ndef test_outer(): assert os.system('python -m unittest inner')"
    project = Project(tmp_path, {"inner.py": CASES, "test_outer.py": outer})

    result, results = project.observe("pytest", is_lenient=True)

    assert result.ok and not results.failures


@every_runner
def test_javascript_forgives_only_failed_tests(make, runner):
    project = make(runner, a=GOOD + BAD)
    assert goes_on(project, runner.command)

    project.write({f"test/b.test.{runner.suffix}": "throw new Error('No.');"})
    assert not goes_on(project, runner.command)


@pytest.mark.parametrize(
    ("runner", "command", "is_forgiven"),
    [
        (JEST, "jest --forceExit", True),
        (JEST, "jest --bail --runInBand", False),
        (JEST, """jest --coverage --coverageThreshold '{"global": {"functions": 90}}'""", False),
        (MOCHA, "mocha --parallel --jobs 2", True),
        (MOCHA, "mocha --bail", False),
        (NODE_TEST, "node test/a.test.js", True),
        (NODE_TEST, "node --test --experimental-test-coverage --test-coverage-functions=1", True),
        (NODE_TEST, "node --test --experimental-test-coverage --test-coverage-functions=99", False),
    ],
)
def test_javascript_forgives_by_its_options(make, runner, command, is_forgiven):
    files = {"half.js": "exports.used = () => 1;\nexports.unused = () => 2;"}
    tests = f"require('../half').used(); {GOOD} {BAD}"

    assert goes_on(make(runner, files, a=tests, b=tests), command) == is_forgiven


def test_npm_goes_on_to_its_posttest(make):
    scripts = '{"scripts": {"test": "node --test", "posttest": "exit 7"}}'
    project = make(NODE_TEST, {"package.json": scripts}, a=GOOD + BAD)

    assert project.observe("npm test --no-update-notifier", is_lenient=True)[0].exit_code == 7


def test_go_forgives_only_failed_tests(go):
    assert goes_on(go, "go test ./...")
    assert not goes_on(go, "go test -failfast ./...")

    go.write({"b/b_test.go": "package b\nvar _ = nothing"})
    assert not goes_on(go, "go test ./...")


def test_cargo_goes_on_to_its_other_targets_and_forgives_only_failed_tests(cargo):
    cargo.write({"cart/tests/z.rs": "#[test] fn last() {}"})
    result, results = cargo.observe("cargo test --offline --tests", is_lenient=True)
    assert result.ok and results.has_run_all and "cart/tests/z.rs::last" in results.cases

    cargo.write({"cart/tests/a_plain.rs": "fn main() { panic!() }"})
    assert not goes_on(cargo, "cargo test --offline --tests --no-fail-fast")
