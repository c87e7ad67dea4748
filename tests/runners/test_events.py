"""How the events of any runner add up."""

import pytest

from creche.actors.workspace.guard.runners import events, observing
from tests.runners.project import Project


@pytest.mark.parametrize(
    ("told", "has_passed", "outcome"),
    [
        (["passed", "skipped"], True, "passed"),
        (["skipped", "passed"], False, "passed"),
        (["failed", "skipped"], True, "failed"),
        (["failed", "passed"], True, "passed"),
        (["failed", "passed"], False, "failed"),
        (["passed", "failed"], True, "failed"),
    ],
)
def test_a_name_that_comes_twice(told, has_passed, outcome):
    heard = [events.Began("a"), *(events.Tested("t", each) for each in told)]
    assert events.add_up(heard, "/shop", has_passed).cases["t"].outcome == outcome


def test_a_torn_line_is_left_out(tmp_path):
    (tmp_path / "1").write_text('{"event":"begin","runner":"a"}\n{"event":"en')
    assert not events.add_up(events.read(tmp_path), "/shop", has_passed=True).has_ended


def test_a_command_whose_tests_report_without_end_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(observing, "MAX_RESULTS_BYTES", 10_000)
    monkeypatch.setattr(observing, "_WATCH_S", 0.05)
    looping = """
        import unittest

        class Test(unittest.TestCase):
            def test_it(self): pass

        while True:
            unittest.main(exit=False)
    """
    project = Project(tmp_path, {"test_loop.py": looping})
    result, results = project.observe(["python", "test_loop.py"])
    assert not result.ok and results is None
    assert "in a loop?" in result.stderr and b"in a loop?" in project.log
