"""What a check shows of each of unittest's tests, under its own runner and under Django's."""

import re

import pytest

from creche.actors.workspace.guard.runners.observing import add_canary
from tests.runners.project import Project, outcomes
from tests.runners.test_pytest import tool

TESTS = """
    import unittest
    class A(unittest.TestCase):
        def test_bad(self): self.assertEqual(1, 2)
        def test_good(self):
            class Inner(unittest.TestCase):
                def test_inner(self): self.fail()
            unittest.TestSuite([Inner("test_inner")])(unittest.TestResult())
        def test_name(self): total()
        @unittest.skip("later")
        def test_skip(self): pass
        @unittest.expectedFailure
        def test_xfail(self): self.fail()
        def test_subtests(self):
            for number in 0, 1:
                with self.subTest(number): self.assertTrue(number)
    class B(unittest.TestCase):
        @classmethod
        def setUpClass(cls): raise OSError("no disk")
        def test_unreached(self): pass
    if __name__ == "__main__":
        unittest.main()
"""
FILES = {"tests/__init__.py": "", "tests/test_a.py": TESTS}
ALL = {
    "tests/test_a.py::A::test_bad": "failed",
    "tests/test_a.py::A::test_good": "passed",
    "tests/test_a.py::A::test_name": "failed",
    "tests/test_a.py::A::test_skip": "skipped",
    "tests/test_a.py::A::test_xfail": "skipped",
    "tests/test_a.py::A::test_subtests": "failed",
}


@pytest.mark.parametrize("command", ["python -m unittest -v", "python tests/test_a.py"])
def test_each_way_for_a_test_to_end(tmp_path, command):
    project = Project(tmp_path, FILES)
    result, results = project.observe(command)
    assert outcomes(results) == ALL
    assert [name for name, case in results.cases.items() if case.lacks_name] == [
        "tests/test_a.py::A::test_name"
    ]
    assert results.cases["tests/test_a.py::A::test_bad"].message == "AssertionError: 1 != 2"
    assert results.unloaded["tests/test_a.py::B::setUpClass"].message == "OSError: no disk"
    assert results.has_run_all
    plain = project.run(command)
    assert re.sub(r"in [\d.]+s", "", repr(result)) == re.sub(r"in [\d.]+s", "", repr(plain))


def test_djangos_runner(tmp_path):
    project = Project(tmp_path, FILES | {"settings.py": "SECRET_KEY = 'x'\n"})
    _, results = project.observe(
        [str(tool("python")), "-m", "django", "test", "--settings=settings"]
    )
    assert outcomes(results) == ALL


@pytest.mark.parametrize("arguments", ["", "tests.test_b"])
@pytest.mark.parametrize(("source", "lacks_name"), [("import absent\n", True), ("def (\n", False)])
def test_a_module_that_does_not_import(tmp_path, arguments, source, lacks_name):
    project = Project(tmp_path, FILES | {"tests/test_b.py": source})
    _, results = project.observe(f"python -m unittest {arguments}")
    case = results.unloaded["tests/test_b.py"]
    assert (case.file, case.lacks_name) == ("tests/test_b.py", lacks_name)


def test_a_run_that_stops_short(tmp_path):
    project = Project(tmp_path, FILES)
    _, results = project.observe("python -m unittest --failfast")
    assert results.has_ended
    assert not results.has_run_all
    project.write({"tests/test_b.py": "import os; os._exit(0)"})
    assert not project.observe("python -m unittest")[1].has_ended


def test_the_canary_comes_before_main(tmp_path):
    project = Project(tmp_path, FILES)
    command = "python -O tests/test_a.py -k good"
    assert add_canary(project.observe(command)[1], str(project.top))
    assert list(project.observe(command)[1].failures) == [
        "tests/test_a.py::A::test_good_creche_canary"
    ]
