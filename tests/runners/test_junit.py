"""What a check shows of each test through the JUnit XML that it writes."""

import pytest

from tests.runners.project import Project, outcomes
from tests.runners.test_pytest import BOTH, QUICK, TWO

REPORT = """<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="shop.CartTest">
  <testcase classname="shop.CartTest" name="süms"/>
  <testcase classname="shop.CartTest" name="flaky"><flakyFailure message="once"/></testcase>
  <testcase classname="shop.CartTest" name="later"><skipped/></testcase>
  <testcase classname="shop.CartTest" name="twice"><failure message="got 1&#10;more"/></testcase>
  <testcase classname="shop.CartTest" name="twice"/>
  <testcase classname="shop.CartTest" name="new"><error type="NoSuchMethodError"/></testcase>
</testsuite>
"""


@pytest.mark.parametrize(
    "saved",
    [
        REPORT.encode(),
        REPORT.replace("\n", "\r\n").encode("utf-8-sig"),
        REPORT.replace("UTF-8", "UTF-16").encode("utf-16"),
    ],
    ids=["plain", "BOM and CRLF", "UTF-16"],
)
def test_a_report_is_read(tmp_path, saved):
    project = Project(tmp_path, {"api/out/old.xml": REPORT.replace("Cart", "Stale")})
    (project.top / "report").write_bytes(saved)
    _, results = project.observe("cp ../report out/new.xml", cwd="api", junit=["**/*.xml"])
    assert outcomes(results) == {
        "shop.CartTest::süms": "passed",
        "shop.CartTest::flaky": "passed",
        "shop.CartTest::later": "skipped",
        "shop.CartTest::twice": "failed",
        "shop.CartTest::new": "failed",
    }
    assert results.cases["shop.CartTest::twice"].message == "got 1"
    assert results.cases["shop.CartTest::new"].lacks_name
    assert results.has_run_all


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("true", "matches only files that this run did not write"),
        ("rm out.xml", "matches no file"),
        ("echo '<testsuite>' > out.xml", "out.xml cannot be read as JUnit XML"),
        ("echo '<coverage/>' > out.xml", "its root is <coverage>"),
    ],
)
def test_a_report_that_is_missing_shows(tmp_path, command, cause):
    project = Project(tmp_path, {"out.xml": REPORT})
    result, results = project.observe(command, junit=["*.xml"])
    assert result.ok
    assert not results.cases
    assert not results.has_ended
    assert cause in project.log.decode()


def test_no_test_is_counted_twice(tmp_path):
    other = '<testsuites><testcase classname="CartTest" name="test_good"/></testsuites>'
    project = Project(tmp_path, TWO | {"other": other}, QUICK)
    _, results = project.observe("pytest --junitxml=a.xml; cp other b.xml", junit=["*.xml"])
    assert outcomes(results) == BOTH | {"CartTest::test_good": "passed"}


def test_a_name_does_not_hold_that_of_a_suite_which_changes(tmp_path):
    project = Project(tmp_path, {"a": REPORT, "b": REPORT.replace('Test">', 'Test-20270102">')})
    first, second = (project.observe(f"cp {name} r.xml", junit=["r.xml"])[1] for name in "ab")
    assert first == second
