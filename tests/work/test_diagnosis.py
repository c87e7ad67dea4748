"""The cause that is given for a check which fails before any work. The outputs are real tools'."""

import pytest

from creche import CheckResult
from creche import Tests as Evidence
from creche.work import diagnosis

PYTEST = ("pytest",)


@pytest.mark.parametrize(
    ("output", "tests", "said"),
    [
        ("sh: 1: jest: not found", Evidence(), "`jest` is not found"),
        ("bash: line 1: ruff: command not found", Evidence(), "`ruff` is not found"),
        ("/bin/sh: 1: .venv/bin/pytest: not found", Evidence(), "`.venv/bin/pytest` is not"),
        ("make: pytest: No such file or directory", Evidence(), "`pytest` is not found"),
        ("error: Failed to spawn: `mypy`", Evidence(), "`mypy` is not found"),
        ("cat: data.csv: No such file or directory", Evidence(), "Mend what it names"),
        ("/usr/bin/python3: No module named pytest", Evidence(), "`pytest` cannot be imported"),
        ("Error: Cannot find module 'left-pad'", Evidence(), "`left-pad` cannot be imported"),
        ("no tests ran in 0.01s", Evidence(), "finds no tests"),
        ("Error: no test specified", Evidence(), "finds no tests"),
        ("E user: not found", Evidence(runners=PYTEST, total=1, failed=("a",)), "None of its"),
        ("a_test.go:9: user: not found", Evidence(), "Mend what it names"),
        ("LookupError: user: not found", Evidence(), "Mend what it names"),
        ("", Evidence(runners=PYTEST, total=2, passed=1, failed=("a",)), "stops at a failure"),
    ],
)
def test_each_failure_has_its_own_cause(output, tests, said):
    assert said in diagnosis.of_check(CheckResult(1, output, tests=tests), setup=None)


def test_the_remedy_for_a_missing_program_depends_on_the_setup():
    result = CheckResult(127, stderr="sh: 1: jest: not found")
    assert "give a `setup`" in diagnosis.of_check(result, setup=None)
    assert "even after `setup`" in diagnosis.of_check(result, setup="npm ci")
