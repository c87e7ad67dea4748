"""Which paths a process's own patterns leave protected."""

import pytest

from creche.protocol.guard.protected_paths import Protection

PATHS = ["Makefile", "data/a.txt", "data/deep/b.txt", "tests/test_a.py"]


def test_a_workflow_is_no_test_whatever_its_name():
    is_test = Protection(None, "true", "./").is_test
    assert not is_test(".github/workflows/test.yml")
    assert is_test("tests/.github/workflows/test.yml")


def test_creches_own_settings_are_protected_in_any_folder():
    covers = Protection(None, "true", "./").covers
    assert covers(".creche/config.toml")
    assert covers("app/.creche/processes/release.py")


@pytest.mark.parametrize(
    ("patterns", "protected"),
    [
        (["!*", "data/"], ["data/a.txt", "data/deep/b.txt"]),
        (["!*", "data", "!data/a.txt"], ["data/deep/b.txt"]),
        (["*.txt", "!deep/"], ["Makefile", "data/a.txt", "tests/test_a.py"]),
        (["!tests/"], ["Makefile"]),
    ],
)
def test_the_last_pattern_that_matches_decides(patterns, protected):
    protection = Protection(patterns, "true", "./")
    assert list(filter(protection.covers, PATHS)) == protected
