"""How the events of any runner add up."""

import pytest

from creche.actors.workspace.guard.runners import events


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
