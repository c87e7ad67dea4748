"""Tests that failed at the start do not keep the rest of a check's command from running."""

import os
import sys
import textwrap

import msgspec
import pytest

from creche import CheckResult, Shell
from tests.workspace import test_backlog
from tests.workspace.projects import checked
from tests.workspace.shops import BUG, GO, JAVASCRIPT, PYTHON, RUST, UNITTEST, append

night = test_backlog.night

LINT = "! grep -H TODO $SOURCE"
MAKEFILE = "check:\n\t@echo >> ~/runs\n\tpython -m pytest -q\n\t! grep -H TODO shop.py\n"
BIN = os.path.dirname(sys.executable)
MAKE = PYTHON.having(
    {"test_old.py": "def test_old(): 1 / 0\n", "Makefile": MAKEFILE}, check="make -s check"
)
FAILING = {
    "unittest": UNITTEST.having(
        {"test_old.py": "import unittest\nclass Old(unittest.TestCase):\n def test(_): 1 / 0"}
    ),
    "node": JAVASCRIPT.having({"old.test.js": "require('node:test')('old', () => { throw 1 })"}),
    "go": GO.having(
        {"old_test.go": 'package shop\nimport "testing"\nfunc TestOld(t *testing.T) { t.Fail() }'}
    ),
    "cargo": RUST.having(
        {"tests/a.rs": "#[test] fn old() { panic!() }", "tests/b.rs": "#[test] fn later() {}"},
        check="cargo test --offline --tests",
    ),
}


@pytest.fixture
def checks(machine, sh, start):
    """Gives the results of a project's checks. Each step is a script, and `allow_failing`."""

    async def checks(project, *steps):
        project.create(machine, sh)

        async def process(inputs, ctx):
            since = await ctx.checkpoint()
            results = []
            for work, allow_failing in steps:
                await ctx.task(Shell(work, check=True))
                options = {"reuse": True, "allow_failing": allow_failing}
                results.append(await ctx.check(project.check, since, **options))
            return results

        return msgspec.convert(await (await start(process)).result(), list[CheckResult])

    return checks


@pytest.mark.parametrize("runner", FAILING)
async def test_the_stage_after_any_runner_counts(checks, runner):
    project = FAILING[runner].having({}, check=f"{FAILING[runner].check} && {LINT}")
    fault = append("# TODO" if runner == "unittest" else "// TODO")

    at_start, faulty = await checks(project, (":", True), (fault, True))

    assert at_start.ok and len(at_start.tests.failed_before) == 1 and not at_start.tests.flaky
    assert faulty.feedback.startswith("No test fails that passed") and "TODO" in faulty.feedback


async def test_the_start_is_run_twice_and_each_change_once(checks, sh):
    results = await checks(MAKE, (":", True), (append("RATE = 20"), True), (":", True))

    assert [result.ok for result in results] == [True] * 3
    assert sh("wc -l < ~/runs").strip() == "3"


async def test_a_new_failure_is_named_first_and_not_as_hidden(checks):
    _, result = await checks(MAKE, (":", True), (BUG + append("RATE = 25"), True))

    assert result.feedback.startswith("These tests fail:\n- test_shop.py::test_small")
    assert result.exit_code == 1 and "3 failed" in result.feedback and not result.tests.missing


@pytest.mark.parametrize("modes", [(True, False, True), (False, True, False)])
@pytest.mark.parametrize("work", [":", append("RATE = 20")], ids=["the start", "a change"])
async def test_strict_and_lenient_checks_do_not_take_each_others_trials(checks, modes, work):
    results = await checks(MAKE, *zip([work, ":", ":"], modes, strict=True))

    assert tuple(result.ok for result in results) == modes


async def test_after_a_start_that_passes_a_failure_stops_the_command(checks):
    project = PYTHON.having({}, check="pytest -q && echo went on")

    [result] = await checks(project, (BUG, True))

    assert result.tests.failed and "went on" not in result.stdout


async def test_a_later_stage_that_fails_at_the_start_is_not_excused(checks):
    [result] = await checks(MAKE.having({"shop.py": "tax = lambda c: c // 5  # TODO"}), (":", True))

    assert not result.ok and "shop.py:tax" in result.feedback and not result.tests.failed


@pytest.mark.parametrize(
    ("python", "ok"), [("env -u CRECHE_RESULTS python", True), ("python", False)]
)
async def test_only_a_runner_with_no_hook_may_exit_as_at_the_start(machine, sh, start, python, ok):
    MAKE.create(machine, sh)
    command = f"{python} -m pytest --junitxml=.pytest_cache/r.xml && false"

    result = await checked(start, ":", command, junit=".pytest_cache/r.xml", allow_failing=True)

    assert (result.ok, result.tests.failed_before != ()) == (ok, True), result


async def test_a_ticket_with_a_lint_error_does_not_land(night, lab):
    for name, text in MAKE.files.items():
        (lab.project / name).write_text(textwrap.dedent(text).lstrip())
    # The sandbox would refuse the line that counts the runs.
    night.sh("sed -i /runs/d Makefile; git add .; git commit -qm Shop")
    lab.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    tickets = """
- Clean
  Implement: echo 'RATE = 20' >> shop.py
- Untidy
  Implement: echo '# TODO' >> shop.py
"""

    view = await night.run(tickets, check=f"PATH={BIN}:$PATH make check", rounds=1, limit=1)

    assert test_backlog.statuses(view) == {"Clean": "merged", "Untidy": "failed"}
    assert "shop.py:# TODO" in view.output["tickets"][1]["reason"]
