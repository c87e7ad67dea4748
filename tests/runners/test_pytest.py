"""What a check shows of each of pytest's tests."""

from tests.runners.project import Project, outcomes

TWO = {"tests/test_a.py": "def test_good(): pass\ndef test_bad(): assert 1 == 2\n"}
BOTH = {"tests/test_a.py::test_good": "passed", "tests/test_a.py::test_bad": "failed"}


def test_each_test_is_named(tmp_path):
    result, results = Project(tmp_path, TWO).observe("pytest")
    assert result.exit_code == 1
    assert outcomes(results) == BOTH
    assert results.has_run_all
